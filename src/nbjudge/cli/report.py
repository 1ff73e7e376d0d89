from pathlib import Path
from typing import Annotated

import typer

from nbjudge.cli.terminal import AssignmentName, shown


def report(
    assignment: AssignmentName,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="[default: reports/ASSIGNMENT.html]",
            dir_okay=False,
        ),
    ] = None,
) -> None:
    """Write one page about the class, for the grader."""
    from nbjudge.course.feedback import executed_by_student, load_marks
    from nbjudge.course.report_pages import keep_pages
    from nbjudge.disk import write_atomically
    from nbjudge.errors import CannotRun
    from nbjudge.gradebook import teams
    from nbjudge.gradebook.concerns import needs_a_person
    from nbjudge.gradebook.database import reading
    from nbjudge.reports import class_report
    from nbjudge.settings import Course

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise CannotRun(f"The report is a web page, so {output} must end in .html.")
    course = Course.here()
    plan, standings = load_marks(course, assignment)
    path = output or course.layout.root / "reports" / f"{assignment}.html"

    pages = keep_pages(course, plan, standings, path)
    read = executed_by_student(course, assignment, standings)
    concerns = needs_a_person(plan.assignment, standings)
    with reading(course) as connection:
        mates = teams.load_mates(connection, teams.load_sharing(connection, course, assignment))
    html = class_report.render(plan.assignment, standings, concerns, read, pages.get, mates)
    write_atomically(path, html.encode(errors="replace"))
    typer.echo(f"Wrote {shown(path)}.")
    if waiting := len({id for concern in concerns for id in concern.students}):
        typer.echo(f"Needs a person: {waiting} of {len(standings)}, listed in the report.")
    raise typer.Exit(1 if waiting else 0)
