from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from nbjudge.cli.terminal import AssignmentName, plain, shown

if TYPE_CHECKING:
    from nbjudge.course.settings import Course
    from nbjudge.model import Plan, Standing

MOST_LINES = 30


def feedback(
    assignment: AssignmentName,
    reveal: Annotated[
        bool, typer.Option("--reveal", help="Show hidden tests too, for after the deadline.")
    ] = False,
) -> None:
    """Write each student's page in feedback/."""
    from nbjudge.course.database import locked
    from nbjudge.course.feedback import write_pages
    from nbjudge.course.settings import Course

    course = Course.here()
    course.require(assignment)
    with locked(course):
        plan, standings = _load(course, assignment)
        pages = write_pages(course, plan, standings, reveal)
    folder = course.layout.folder(course.layout.feedback, assignment, "STUDENT")
    count = f"{len(pages)} student{'' if len(pages) == 1 else 's'}"
    typer.echo(f"Wrote feedback for {count} in {shown(folder)}.")
    if reveal:
        typer.echo("The pages show the hidden tests and mark schemes.")
    lines = _concerns(standings)
    if lines:
        typer.echo("\nNeeds a person")
        typer.echo("\n".join(f"  {plain(line)}" for line in lines[:MOST_LINES]))
    if len(lines) > MOST_LINES:
        typer.echo(f"  and {len(lines) - MOST_LINES} more: see `nbjudge report {assignment}`")
    raise typer.Exit(1 if lines else 0)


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
    from functools import partial

    from nbjudge.course.feedback import executed
    from nbjudge.course.settings import Course
    from nbjudge.disk import write_atomically
    from nbjudge.model import CannotRun
    from nbjudge.reports import class_report

    if output and output.suffix.lower() not in (".html", ".htm"):
        raise CannotRun(f"The report is a web page, so {output} must end in .html.")
    course = Course.here()
    plan, standings = _load(course, assignment)
    path = output or course.layout.root / "reports" / f"{assignment}.html"
    html = class_report.render(plan.assignment, standings, partial(executed, course, assignment))
    write_atomically(path, html.encode(errors="replace"))
    typer.echo(f"Wrote {shown(path)}.")
    if waiting := sum(bool(standing.concerns) for standing in standings):
        typer.echo(f"Needs a person: {waiting} of {len(standings)}, listed in the report.")
    raise typer.Exit(1 if waiting else 0)


def _load(course: "Course", assignment: str) -> "tuple[Plan, list[Standing]]":
    from nbjudge.course import plans, standings
    from nbjudge.model import CannotRun, Status

    plan = plans.load(course, assignment)
    if not plan.assignment.notebooks:
        raise CannotRun(f"{assignment} has no graded cell, so there are no marks to show.")
    found = standings.load(course, plan)
    if all(standing.status is Status.NOT_SUBMITTED for standing in found):
        raise CannotRun(
            f"Nothing is handed in for {assignment}. Run `nbjudge grade {assignment} PATH` first."
        )
    return plan, found


def _concerns(standings: "list[Standing]") -> list[str]:
    """What is not graded comes first."""
    ungraded = [f"{s.student.id}: not graded. {p}" for s in standings if (p := s.result.problem)]
    others = [f"{s.student.id}: {c}" for s in standings if not s.result.problem for c in s.concerns]
    return ungraded + others
