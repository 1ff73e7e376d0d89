"""A question that is marked by hand, and the class's answers to it."""

import hashlib
import io
import re
from collections.abc import Iterable, Sequence
from functools import lru_cache, partial
from weakref import WeakKeyDictionary

import msgspec
from markupsafe import Markup
from msgspec import Struct

from nbjudge.course.feedback import executed, run_of
from nbjudge.model.assignment import Cell, File, Notebook, Role
from nbjudge.model.marks import Standing
from nbjudge.model.records import CellKey, Marking
from nbjudge.model.work import Entry, Work
from nbjudge.reports import rendering, transcript
from nbjudge.reports.transcript import ShownCell
from nbjudge.submission.answers import written
from nbjudge.submission.archives import Member, is_notebook
from nbjudge.submission.files import replaced_paths
from nbjudge.web.attempts import MOST_FILES, handed_in_files
from nbjudge.web.site import Edition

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
        return _digest([self.points, self.comment, self.waiting, self.answer])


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

    def answers(self, standings: Iterable[Standing], every: bool = False) -> list[Answer]:
        """Those on the graders' desk, or with `every` those of all attempts, that wait for a mark
        or have one by hand. Unreadable work has none to show."""
        notebook, name = self.notebook.name, self.cell.name
        found = {}
        for attempt in (a for s in standings for a in (s.history if every else [s.desk])):
            mark = next(
                (m for m in attempt.marks if m.cell == name and m.notebook == notebook), None
            )
            if mark and (mark.needs_manual or mark.by_hand) and not attempt.result.problem:
                id = attempt.student.id
                results = (r for r in attempt.result.notebooks if r.name == notebook)
                digest = next((result.answers.get(name) for result in results), None)
                token = _token(self.key, id, digest or attempt.work)
                given = mark.needs_manual, mark.points, attempt.comments.get((notebook, name), "")
                # Without a digest, as after stock nbgrader, it is equal to no other.
                found[token] = Answer(id, token, digest or token, attempt, mark.needs_manual, given)
        return [found[token] for token in sorted(found)]

    def progress(self, standings: Iterable[Standing]) -> Progress:
        answers = self.answers(standings)
        waiting = sum(answer.waiting for answer in answers)
        return Progress(len(answers) - waiting, waiting)

    def cells(self, answer: Answer) -> list[ShownCell]:
        """Wherever in their notebook the answer is written, with the outputs of our own run."""
        edition, notebook = self.edition, self.notebook
        content = executed(
            edition.course, edition.name, answer.student, answer.attempt.place, notebook.name
        )
        cells = transcript.executed(notebook, content)
        slots = {cell.id: slot for slot, cell in enumerate(notebook.cells)}
        entries = (
            Entry(
                slots[cell.given.id] if cell.given else None,
                cell.type,
                cell.source if cell.is_students else None,
                attachments=cell.attachments if cell.is_students else {},
                origin=index,
            )
            for index, cell in enumerate(cells)
        )
        if places := written(notebook, Work(notebook.name, tuple(entries))).get(self.cell.name):
            return [cells[place] for place in places]
        return [c for c in cells if c.is_students and not (c.given and c.given.name)]

    def files(self, answer: Answer) -> list[Member]:
        """Their own, beside the notebook. An answer may point to one."""
        found = own_files(self.edition, answer.student, answer.attempt)
        return [
            Member(file.path, (), len(file.content), partial(io.BytesIO, file.content))
            for file in found[:MOST_FILES]
        ]

    def equal(self, answer: Answer, others: Sequence[Answer]) -> list[Answer]:
        """The same words can point to different files, and the same code print different things."""
        found = [o for o in others if o.digest == answer.digest and o.student != answer.student]
        if not found:
            return []
        has_code = any(cell.type == "code" for cell in self.cells(answer))
        context = self._context(answer, has_code)
        return [other for other in found if self._context(other, has_code) == context]

    def _context(self, answer: Answer, has_code: bool) -> str:
        known = _contexts.setdefault(self.edition, {})
        if (key := (self.key, answer.student, answer.attempt.work)) not in known:
            cells = self.cells(answer) if has_code else []
            outputs = [
                {**output, "execution_count": 0}
                for cell in cells
                for output in cell.outputs
                if isinstance(output, dict)
            ]
            files = [(m.path, hashlib.sha256(m.read()).digest()) for m in self.files(answer)]
            known[key] = _digest([outputs, files])
        return known[key]


def own_files(edition: Edition, owner: str, attempt: Standing) -> list[File]:
    """What lay beside their notebooks in the run, without the course's files."""
    if graded := run_of(edition.course, edition.name, owner, attempt.place):
        found = list(graded.files)
    else:
        found = [File(member.path, member.read()) for member in handed_in_files(attempt.folder)]
    ours = replaced_paths(edition.plan)
    return [file for file in found if not (is_notebook(file.path) or file.path in ours)]


def questions(edition: Edition) -> list[Question]:
    return [
        Question(edition, notebook, cell)
        for notebook in edition.assignment.notebooks
        for cell in notebook.graded
        if cell.role is not Role.TEST
    ]


@lru_cache(maxsize=1 << 16)
def _token(key: tuple[str, str, str], student: str, answer: str) -> str:
    return _digest([key, student, answer])


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()[:16]
