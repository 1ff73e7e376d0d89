"""The frozen records that every other module passes around."""

from datetime import datetime
from enum import StrEnum
from typing import Any

from msgspec import Struct

MB = 1 << 20
REPAIRS_CELL = "nbjudge-notes"  # the id of the cell that lists repairs in an executed notebook


class CannotRun(Exception):
    """A command cannot go on. The text says what happened and what to do about it."""


class CannotConfine(CannotRun):
    def __str__(self) -> str:
        return (
            f"This machine cannot confine students' code: {self.args[0]}. Grade on Linux 5.13 or "
            "newer with libseccomp installed (WSL 2 or a container will do), or pass --unconfined "
            "to run their code with all your rights."
        )


class Note(Struct, frozen=True, omit_defaults=True):
    """A sentence for a person, kept as a template so that each reader gets their language."""

    text: str
    values: dict[str, str] = {}
    flag: bool = False  # a person must look at it

    def __str__(self) -> str:
        return self.text.format_map(self.values)


def note(text: str, *, flag: bool = False, **values: object) -> Note:
    return Note(text, {key: str(value) for key, value in values.items()}, flag)


class Limits(Struct, frozen=True):
    seconds: float | None = 30  # CPU time of one cell
    memory_mb: int = 2048
    output_mb: float = 1  # text of one cell
    processes: int = 64
    scratch_mb: int = 256
    notebook_mb: int = 50
    archive_mb: int = 5120  # unpacked
    archive_entries: int = 200_000


# What the instructor wrote


class Role(StrEnum):
    OPEN = "open"  # prose or an example, which the student may change
    LOCKED = "locked"
    ANSWER = "answer"  # marked by hand if it has points, otherwise by its tests
    TEST = "test"
    TASK = "task"  # nbgrader's task cell: a locked statement, marked by hand


class Cell(Struct, frozen=True):
    id: str
    type: str  # code, markdown or raw
    role: Role
    source: str  # as graded: a test with its hidden part, an answer's stub
    released: str  # as students got it
    name: str = ""  # nbgrader's grade_id
    points: float | None = None
    bonus: bool = False
    task: str = ""  # the name of the answer or task cell that this cell belongs to
    defines: tuple[str, ...] = ()  # the names that the reference answer or its stub binds
    metadata: dict[str, Any] = {}
    attachments: dict[str, Any] = {}


class Notebook(Struct, frozen=True):
    name: str  # without .ipynb
    cells: tuple[Cell, ...]
    isolated: bool = False
    language: str = "en"
    metadata: dict[str, Any] = {}

    @property
    def graded(self) -> list[Cell]:
        return [cell for cell in self.cells if cell.points is not None]


class Task(Struct, frozen=True):
    """An answer with its tests: one column of the marks table."""

    label: str  # the name, with the notebook's in front where there are several
    notebook: str
    name: str
    maximum: float  # without bonus points
    bonus: float


class Assignment(Struct, frozen=True):
    name: str
    notebooks: tuple[Notebook, ...]  # only those with a graded cell
    ungraded: tuple[str, ...] = ()  # the names of the others

    @property
    def tasks(self) -> list[Task]:
        tasks = []
        for notebook in self.notebooks:
            for name in dict.fromkeys(cell.task for cell in notebook.graded):
                cells = [cell for cell in notebook.graded if cell.task == name]
                label = name if len(self.notebooks) == 1 else f"{notebook.name}/{name}"
                maximum = sum(cell.points or 0 for cell in cells if not cell.bonus)
                bonus = sum(cell.points or 0 for cell in cells if cell.bonus)
                tasks.append(Task(label, notebook.name, name, maximum, bonus))
        return tasks

    @property
    def maximum(self) -> float:
        return sum(task.maximum for task in self.tasks)

    @property
    def bonus(self) -> float:
        return sum(task.bonus for task in self.tasks)


class File(Struct, frozen=True):
    """A data file or helper module that lies beside the notebooks."""

    path: str  # relative, with forward slashes
    content: bytes
    executable: bool = False


class Plan(Struct, frozen=True):
    """All that a worker needs, besides a job, to grade."""

    assignment: Assignment
    files: tuple[File, ...] = ()  # the instructor's
    editable: tuple[str, ...] = ()  # those of them that a student's version replaces
    unreleased: tuple[str, ...] = ()  # those that students were not given
    imports: tuple[str, ...] = ()  # loaded once, before the fork
    limits: Limits = Limits()
    confined: bool = True
    network: bool = False
    data_folders: dict[str, str] = {}  # path from the working folder -> the real folder
    secret_folders: tuple[str, ...] = ()  # closed even if they lie in a system folder
    environment: dict[str, str] = {}
    ignored_stderr: str = ""  # nbgrader's IgnorePattern
    max_lines: int = 1000  # nbgrader's LimitOutput; -1 for no limit

    def files_for(self, job: "Job") -> list[File]:
        files = {file.path: file for file in (*job.files, *self.files)}
        files |= {file.path: file for file in job.files if file.path in self.editable}
        return list(files.values())


# What the student handed in


class Entry(Struct, frozen=True, omit_defaults=True):
    """One cell of the notebook that is graded: the instructor's, or the student's own."""

    slot: int | None  # its index in Notebook.cells; None for the student's own cell
    type: str
    source: str | None = None  # None: the instructor's text
    code: str | None = None  # what runs, where that is not the source
    attachments: dict[str, Any] = {}


class Work(Struct, frozen=True):
    """A student's cells, laid into one of the instructor's notebooks."""

    notebook: str
    entries: tuple[Entry, ...]
    notes: tuple[Note, ...] = ()  # the repairs


class Job(Struct, frozen=True):
    works: tuple[Work, ...]
    files: tuple[File, ...] = ()
    seed: int = 0  # of the global random generators


# What grading found


class Verdict(StrEnum):
    PASSED = "passed"
    WRONG = "wrong"  # partial credit too
    ERROR = "error"
    NOT_ANSWERED = "not answered"
    OUT_OF_TIME = "out of time"
    OUT_OF_MEMORY = "out of memory"


class Outcome(Struct, frozen=True, omit_defaults=True):
    """How one test went. A student may see every field but `detail` and `test_line`."""

    verdict: Verdict
    points: float
    hidden: bool = False  # it failed in the hidden part
    hint: str = ""  # the literal text of the instructor's assert message
    error: str = ""  # the built-in class of the exception
    line: str = ""  # the student's line that raised it, as handed in
    cause: Note | None = None  # a crash or a limit
    detail: str = ""  # the exception's own text, which may hold hidden inputs
    test_line: int = 0


class NotebookResult(Struct, frozen=True, omit_defaults=True):
    name: str
    outcomes: dict[str, Outcome] = {}  # by test
    answers: dict[str, str] = {}  # a digest of each answer; "" for an untouched one
    notes: tuple[Note, ...] = ()
    missing: bool = False


class Result(Struct, frozen=True, omit_defaults=True):
    notebooks: tuple[NotebookResult, ...] = ()
    notes: tuple[Note, ...] = ()
    problem: Note | None = None  # why it is not graded


class Graded(Struct, frozen=True):
    """A worker's reply to a job."""

    result: Result
    executed: dict[str, bytes] = {}  # .ipynb files by notebook name


# Where each student stands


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


class Standing(Struct, frozen=True):
    """One student's row. `score` and `bonus` are net of the penalty, and None unless graded."""

    student: Student
    status: Status
    score: float | None = None
    bonus: float | None = None
    penalty: float = 0
    tasks: dict[str, float | None] = {}  # by Task.label, before the penalty, bonus included
    marks: tuple[Mark, ...] = ()
    comments: dict[tuple[str, str], str] = {}  # the grader's, by notebook and cell name
    result: Result = Result()  # with the repairs, or the cause of "not graded"
    handed_in: datetime | None = None  # in the course's zone; None: unknown
    due: datetime | None = None  # with the student's extension
    penalty_unknown: bool = False  # the platform calls the work late, but gives no time

    @property
    def notes(self) -> list[Note]:
        return [*self.result.notes, *(n for nb in self.result.notebooks for n in nb.notes)]

    @property
    def concerns(self) -> list[Note]:
        """Whatever a person must look at."""
        found = [self.result.problem] if self.result.problem else []
        found += [item for item in self.notes if item.flag]
        if self.penalty_unknown:
            found.append(
                note(
                    "Canvas marks the work as late, but not by how much, so no penalty is taken "
                    "yet. Give the time in a roster's `handed_in` column, or excuse them with "
                    "`nbjudge extend`."
                )
            )
        if waiting := [mark.cell for mark in self.marks if mark.needs_manual]:
            found.append(note("To be marked by hand: {cells}.", cells=", ".join(waiting)))
        return found
