"""All the gradebook's tables: nbgrader's, and ours beside them.

A column named `student` holds a student's id or a team's. `course/removal.py` finds rows by it.
"""

from typing import Any

import sqlalchemy as sql
from nbgrader import api

FORMAT = 3  # of our tables

NBGRADER: dict[str, sql.Table] = api.Base.metadata.tables
ASSIGNMENT, NOTEBOOK, STUDENT = (NBGRADER[name] for name in ("assignment", "notebook", "student"))
CELL, SOURCE = NBGRADER["base_cell"], NBGRADER["source_cell"]
SUBMISSION, SUBMITTED = NBGRADER["submitted_assignment"], NBGRADER["submitted_notebook"]
GRADE, COMMENT = NBGRADER["grade"], NBGRADER["comment"]

OURS = sql.MetaData()
LONG_BLOB = sql.LargeBinary(2**32 - 1)  # without a length, MySQL's holds 64 KB
HASH = sql.String(64)


def _table(name: str, keys: str, /, *more_keys: "sql.Column[Any]", **columns: Any) -> sql.Table:
    """`keys` names the primary key's columns of text."""
    named = (sql.Column(key, sql.String(128), primary_key=True) for key in keys.split())
    rest = (
        kind if isinstance(kind, sql.Column) else sql.Column(column, kind, nullable=False)
        for column, kind in columns.items()
    )
    return sql.Table(f"nbjudge_{name}", OURS, *named, *more_keys, *rest)


def _key(name: str, kind: Any) -> "sql.Column[Any]":
    return sql.Column(name, kind, primary_key=True, autoincrement=False)


def _hash() -> "sql.Column[str]":
    return sql.Column("hash", HASH, nullable=False, unique=True)


VERSION = _table("format", "", _key("version", sql.Integer))

# The records of model/records.py, as JSON. A decision's place is its number among the owner's.
ATTEMPT, RUN, DECISION = (
    _table(name, "assignment student", _key("place", sql.Integer), record=sql.Text)
    for name in ("attempt", "run", "decision")
)
EXTENSION = _table(
    "extension",
    "assignment student",
    until=sql.Column("until", sql.DateTime),
    days=sql.Column("days", sql.Float),
)
MORE_ATTEMPTS = _table("more_attempts", "assignment student", attempts=sql.Integer)
EXCUSE = _table("excuse", "assignment student")
GRANT = _table(  # who changed those three tables, and when
    "grant", "assignment student", _key("place", sql.Integer), record=sql.Text
)
RUBRIC = _table("rubric", "assignment notebook cell", rubric=sql.Text)  # Rubric as JSON
PUBLISHED = _table("published", "assignment")  # its manual marks are released to students

# What we last wrote for nbgrader, by which a change in the formgrader is told from our own.
VIEW = _table("view", "assignment student", record=sql.Text)  # bridge.view.View as JSON
DUE_DATE = _table("due_date", "assignment", due=sql.DateTime)

# Who is who.
ACCOUNT = _table(  # what a platform, a class list or a file's name calls a student
    "account",
    "",
    _key("platform", sql.String(16)),
    _key("assignment", sql.String(128)),  # "" if it holds for all
    _key("key", sql.String(255)),
    student=sql.String(128),
)
ARRIVAL = _table(  # what the platform said of the last attempt that came in a download
    "arrival", "assignment student", platform=sql.String(16), order=sql.BigInteger, late=sql.Boolean
)
GROUP = _table("group", "student", name=sql.Text)
# A row for everyone on a roster, with their group or team, or "". The assignment of `invite` is "".
MEMBERSHIP = _table("membership", "assignment student", name=sql.Text, heading=sql.String(16))
FOR_TEAMS = _table("for_teams", "assignment", teams=sql.Boolean)  # as format 2 had guessed
LINK = _table("link", "student", hash=_hash())
STAFF = _table("staff", "name", hash=_hash(), instructor=sql.Boolean)

# Releases, and what their reference answers have taught.
RELEASE = _table(  # a Version without its files, and a list of those files, both as JSON
    "release", "assignment", digest=HASH, version=LONG_BLOB, files=LONG_BLOB
)
CONTENT = _table(  # each file once, however many assignments and releases have it
    "file", "", _key("digest", HASH), _key("part", sql.Integer), content=LONG_BLOB
)
SURVEY = _table("survey", "assignment", key=HASH, surveys=sql.LargeBinary)  # only a cache

# Formats 1 and 2. An owner's rows here become records when their marks are next written.
OLD_RESULT = _table(
    "result", "assignment student", fingerprint=HASH, result=sql.Text, answers=sql.Text
)
OLD_HISTORY = _table("history", "assignment student", history=sql.Text)
OLD_MARKING = _table("marking", "assignment student notebook cell", marking=sql.Text)


def insert(connection: sql.Connection, table: sql.Table, rows: list[dict[str, Any]]) -> None:
    if rows:
        connection.execute(table.insert(), rows)


def update(connection: sql.Connection, table: sql.Table, rows: dict[str, dict[str, Any]]) -> None:
    """`rows` maps an id to new values, for the same columns in each."""
    if rows:
        statement = table.update().where(table.c.id == sql.bindparam("row"))
        connection.execute(statement, [{"row": row, **values} for row, values in rows.items()])


def put(connection: sql.Connection, table: sql.Table, rows: list[dict[str, Any]]) -> None:
    """Insert the rows in place of any with the same key."""
    if rows:
        keys = list(table.primary_key)
        same = table.delete().where(*(key == sql.bindparam(key.name) for key in keys))
        connection.execute(same, [{key.name: row[key.name] for key in keys} for row in rows])
        connection.execute(table.insert(), rows)
