"""`grade`: what is new or changed in submitted/ goes through the workers into the gradebook."""

import contextlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from datetime import datetime
from pathlib import Path

import sqlalchemy as sql
from msgspec import Struct
from msgspec.structs import replace
from nbgrader.utils import parse_utc, rmtree

from nbjudge.course import plans, store, support
from nbjudge.course.database import STUDENT, transaction
from nbjudge.course.settings import Course
from nbjudge.disk import write_atomically
from nbjudge.grading.bench import digests
from nbjudge.grading.pool import Graders, grade_all
from nbjudge.grading.worker import fault
from nbjudge.intake import notebooks
from nbjudge.intake.contents import Contents, collect, fingerprint
from nbjudge.intake.repair import repair
from nbjudge.intake.submission import Submission, prepare
from nbjudge.model import Graded, Job, NotebookResult, Plan, Result, note

SAVE_EVERY = 2.0  # seconds: the most work that a kill can cost
MOST_UNSAVED = 250


class HandIn(Struct, frozen=True):
    student: str
    contents: Contents
    fingerprint: str
    time: datetime | None  # UTC


def read(course: Course, plan: Plan, plan_digest: bytes, student: str) -> HandIn:
    layout = course.layout
    folder = layout.folder(layout.submitted, plan.assignment.name, student)
    contents = collect(folder, plan, layout.ignore)
    stamp = contents.exchange.get("timestamp.txt", b"").decode(errors="replace").strip()
    try:
        time = parse_utc(stamp) if stamp else None
    except (ValueError, OverflowError):
        time = None
        contents.notes.append(note("timestamp.txt does not hold a time.", flag=True))
    return HandIn(student, contents, fingerprint(contents, plan_digest), time)


class Batch:
    """The caller holds the course's lock."""

    def __init__(self, course: Course, plan: Plan, graders: Graders, force: bool = False) -> None:
        self._course = course
        self._plan = plan
        self._name = plan.assignment.name
        self._graders = graders
        self._force = force
        self._reference: tuple[Job, Future[Graded]] | None = None
        self._reference_checked = False
        self._times: dict[str, datetime | None] = {}
        self.graded = self.unchanged = 0
        self.changes: list[store.Change] = []
        self.reference_fails: list[str] = []

    def run(self, students: Sequence[str], advance: Callable[[], None] = lambda: None) -> None:
        """Notebooks are written before their marks, so a rerun finishes what a kill cut short."""
        support.check_settings(self._course, self._plan)
        with transaction(self._course) as connection:
            self._known = store.fingerprints(connection, self._name)
            self._enrolled = set(connection.scalars(sql.select(STUDENT.c.id)))
        unsaved: list[store.Record] = []
        saved_at = time.monotonic()
        try:
            for (hand_in, submission), graded in grade_all(
                self._graders, self._jobs(students, advance)
            ):
                self._check_reference()
                unsaved.append(self._write(hand_in, submission, graded))
                self.graded += 1
                advance()
                if len(unsaved) >= MOST_UNSAVED or time.monotonic() - saved_at > SAVE_EVERY:
                    records, unsaved, saved_at = unsaved, [], time.monotonic()
                    self._save(records)
        finally:
            self._save(unsaved)
        with transaction(self._course) as connection:
            store.save_times(connection, self._name, self._times)

    def _jobs(
        self, students: Sequence[str], advance: Callable[[], None]
    ) -> Iterator[tuple[tuple[HandIn, Submission], Job | Graded]]:
        plan_digest = plans.digest(self._plan)
        for student in students:
            hand_in = read(self._course, self._plan, plan_digest, student)
            if self._is_current(hand_in):
                self._times[student] = hand_in.time
                self.unchanged += 1
                advance()
                continue
            submission = self._prepare(hand_in)
            if submission.problem:
                yield (hand_in, submission), Graded(Result(problem=submission.problem))
                continue
            if not self._reference:
                job = plans.job_with(self._plan, plans.answers(self._course, self._name))
                self._reference = job, self._graders.submit(job)
            yield (hand_in, submission), submission.job

    def _is_current(self, hand_in: HandIn) -> bool:
        same = self._known.get(hand_in.student) == hand_in.fingerprint
        return same and not self._force and any(self._folder(hand_in.student).glob("*.ipynb"))

    def _prepare(self, hand_in: HandIn) -> Submission:
        if not self._course.autograde.create_student and hand_in.student not in self._enrolled:
            problem = note("The student is not in the gradebook, and create_student is off.")
            return Submission(Job(()), problem=problem)
        try:
            return prepare(hand_in.contents, self._plan)
        except Exception as error:  # no file, however odd, stops the batch
            return Submission(Job(()), problem=fault(repr(error)).result.problem)

    def _check_reference(self) -> None:
        if self._reference and not self._reference_checked:
            job, future = self._reference
            self._reference_checked = True
            self.reference_fails = support.check_reference(
                self._course, self._plan, job, future.result()
            )

    def _folder(self, student: str) -> Path:
        return self._course.layout.folder(self._course.layout.autograded, self._name, student)

    def _write(self, hand_in: HandIn, submission: Submission, graded: Graded) -> store.Record:
        student, folder = hand_in.student, self._folder(hand_in.student)
        marked = {} if student in self._known else self._graded_by_nbgrader(folder)
        if folder.exists():
            rmtree(str(folder))
        if graded.result.problem:
            return store.Record(student, "", graded.result, hand_in.time, marked)
        mode = int(str(self._course.autograde.permissions), 8)
        files = self._plan.files_for(submission.job)
        contents = {
            f.path: f.content
            for f in files
            if f.path not in self._plan.unreleased and not f.path.endswith(".ipynb")
        }
        contents |= hand_in.contents.exchange
        contents |= {f"{name}.ipynb": content for name, content in graded.executed.items()}
        for name, content in contents.items():
            write_atomically(folder / name, content, mode)
        if self._course.coursedir.groupshared:
            self._course.autograde.set_permissions(self._name, student)
        missing = [
            NotebookResult(
                nb.name,
                notes=(note("{name}.ipynb is missing, and scores 0.", name=nb.name, flag=True),),
                missing=True,
            )
            for nb in self._plan.assignment.notebooks
            if nb.name not in graded.executed
        ]
        result = replace(
            graded.result, notebooks=(*graded.result.notebooks, *missing), notes=submission.notes
        )
        return store.Record(student, hand_in.fingerprint, result, hand_in.time, marked)

    def _graded_by_nbgrader(self, folder: Path) -> store.Digests:
        """Manual marks from before nbjudge were given for the answers in these notebooks."""
        found = {}
        for notebook in self._plan.assignment.notebooks:
            with contextlib.suppress(OSError, notebooks.Unreadable):
                path = folder / f"{notebook.name}.ipynb"
                cells = notebooks.read(path.read_bytes(), path.name).cells
                found[notebook.name] = digests(notebook, repair(notebook, cells))
        return found

    def _save(self, records: list[store.Record]) -> None:
        if records:
            with transaction(self._course) as connection:
                self.changes += store.save(connection, self._plan.assignment, records)
