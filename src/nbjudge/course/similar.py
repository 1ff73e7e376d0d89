"""Whose work is compared for similarity, and who may share code as a team."""

from collections.abc import Iterable

from nbjudge.gradebook import teams
from nbjudge.gradebook.database import reading
from nbjudge.model.marks import Standing
from nbjudge.platforms.teams import Heading, key
from nbjudge.reports.similar.authors import Author
from nbjudge.settings import Course


def authors(course: Course, name: str, standings: Iterable[Standing]) -> list[Author]:
    """Each owner with the attempt that graders are shown, whether or not it has been graded."""
    team_of = _teams(course, name)
    return [
        Author(id, team_of.get(id, id), standing.student.name, folder)
        for standing in standings
        for id, folder in [(standing.student.id, standing.desk.folder)]
        if folder
    ]


def _teams(course: Course, name: str) -> dict[str, str]:
    """By student. Team-mates may each have handed in a copy of their common work."""
    with reading(course) as connection:
        sharing = teams.load_sharing(connection, course, name)
        memberships, ids = teams.load_memberships(connection, name), teams.load_teams(connection)
        may_be_for_teams = teams.is_for_teams(connection, course, name) is not False
    named = sharing.undecided | sharing.unasked
    return {
        student: ids.get(key(team.name), f"team/{key(team.name)}")
        for student, team in memberships.items()
        if team.name in named or (team.name and team.heading is Heading.TEAM and may_be_for_teams)
    }
