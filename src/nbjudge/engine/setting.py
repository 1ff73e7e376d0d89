"""All that a run of a notebook needs besides its cells."""

from msgspec import Struct, field
from msgspec.structs import replace

from nbjudge.engine.meter import Budget
from nbjudge.engine.servers import Servers, Side
from nbjudge.engine.steps import Steps
from nbjudge.model.assignment import File, Plan
from nbjudge.model.survey import Survey


class Setting(Struct, frozen=True):
    plan: Plan
    servers: Servers
    student: Side
    plain: Side  # for a plain run with hidden files: the students' folder, but other servers
    judge: Side
    survey: Survey
    files: tuple[File, ...]  # the student's own files
    carried: tuple[File, ...] = ()  # what their earlier notebooks have written
    seed: int = 0
    pictures: bool = False  # the figures of all cells are drawn
    drawn: frozenset[str] = frozenset()  # otherwise, the labels of the cells that are drawn
    budget: Budget = field(default_factory=Budget)
    keeps_files: bool = False  # another notebook follows, which may read what this one writes

    def unseen(self, steps: Steps) -> "Setting":
        """For a run whose figures nobody sees. The leading cells are still drawn, because the
        server runs them once for everyone."""
        leading = {steps.script.code[slot].label for slot in self.survey.leading}
        return replace(self, pictures=self.survey.pictures, drawn=self.drawn & leading)
