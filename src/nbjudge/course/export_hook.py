"""`nbgrader export`, with its own columns and our marks."""

from collections.abc import Iterator
from datetime import UTC
from pathlib import Path
from typing import Any

import sqlalchemy as sql
from nbgrader.api import Gradebook
from nbgrader.plugins import ExportPlugin

from nbjudge.course import assignment
from nbjudge.course.book import for_members, read
from nbjudge.disk import write_atomically
from nbjudge.errors import CannotRun
from nbjudge.gradebook.database import reading
from nbjudge.gradebook.schema import ASSIGNMENT, STUDENT
from nbjudge.gradebook.standing import DIGITS
from nbjudge.reports.exports import as_text, status_of, write_csv
from nbjudge.settings import Course

COLUMNS = (
    *("assignment", "duedate", "timestamp", "student_id", "last_name", "first_name", "email"),
    *("raw_score", "late_submission_penalty", "score", "max_score"),
    *("status", "bonus"),
)


class Export(ExportPlugin):  # type: ignore[misc]
    """As in nbgrader, `score` and `max_score` include the bonus, and times are in UTC."""

    def __init__(self, **options: Any) -> None:
        """Opening the course mends the URL by which nbgrader then opens the gradebook."""
        super().__init__(**options)
        try:
            self._course = Course(self.parent.coursedir, self.config)
            with reading(self._course) as connection:
                query = sql.select(ASSIGNMENT.c.name).order_by(ASSIGNMENT.c.duedate, "name")
                self._names = list(connection.scalars(query))
        except CannotRun as error:
            self.parent.fail("%s", error)

    def export(self, gradebook: Gradebook) -> None:
        wanted = set(map(str, self.assignment))
        names = [name for name in self._names if not wanted or name in wanted]
        path = Path(self.to or "grades.csv")
        try:
            rows = [row for name in names for row in self._rows(name)]
        except CannotRun as error:
            self.parent.fail("%s", error)
        write_atomically(path, write_csv([COLUMNS, *rows], bom=False))
        self.log.info("Exported grades to %s", path)

    def _rows(self, name: str) -> Iterator[list[str]]:
        course = self._course
        if name not in course.assignments():
            self.log.warning("%s is left out: it is in neither source/ nor release/", name)
            return
        plan = assignment.load_plan(course, name)
        book = read(course, plan)
        found = for_members(book, [book.standing(owner) for owner in book.owners])
        due = book.calendar.due
        with reading(course) as connection:
            students = {row.id: row for row in connection.execute(STUDENT.select())}
        wanted = set(map(str, self.student))
        for standing in found:
            id, row = standing.student.id, students.get(standing.student.id)
            if wanted and id not in wanted:
                continue
            person = (row.last_name, row.first_name, row.email) if row else (None,) * 3
            marks: tuple[float | None, ...] = (None,) * 3
            if standing.score is not None:
                score = standing.score + (standing.bonus or 0)
                marks = (score + standing.penalty, standing.penalty, score)
            maximum = plan.assignment.maximum + plan.assignment.bonus
            time = standing.handed_in and standing.handed_in.astimezone(UTC).replace(tzinfo=None)
            yield [
                *(as_text(str(value or "")) for value in (name, due, time, id, *person)),
                *map(_points, (*marks, maximum)),
                status_of(standing),
                _points(standing.bonus),
            ]


def _points(value: float | None) -> str:
    return "" if value is None else str(round(float(value), DIGITS))
