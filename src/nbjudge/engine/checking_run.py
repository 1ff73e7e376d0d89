"""The plain run that checks the judge's marks.

The student's process sees the hidden tests here. So `marking.combine` passes on very little of this
run to the student.
"""

import math
from collections.abc import Mapping

from msgspec.structs import replace

from nbjudge.engine.kernel import Execution
from nbjudge.engine.plain_run import PlainRun
from nbjudge.engine.servers import Side, modules_in
from nbjudge.engine.setting import Setting
from nbjudge.engine.steps import Step, Steps
from nbjudge.errors import CannotGrade
from nbjudge.model.assignment import Role
from nbjudge.model.results import Outcome, Verdict
from nbjudge.notebook import syntax
from nbjudge.wire.messages import Begin, Run

# The judged run has already enforced the time limit. Here one process does the work of both the
# student's process and the judge, so a cell gets the time of both.
TIMES_THE_LIMIT, SPARE_SECONDS = 3, 2


class CheckingRun(PlainRun):
    def __init__(self, steps: Steps, setting: Setting, judged: Mapping[str, Execution]) -> None:
        """`judged` tells how each cell went in the judged run."""
        plan, survey = setting.plan, setting.survey
        if plan.network:  # the student's code could send hidden tests away
            steps = steps.without_hidden_parts(survey.judged)
        elif plan.hidden:
            setting = replace(setting, plan=replace(plan, hidden=()), student=setting.plain)
        # As in a kernel, do not restore the random generators before a given cell.
        resumed = tuple(slot for slot in survey.resumed if slot in survey.leading)
        setting = replace(setting, survey=replace(survey, resumed=resumed))
        super().__init__(steps, setting)
        self._judged = judged

    def _needs_the_rest(self) -> bool:
        failed = (t for t in self.steps.tests if self.outcomes[t.label].verdict != Verdict.PASSED)
        is_shown = not self._judged
        return is_shown or self.setting.keeps_files or any(map(self.steps.answered_below, failed))

    def _time(self, step: Step) -> float | None:
        seconds, earlier = super()._time(step), self._judged.get(step.label)
        if seconds and earlier and not earlier.halt:
            return TIMES_THE_LIMIT * seconds + SPARE_SECONDS
        return seconds

    def _cell(self, step: Step) -> None:
        earlier = self._judged.get(step.label)
        if earlier and earlier.fatal:  # it ended the process in the judged run, so skip it
            self._not_repeated.setdefault(step.label, earlier)
        super()._cell(step)

    def _score(self, test: Step, execution: Execution) -> Outcome:
        if not (earlier := self._judged.get(test.label)):
            return super()._score(test, execution)
        if not earlier.ran.instructor_stderr:
            # The judge has shown that the test itself writes nothing to stderr.
            ran = replace(execution.ran, instructor_stderr="", raw_stderr=False)
            execution = replace(execution, ran=ran)
        try:
            return super()._score(test, execution)
        except CannotGrade:  # credit above the maximum, which the judge did not give
            return Outcome(Verdict.PASSED, math.inf)


class ShieldedRun(CheckingRun):
    """A checking run whose tests are shielded from some accidents: see runner/shield.py."""

    def __init__(self, steps: Steps, setting: Setting, judged: Mapping[str, Execution]) -> None:
        super().__init__(steps, setting, judged)
        theirs = (access.theirs for access in setting.survey.judged.values())
        self._names = steps.reused_names().difference(*theirs)
        # Do not shield the course's own modules, since an answer may be meant to set their
        # variables.
        own = modules_in(file.path for file in (*setting.plan.files, *setting.files))
        given = [code.cell.source for code in steps.script.given]
        patched = syntax.patched_in_modules([*given, *(step.source for step in steps.by_student)])
        patched -= syntax.patched_in_modules(given)
        self._names |= {path for path in patched if path.partition(".")[0] not in own}
        self.may_help = bool(self._names or setting.survey.patches)

    def _begin(self, side: Side, seed: int | None) -> Begin:
        return replace(super()._begin(side, seed), shielded=tuple(self._names))

    def _request(self, step: Step) -> Run:
        request, survey = super()._request(step), self.setting.survey
        if step.is_test:
            return replace(request, restores=survey.patches.get(step.slot, ()))
        if step.code and step.code.cell.role is not Role.ANSWER:
            return replace(request, gives=tuple(syntax.binds(step.code.cell.source) & self._names))
        return request
