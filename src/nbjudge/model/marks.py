"""Where each student stands."""

from datetime import datetime
from enum import StrEnum
from pathlib import Path

from msgspec import Struct

from nbjudge.model.notes import Kind, Note, note
from nbjudge.model.records import CellKey, Conversation, Decision, Query
from nbjudge.model.results import Outcome, Result

TO_MARK = "To be marked by hand: {cells}."
PENALTY_UNKNOWN = note(
    "The platform marks the work as late, but not by how much, so no penalty is taken yet. "
    "Give the time in a roster's `handed_in` column, or run `nbjudge extend` for them."
)


class Student(Struct, frozen=True):
    id: str
    name: str = ""
    email: str = ""
    group: str = ""


class Status(StrEnum):
    GRADED = "graded"
    NEEDS_MANUAL = "needs manual marks"
    NOT_GRADED = "not graded"
    NOT_SUBMITTED = "not submitted"


class Mark(Struct, frozen=True):
    """The gradebook's mark for one graded cell."""

    notebook: str
    cell: str
    task: str
    points: float | None  # the manual mark if there is one, plus extra credit; None: not marked
    maximum: float
    bonus: bool = False
    by_hand: bool = False  # a grader set it
    needs_manual: bool = False
    outcome: Outcome | None = None  # for tests
    auto: float | None = None  # what the run gave
    is_test: bool = False

    @property
    def is_blank(self) -> bool:
        """Whether it is for a written answer that the student left empty."""
        return self.auto == 0 and not (self.is_test or self.by_hand or self.needs_manual)


class Standing(Struct, frozen=True):
    """One student's row. `score` and `bonus` are net of the penalty, and None unless graded."""

    student: Student
    status: Status
    score: float | None = None
    bonus: float | None = None
    penalty: float = 0
    penalties: dict[str, float | None] = {}  # by late notebook
    tasks: dict[str, float | None] = {}  # by Task.label, before the penalty, bonus included
    marks: tuple[Mark, ...] = ()
    decisions: dict[CellKey, Decision] = {}
    comments: dict[CellKey, str] = {}  # those of the decisions
    result: Result = Result()  # with the repairs, or the cause of "not graded"
    handed_in: datetime | None = None  # in the course's zone; None: unknown
    due: datetime | None = None  # with the student's extension
    closes: datetime | None = None
    extended: bool = False  # these are later than the class's
    excused: bool = False  # the assignment is left out of their total
    late: bool = False
    penalty_unknown: bool = False  # the platform calls the work late, but gives no time
    waiting: bool = False  # not graded, only because no result is up to date
    flags: tuple[Note, ...] = ()  # why the work is flagged, until a grader clears it
    raised: dict[str, tuple[Note, ...]] = {}  # the same by notebook, with any cause of "not graded"
    # About the attempt:
    place: int = 0  # see Attempt; 0 if there is none
    attempt: int = 0  # the number that its owner knows it by
    same_as: int = 0  # the number of an earlier attempt with the same answers
    uses_attempt: bool = False
    counts: bool = True
    folder: Path | None = None  # the files as handed in; None if they are archived
    work: str = ""  # their digest
    # About all of the owner's attempts:
    attempts: int = 0  # the highest number
    attempts_left: int | None = None  # None: there is no limit
    history: "tuple[Standing, ...]" = ()  # as if each of them counted, oldest first
    rival: "Standing | None" = None  # one that may come to count, once a person has looked at it
    conversations: tuple[Conversation, ...] = ()

    @property
    def open_queries(self) -> list[Query]:
        return [each.query for each in self.conversations if not each.reply]

    @property
    def desk(self) -> "Standing":
        """The attempt that graders are shown."""
        return self.rival or self

    @property
    def worth(self) -> float:
        return round((self.score or 0) + (self.bonus or 0), 6)

    @property
    def unreadable(self) -> bool:
        problem = self.result.problem
        return problem is not None and problem.kind is Kind.REMARK and not self.waiting

    @property
    def flagged(self) -> bool:
        return bool(self.flags)

    @property
    def notes(self) -> list[Note]:
        return [*self.result.notes, *(n for nb in self.result.notebooks for n in nb.notes)]

    @property
    def concerns(self) -> list[Note]:
        """Whatever a person must look at, worst first."""
        if self.result.problem:
            return [self.result.problem, *self.flags]
        found = [*self.flags, PENALTY_UNKNOWN] if self.penalty_unknown else [*self.flags]
        if unmarked := [mark.cell for mark in self.desk.marks if mark.needs_manual]:
            found.append(note(TO_MARK, cells=", ".join(unmarked)))
        return found


class Concern(Struct, frozen=True):
    """One thing that a person must look at, with everyone whom it concerns."""

    text: str
    students: list[str]
    routine: bool = False  # an answer that waits for its manual mark
