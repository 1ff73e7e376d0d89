from pathlib import Path
from typing import Annotated

import typer

from nbjudge.cli.terminal import plain, print_concerns, shown

KINDS = (".csv", ".xlsx", ".json", ".zip")


def export(
    output: Annotated[
        Path,
        typer.Option(
            "--output",
            "-o",
            metavar="FILE",
            dir_okay=False,
            help="A table of marks (.csv, .xlsx, .json), or feedback for a platform (.zip).",
        ),
    ],
    assignment: Annotated[
        str | None,
        typer.Argument(metavar="ASSIGNMENT", help="Without it, one table of the whole term."),
    ] = None,
    fill: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="Your Moodle worksheet or Canvas gradebook, to copy with marks."
        ),
    ] = None,
    column: Annotated[
        str, typer.Option(metavar="TITLE", help="With --fill: the assignment's title in Canvas.")
    ] = "",
    scale: Annotated[
        bool, typer.Option("--scale", help="With --fill: convert marks to the platform's maximum.")
    ] = False,
    semicolon: Annotated[
        bool, typer.Option("--semicolon", help="A .csv for a Russian or European Excel: 7,5;4")
    ] = False,
    reveal: Annotated[
        bool, typer.Option("--reveal", help="With a .zip: show hidden tests in the pages.")
    ] = False,
) -> None:
    """Write the marks as a table, or as files for Moodle or Canvas."""
    from nbjudge.errors import CannotRun

    kind = output.suffix.lower()
    for wrong, problem in (
        (kind not in KINDS, f"{output} must end in {', '.join(KINDS[:-1])} or {KINDS[-1]}."),
        (fill and kind != ".csv", "Moodle and Canvas take only CSV: end the output in .csv."),
        ((column or scale) and not fill, "--column and --scale go with --fill."),
        (semicolon and (fill or kind != ".csv"), "--semicolon is for a .csv without --fill."),
        (not assignment and (fill or kind == ".zip"), "Name the assignment for --fill or a .zip."),
        (reveal and kind != ".zip", "--reveal is for the .zip of feedback."),
    ):
        if wrong:
            raise CannotRun(problem)

    from nbjudge.course.assignment import load_plan
    from nbjudge.course.export import Exporter, term
    from nbjudge.disk import write_atomically
    from nbjudge.gradebook.database import locked
    from nbjudge.settings import Course

    course = Course.here()
    concerns = []
    course.require(assignment)
    with locked(course):
        if not assignment:
            written, said = term(course, kind, semicolon)
        else:
            exporter = Exporter(course, load_plan(course, assignment))
            said, concerns = exporter.said, exporter.concerns
            if fill:
                written = exporter.worksheet(fill, column, scale)
            elif kind == ".zip":
                written = exporter.feedback_zip(reveal)
            else:
                written = exporter.table(kind, semicolon)
    write_atomically(output, written.content)
    typer.echo(plain(f"Wrote {shown(output)}: {written.holds}."))
    for line in said.notes:
        typer.echo(f"  {plain(line)}")
    raise typer.Exit(print_concerns(said.concerns, concerns))
