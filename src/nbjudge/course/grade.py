"""`grade`: attempts that lack a run go through the workers into the gradebook.

`pending` and `store` are its two halves. They need no lock on the course, so that the server can
use them while a command runs.
"""

import time
from collections.abc import Callable, Collection, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.course import preflight, reference
from nbjudge.course.book import Book, read
from nbjudge.course.writing import OpenBook, in_parts, writing
from nbjudge.engine.pool import Workers, grade_all
from nbjudge.gradebook import run_files, standing
from nbjudge.intake import folders
from nbjudge.model.assignment import Plan, Role
from nbjudge.model.marks import Standing
from nbjudge.model.notes import Kind, note
from nbjudge.model.records import Attempt, Turn
from nbjudge.model.results import Graded, Result
from nbjudge.model.work import Contents
from nbjudge.settings import Course
from nbjudge.submission.files import STAMP, collect

SAVE_EVERY = 2.0  # seconds: the most work that a kill can cost
MOST_UNSAVED = 200
NOT_ENROLLED = note(
    "The student is not in the gradebook, and create_student is off.", kind=Kind.FAULT
)
Score = tuple[float, float]  # and bonus, after the late penalty


class Whose(Struct, frozen=True):
    owner: str
    work: str  # see Attempt


def to_grade(book: Book, owner: str, retry: bool = False, force: bool = False) -> list[Attempt]:
    """Oldest first. With `retry`, also those on which we failed or ran out of time."""
    dossier, wanted = book.dossier(owner), {}
    for attempt in dossier.records.in_order():
        is_refused = attempt.refusal or attempt.turn is Turn.UNSURE
        if is_refused or attempt.place not in dossier.arrivals.folders:
            continue
        run = dossier.known.runs.get(attempt.place)
        if force or not run or (run.tests, run.engine) != (book.tests, book.engine):
            wanted[attempt.work] = attempt
        elif problem := run.result.problem:
            if retry and problem.kind in (Kind.FAULT, Kind.LIMIT):
                wanted[attempt.work] = attempt
        elif not run_files.path_of(book.course.layout, book.name, owner, attempt.place).exists():
            wanted[attempt.work] = attempt
    return [*wanted.values()]


def contents_of(book: Book, owner: str, attempt: Attempt) -> Contents | None:
    """None if the attempt is not on record yet, and its folder has just changed or moved."""
    arrivals, layout = book.dossier(owner).arrivals, book.course.layout
    folder = arrivals.folders[attempt.place]
    contents = collect(folder, book.plan, layout.ignore)
    if contents.exchange.get(STAMP, b"").strip() and not folders.time_of(folder):
        contents.notes.append(note("timestamp.txt does not hold a time.", flag=True))
    is_kept = folder.parent == arrivals.home
    return contents if is_kept or folders.work_of(folder, layout) == attempt.work else None


def pending(
    course: Course, plan: Plan, owner: str, retry: bool = False
) -> tuple[Whose, Contents] | None:
    """The last of their attempts that needs grading. After `store`, ask again."""
    while True:
        book = read(course, plan, [owner])
        if not (wanted := [(id, each) for id in book.owners for each in to_grade(book, id, retry)]):
            return None
        if (contents := contents_of(book, *wanted[-1])) is not None:
            return Whose(wanted[-1][0], wanted[-1][1].work), contents


def store(course: Course, plan: Plan, graded: Sequence[tuple[Whose, Graded]]) -> OpenBook:
    with writing(course, plan, {whose.owner for whose, _ in graded}) as book:
        for whose, reply in graded:
            book.add_run(book.owner(whose.owner), whose.work, reply)
    return book


def _last_score(book: Book, owner: str) -> Score | None:
    """By the attempt that counted when marks were last written, however out of date its run."""
    dossier = book.dossier(owner)
    attempt = dossier.arrivals.attempts.get(dossier.view.counted)
    if not (attempt and (run := dossier.known.runs.get(attempt.place))):
        return None
    # A test that has since been removed was part of the score, and one that was added was not.
    graded = {(nb.name, name): o for nb in run.result.notebooks for name, o in nb.outcomes.items()}
    notebooks = tuple(
        replace(
            nb,
            cells=tuple(
                c for c in nb.cells if c.role is not Role.TEST or (nb.name, c.name) in graded
            ),
        )
        for nb in book.assignment.notebooks
    )
    assignment = replace(book.assignment, notebooks=notebooks) if graded else book.assignment
    policy = replace(book.policy(owner), assignment=assignment, tests=run.tests)
    found = standing.by_attempt(dossier.records, attempt, book.student(owner), policy)
    for mark in found.marks:
        graded.pop((mark.notebook, mark.cell), None)
    removed = sum(outcome.points for outcome in graded.values())
    return None if found.score is None else (found.score + removed, found.bonus or 0)


class Batch:
    """One run over many students. `force` grades their work again even if nothing has changed."""

    def __init__(self, course: Course, plan: Plan, workers: Workers, force: bool = False) -> None:
        self._course, self._plan, self._workers, self._force = course, plan, workers, force
        self._advance: Callable[[], None] = lambda: None
        self.reference: reference.Report | None = None
        self._standings: dict[str, Standing] = {}
        self.before: dict[str, Score | None] = {}  # for those whose marks may have changed
        self.graded: set[str] = set()
        self.pages_removed: set[str] = set()

    def run(
        self, owners: Collection[str], advance: Callable[[], None] = lambda: None
    ) -> list[Standing]:
        """`advance` is called for each who has work."""
        preflight.check_settings(self._course, self._plan)
        self._advance = advance
        self._grade(job for some in in_parts(owners) for job in self._jobs(some))
        if not self.reference and any(standing.folder for standing in self._standings.values()):
            self._check_reference()
        return [self._standings[owner] for owner in sorted(self._standings)]

    def _jobs(self, owners: list[str]) -> Iterator[tuple[Whose, Contents | Graded]]:
        with writing(self._course, self._plan, owners) as book:
            counted = {owner: book.dossier(owner).view.counted for owner in book.owners}
        self._note(book)
        for owner in book.owners:
            wanted = to_grade(book, owner, retry=True, force=self._force)
            if wanted or counted[owner] != book.standings[owner].place:
                self.before[owner] = _last_score(book, owner)
            if not wanted and book.standings[owner].folder:
                self._advance()
            for attempt in wanted:
                whose = Whose(owner, attempt.work)
                if owner not in book.enrolled and not self._course.autograde.create_student:
                    yield whose, Graded(Result(problem=NOT_ENROLLED))
                elif (contents := contents_of(book, owner, attempt)) is not None:
                    if not self.reference:
                        self._check_reference()
                    yield whose, contents

    def _note(self, book: OpenBook) -> None:
        self._standings |= book.standings
        self.pages_removed |= book.pages_removed

    def _check_reference(self) -> None:
        self.reference = reference.check(self._course, self._plan, self._workers, self._force)

    def _grade(self, jobs: Iterator[tuple[Whose, Contents | Graded]]) -> None:
        unsaved: list[tuple[Whose, Graded]] = []
        saved_at = time.monotonic()
        try:
            for whose, reply in grade_all(self._workers, jobs):
                unsaved.append((whose, reply))
                if whose.owner not in self.graded:
                    self.graded.add(whose.owner)
                    self._advance()
                if len(unsaved) >= MOST_UNSAVED or time.monotonic() - saved_at > SAVE_EVERY:
                    graded, unsaved = unsaved, []
                    self._note(store(self._course, self._plan, graded))
                    saved_at = time.monotonic()
        finally:
            if unsaved:
                self._note(store(self._course, self._plan, unsaved))
