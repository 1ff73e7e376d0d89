"""The facts about one owner's work on one assignment. Each is stored once, when it happens."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from nbjudge.model.notes import Note
from nbjudge.model.results import Result

CellKey = tuple[str, str]  # a notebook's name and a cell's
Digests = dict[str, dict[str, str]]  # of answers, by notebook and answer
# In place of our engine's version. Until it is graded again, such work keeps its old rule for
# the attempt that counts.
BY_NBGRADER, BY_FORMAT_1, BY_FORMAT_2 = "nbgrader", "format 1", "format 2"


class Source(StrEnum):
    SERVER = "server"
    DOWNLOAD = "download"
    FOLDER = "folder"  # submitted/, filled by nbgrader's exchange or by hand


class Turn(StrEnum):
    """Where an attempt stood among the others when it came."""

    LATEST = "latest"
    OLDER = "older"  # it came in a download after a later attempt had come
    UNSURE = "unsure"  # it may be either, so it does not count
    REPLACED = "replaced"  # someone has since corrected its files in submitted/


class Folder(StrEnum):
    KEPT = "kept"
    REMOVED = "removed"  # only this attempt's folder is gone, so it cannot count
    ARCHIVED = "archived"  # all the owner's folders are gone, which changes no mark


class Attempt(Struct, frozen=True, omit_defaults=True):
    """Only a person changes it later: by correcting its time or files, or by moving its folder."""

    place: int  # the name of its folder in attempts/, and its address on the server
    work: str  # the digest of its files
    source: Source
    time: datetime | None = None  # UTC, like all times here
    due: datetime | None = None  # the owner's due date when it came
    called_late: bool = False  # by a platform that gave no time
    turn: Turn = Turn.LATEST
    folder: Folder = Folder.KEPT
    refusal: Note | None = None  # the server had stored it before it could check the limits


class Run(Struct, frozen=True, omit_defaults=True):
    tests: str  # the digest of the release and its settings; "" if nbgrader graded it
    engine: str
    result: Result = Result()
    scores: dict[str, dict[str, float | None]] = {}  # nbgrader's, by notebook and cell

    @property
    def answers(self) -> Digests:
        return {notebook.name: notebook.answers for notebook in self.result.notebooks}


class Marking(Struct, frozen=True):
    """How a grader arrived at a manual mark and comment by the rubric."""

    items: tuple[int, ...] = ()
    adjustment: float = 0  # what they gave beyond the items; with no items, the whole mark
    remark: str = ""
    typed: bool = False  # they typed the points, and did not take the items' sum


class Cause(StrEnum):
    """What made a decision."""

    ENTERED = "entered"
    RUBRIC = "rubric"  # a change to an item that the answer has
    UNDO = "undo"


class Decision(Struct, frozen=True, omit_defaults=True, tag=True):
    """All that a grader has entered for one cell, given one answer. A later one replaces it."""

    notebook: str
    cell: str
    answer: str | None  # its digest; None if the attempt has no such answer that can be read
    place: int = 0  # of the attempt that the grader saw; 0 if that is not known
    points: float | None = None
    extra: float | None = None  # the formgrader's extra credit
    comment: str = ""
    marking: Marking | None = None
    unconfirmed: bool = False  # it was given for another answer, before decisions were stored
    grader: str = ""
    time: datetime | None = None
    cause: Cause = Cause.ENTERED

    def is_for_same_answer(self, other: "Decision") -> bool:
        is_equal = self.answer is not None and self.answer == other.answer
        is_same = is_equal or self.place == other.place
        return is_same and (self.notebook, self.cell) == (other.notebook, other.cell)


class Review(Struct, frozen=True, omit_defaults=True, tag=True):
    """A grader has raised a notebook's flag, or has cleared it."""

    notebook: str
    raised: bool
    place: int = 0
    cleared: tuple[str, ...] = ()  # our reasons that they have dealt with, by their texts
    engine: str = ""  # the one that worded those reasons
    grader: str = ""
    time: datetime | None = None


class Query(Struct, frozen=True, tag=True):
    """A student asks about the mark of one task. In a team, it is the whole team's."""

    notebook: str
    task: str
    place: int  # of the attempt that they were reading
    text: str
    time: datetime


class Reply(Struct, frozen=True, omit_defaults=True, tag=True):
    """A grader's reply to the task's open query."""

    notebook: str
    task: str
    text: str
    grader: str
    time: datetime
    with_marks: bool = False  # the task had a manual mark or a comment, so it is released with them


class Conversation(Struct, frozen=True):
    query: Query
    reply: Reply | None = None  # None: the query is open


Event = Decision | Review | Query | Reply


def waits_for_release(event: Event) -> bool:
    return isinstance(event, Decision) or (isinstance(event, Reply) and event.with_marks)


class Extension(Struct, frozen=True, omit_defaults=True):
    until: datetime | None = None
    days: float | None = None
    attempts: int = 0  # beyond the assignment's limit


class Records(Struct, frozen=True):
    owner: str
    attempts: tuple[Attempt, ...] = ()  # by place
    runs: dict[int, Run] = {}  # by place
    decisions: tuple[Event, ...] = ()  # oldest first

    def conversations(self) -> tuple[Conversation, ...]:
        """Oldest first."""
        found: list[Conversation] = []
        last: dict[tuple[str, str], int] = {}  # where each task's latest query is
        for event in self.decisions:
            if isinstance(event, Query):
                last[event.notebook, event.task] = len(found)
                found.append(Conversation(event))
            elif isinstance(event, Reply):
                at = last[event.notebook, event.task]
                found[at] = Conversation(found[at].query, event)
        return tuple(found)

    def in_order(self) -> list[Attempt]:
        """Oldest first, without those that a person has replaced or ruled out."""
        found = [
            attempt
            for attempt in self.attempts
            if attempt.turn is not Turn.REPLACED and attempt.folder is not Folder.REMOVED
        ]
        if len(found) < 2:
            return found
        *earlier, last = sorted(found, key=lambda attempt: attempt.turn is Turn.LATEST)
        if all(attempt.time for attempt in earlier):
            earlier.sort(key=lambda attempt: attempt.time or datetime.min)
        return [*earlier, last]

    @property
    def latest(self) -> Attempt | None:
        """The one that submitted/ holds."""
        found = (a for a in reversed(self.in_order()) if a.turn is Turn.LATEST and not a.refusal)
        return next(found, None)
