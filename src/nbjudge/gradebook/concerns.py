"""Who needs a person: each concern once, with the students whom it concerns, worst first."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec.structs import replace

from nbjudge.model.assignment import Assignment, Task
from nbjudge.model.marks import PENALTY_UNKNOWN, TO_MARK, Concern, Standing
from nbjudge.model.notes import Note, note
from nbjudge.model.records import CellKey, Query
from nbjudge.notebook import outline

NOT_GRADED, FLAGGED, ASKED, LATE, TO_BE_MARKED = range(5)
GENERATED_ID = re.compile(r"cell-[0-9a-f]+")  # what nbgrader's panel calls a cell by default


def needs_a_person(assignment: Assignment, standings: Sequence[Standing]) -> list[Concern]:
    """Of two flags the rarer comes first, as it is the easier to miss."""
    titles = Titles(assignment)
    groups: dict[tuple[int, str], dict[str, None]] = defaultdict(dict)
    for standing in standings:
        for ranked in _ranked(standing, titles):
            groups[ranked][standing.student.id] = None

    def place(key: tuple[int, str]) -> tuple[int, int]:
        rank, _ = key
        return rank, 0 if rank == TO_BE_MARKED else len(groups[key])

    order = sorted(groups, key=place)
    return [Concern(text, [*groups[rank, text]], rank == TO_BE_MARKED) for rank, text in order]


def _ranked(standing: Standing, titles: "Titles") -> Iterator[tuple[int, str]]:
    for query in standing.open_queries:
        yield ASKED, f"A query about {titles.asked(query)} waits for a reply on the server."
    if standing.excused:  # their mark is not needed, but they are still owed a reply
        return
    yield from ((FLAGGED, titles.say(flag, standing)) for flag in standing.flags)
    if problem := standing.result.problem:
        yield NOT_GRADED, f"not graded. {titles.say(problem, standing)}"
        return
    if standing.penalty_unknown:
        yield LATE, str(PENALTY_UNKNOWN)
    for mark in standing.desk.marks:
        if mark.needs_manual:
            yield TO_BE_MARKED, titles.to_mark[mark.notebook, mark.cell]


class Titles:
    """What a grader calls an assignment's cells. Ids such as cell-3f2a91 tell them nothing."""

    def __init__(self, assignment: Assignment) -> None:
        self._notebooks = assignment.notebooks

    @cached_property
    def _outlines(self) -> dict[str, outline.Outline]:
        return {notebook.name: outline.of(notebook) for notebook in self._notebooks}

    @cached_property
    def to_mark(self) -> dict[CellKey, str]:
        keys = (
            (notebook.name, cell.name) for notebook in self._notebooks for cell in notebook.graded
        )
        return {key: str(note(TO_MARK, cells=self.cell(*key))) for key in keys}

    def task(self, task: Task) -> str:
        """For a table, where an id that the instructor chose is the shorter."""
        if not GENERATED_ID.fullmatch(task.name):
            return task.label
        return self._placed(task.notebook, self._outlines[task.notebook].tasks[task.name])

    def cell(self, notebook: str, name: str) -> str:
        title = self._placed(notebook, f"“{self._outlines[notebook].cells[name]}”")
        return title if GENERATED_ID.fullmatch(name) else f"{title} ({name})"

    def asked(self, query: Query) -> str:
        """A later release may have dropped the task."""
        found = self._outlines.get(query.notebook)
        title = found.tasks.get(query.task, query.task) if found else query.task
        return self._placed(query.notebook, f"“{title}”")

    def say(self, item: Note, standing: Standing) -> str:
        """In English. `standing` tells which notebook the note is about."""
        if not item.values:
            return str(item)
        holders = (nb.name for nb in standing.desk.result.notebooks if item in nb.notes)
        name = next(holders, self._notebooks[0].name)
        return replace(self._outlines[name], language="en").say(item)

    def _placed(self, notebook: str, title: str) -> str:
        return title if len(self._notebooks) == 1 else f"{notebook}: {title}"
