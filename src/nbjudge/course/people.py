"""Students in the gradebook."""

import sqlalchemy as sql

from nbjudge.course.database import STUDENT
from nbjudge.model import Student


def load(connection: sql.Connection) -> dict[str, Student]:
    return {
        row.id: Student(
            row.id, " ".join(filter(None, [row.first_name, row.last_name])), row.email or ""
        )
        for row in connection.execute(STUDENT.select())
    }
