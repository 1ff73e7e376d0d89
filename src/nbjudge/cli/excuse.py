from typing import Annotated

import typer

from nbjudge.cli.terminal import AssignmentName, plain


def excuse(
    assignment: AssignmentName,
    students: Annotated[list[str], typer.Argument(metavar="STUDENT...", help="Ids or addresses.")],
    undo: Annotated[bool, typer.Option("--undo", help="Count the assignment again.")] = False,
) -> None:
    """Leave an assignment out of some students' total for the term."""
    from nbjudge.course import decisions
    from nbjudge.course.enrolment import find_students
    from nbjudge.errors import CannotRun
    from nbjudge.gradebook.database import transaction
    from nbjudge.gradebook.teams import load_sharing
    from nbjudge.settings import Course

    course = Course.here()
    course.require(assignment)
    ids = find_students(course, students)
    with transaction(course) as connection:
        teams = load_sharing(connection, course, assignment).teams.intersection(ids)
        if teams and not undo:
            raise CannotRun(f"{min(teams)} is a team, so nothing was changed. Name its members.")
        decisions.excuse(connection, assignment, ids, not undo, decisions.COMMAND_LINE)
    counts = "counts again in" if undo else "is left out of"
    typer.echo(plain(f"{assignment} {counts} the total of {', '.join(ids)}."))
