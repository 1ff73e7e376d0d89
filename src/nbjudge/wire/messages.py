"""What the supervisor says to the processes that run notebooks, and what they reply."""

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
    kind: str  # the nearest built-in class
    message: str
    frames: tuple[tuple[str, int], ...] = ()  # label and line in cells, outermost first
    denied: bool = False  # the system refused something, or a library is missing
    student: bool = False  # it came to the judge from the student's process,
    student_frames: tuple[tuple[str, int], ...] = ()  # through these frames there


class Credit(Struct, frozen=True, array_like=True):
    """A cell's final value, if it is a number. False counts as -1."""

    points: float
    printed: bool  # it shows as a bare number, which is all that nbgrader takes for one


class Crossing(Struct, frozen=True, array_like=True):
    """How a test in the judge got on with the student's process."""

    refusal: str = ""  # why something did not cross; the test then earns nothing
    broken: bool = False  # the two sides are out of step, and have to be started again
    ended: bool = False  # because the student's process has gone
    relayed: bool = False  # the student's code wrote to stderr
    revealed: bool = False  # the hidden part has sent that process something


class Ran(Message, frozen=True):
    outputs: tuple[Output, ...] = ()
    failure: Failure | None = None
    credit: Credit | None = None
    complaint: str = ""  # what the instructor's code wrote to stderr
    raw_stderr: bool = False  # something wrote to descriptor 2, past Python
    lingers: bool = False  # it has left a thread running
    told: tuple[str, ...] = ()  # what a test displayed for the student to read
    crossing: Crossing = Crossing()


class Run(Message, frozen=True):
    label: str
    source: str
    student: bool = False  # whether the student wrote it
    classes: tuple[str, ...] = ()  # names under which the instructor's cell may define a class
    skipped: tuple[int, ...] = ()  # for the judge: the statements to leave out
    resumed: bool = False  # the global generators go on from the last such cell
    draws: bool = False  # its figures are drawn, even if those of the other cells are not
    profiled: bool = False  # in the reference's run: look at what each call does
    # For a shielded run:
    gives: tuple[str, ...] = ()  # the names that this given cell sets, for tests and answers alike
    restores: tuple[tuple[str, str], ...] = ()  # see Survey.patches


class Examine(Message, frozen=True):
    """Run a test in the judge."""

    label: str
    source: str
    access: Access
    is_visible: bool  # as far as its call of BOUNDARY, or to its end
    shown: tuple[str, ...] = ()  # names of the visible part that the student's code reads
    classes: tuple[str, ...] = ()  # names under which the visible part may define a class
    cells: dict[str, str] = {}  # the student's code by label, if the test reads source
    pickles: bool = False  # the test may load one
    identifiers: frozenset[str] = frozenset()  # those of its code, in the reference's run


class Begin(Message, frozen=True):
    """The first thing that a notebook's process hears. It needs no reply."""

    pictures: bool  # whether the figures of all cells are drawn
    seed: int | None  # None: go on from the leading cells
    student_files: tuple[str, ...] = ()
    watched: bool = False  # this is the reference, and the process reports on what it does
    shielded: tuple[str, ...] | None = None  # in a shielded run: the names that are shielded
    # For a run with a judge:
    files: dict[str, bool] | None = None  # if files cross: the instructor's, and which may change
    folders: tuple[str, str] | None = None  # this side's and the other's
    modules: tuple[str, ...] = ()  # those that students write


# Learning from the reference's run


class Observe(Message, frozen=True):
    names: tuple[str, ...] = ()
    dropped: tuple[str, ...] = ()  # for the judge: names that have become the student's
    holdings: bool = False  # look at threads and open files too, which is slow


class Observed(Message, frozen=True):
    """The state of a process, and what it has done since it was last asked."""

    bound: frozenset[str]  # all the names that it has
    fingerprints: dict[str, str]  # of those asked for; equal only for equal values
    origins: dict[str, str]  # "module:name", for those that hold a module or a library's object
    random: str  # a fingerprint of the global generators
    personal: bool  # it did what a copy of the process could not share: a thread, a file, a clock
    modules: dict[tuple[str, str], str] = {}  # fingerprints of the course's modules' variables
    wrote_files: bool = False
    # From the judge, about the last test:
    needs: frozenset[str] = frozenset()  # see Access
    effort: float = 0  # see Access
    patches: tuple[tuple[str, str], ...] = ()  # see Survey
    needs_process: str = ""  # why it cannot do its job from the judge
    failed: tuple[int, ...] = ()  # statements of the last given cell


# Starting processes


class Policy(Struct, frozen=True):
    """What confinement leaves open, besides Python and the system's libraries."""

    scratch: str
    readable: tuple[str, ...] = ()
    secret: tuple[str, ...] = ()
    network: bool = False


class Warm(Message, frozen=True):
    """For the launcher, from which both sides are forked. So it holds nothing secret."""

    imports: tuple[str, ...]
    environment: dict[str, str]
    confined: bool
    font_cache: str
    temporary: str  # the folder that it removes at the end


class Serve(Message, frozen=True):
    """For one side's server. It holds nothing that the server's children may not see."""

    judge: bool
    folder: str
    environment: dict[str, str]
    cells: dict[str, str]  # compiled ahead, by label
    leading: tuple[Run, ...]  # run once, for all children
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


Request = Begin | Run | Examine | Observe
Reply = Ran | Observed
WARM, SERVE, READY = Decoder(Warm), Decoder(Serve), Decoder(Ready)
REQUEST: "Decoder[Request]" = Decoder(Request)
REPLY: "Decoder[Reply]" = Decoder(Reply)
