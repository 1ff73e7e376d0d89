"""Students in the gradebook, and what platforms and class lists call them."""

from collections.abc import Collection, Mapping

import sqlalchemy as sql

from nbjudge.errors import CannotRun
from nbjudge.gradebook.schema import (
    ACCOUNT,
    GROUP,
    MEMBERSHIP,
    STUDENT,
    insert,
    put,
    update,
)
from nbjudge.model.marks import Student
from nbjudge.platforms.identity import (
    CANVAS,
    CANVAS_TEAM,
    FILE,
    LIST,
    MOODLE,
    ROW,
    TEAM,
    Accounts,
    Claim,
    words,
)


def load_students(
    connection: sql.Connection, only: Collection[str] | None = None
) -> dict[str, Student]:
    people, grouped = STUDENT.select(), GROUP.select()
    if only is not None:
        people = people.where(STUDENT.c.id.in_(only))
        grouped = grouped.where(GROUP.c.student.in_(only))
    groups = {row.student: row.name for row in connection.execute(grouped)}
    return {
        row.id: Student(
            row.id,
            " ".join(filter(None, [row.first_name, row.last_name])),
            row.email or "",
            groups.get(row.id, ""),
        )
        for row in connection.execute(people)
    }


def load_accounts(connection: sql.Connection, assignment: str) -> Accounts:
    rows = connection.execute(ACCOUNT.select().where(ACCOUNT.c.assignment.in_(["", assignment])))
    return {(row.platform, row.key): row.student for row in rows}


def listed(connection: sql.Connection) -> set[str]:
    """Those whom some roster has named, so that they are surely people."""
    query = sql.union(
        sql.select(MEMBERSHIP.c.student),
        sql.select(ACCOUNT.c.student).filter_by(platform=LIST),
        sql.select(STUDENT.c.id).where(STUDENT.c.email != ""),
    )
    return set(connection.scalars(query))


def save_students(
    connection: sql.Connection,
    assignment: str,
    ids: Mapping[Claim, str],
    *,
    create: bool,
    overwrite: bool,
) -> None:
    """A roster overwrites names; a download's, spelt to suit a file system, only fill gaps."""
    rows = {row.id: row for row in connection.execute(STUDENT.select())}
    new, changed = [], {}
    for claim, id in ids.items():
        row = rows.get(id)
        # A full name cannot be split for certain, so it goes whole into nbgrader's last_name.
        values = {"first_name": claim.first_name or None, "last_name": claim.name or None}
        if row and (old := words(f"{row.first_name or ''} {row.last_name or ''}")):
            tells_more = claim.first_name or not set(words(claim.name)) <= set(old)
            if not (overwrite and tells_more):
                values = {"first_name": row.first_name, "last_name": row.last_name}
        email = row.email if row else None
        values["email"] = (claim.email or email) if overwrite else (email or claim.email or None)
        if row and any(getattr(row, column) != value for column, value in values.items()):
            changed[id] = values
        elif not row and create:
            new.append({"id": id, **values})
    insert(connection, STUDENT, new)
    update(connection, STUDENT, changed)
    put(connection, GROUP, [{"student": id, "name": c.group} for c, id in ids.items() if c.group])
    _save_accounts(connection, assignment, ids)


def _save_accounts(connection: sql.Connection, assignment: str, ids: Mapping[Claim, str]) -> None:
    accounts: dict[tuple[str, str], str] = {}
    for claim, id in ids.items():
        other = CANVAS_TEAM if claim.platform == TEAM else FILE
        accounts |= {(other, login): id for login in claim.logins} | {claim.account: id}
    rows = [
        {"platform": platform, "assignment": scope, "key": key, "student": id}
        for (platform, key), id in accounts.items()
        if platform != ROW and (platform, key) != (FILE, id)
        for scope in [assignment if platform in (MOODLE, CANVAS_TEAM) else ""]
        if scope or platform != MOODLE
    ]
    replaced = ACCOUNT.delete().filter_by(platform=CANVAS_TEAM, assignment=assignment)
    named = [id for claim, id in ids.items() if claim.platform == TEAM]
    connection.execute(replaced.where(ACCOUNT.c.student.in_(named)))
    put(connection, ACCOUNT, rows)


def make_teams(connection: sql.Connection, assignment: str, keys: Mapping[str, str]) -> None:
    """These ids turn out to be teams', so the numbers that came with their work are not theirs."""
    theirs = ACCOUNT.c.student.in_(keys)
    uploaders = ACCOUNT.update().where(theirs).filter_by(platform=CANVAS)
    connection.execute(uploaders.values(platform=CANVAS_TEAM, assignment=assignment))
    connection.execute(ACCOUNT.delete().where(theirs, ACCOUNT.c.platform != CANVAS_TEAM))
    _save_accounts(connection, "", {Claim(TEAM, key): id for id, key in keys.items()})


def find_id(connection: sql.Connection, named: str) -> str:
    """The id of the student with this id or address. An unknown name is returned as it is."""
    if connection.scalar(sql.select(STUDENT.c.id).filter_by(id=named)):
        return named
    by_address = sql.select(STUDENT.c.id).where(sql.func.lower(STUDENT.c.email) == named.lower())
    if len(found := connection.scalars(by_address).all()) > 1:
        raise CannotRun(f"{' and '.join(sorted(found))} have the address {named}. Give an id.")
    return found[0] if found else named
