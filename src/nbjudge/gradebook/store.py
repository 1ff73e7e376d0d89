"""Reads and writes attempts, runs, decisions and extensions."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import msgspec
import sqlalchemy as sql
from msgspec import Struct
from msgspec.structs import replace

from nbjudge.gradebook.schema import (
    ATTEMPT,
    DECISION,
    EXCUSE,
    EXTENSION,
    GRANT,
    MORE_ATTEMPTS,
    PUBLISHED,
    RUN,
    put,
)
from nbjudge.model.records import Attempt, Event, Extension, Records, Run

_DECODERS: dict[sql.Table, "msgspec.json.Decoder[Any]"] = {
    ATTEMPT: msgspec.json.Decoder(Attempt),
    RUN: msgspec.json.Decoder(Run),
    DECISION: msgspec.json.Decoder(Event),
}


class Grant(Struct, frozen=True):
    """A line of history: an extension, attempts or an excuse was given, or was taken back."""

    text: str
    grader: str
    time: datetime


def rows_of(
    connection: sql.Connection, table: sql.Table, assignment: str, owners: Collection[str] | None
) -> Sequence[Any]:
    query = table.select().filter_by(assignment=assignment)
    if owners is not None:
        query = query.where(table.c.student.in_(owners))
    return connection.execute(query).all()


def load(
    connection: sql.Connection, assignment: str, owners: Collection[str] | None
) -> dict[str, Records]:
    """Of these owners, or of everyone, who have any."""
    found: dict[str, dict[sql.Table, dict[int, Any]]] = defaultdict(lambda: defaultdict(dict))
    for table, decoder in _DECODERS.items():
        for _, owner, place, record in sorted(rows_of(connection, table, assignment, owners)):
            found[owner][table][place] = decoder.decode(record)
    return {
        owner: Records(owner, (*own[ATTEMPT].values(),), own[RUN], (*own[DECISION].values(),))
        for owner, own in found.items()
    }


def save(
    connection: sql.Connection, assignment: str, changes: Iterable[tuple[Records, Records]]
) -> None:
    """Each change is an owner's records as they were loaded, and as they are now."""
    rows: dict[sql.Table, list[dict[str, Any]]] = defaultdict(list)
    for old, new in changes:
        before = _by_table(old)
        for table, records in _by_table(new).items():
            rows[table] += [
                {
                    "assignment": assignment,
                    "student": new.owner,
                    "place": place,
                    "record": text(each),
                }
                for place, each in records.items()
                if before[table].get(place) != each
            ]
    for table, changed in rows.items():
        put(connection, table, changed)


def _by_table(records: Records) -> dict[sql.Table, Mapping[int, object]]:
    attempts = {attempt.place: attempt for attempt in records.attempts}
    return {ATTEMPT: attempts, RUN: records.runs, DECISION: dict(enumerate(records.decisions))}


def text(record: object) -> str:
    return msgspec.json.encode(record).decode()


def load_extensions(connection: sql.Connection, assignment: str) -> dict[str, Extension]:
    """By student."""
    dates = rows_of(connection, EXTENSION, assignment, None)
    found = {row.student: Extension(row.until, row.days) for row in dates}
    for row in rows_of(connection, MORE_ATTEMPTS, assignment, None):
        found[row.student] = replace(found.get(row.student, Extension()), attempts=row.attempts)
    return found


def save_extension(
    connection: sql.Connection, assignment: str, student: str, extension: Extension
) -> None:
    key = {"assignment": assignment, "student": student}
    put(connection, EXTENSION, [key | {"until": extension.until, "days": extension.days}])
    put(connection, MORE_ATTEMPTS, [key | {"attempts": extension.attempts}])


def load_excused(connection: sql.Connection, assignment: str) -> set[str]:
    return {row.student for row in rows_of(connection, EXCUSE, assignment, None)}


def set_excused(connection: sql.Connection, assignment: str, student: str, excused: bool) -> None:
    _set(connection, EXCUSE, {"assignment": assignment, "student": student}, excused)


def load_grants(
    connection: sql.Connection, assignment: str, students: Collection[str]
) -> list[tuple[str, Grant]]:
    """Each with its student."""
    rows = sorted(rows_of(connection, GRANT, assignment, students))
    return [(row.student, msgspec.json.decode(row.record, type=Grant)) for row in rows]


def add_grant(connection: sql.Connection, assignment: str, student: str, grant: Grant) -> None:
    place = len(rows_of(connection, GRANT, assignment, [student]))
    row = {"assignment": assignment, "student": student, "place": place, "record": text(grant)}
    connection.execute(GRANT.insert().values(row))


def are_marks_released(connection: sql.Connection, assignment: str) -> bool:
    """Whether students see manual marks and comments."""
    return bool(connection.scalar(PUBLISHED.select().filter_by(assignment=assignment)))


def set_marks_released(connection: sql.Connection, assignment: str, released: bool) -> None:
    _set(connection, PUBLISHED, {"assignment": assignment}, released)


def _set(connection: sql.Connection, table: sql.Table, row: dict[str, str], present: bool) -> None:
    connection.execute(table.delete().filter_by(**row))
    if present:
        connection.execute(table.insert().values(row))
