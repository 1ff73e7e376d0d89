"""Removes a student's rows and folders, or hands them to the student they turn out to be.

Rows are found by their shape, so a new table needs no code here: it has a column named
`student`, or a foreign key that leads to a student.
"""

import contextlib
import itertools
import shutil
from collections.abc import Collection, Iterator
from datetime import timedelta
from pathlib import Path

import sqlalchemy as sql
from msgspec.structs import replace
from nbgrader.utils import rmtree

from nbjudge.bridge import due_dates
from nbjudge.course.decisions import COMMAND_LINE
from nbjudge.disk import Layout
from nbjudge.gradebook import calendar, cells, store
from nbjudge.gradebook.database import transaction
from nbjudge.gradebook.schema import (
    ACCOUNT,
    EXCUSE,
    EXTENSION,
    GRANT,
    GROUP,
    MEMBERSHIP,
    MORE_ATTEMPTS,
    NBGRADER,
    OURS,
    STUDENT,
    SUBMISSION,
)
from nbjudge.gradebook.teams import EVERY_ASSIGNMENT, load_sharing, team_ids
from nbjudge.intake import downloads, folders
from nbjudge.model.records import Extension
from nbjudge.sandbox.scratch import remove
from nbjudge.settings import Course


def _steps(layout: Layout) -> tuple[str, ...]:
    return layout.attempts, layout.autograded, layout.feedback, layout.submitted


def _per_student(connection: sql.Connection) -> list[sql.Table]:
    made = set(sql.inspect(connection).get_table_names())
    return [table for table in OURS.tables.values() if "student" in table.c and table.name in made]


def _folders(layout: Layout, students: Collection[str]) -> Iterator[tuple[str, Path]]:
    """By exact names: on Windows and macOS the path of `Ann` also opens the folder of `ann`."""
    for step in _steps(layout):
        names = {name for student in students for name in layout.assignments(step, student)}
        for name in names:
            for student in set(students).intersection(layout.students(step, name)):
                yield student, layout.folder(step, name, student)


def everyone(course: Course) -> set[str]:
    """All who have a row or a folder."""
    layout = course.layout
    with transaction(course) as connection:
        columns = [STUDENT.c.id, *(table.c.student for table in _per_student(connection))]
        found = {id for column in columns for id in connection.scalars(sql.select(column))}
    names = course.assignments()
    return found.union(*(layout.students(step, name) for step in _steps(layout) for name in names))


def pass_on_team_work(course: Course, students: Collection[str]) -> list[tuple[str, str]]:
    """A team's work that is filed under one of them goes to a member who stays. Returns each
    assignment with that member. No mark of those who stay changes."""
    passed, layout = [], course.layout
    with transaction(course) as connection:
        people = set(students) - team_ids(connection)
        names = set(connection.scalars(sql.select(MEMBERSHIP.c.assignment).distinct()))
        for name in sorted(names.union(course.assignments()) - {EVERY_ASSIGNMENT}):
            holders = load_sharing(connection, course, name).holders
            heirs = {holders[id]: id for id in sorted(holders.keys() - students, reverse=True)}
            for owner in sorted(heirs.keys() & {holders.get(id, id) for id in people}):
                team = {owner, *(id for id in holders if holders[id] == owner)}
                _keep_extension(connection, course, name, team, people)
            for old in sorted(people & heirs.keys()):
                for table in (EXCUSE, EXTENSION, MORE_ATTEMPTS, GRANT):  # these are not the team's
                    connection.execute(table.delete().filter_by(assignment=name, student=old))
                _remove(layout.folder(layout.feedback, name, old), old)  # the pages name them
                hand_over(connection, layout, name, old, heirs[old])
                passed.append((name, heirs[old]))
    return passed


def _keep_extension(
    connection: sql.Connection, course: Course, name: str, team: set[str], leaving: set[str]
) -> None:
    """The team has worked to its members' longest extension, so one who stays is given that."""
    granted = store.load_extensions(connection, name)
    if granted.keys().isdisjoint(team & leaving):
        return
    dates = calendar.from_settings(course, name, due_dates.formgraders(connection, name))
    own = [granted[id] for id in sorted(team & granted.keys())]
    longest = max(own, key=lambda each: dates.extended([each]).delay or timedelta())
    kept, heir = replace(longest, attempts=max(each.attempts for each in own)), min(team - leaving)
    if kept != granted.get(heir, Extension()):
        store.save_extension(connection, name, heir, kept)
        text = "The team kept its extension and its attempts when a member was removed."
        store.add_grant(connection, name, heir, store.Grant(text, COMMAND_LINE, calendar.now()))


def forget(course: Course, students: Collection[str]) -> None:
    """Files go first: while the rows remain, an interrupted call can be repeated."""
    for student, folder in list(_folders(course.layout, students)):
        _remove(folder, student)
    remove(downloads.unpacking_folder(course.layout))  # a killed run may have left it
    for name, student in itertools.product(course.assignments(), students):
        remove(folders.inbox(course.layout, name) / student)
    with transaction(course) as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("PRAGMA secure_delete = ON")
        _delete_students(connection, students)


def _remove(folder: Path, student: str) -> None:
    """A link is removed, and what it leads to is not ours to remove."""
    own = folder.parent if folder.parent.name == student else folder
    if link := next((path for path in (own, folder) if path.is_symlink()), None):
        link.unlink()
    elif folder.exists():
        rmtree(str(folder))
    with contextlib.suppress(OSError):
        own.rmdir()


def _delete_students(connection: sql.Connection, students: Collection[str]) -> None:
    made = set(sql.inspect(connection).get_table_names())
    tables = [table for table in (*NBGRADER.values(), *OURS.tables.values()) if table.name in made]

    def delete(table: sql.Table, chosen: sql.ColumnElement[bool]) -> None:
        for key in (key for child in tables for key in child.foreign_keys):
            if key.references(table):
                delete(key.parent.table, key.parent.in_(sql.select(key.column).where(chosen)))
        connection.execute(table.delete().where(chosen))

    delete(STUDENT, STUDENT.c.id.in_(students))
    for table in _per_student(connection):
        delete(table, table.c.student.in_(students))


def has_work(connection: sql.Connection, layout: Layout, assignment: str, student: str) -> bool:
    parent = cells.assignment_id(connection, assignment)
    row = connection.scalar(SUBMISSION.select().filter_by(assignment_id=parent, student_id=student))
    kept = layout.folder(layout.attempts, assignment, student)
    return (
        bool(row) or kept.exists() or layout.folder(layout.submitted, assignment, student).exists()
    )


def hand_over(
    connection: sql.Connection, layout: Layout, assignment: str, old: str, new: str
) -> None:
    """One assignment's work, with its marks and comments. `new` must have none of their own."""
    parent = cells.assignment_id(connection, assignment)
    theirs = SUBMISSION.update().filter_by(assignment_id=parent, student_id=old)
    connection.execute(theirs.values(student_id=new))
    for table in _per_student(connection):
        if "assignment" in table.c and table is not ACCOUNT:
            if connection.scalar(table.select().filter_by(assignment=assignment, student=old)):
                connection.execute(table.delete().filter_by(assignment=assignment, student=new))
            own = table.update().filter_by(assignment=assignment, student=old)
            connection.execute(own.values(student=new))
    for step in _steps(layout):
        folder, target = (layout.folder(step, assignment, student) for student in (old, new))
        if folder.exists() and not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.move(folder, target)
            _remove(folder, old)


def drop_if_unused(connection: sql.Connection, layout: Layout, old: str, new: str) -> None:
    """Remove an id with no work or account left. Its other rows, such as a link, go to `new`.
    If `new` already has such a row, the old id is kept."""

    def has(table: sql.Table, student: str) -> bool:
        return bool(connection.execute(table.select().filter_by(student=student)).first())

    tables = [table for table in _per_student(connection) if table is not GROUP and has(table, old)]
    has_rows = connection.scalar(SUBMISSION.select().filter_by(student_id=old))
    has_folders = any(layout.assignments(step, old) for step in _steps(layout))
    if has_rows or has_folders or any("assignment" in t.c or has(t, new) for t in tables):
        return
    for table in tables:
        connection.execute(table.update().filter_by(student=old).values(student=new))
    _delete_students(connection, [old])
