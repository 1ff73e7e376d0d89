"""Which id each student's work is filed under: their own, or their team's."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping

import sqlalchemy as sql
from msgspec.structs import asdict

from nbjudge.gradebook.schema import (
    ACCOUNT,
    ARRIVAL,
    ASSIGNMENT,
    ATTEMPT,
    FOR_TEAMS,
    MEMBERSHIP,
    OLD_RESULT,
    SUBMISSION,
    VERSION,
    put,
)
from nbjudge.gradebook.store import rows_of
from nbjudge.gradebook.students import load_students
from nbjudge.model.marks import Student
from nbjudge.platforms import teams
from nbjudge.platforms.identity import TEAM
from nbjudge.platforms.parcels import Arrival
from nbjudge.platforms.teams import Heading, Membership, Sharing
from nbjudge.settings import Course

EVERY_ASSIGNMENT = ""


def load_teams(connection: sql.Connection) -> dict[str, str]:
    """The ids of the teams that a platform has named, by key."""
    return {r.key: r.student for r in connection.execute(ACCOUNT.select().filter_by(platform=TEAM))}


def team_ids(connection: sql.Connection) -> set[str]:
    """The rows among the gradebook's students that are teams, not people."""
    return set(load_teams(connection).values())


def _listed_for(connection: sql.Connection, assignment: str) -> dict[str, Membership]:
    rows = connection.execute(MEMBERSHIP.select().filter_by(assignment=assignment))
    return {student: Membership(name, Heading(heading)) for _, student, name, heading in rows}


def load_memberships(connection: sql.Connection, assignment: str) -> dict[str, Membership]:
    """The assignment's own, and else those of the roster that `invite` was given."""
    own = _listed_for(connection, assignment)
    settled = set(own.values())  # nobody joins a team after it has handed in
    common = _listed_for(connection, EVERY_ASSIGNMENT)
    return {student: team for student, team in common.items() if team not in settled} | own


def save_memberships(
    connection: sql.Connection, assignment: str, given: Mapping[str, Membership | None]
) -> None:
    """None keeps what an earlier roster said."""
    known, own = load_memberships(connection, assignment), _listed_for(connection, assignment)
    rows = [
        {"assignment": assignment, "student": id, **asdict(new or Membership())}
        for id, new in given.items()
        if id not in known or new not in (None, own.get(id))
    ]
    put(connection, MEMBERSHIP, rows)


def settle_teams(connection: sql.Connection, assignment: str, owners: Iterable[str]) -> None:
    """These have handed in, so a later roster for the whole course must not move their marks."""
    if common := _listed_for(connection, EVERY_ASSIGNMENT):
        memberships = load_memberships(connection, assignment)
        chosen = {memberships[owner] for owner in owners if owner in common.keys() & memberships}
        members = {id: team for id, team in memberships.items() if team in chosen and team.name}
        save_memberships(connection, assignment, members)


def load_arrivals(
    connection: sql.Connection, assignment: str, only: Collection[str] | None = None
) -> dict[str, Arrival]:
    rows = rows_of(connection, ARRIVAL, assignment, only)
    return {row.student: Arrival(row.platform, row.order, row.late) for row in rows}


def load_works(connection: sql.Connection, assignment: str) -> dict[str, str]:
    """Each id that has handed in, with the platform if that is known."""
    graded = sql.union(
        sql.select(ATTEMPT.c.student).filter_by(assignment=assignment),
        sql.select(OLD_RESULT.c.student).filter_by(assignment=assignment),
        sql.select(SUBMISSION.c.student_id).join(ASSIGNMENT).filter_by(name=assignment),
    )
    platforms = {id: came.platform for id, came in load_arrivals(connection, assignment).items()}
    return dict.fromkeys(connection.scalars(graded), "") | platforms


def is_for_teams(connection: sql.Connection, course: Course, assignment: str) -> bool | None:
    """None if nobody has said."""
    if (setting := course.settings_for(assignment).teams) is not None:
        return bool(setting)
    if (connection.scalar(sql.select(VERSION.c.version)) or 3) < 3:
        return _guess_of_format_2(connection, assignment)
    found = connection.scalar(sql.select(FOR_TEAMS.c.teams).filter_by(assignment=assignment))
    return None if found is None else bool(found)


def keep_guesses(connection: sql.Connection) -> None:
    """Format 2 had no setting for teams. The marks that its guess gave must stay."""
    names = connection.scalars(sql.select(MEMBERSHIP.c.assignment).distinct()).all()
    guesses = {name: _guess_of_format_2(connection, name) for name in names}
    put(connection, FOR_TEAMS, [{"assignment": k, "teams": True} for k, v in guesses.items() if v])


def _guess_of_format_2(connection: sql.Connection, assignment: str) -> bool | None:
    memberships, works = _listed_for(connection, assignment), load_works(connection, assignment)
    return teams.most_hand_in_once(memberships, works) or None


def load_sharing(
    connection: sql.Connection, course: Course, assignment: str, coming: Iterable[str] = ()
) -> Sharing:
    """`coming` are students whose work is on its way, oldest first."""
    has_teams = sql.select(MEMBERSHIP.c.student).where(
        MEMBERSHIP.c.assignment.in_([assignment, EVERY_ASSIGNMENT]), MEMBERSHIP.c.name != ""
    )
    if connection.scalar(has_teams.limit(1)) is None:
        return Sharing()
    memberships, works = (
        load_memberships(connection, assignment),
        load_works(connection, assignment),
    )
    # Work that `nbgrader collect` has brought is not on record until it is graded.
    layout, others = course.layout, (id for id, team in memberships.items() if team.name)
    others = (id for id in others if id not in works)
    works |= {id: "" for id in others if layout.folder(layout.submitted, assignment, id).is_dir()}
    for_teams = is_for_teams(connection, course, assignment)
    return teams.share(memberships, load_teams(connection), works, for_teams, coming)


def load_mates(connection: sql.Connection, sharing: Sharing) -> dict[str, list[Student]]:
    """By owner, the other people whose work is filed under that id."""
    known, found = load_students(connection) if sharing.holders else {}, defaultdict(list)
    for member, owner in sorted(sharing.holders.items()):
        if member != owner:
            found[owner].append(known.get(member) or Student(member))
    return dict(found)
