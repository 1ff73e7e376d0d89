"""What the supervisor says to the processes that run notebooks, and what they reply.

A cell's "label" is its file name in tracebacks, such as `<ps1: cell 3>`.
"""

from typing import Literal

from msgspec import Struct
from msgspec.msgpack import Decoder

from nbjudge.model.assignment import MB, Limits
from nbjudge.model.survey import Access

LARGEST_REPLY = 128 * MB
BOUNDARY = "_nbjudge_hidden"  # called where a test's hidden part begins


class Message(Struct, frozen=True, tag=True, array_like=True):
    pass


# Running one cell


class Output(Struct, frozen=True, array_like=True):
    kind: Literal["stdout", "stderr", "display_data", "execute_result", "error"]
    text: str = ""
    data: dict[str, str] = {}  # by MIME type; for an error, its ename and evalue
    sizes: dict[str, dict[str, int]] = {}


class Failure(Struct, frozen=True, array_like=True):
    """The exception that ended a cell or a call."""

    kind: str  # the name of its class, or of the nearest base class that is built in
    message: str
    frames: tuple[tuple[str, int], ...] = ()  # (label, line number) pairs, outermost first
    denied: bool = False  # the system refused something, or a library is missing
    student: bool = False  # it was raised in the student's process, and passed on to the judge
    student_frames: tuple[tuple[str, int], ...] = ()  # if so, its frames in that process


class Credit(Struct, frozen=True, array_like=True):
    """A cell's final value, if it is a number. False counts as -1."""

    points: float
    printed: bool  # it prints as a bare number; nbgrader accepts nothing else as credit


class Crossing(Struct, frozen=True, array_like=True):
    """What happened between the judge and the student's process during one test."""

    refusal: str = ""  # why something did not cross; the test then earns nothing
    broken: bool = False  # the two sides are out of step, so both must be started again
    ended: bool = False  # it is broken because the student's process has ended
    student_wrote_stderr: bool = False
    sent_hidden_data: bool = False  # the test's hidden part sent something to the student's process


class Ran(Message, frozen=True):
    """The reply to Run and to RunTest."""

    outputs: tuple[Output, ...] = ()
    failure: Failure | None = None
    credit: Credit | None = None
    instructor_stderr: str = ""
    raw_stderr: bool = False  # a subprocess or a C library wrote to stderr, bypassing sys.stderr
    left_thread: bool = False  # the cell has left a thread running
    told: tuple[str, ...] = ()  # what a test displayed for the student to read
    crossing: Crossing = Crossing()


class Run(Message, frozen=True):
    """Run one cell."""

    label: str
    source: str
    student: bool = False  # whether the student wrote it
    classes: tuple[str, ...] = ()  # names under which the instructor's cell may define a class
    skipped: tuple[int, ...] = ()  # for the judge: the statements to leave out
    resumed: bool = False  # restore the global generators to where they were last saved
    saves_random: bool = False  # save them after this cell: see Survey.random
    draws: bool = False  # its figures are drawn, even if those of the other cells are not
    profiled: bool = False  # in the reference's run: watch each call that the cell makes
    bytecode: bytes = b""  # an instructor's cell comes compiled: see wire/bytecode.py
    # For a shielded run (see runner/shield.py):
    # Shielded names that this given cell sets for both tests and answers.
    gives: tuple[str, ...] = ()
    restores: tuple[tuple[str, str], ...] = ()  # see Survey.patches


class RunTest(Message, frozen=True):
    """Run a test in the judge."""

    label: str
    source: str
    bytecode: bytes
    access: Access
    is_visible: bool  # the test begins with a visible part, which lasts until it calls BOUNDARY
    shown: tuple[str, ...] = ()  # names that the visible part sets and the student's code reads
    classes: tuple[str, ...] = ()  # names under which the visible part may define a class
    cells: dict[str, str] = {}  # the student's code by label, if the test reads source
    pickles: bool = False  # the test may load a pickle
    identifiers: frozenset[str] = frozenset()  # all names in the test; sent only for the reference


class Begin(Message, frozen=True):
    """The first message to a notebook's process. It has no reply."""

    pictures: bool  # whether the figures of all cells are drawn
    seed: int | None  # None: keep the generators as the leading cells left them
    student_files: tuple[str, ...] = ()
    watched: bool = False  # this is the reference, and the process reports on what it does
    shielded: tuple[str, ...] | None = None  # in a shielded run: the names that are shielded
    # For a run with a judge:
    # If files cross: the instructor's files by path, with True for each that may change.
    files: dict[str, bool] | None = None
    folders: tuple[str, str] | None = None  # this side's scratch folder, then the other side's
    modules: tuple[str, ...] = ()  # the modules that students write


# Learning from the reference's run


class Observe(Message, frozen=True):
    """Ask a process for its state. The reply is Observed."""

    names: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()  # for the judge: names that have become the student's
    resources: bool = False  # also look at threads and open files, which is slow


class Observed(Message, frozen=True):
    """The state of a process, and what it has done since it was last asked."""

    bound: frozenset[str]  # all the names in its namespace
    fingerprints: dict[str, str]  # for Observe.names; equal only for equal values
    origins: dict[str, str]  # "module:name", for each name that holds something imported
    random: str  # a fingerprint of the global generators
    # It did something that cannot be done once for all students, such as reading the clock.
    unshareable: bool
    modules: dict[tuple[str, str], str] = {}  # fingerprints of the course's modules' variables
    wrote_files: bool = False
    # From the judge, about the last test:
    needs: frozenset[str] = frozenset()  # see Access
    effort: float = 0  # see Access
    patches: tuple[tuple[str, str], ...] = ()  # see Survey
    why_unprotected: str = ""  # why the test must be unprotected, if it must
    failed: tuple[int, ...] = ()  # the statements of the last given cell that failed in the judge


# Starting processes


class Policy(Struct, frozen=True):
    """What confinement leaves open, besides Python and the system's libraries."""

    scratch: str
    readable: tuple[str, ...] = ()
    secret: tuple[str, ...] = ()
    network: bool = False


class Warm(Message, frozen=True):
    """Sets up the launcher. Both sides are forked from it, so this holds nothing secret."""

    imports: tuple[str, ...]
    environment: dict[str, str]
    confined: bool
    font_cache: str
    temporary: str  # the folder that the launcher removes when it exits


class Serve(Message, frozen=True):
    """Sets up one side's server. Its children can read all of this."""

    judge: bool
    folder: str
    environment: dict[str, str]
    # The first given cells, which the server runs once for all its children.
    leading: tuple[Run, ...]
    pictures: bool
    course_modules: tuple[str, ...]  # the instructor's, which both sides have
    packages: tuple[str, ...]  # the libraries that the assignment imports
    limits: Limits
    ignored_stderr: str
    policy: Policy | None  # None: no fork and no confinement; the process runs cells itself


class Ready(Message, frozen=True):
    pid: int = 0
    leading: tuple[Ran, ...] = ()
    refusal: str = ""  # why this machine cannot confine
    fault: str = ""  # what went wrong on our side


Request = Begin | Run | RunTest | Observe
Reply = Ran | Observed
WARM, SERVE, READY = Decoder(Warm), Decoder(Serve), Decoder(Ready)
REQUEST: "Decoder[Request]" = Decoder(Request)
REPLY: "Decoder[Reply]" = Decoder(Reply)
