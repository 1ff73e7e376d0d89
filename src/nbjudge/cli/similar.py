from pathlib import Path
from typing import Annotated

import typer

from nbjudge.cli.terminal import AssignmentName, plain, print_list, shown

MOST_PRINTED = 20  # pairs


def similar(
    assignment: AssignmentName,
    against: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="An earlier class's work: a folder or a zip."),
    ] = None,
    output: Annotated[
        Path | None,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            help="A .html or .json file.  [default: reports/ASSIGNMENT-similar.html]",
            dir_okay=False,
        ),
    ] = None,
) -> None:
    """List the pairs of students whose code is most alike."""
    from nbjudge.course import earlier_work
    from nbjudge.course.assignment import load_plan
    from nbjudge.course.book import load_standings
    from nbjudge.course.forks import map_on_cores
    from nbjudge.course.similar import authors
    from nbjudge.disk import write_atomically
    from nbjudge.errors import CannotRun
    from nbjudge.platforms.remarks import some
    from nbjudge.reports.similar.compare import compare
    from nbjudge.reports.similar.findings import NOT_PROOF
    from nbjudge.settings import Course

    if output and output.suffix.lower() not in (".html", ".htm", ".json"):
        raise CannotRun(f"{output} must end in .html or .json.")
    course = Course.here()
    plan = load_plan(course, assignment)
    if not plan.assignment.notebooks:
        raise CannotRun(f"{assignment} has no graded cell, so there are no answers to compare.")
    students = authors(course, assignment, load_standings(course, plan))
    if not students:
        raise CannotRun(
            f"Nothing is handed in for {assignment}. Run `nbjudge grade {assignment} PATH` first."
        )
    earlier, unread = earlier_work.load(course, plan, against) if against else ({}, [])
    found = compare(plan, course.layout.ignore, students, earlier, map_on_cores)
    path = output or course.layout.root / "reports" / f"{assignment}-similar.html"
    text = found.as_json() if path.suffix.lower() == ".json" else found.as_page()
    write_atomically(path, text.encode(errors="replace"))

    others = f" Earlier works: {found.earlier}." if against else ""
    typer.echo(f"Works compared: {found.compared}.{others} Similar pairs: {len(found.pairs)}.")
    if unread := [*found.unread, *unread]:
        typer.echo(plain(f"These could not be read, and were left out: {some(unread)}."))
    first = found.pairs[:MOST_PRINTED]
    print_list("Most similar", [f"{p.similarity:4.0%}  {p.first.id}, {p.second.id}" for p in first])
    typer.echo(f"\n{NOT_PROOF}\nWrote {shown(path)}.")
