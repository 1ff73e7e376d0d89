"""Changes the records, and then brings nbgrader's rows and folders into line with them."""

import contextlib
from collections.abc import Collection, Iterator

import sqlalchemy as sql
from msgspec.structs import replace
from nbgrader.utils import rmtree

from nbjudge.bridge import due_dates, view
from nbjudge.bridge.rows import Rows, SubmissionRow, save_rows
from nbjudge.course.book import Book, Dossier
from nbjudge.gradebook import run_files, standing, store, teams
from nbjudge.gradebook.database import transaction
from nbjudge.gradebook.schema import VIEW, put
from nbjudge.intake import folders, limits
from nbjudge.model.assignment import Plan
from nbjudge.model.marks import Standing
from nbjudge.model.records import BY_NBGRADER, Attempt, Event, Extension, Run, Source
from nbjudge.model.results import Graded
from nbjudge.sandbox.scratch import remove
from nbjudge.settings import Course
from nbjudge.upgrade.earlier_formats import COPY, to_confirm

MOST_AT_ONCE = 200  # owners in one transaction: the formgrader waits only five seconds for a lock


@contextlib.contextmanager
def writing(
    course: Course, plan: Plan, only: Collection[str], as_named: bool = False
) -> Iterator["OpenBook"]:
    """One transaction. It needs no lock on the course, so the server can write at any time."""
    with transaction(course) as connection:
        book = OpenBook(connection, course, plan, only, as_named)
        yield book
        book.save()
    book.clear_away()


def settle(course: Course, plan: Plan, owners: Collection[str]) -> None:
    """Stores what has come for these owners, and what graders have entered in the formgrader."""
    for some in in_parts(owners):
        with writing(course, plan, some):
            pass


def in_parts(owners: Collection[str]) -> Iterator[list[str]]:
    listed = sorted(owners)
    return (listed[at : at + MOST_AT_ONCE] for at in range(0, len(listed), MOST_AT_ONCE))


class OpenBook(Book):
    locks_rows = True

    def __init__(
        self,
        connection: sql.Connection,
        course: Course,
        plan: Plan,
        only: Collection[str],
        as_named: bool,
    ) -> None:
        super().__init__(connection, course, plan, only, as_named)
        self.connection = connection
        self.standings: dict[str, Standing] = {}  # as saved
        self.pages_removed: set[str] = set()
        self._fresh: dict[tuple[str, int], Graded] = {}  # by owner and place
        self._on_page: dict[str, object] = {}  # for owners who have feedback pages
        for student, extension in self.from_formgrader.items():
            self.extend(student, extension)
        for owner in self.owners:
            self._check_uploads(owner, self.dossier(owner).arrivals.new)
            if course.layout.folder(course.layout.feedback, self.name, owner).is_dir():
                self._on_page[owner] = _on_page(self.standing(owner))

    def _check_uploads(self, owner: str, attempts: list[Attempt]) -> None:
        """The server checks an upload as it comes, unless the gradebook is busy just then."""
        dossier, about = self.dossier(owner), (self.student(owner), self.policy(owner))
        for upload in (each for each in attempts if each.source is Source.SERVER):
            assert upload.time
            before = tuple(each for each in dossier.records.attempts if each.place < upload.place)
            records = replace(dossier.records, attempts=before)
            then = standing.for_student(records, *about, {}, self.is_released)
            objection = limits.objection(then, upload.time, self.settings.wait_minutes)
            dossier.arrivals.change(upload, refusal=objection and objection.cause)

    def add_run(self, owner: str, work: str, graded: Graded) -> None:
        """For each attempt with this work. There is none if the files have changed meanwhile."""
        dossier = self.dossier(owner)
        for attempt in (each for each in dossier.records.in_order() if each.work == work):
            is_first, result = attempt.place not in dossier.known.runs, graded.result
            if not is_first and dossier.known.runs[attempt.place].result.untouched:
                result = replace(result, untouched=True)  # though it differs from a later release
            run = Run(self.tests, self.engine, result)
            for decision in to_confirm(dossier.records, attempt, run, self.assignment):
                self.decide(owner, decision)
            dossier.known = replace(dossier.known, runs=dossier.known.runs | {attempt.place: run})
            self._fresh[owner, attempt.place] = graded
            if is_first:  # if it has used no attempt after all, one that was refused gets its place
                later = (each for each in dossier.records.attempts if each.place > attempt.place)
                self._check_uploads(owner, [each for each in later if each.refusal])

    def decide(self, owner: str, decision: Event) -> None:
        dossier = self.dossier(owner)
        dossier.known = replace(dossier.known, decisions=(*dossier.known.decisions, decision))

    def extend(self, student: str, extension: Extension) -> None:
        self.extensions[student] = extension
        store.save_extension(self.connection, self.name, student, extension)

    def save(self) -> None:
        """Files are written before their records, so a rerun finishes what a kill cut short."""
        connection, changed_rows, views = self.connection, [], []
        for owner in self.owners:
            dossier = self.dossier(owner)
            dossier.arrivals.keep()
            found = self.standings[owner] = self.standing(owner)
            if not dossier.arrivals.attempts:
                continue
            rows, written = self._shown(owner, dossier, found)
            changed_rows.append((owner, dossier.rows, rows))
            if written != self._views.get(owner):
                views.append(
                    {"assignment": self.name, "student": owner, "record": store.text(written)}
                )
            self._remove_outdated_pages(owner, found, dossier.rows, rows)
        for (owner, place), graded in self._fresh.items():
            run_files.save(run_files.path_of(self.course.layout, self.name, owner, place), graded)
        dossiers = [self.dossier(owner) for owner in self.owners]
        store.save(connection, self.name, ((each.stored, each.records) for each in dossiers))
        save_rows(connection, self.name, changed_rows)
        put(connection, VIEW, views)
        self._earlier.forget(connection, self.owners)
        due_dates.show(connection, self.course, self.name, self.calendar.due)
        if newcomers := [each.stored.owner for each in dossiers if each.arrivals.new]:
            teams.settle_teams(connection, self.name, newcomers)

    def clear_away(self) -> None:
        """After the commit: the folders whose attempts now lie in their own."""
        for owner in self.owners:
            arrivals = self.dossier(owner).arrivals
            for upload in arrivals.uploads:
                folders.dismiss(upload)
            if owner in self._earlier.results:
                remove(arrivals.home / COPY)

    def _shown(self, owner: str, dossier: Dossier, found: Standing) -> tuple[Rows, view.View]:
        """nbgrader's rows, and autograded/ to go with them. They wait while the work does."""
        rows, written, records = dossier.rows, dossier.view, dossier.records
        desk = found.desk
        if not desk.marks:
            return rows, self._remembered(written, rows, dossier)
        is_other = desk.place != written.place or (owner, desk.place) in self._fresh
        # nbgrader would average in a zero for work that is not graded.
        has_rows = bool(rows.submission or desk.score is not None or records.decisions)
        if is_other or not self.autograded.has_notebook(owner):
            path = run_files.path_of(self.course.layout, self.name, owner, desk.place)
            graded = self._fresh.get((owner, desk.place)) or run_files.load(path)
            if graded := graded or _without_notebooks(records.runs[desk.place]):
                self.autograded.write(owner, graded, desk.folder, has_rows)
            elif written.place:  # an earlier format kept no notebook of this attempt
                desk = next(
                    (s for s in found.history if s.place == written.place and s.marks), desk
                )
        answers = records.runs[desk.place].answers
        if has_rows:
            rows = view.showing(rows, written, desk, answers, self.assignment)
            timed = self._submission(owner, rows.submission or SubmissionRow(), dossier)
            rows = replace(rows, submission=timed)
        flags = {name: tuple(each.text for each in own) for name, own in desk.raised.items()}
        written = replace(written, flags=flags)
        if records.runs[desk.place].engine != BY_NBGRADER:  # or else it is for the graded notebook
            written = replace(written, place=desk.place, answers=answers)
        counted = found.place if found.marks else written.counted
        return rows, self._remembered(replace(written, counted=counted), rows, dossier)

    def _submission(self, owner: str, row: SubmissionRow, dossier: Dossier) -> SubmissionRow:
        """The formgrader calls work graded if its time is that of submitted/."""
        latest = dossier.arrivals.latest
        time = latest.time if latest and latest.place in dossier.known.runs else row.timestamp
        return SubmissionRow(row.id, time, self.policy(owner).calendar.delay)

    def _remembered(self, written: view.View, rows: Rows, dossier: Dossier) -> view.View:
        written = replace(written, signature=dossier.arrivals.signature)
        return view.remembered(written, rows, self.assignment)

    def _remove_outdated_pages(self, owner: str, found: Standing, old: Rows, new: Rows) -> None:
        """No feedback page outlives the marks that it shows."""
        if owner not in self._on_page:
            return
        terms = [
            (r.submission, [n.late_submission_penalty for n in r.notebooks.values()])
            for r in (old, new)
        ]
        if self._on_page[owner] != _on_page(found) or terms[0] != terms[1]:
            rmtree(str(self.course.layout.folder(self.course.layout.feedback, self.name, owner)))
            self.pages_removed.add(owner)


def _on_page(found: Standing) -> object:
    return found.work, found.marks, found.comments, found.score, found.due, found.result.problem


def _without_notebooks(run: Run) -> Graded | None:
    return Graded(run.result) if run.result.problem else None
