"""A question that is marked by hand, and the class's answers to it."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from weakref import WeakKeyDictionary

from markupsafe import Markup
from msgspec import Struct

from nbjudge.gradebook import fingerprints
from nbjudge.model.assignment import Cell, Notebook, Role
from nbjudge.model.marks import Mark, Standing
from nbjudge.model.records import CellKey, Decision, Marking
from nbjudge.reports import rendering
from nbjudge.web.papers import Paper
from nbjudge.web.replies import Refusal
from nbjudge.web.site import Edition
from nbjudge.web.staff import Visit

MOST_STATEMENT = 3  # cells above the answer
_MARKER = re.compile(r"(?m)^.*\b(?:BEGIN|END) (?:SOLUTION|MARK SCHEME)\b.*\n?")
_contexts: WeakKeyDictionary[Edition, dict[object, str]] = WeakKeyDictionary()


class Given(Struct, frozen=True):
    """What graders have given one cell of one attempt, as a form shows it."""

    points: float | None = None
    comment: str = ""
    waiting: bool = False
    answer: str = ""  # a digest
    marking: Marking | None = None
    grader: str = ""

    @property
    def stamp(self) -> str:
        return fingerprints.digest(self.points, self.comment, self.waiting, self.answer)


def given(attempt: Standing, key: CellKey) -> Given:
    waiting = any(m.needs_manual for m in attempt.marks if (m.notebook, m.cell) == key)
    results = (result for result in attempt.result.notebooks if result.name == key[0])
    answer = next((result.answers.get(key[1], "") for result in results), "")
    if not (decision := attempt.decisions.get(key)):
        return Given(waiting=waiting, answer=answer)
    comment = decision.comment.replace("\r\n", "\n").strip()
    return Given(decision.points, comment, waiting, answer, decision.marking, decision.grader)


class Answer(Struct, frozen=True):
    student: str
    token: str  # stands for the answer in a page, and gives an order that tells nothing
    digest: str
    attempt: Standing
    waiting: bool
    given: tuple[bool, float | None, str]  # waiting, points and comment


class Progress(Struct, frozen=True):
    marked: int
    waiting: int


class Question(Struct, frozen=True, eq=False):
    edition: Edition
    notebook: Notebook
    cell: Cell

    @property
    def key(self) -> tuple[str, str, str]:
        return self.edition.name, self.notebook.name, self.cell.name

    @property
    def title(self) -> str:
        return self.edition.outlines[self.notebook.name].tasks[self.cell.task]

    @property
    def statement(self) -> list[Markup]:
        """A task cell itself, or else the instructor's cells that lead up to the answer."""
        cells = [self.cell]
        if self.cell.role is not Role.TASK:
            cells = []
            for cell in reversed(self.notebook.cells[: self.notebook.cells.index(self.cell)]):
                if cell.task:
                    break
                cells.insert(0, cell)
                if len(cells) == MOST_STATEMENT or cell.type == "markdown" and "# " in cell.source:
                    break
        return [rendering.source(cell.type, cell.released, cell.attachments) for cell in cells]

    @property
    def scheme(self) -> Markup:
        """What students were not given: the model answer, or a task's mark scheme."""
        cell = self.cell
        text = cell.reference
        if cell.role is Role.TASK:
            given = set(cell.released.splitlines()) - {""}
            text = "\n".join(line for line in cell.source.splitlines() if line not in given)
        text = _MARKER.sub("", text).strip("\n")
        return rendering.source(cell.type, text, cell.attachments) if text.strip() else Markup()

    def given(self, attempt: Standing) -> Given:
        return given(attempt, (self.notebook.name, self.cell.name))

    def decision(self, answer: Answer) -> Decision | None:
        return answer.attempt.decisions.get(self.key[1:])

    def answers(self, standings: Iterable[Standing], every: bool = False) -> list[Answer]:
        """Those on the graders' desk, or with `every` those of all attempts, that wait for a mark
        or have one by hand. Work that could not be run, such as a PDF, waits too."""
        notebook, name = self.notebook.name, self.cell.name
        found = {}
        attempts = (a for s in standings for a in (s.history if every else [s.desk]))
        for attempt, mark in self._marks(attempts):
            id = attempt.student.id
            results = (r for r in attempt.result.notebooks if r.name == notebook)
            digest = next((result.answers.get(name) for result in results), None)
            token = _token(self.key, id, digest or attempt.work)
            given = mark.needs_manual, mark.points, attempt.comments.get((notebook, name), "")
            # Without a digest, as after stock nbgrader, it is equal to no other.
            found[token] = Answer(id, token, digest or token, attempt, mark.needs_manual, given)
        return [found[token] for token in sorted(found)]

    def progress(self, standings: Iterable[Standing]) -> Progress:
        waits = [mark.needs_manual for _, mark in self._marks(s.desk for s in standings)]
        return Progress(waits.count(False), waits.count(True))

    def _marks(self, attempts: Iterable[Standing]) -> Iterator[tuple[Standing, Mark]]:
        notebook, name = self.notebook.name, self.cell.name
        for attempt in attempts:
            for mark in () if attempt.waiting else attempt.marks:
                is_ours = mark.cell == name and mark.notebook == notebook
                if is_ours and (mark.needs_manual or mark.by_hand):
                    yield attempt, mark

    def equal(self, answer: Answer, others: Sequence[Answer]) -> list[Answer]:
        """The same words can point to different files, and the same code print different things."""
        found = [o for o in others if o.digest == answer.digest and o.student != answer.student]
        if not found:
            return []
        cells = Paper(self.edition, answer.attempt).answer(self.notebook, self.cell.name)
        has_code = any(cell.type == "code" for cell in cells)
        context = self._context(answer, has_code)
        return [other for other in found if self._context(other, has_code) == context]

    def _context(self, answer: Answer, has_code: bool) -> str:
        """The same files hold the same answer, so they are read once for all who have them."""
        known = _contexts.setdefault(self.edition, {})
        if (key := (self.key, answer.attempt.work)) not in known:
            paper = Paper(self.edition, answer.attempt)
            outputs = [
                {**output, "execution_count": 0}
                for cell in (paper.answer(self.notebook, self.cell.name) if has_code else [])
                for output in (*cell.outputs, *cell.saved)
                if isinstance(output, dict)
            ]
            files = [(file.path, hashlib.sha256(file.content).digest()) for file in paper.files]
            known[key] = fingerprints.digest(outputs, files)
        return known[key]


def asked_for(visit: Visit) -> Question:
    for question in questions(visit.edition):
        if question.key[1:] == (visit.query("notebook"), visit.query("cell")):
            return question
    raise Refusal.not_found()


def questions(edition: Edition) -> list[Question]:
    return [
        Question(edition, notebook, cell)
        for notebook in edition.assignment.notebooks
        for cell in notebook.graded
        if cell.role is not Role.TEST
    ]


@lru_cache(maxsize=1 << 16)
def _token(key: tuple[str, str, str], student: str, answer: str) -> str:
    return fingerprints.digest(key, student, answer)
