"""Reads one assignment's records, and adds what is not stored yet: new files, and marks made in the
formgrader. It writes nothing. `writing.py` stores those additions, with its own changes."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import timedelta
from functools import cached_property
from pathlib import Path

import msgspec
import sqlalchemy as sql
from msgspec import Struct
from msgspec.structs import replace

from nbjudge.bridge import due_dates, view
from nbjudge.bridge.autograded import Autograded
from nbjudge.bridge.rows import Rows, load_rows
from nbjudge.bridge.view import View
from nbjudge.gradebook import calendar, fingerprints, standing, store, teams
from nbjudge.gradebook.database import reading
from nbjudge.gradebook.late_penalty import LatePolicy
from nbjudge.gradebook.schema import STUDENT, VIEW
from nbjudge.gradebook.standing import Policy
from nbjudge.gradebook.students import load_students
from nbjudge.intake import folders
from nbjudge.intake.arrivals import Arrivals
from nbjudge.model.assignment import Plan
from nbjudge.model.marks import Standing, Student
from nbjudge.model.records import Extension, Records, Source
from nbjudge.platforms.teams import Sharing
from nbjudge.settings import Course
from nbjudge.upgrade import stock
from nbjudge.upgrade.earlier_formats import EarlierFormats

_VIEW = msgspec.json.Decoder(View)


def load_standings(
    course: Course, plan: Plan, only: Collection[str] | None = None
) -> list[Standing]:
    """One for each owner. Without `only`, of everyone in the gradebook or in submitted/, by id."""
    book = read(course, plan, only)
    return [book.standing(owner) for owner in book.owners]


def read(
    course: Course, plan: Plan, only: Collection[str] | None = None, as_named: bool = False
) -> "Book":
    with reading(course) as connection:
        return Book(connection, course, plan, only, as_named)


def owners_of(course: Course, name: str) -> tuple[set[str], set[str]]:
    """All who have a standing in the assignment, and those of them who have files."""
    with reading(course) as connection:
        uploads = [student for student, _ in folders.uploads(course.layout, name)]
        sharing = teams.load_sharing(connection, course, name, uploads)
        return _everyone(connection, course, name, sharing, uploads)


def _everyone(
    connection: sql.Connection, course: Course, name: str, sharing: Sharing, uploads: list[str]
) -> tuple[set[str], set[str]]:
    layout, holders = course.layout, sharing.holders
    on_disk = (layout.students(step, name) for step in (layout.submitted, layout.attempts))
    with_files = {holders.get(id, id) for id in uploads}.union(*on_disk) - course.excluded
    expected = set(connection.scalars(sql.select(STUDENT.c.id))) - teams.team_ids(connection)
    everyone = with_files.union(expected - holders.keys(), teams.load_works(connection, name))
    return everyone - course.excluded, with_files


class Dossier(Struct):
    """All that is known of one owner."""

    stored: Records  # as the gradebook has them
    known: Records  # their runs and decisions now
    arrivals: Arrivals  # their attempts now
    rows: Rows
    view: View

    @property
    def records(self) -> Records:
        return replace(self.known, attempts=tuple(self.arrivals.attempts.values()))


class Book:
    """`only` are students or teams. It then holds the records of those who own their work, or
    with `as_named` those of these very ids."""

    locks_rows = False

    def __init__(
        self,
        connection: sql.Connection,
        course: Course,
        plan: Plan,
        only: Collection[str] | None,
        as_named: bool = False,
    ) -> None:
        self.course, self.plan, self.assignment = course, plan, plan.assignment
        self.name = name = plan.assignment.name
        layout = course.layout
        self.settings = course.settings_for(name)
        self.tests, self.engine = fingerprints.of_tests(plan), fingerprints.of_engine(plan)
        self.calendar = calendar.from_settings(
            course, name, due_dates.formgraders(connection, name)
        )
        self.is_released = store.are_marks_released(connection, name)
        self.excused = store.load_excused(connection, name)
        self.extensions = store.load_extensions(connection, name)

        uploads = folders.uploads(layout, name)
        coming = [student for student, _ in uploads]
        self.sharing = teams.load_sharing(connection, course, name, coming)
        self._uploads: dict[str, list[Path]] = defaultdict(list)
        for student, upload in uploads:
            self._uploads[self.owner(student)].append(upload)
        self._members: dict[str, list[str]] = defaultdict(list)
        for member, holder in self.sharing.holders.items():
            self._members[holder].append(member)

        owners = None if only is None else set(only if as_named else map(self.owner, only))
        self._stored = store.load(connection, name, owners)
        views = store.rows_of(connection, VIEW, name, owners)
        self._views = {row.student: _VIEW.decode(row.record) for row in views}
        self._rows = load_rows(connection, name, owners, self.locks_rows)
        self._earlier = EarlierFormats(connection, layout, plan, owners)
        people = owners and owners.union(only or (), *map(self.team, owners))
        self.enrolled = load_students(connection, people)
        if owners is None:
            owners, _ = _everyone(connection, course, name, self.sharing, coming)
        self.owners = sorted(owners - course.excluded)
        self._from_platforms = teams.load_arrivals(
            connection, name, None if only is None else owners
        )
        self.from_formgrader = dict(self._formgraders_extensions())
        self.extensions |= self.from_formgrader
        self._dossiers: dict[str, Dossier] = {}

    def owner(self, student: str) -> str:
        """The id under which their work is filed."""
        return self.sharing.holders.get(student, student)

    def members(self, owner: str) -> list[str]:
        return self._members.get(owner, [])

    def team(self, owner: str) -> list[str]:
        """The owner and all who hand in with them, even if none of them has done so yet."""
        return self.sharing.without_work.get(owner) or [owner, *self.members(owner)]

    def student(self, id: str) -> Student:
        return self.enrolled.get(id) or Student(id)

    def standing(self, owner: str) -> Standing:
        dossier = self.dossier(owner)
        found = standing.standing(*self._about(owner, owner), dossier.arrivals.folders)
        is_excused = self.excused >= {owner, *self.members(owner)} - self.sharing.teams
        return replace(found, excused=True) if is_excused else found

    def seen_by(self, student: str) -> Standing:
        """As they, or their team, stand on their own page."""
        owner = self.owner(student)
        folders = self.dossier(owner).arrivals.folders
        found = standing.for_student(*self._about(owner, student), folders, self.is_released)
        return replace(found, excused=student in self.excused)

    def _about(self, owner: str, student: str) -> tuple[Records, Student, Policy]:
        return self.dossier(owner).records, self.student(student), self.policy(owner)

    def policy(self, owner: str) -> Policy:
        """A team has the longest of its members' extensions, and the most attempts."""
        granted = [self.extensions[id] for id in self.team(owner) if id in self.extensions]
        if not granted:
            return self._policy
        limit = self._policy.attempts
        limit = limit and limit + max(extension.attempts for extension in granted)
        return replace(self._policy, attempts=limit, calendar=self.calendar.extended(granted))

    def _formgraders_extensions(self) -> Iterator[tuple[str, Extension]]:
        for owner, rows in self._rows.items():
            delay = (rows.submission and rows.submission.extension) or timedelta()
            if written := self._views.get(owner):
                is_ours = delay.total_seconds() == (written.extension or 0)
            else:
                is_ours = not (delay and self.extensions.keys().isdisjoint(self.team(owner)))
            if is_ours:
                continue
            # The formgrader shows a team's extension, so a change there replaces its members'.
            for id in (owner, *self.extensions.keys() & self.members(owner)):
                more = self.extensions.get(id, Extension()).attempts
                yield id, Extension(days=delay / timedelta(days=1), attempts=more)

    @cached_property
    def _policy(self) -> Policy:
        settings, assignment = self.settings, self.assignment
        rules = settings.counts, settings.attempts, self.calendar
        penalty = LatePolicy(self.course, self.name).penalty
        return Policy(assignment, assignment.tasks, self.tests, *rules, penalty)

    @cached_property
    def autograded(self) -> Autograded:
        return Autograded(self.course, self.plan)

    def dossier(self, owner: str) -> Dossier:
        if owner not in self._dossiers:
            self._dossiers[owner] = self._gather(owner)
        return self._dossiers[owner]

    def _gather(self, owner: str) -> Dossier:
        records = stored = self._stored.get(owner) or Records(owner)
        rows, written = self._rows.get(owner, Rows()), self._views.get(owner, View())
        arrivals = Arrivals(self.course.layout, self.name, stored, self.policy(owner).calendar.due)
        is_old = owner in self._earlier.results
        arrivals.look(written.signature, self._earlier.copies(owner, arrivals) if is_old else ())
        came = None if stored.attempts else self._from_platforms.get(owner)
        if came and (last := arrivals.latest):
            arrivals.change(last, source=Source.DOWNLOAD, called_late=came.late)
        if is_old:
            records, written = self._earlier.upgraded(owner, rows, arrivals)
        elif rows.submission and owner not in self._views:
            records, written = stock.upgraded(records, rows, arrivals, self.autograded)
        arrivals.take_uploads(self._uploads.get(owner, ()))
        found = view.decided_there(rows, written, records, self.assignment, calendar.now())
        records = replace(records, decisions=(*records.decisions, *found))
        return Dossier(stored, records, arrivals, rows, written)


def for_members(book: Book, standings: Collection[Standing]) -> list[Standing]:
    """A row for each person. A team keeps a row of its own only while it has no members."""
    owned = {standing.student.id: standing for standing in standings}
    rows = {id: standing for id, standing in owned.items() if id not in book.sharing.teams}
    for id, owner in book.sharing.holders.items():
        if owner in owned and id not in book.course.excluded:
            rows[id] = replace(owned[owner], student=book.student(id))
    return [replace(rows[id], excused=id in book.excused) for id in sorted(rows)]
