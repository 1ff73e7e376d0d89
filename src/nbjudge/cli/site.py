from pathlib import Path
from typing import Annotated

import typer

from nbjudge.cli.terminal import AssignmentName, shown


def site(
    assignment: AssignmentName,
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FOLDER", help="[default: site/ASSIGNMENT]"),
    ] = None,
) -> None:
    """Write a static site that runs a release in students' browsers."""
    from nbjudge.browser import static_site
    from nbjudge.browser.desk import Desk
    from nbjudge.browser.lite import Lite
    from nbjudge.course.assignment import load_plan
    from nbjudge.course.released import released_files
    from nbjudge.errors import CannotRun
    from nbjudge.settings import Course

    course = Course.here()
    course.require(assignment)
    layout = course.layout
    if not any(layout.folder(layout.release, assignment).glob("*.ipynb")):
        raise CannotRun(f"{assignment} is not released. Run `nbjudge release {assignment}` first.")
    plan = load_plan(course, assignment)
    desk = Desk(assignment, released_files(course, plan), plan.editable)
    folder = (output or layout.root / "site" / assignment).absolute()
    lite = Lite(layout.root, typer.echo)
    static_site.write(desk, lite, folder)
    typer.echo(f"The site is in {shown(folder)}. Copy that folder to any web host that has HTTPS.")
    typer.echo(f"To look at it first, run: python -m http.server -b 127.0.0.1 -d {shown(folder)}")
    if warning := lite.libraries.warning(assignment, desk.imports):
        typer.echo(f"\n{warning}")
        raise typer.Exit(1)
