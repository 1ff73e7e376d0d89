"""The formgrader shows the due date of the settings, and has its own where they give none."""

from datetime import datetime

import sqlalchemy as sql

from nbjudge.gradebook.schema import ASSIGNMENT, DUE_DATE
from nbjudge.settings import Course


def formgraders(connection: sql.Connection, assignment: str) -> datetime | None:
    """Not one that we copied there, or it would outlive the setting that it came from."""
    shown, written = _dates(connection, assignment)
    return None if shown == written else shown


def show(connection: sql.Connection, course: Course, assignment: str, due: datetime | None) -> None:
    ours = due if course.settings.due_dates.get(assignment) else None
    if _dates(connection, assignment) != (due, ours):
        connection.execute(ASSIGNMENT.update().filter_by(name=assignment).values(duedate=due))
        connection.execute(DUE_DATE.delete().filter_by(assignment=assignment))
        if ours:
            connection.execute(DUE_DATE.insert().values(assignment=assignment, due=ours))


def _dates(connection: sql.Connection, name: str) -> tuple[datetime | None, datetime | None]:
    shown = connection.scalar(sql.select(ASSIGNMENT.c.duedate).filter_by(name=name))
    return shown, connection.scalar(sql.select(DUE_DATE.c.due).filter_by(assignment=name))
