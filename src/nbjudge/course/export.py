"""`export`: marks as a table or in a platform's own file, and feedback as a platform's zip."""

import io
import zipfile
from collections.abc import Callable, Mapping
from datetime import UTC
from functools import partial
from pathlib import Path

import sqlalchemy as sql
from msgspec import Struct
from msgspec.structs import replace

from nbjudge.course.assignment import load_plan
from nbjudge.course.book import for_members, read
from nbjudge.course.enrolment import check_canvas_names
from nbjudge.errors import CannotRun
from nbjudge.gradebook import calendar, students
from nbjudge.gradebook.concerns import needs_a_person
from nbjudge.gradebook.database import reading
from nbjudge.gradebook.schema import ASSIGNMENT
from nbjudge.gradebook.teams import (
    is_for_teams,
    load_arrivals,
    load_memberships,
    load_teams,
    load_works,
)
from nbjudge.model.assignment import Plan
from nbjudge.model.marks import Status, Student
from nbjudge.platforms import canvas, moodle, rosters, teams
from nbjudge.platforms.identity import CANVAS, CANVAS_TEAM, MOODLE, Claim, Matcher
from nbjudge.platforms.remarks import Remarks, some
from nbjudge.platforms.worksheets import Worksheet
from nbjudge.reports import exports
from nbjudge.settings import Course

Ids = dict[Claim, str]


class Written(Struct, frozen=True):
    content: bytes
    holds: str  # in a few words, for the grader


class Recipient(Struct, frozen=True):
    owner: str  # whose pages they get
    path: Callable[[str], str]  # in the zip, for a page's name


def feedback_for(recipients: list[Recipient]) -> str:
    return f"feedback for {_students(len(recipients))}"


class Exporter:
    """One assignment's marks as they stand now. `said` gathers what a person should know."""

    def __init__(self, course: Course, plan: Plan) -> None:
        self._course, self._plan, self._name = course, plan, plan.assignment.name
        if not plan.assignment.notebooks:
            raise CannotRun(f"{self._name} has no graded cell, so there are no marks to export.")
        self.book = book = read(course, plan)
        self._standings = [book.standing(owner) for owner in book.owners]
        self.said = Remarks()
        self.concerns = needs_a_person(plan.assignment, self._standings)
        with reading(course) as connection:
            self._students = students.load_students(connection)
            self._accounts = dict(students.load_accounts(connection, self._name))
            self._memberships = load_memberships(connection, self._name)
            with_work = (each.student.id for each in self._standings if each.history)
            self._works = dict.fromkeys(with_work, "") | load_works(connection, self._name)
            self._arrivals = load_arrivals(connection, self._name)
            self._teams = load_teams(connection)
            self._for_teams = is_for_teams(connection, course, self._name)
            self._listed = students.listed(connection)

    def _holders(self) -> dict[str, str]:
        sharing = teams.share(self._memberships, self._teams, self._works, self._for_teams)
        teams.report(sharing, self._works.keys() & self._teams.values(), self._name, self.said)
        return sharing.holders

    def column(self) -> exports.Column:
        holders = self._holders()
        people = for_members(self.book, self._standings)
        return exports.Column(self._plan.assignment, people, holders, self.book.settings.weight)

    def table(self, suffix: str, semicolon: bool) -> Written:
        column = self.column()
        if not column.standings:
            raise CannotRun(f"There are no students yet. Run `nbjudge grade {self._name} PATH`.")
        content = exports.encode(exports.table(column), suffix, semicolon)
        return Written(content, _students(len(column.standings)))

    def worksheet(self, path: Path, column: str, scale: bool) -> Written:
        sheet = rosters.open_sheet(path, self.said)
        worksheet = Worksheet(sheet, self._plan.assignment, column, scale)
        claims = rosters.claims(sheet)
        people, owners = self._owners(sheet, claims)
        points = {
            s.student.id: (s.score or 0) + (s.bonus or 0)
            for s in self._standings
            if not exports.unsettled(replace(s, excused=False)) and s.score is not None
        }
        excused = {claim for claim in owners if people[claim] in self.book.excused}
        marks = {
            index: (people[claim], None)
            if claim in excused
            else (owners[claim], points.get(owners[claim]))
            for index, claim in claims.items()
            if claim in owners
        }
        comments = {s.student.id: exports.comments(s) for s in self._standings}
        table = worksheet.filled(marks, comments, self.said)
        if excused:
            ids = some({people[claim] for claim in excused}, 30)
            self.said.notes.append(f"{ids}: excused, so no mark was written.")
        if left := points.keys() - {*owners.values(), *self._teams.values(), *self.book.excused}:
            self.said.concerns.append(f"{some(left, 30)}: a mark, but no row in {path.name}.")
        # Canvas compares this first heading letter for letter, a byte-order mark included.
        content = exports.write_csv(table, bom=table[0][0] != "LastName")
        holds = f"marks for {worksheet.written} of {len(claims)} under {worksheet.heading}"
        return Written(content, holds)

    def _owners(self, sheet: rosters.Sheet, claims: Mapping[int, Claim]) -> tuple[Ids, Ids]:
        """Each row's student, and the id under which their work is filed."""
        roster = {claim: sheet.membership(index) for index, claim in claims.items()}
        people = self._students.keys() - self._teams.values()
        unsure = (people & self._works.keys()) - self._listed
        unlisted = {id: self._students[id] for id in unsure}
        found = teams.among_students(roster, unlisted, self._accounts)
        self._teams |= {key: id for id, key in found.items()}
        accounts = {account: id for account, id in self._accounts.items() if id not in found}
        known = {account for account in accounts if account[0] == sheet.platform}
        if known and known.isdisjoint(claim.account for claim in roster):
            raise CannotRun(
                f"{sheet.file} has none of the ids that came with the work for {self._name}. "
                "It belongs to another assignment or course."
            )
        # An account says whose files were graded, whatever address the row has.
        ids = {claim: accounts[claim.account] for claim in roster if claim.account in accounts}
        taken = {*ids.values(), *self._teams.values()}
        matcher = Matcher(self._students, {}, self.said, taken=taken)
        ids |= matcher.match([claim for claim in roster if claim not in ids])
        # A team that already shares a mark keeps it, as it does in every other export.
        sharing = {*self.book.sharing.holders, *self.book.sharing.holders.values()}
        settled = {id: m for id, m in self._memberships.items() if m.is_team and id in sharing}
        self._memberships |= {ids[c]: group for c, group in roster.items() if group} | settled
        holders = self._holders()
        check_canvas_names(
            ids, {id: unlisted[id] for id in unsure - {*holders.values()}}, self.said
        )
        return ids, {
            c: holders.get(id, id) for c, id in ids.items() if id in holders or id in self._students
        }

    def recipients(self) -> list[Recipient]:
        """Who gets pages in the zip of feedback. It draws no page, so it is quick."""
        from nbjudge.course.feedback import held_warnings

        holders = self._holders()
        paths = self._canvas_paths() or self._moodle_paths()
        if not paths:
            raise CannotRun(
                f"The zip of feedback is for Canvas or Moodle, and no student's id there is known "
                f"for {self._name}. Give Moodle's worksheet first: "
                f"nbjudge grade {self._name} --roster FILE"
            )
        with_pages = {s.student.id for s in self._standings if s.status is not Status.NOT_SUBMITTED}
        owners = {id: owner for id in paths if (owner := holders.get(id, id)) in with_pages}
        self.said.concerns += held_warnings(self._course, self._plan, self._standings)
        if left := with_pages - {*owners.values()}:
            self.said.concerns.append(f"{some(left, 30)}: no id on the platform, so no page.")
        return [Recipient(owners[id], paths[id]) for id in sorted(owners)]

    def feedback_zip(self, reveal: bool = False, on_disk: bool = True) -> Written:
        """The pages are made afresh, so those of an earlier `--reveal` are never packed."""
        from nbjudge.course.feedback import Pages, reveal_warnings, write_pages

        recipients = self.recipients()
        if on_disk:
            written = write_pages(self._course, self._plan, self._standings, reveal)
            pages = {id: {p.name: p.read_bytes() for p in own} for id, own in written.items()}
        else:
            make = Pages(self._course, self._plan, reveal).files
            pages = {s.student.id: make(s) for s in self._standings}
        if reveal:
            self.said.concerns += reveal_warnings(self._course, self._plan, self._standings)
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            for recipient in recipients:
                for name, page in pages[recipient.owner].items():
                    archive.writestr(recipient.path(name), page)
        shows = ", with the hidden tests shown" if reveal else ""
        return Written(content.getvalue(), feedback_for(recipients) + shows)

    def _canvas_paths(self) -> dict[str, Callable[[str], str]]:
        """Canvas itself passes a comment on to the rest of a group."""
        uploads = {id: a.order for id, a in self._arrivals.items() if a.platform == CANVAS}
        return {
            id: partial(canvas.feedback_path, id, user, uploads[id])
            for (platform, user), id in self._accounts.items()
            if platform in (CANVAS, CANVAS_TEAM) and user.isdecimal() and uploads.get(id)
        }

    def _moodle_paths(self) -> dict[str, Callable[[str], str]]:
        """Moodle would give a team's pages to the participant who has the team's number."""
        numbers = {
            id: key
            for (platform, key), id in self._accounts.items()
            if platform == MOODLE and key.isdecimal()
        }
        names = {id: self._students.get(id, Student(id)).name or id for id in numbers}
        unsure = {id: names[id] for id in numbers.keys() - self._listed}
        advice = f"Give Moodle's worksheet first: nbjudge grade {self._name} --roster FILE"
        if odd := {id for id, name in unsure.items() if not teams.looks_like_person(name)}:
            raise CannotRun(f"{some(odd)} may be teams, whose members are not known. {advice}")
        if unsure:
            self.said.concerns.append(
                f"No roster shows that {some(unsure)} are people. If they are teams, do not "
                f"upload this zip: their pages would go to other students. {advice}"
            )
        return {id: partial(moodle.feedback_path, names[id], key) for id, key in numbers.items()}


def term(course: Course, suffix: str, semicolon: bool) -> tuple[Written, Remarks]:
    """Every assignment that has been released or handed in, in the order of their deadlines."""
    layout, said, columns = course.layout, Remarks(), []
    with reading(course) as connection:
        due = dict(connection.execute(sql.select(ASSIGNMENT.c.name, ASSIGNMENT.c.duedate)).all())
    due = {name: calendar.from_settings(course, name, date).due for name, date in due.items()}
    for name in sorted(course.assignments(), key=lambda name: (not due.get(name), due.get(name))):
        if name not in due and not layout.students(layout.submitted, name):
            continue
        plan = load_plan(course, name)
        if plan.assignment.notebooks:
            exporter = Exporter(course, plan)
            column = exporter.column()
            # Any command that names a draft, such as `extend`, puts it into the gradebook.
            is_released = layout.folder(layout.release, name).is_dir()
            if not (is_released or any(standing.history for standing in column.standings)):
                continue
            columns.append(column)
            said.concerns += [f"{name}: {line}" for line in exporter.said.concerns]
            if waiting := {id for concern in exporter.concerns for id in concern.students}:
                said.concerns.append(f"{name}: {some(waiting)}. See why: nbjudge report {name}")
    rows = exports.term(columns, calendar.now().replace(tzinfo=UTC))
    if (
        0
        < len(unweighted := [c.assignment.name for c in columns if c.weight is None])
        < len(columns)
    ):
        said.notes.append(f"These have no weight, and are not in the total: {some(unweighted)}.")
    if len(rows) < 2:
        raise CannotRun("There are no marks yet. Run `nbjudge grade ASSIGNMENT PATH`.")
    holds = f"{_students(len(rows) - 1)} in {', '.join(c.assignment.name for c in columns)}"
    return Written(exports.encode(rows, suffix, semicolon), holds), said


def _students(count: int) -> str:
    return f"{count} student{'' if count == 1 else 's'}"
