from typing import Annotated

import typer

from nbjudge.cli.terminal import AssignmentName, plain, print_concerns, shown


def feedback(
    assignment: AssignmentName,
    reveal: Annotated[
        bool, typer.Option("--reveal", help="Show hidden tests too, for after the deadline.")
    ] = False,
) -> None:
    """Write each student's page in feedback/."""
    from nbjudge.course.feedback import held_warnings, load_marks, reveal_warnings, write_pages
    from nbjudge.gradebook.concerns import needs_a_person
    from nbjudge.gradebook.database import locked
    from nbjudge.settings import Course

    course = Course.here()
    course.require(assignment)
    with locked(course):
        plan, standings = load_marks(course, assignment)
        pages = write_pages(course, plan, standings, reveal)
    folder = course.layout.folder(course.layout.feedback, assignment, "STUDENT")
    count = f"{len(pages)} student{'' if len(pages) == 1 else 's'}"
    typer.echo(f"Wrote feedback for {count} in {shown(folder)}.")
    if reveal:
        typer.echo("The pages show the hidden tests and mark schemes.")
        for warning in reveal_warnings(course, plan, standings):
            typer.echo(plain(warning))
    held = held_warnings(course, plan, standings)
    raise typer.Exit(print_concerns(held, needs_a_person(plan.assignment, standings)))
