"""What grading found."""

from enum import StrEnum

from msgspec import Struct

from nbjudge.model.assignment import File
from nbjudge.model.notes import Note

REPAIRS_CELL = "nbjudge-notes"  # the id of the cell that lists repairs in an executed notebook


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
    function: str = ""  # the student's function that holds `line`
    # What the test showed when its visible part failed, in a run that saw no hidden data.
    message: str = ""  # the exception's whole text
    html: str = ""  # what it displayed, not yet sanitised
    told: tuple[str, ...] = ()  # what the instructor's test chose to tell the student


class CellError(Struct, frozen=True, omit_defaults=True):
    """An exception or a limit in a cell other than a test. `message` may hold hidden inputs."""

    entry: int  # the cell's index in Work.entries
    error: str
    message: str


class NotebookResult(Struct, frozen=True, omit_defaults=True):
    name: str
    outcomes: dict[str, Outcome] = {}  # by test
    answers: dict[str, str] = {}  # a digest of each answer; "" for an untouched one
    notes: tuple[Note, ...] = ()
    missing: bool = False
    errors: tuple[CellError, ...] = ()


class Result(Struct, frozen=True, omit_defaults=True):
    notebooks: tuple[NotebookResult, ...] = ()
    notes: tuple[Note, ...] = ()
    problem: Note | None = None  # why it is not graded
    content: str = ""  # a digest of the repaired work, without its outputs and metadata
    untouched: bool = False  # it is the release, with nothing written in it


class Graded(Struct, frozen=True):
    """A worker's reply to a job."""

    result: Result
    executed: dict[str, bytes] = {}  # .ipynb files by notebook name
    files: tuple[File, ...] = ()  # the student's own files, which lay beside the notebooks
    # By notebook name, as JSON: the repaired work, and the outputs that each cell was saved with.
    handed_in: dict[str, str] = {}
