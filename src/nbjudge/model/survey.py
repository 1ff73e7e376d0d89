"""What the reference's run has taught about a notebook: where each test runs, and with what."""

from msgspec import Struct

# Entries of Access.needs. judge/operations.py also makes ".method" and "__operator__ at lines".
CLOCK, FIGURES = "the clock", "figures"
SUBCLASSES, ANY_OPERATOR = "subclasses of data", "any operator between handles"


class Access(Struct, frozen=True, omit_defaults=True):
    """What one test may get from the student's process, and what it passes to it."""

    theirs: tuple[str, ...] = ()  # the student's names at this point; the judge keeps no copy
    wanted: tuple[str, ...] = ()  # the names that are fetched
    shared: tuple[str, ...] = ()  # those that the test may set or delete for the student's code
    imports: dict[str, str] = {}  # wanted names for which the judge uses its own "module:name"
    needs: frozenset[str] = frozenset()  # what the reference's run asked of its handles
    random: bool = False  # the answers draw on the global generators during the test
    effort: int = 0  # seconds that crossing takes, estimated from counts of calls and bytes


class Survey(Struct, frozen=True, omit_defaults=True):
    """Cells are known by their slot: their index in Notebook.cells."""

    unprotected: dict[int, str] = {}  # tests that run in the student's process, and why
    judged: dict[int, Access] = {}  # all other tests
    skipped: dict[int, tuple[int, ...]] = {}  # a given cell's statements that need an answer
    random: tuple[int, ...] = ()  # given cells that seed the global generators or draw from them
    resumed: tuple[int, ...] = ()  # given cells that go on with the last one's random numbers
    leading: tuple[int, ...] = ()  # the first given cells, which do the same for every student
    files: bool = False  # files that either side writes are copied to the other
    changed_files: tuple[str, ...] = ()  # the instructor's files that the answers rewrite
    modules: tuple[str, ...] = ()  # modules that students write or hand in
    pictures: bool = False  # a test passes only if figures are drawn
    # What a test leaves patched in a library: the owner as "module:class", and the attribute.
    patches: dict[int, tuple[tuple[str, str], ...]] = {}
    unchecked: tuple[int, ...] = ()  # judged tests that the open network keeps from the plain run
