"""What the reference's run has taught about each assignment, so that it is learned once."""

import sqlalchemy as sql

from nbjudge.gradebook.schema import SURVEY, put


def load_surveys(connection: sql.Connection, assignment: str, key: str) -> bytes:
    query = sql.select(SURVEY.c.surveys).filter_by(assignment=assignment, key=key)
    return bytes(connection.scalar(query) or b"")


def save_surveys(connection: sql.Connection, assignment: str, key: str, surveys: bytes) -> None:
    put(connection, SURVEY, [{"assignment": assignment, "key": key, "surveys": surveys}])
