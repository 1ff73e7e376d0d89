"""The assignments whose reference answers earned full marks when `grade` last ran them."""

import sqlalchemy as sql

from nbjudge.gradebook import fingerprints
from nbjudge.gradebook.schema import PASS
from nbjudge.model.assignment import Plan


def load(connection: sql.Connection, plan: Plan) -> list[str] | None:
    """The unprotected tests. None if no pass is on record for the tests as they are."""
    lines = connection.scalar(sql.select(PASS.c.unprotected).filter_by(**_key(plan)))
    return None if lines is None else list(lines)


def save(connection: sql.Connection, plan: Plan, unprotected: list[str] | None) -> None:
    """None means that the reference has missed points."""
    connection.execute(PASS.delete().filter_by(assignment=plan.assignment.name))
    if unprotected is not None:
        connection.execute(PASS.insert().values(**_key(plan), unprotected=unprotected))


def _key(plan: Plan) -> dict[str, str]:
    return {
        "assignment": plan.assignment.name,
        "fingerprint": fingerprints.of_tests(plan) + fingerprints.of_engine(plan),
    }
