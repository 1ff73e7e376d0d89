"""Personal links to the server. Only a hash of each link's secret is kept."""

import hashlib
import re
import secrets
from collections.abc import Iterable

import sqlalchemy as sql
from msgspec import Struct

from nbjudge.gradebook.schema import LINK, STAFF, put

SECRET = re.compile(r"(?<=/)[0-9a-f]{32}\b")  # as it stands in a link


class Staff(Struct, frozen=True):
    name: str
    instructor: bool = False  # they may also release manual marks to students


def new_secret() -> str:
    return secrets.token_hex(16)  # with no - or _ at its end for a mail program to cut off


def hashed(secret: str) -> str:
    """A fast hash will do: 128 random bits cannot be guessed, unlike a password."""
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()


def invite_students(connection: sql.Connection, students: Iterable[str]) -> dict[str, str]:
    """A new secret for each. Their earlier links stop working."""
    issued = {student: new_secret() for student in students}
    put(connection, LINK, [{"student": id, "hash": hashed(new)} for id, new in issued.items()])
    return issued


def invite_staff(connection: sql.Connection, staff: Staff) -> str:
    secret = new_secret()
    row = {"name": staff.name, "hash": hashed(secret), "instructor": staff.instructor}
    put(connection, STAFF, [row])
    return secret


def hashes(connection: sql.Connection) -> dict[str, str]:
    """By student."""
    return {row.student: row.hash for row in connection.execute(LINK.select())}


def hash_of(connection: sql.Connection, student: str) -> str | None:
    row = connection.execute(LINK.select().where(LINK.c.student == student)).first()
    return row.hash if row else None


def find_student(connection: sql.Connection, secret: str) -> str | None:
    row = connection.execute(LINK.select().where(LINK.c.hash == hashed(secret))).first()
    return row.student if row else None


def find_staff(connection: sql.Connection, secret: str) -> Staff | None:
    row = connection.execute(STAFF.select().where(STAFF.c.hash == hashed(secret))).first()
    return Staff(row.name, row.instructor) if row else None
