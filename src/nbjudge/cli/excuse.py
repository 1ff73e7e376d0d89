from typing import Annotated

import typer

from nbjudge.cli.terminal import AssignmentName, plain


def excuse(
    assignment: AssignmentName,
    students: Annotated[list[str], typer.Argument(metavar="STUDENT...", help="Ids or addresses.")],
    undo: Annotated[bool, typer.Option("--undo", help="Count the assignment again.")] = False,
) -> None:
    """Leave an assignment out of some students' total for the term."""
    from nbjudge.course.enrolment import find_students
    from nbjudge.errors import CannotRun
    from nbjudge.gradebook import store
    from nbjudge.gradebook.database import transaction
    from nbjudge.gradebook.students import load_students
    from nbjudge.settings import Course

    course = Course.here()
    course.require(assignment)
    ids = find_students(course, students)
    with transaction(course) as connection:
        if unknown := sorted(set(ids) - load_students(connection, ids).keys()):
            raise CannotRun(f"The gradebook has no student {unknown[0]!r}, so nothing was changed.")
        for id in ids:
            store.set_excused(connection, assignment, id, not undo)
    counts = "counts again in" if undo else "is left out of"
    typer.echo(plain(f"{assignment} {counts} the total of {', '.join(ids)}."))
