from pathlib import Path
from typing import Annotated

import typer

from nbjudge.cli.terminal import plain, shown


def invite(
    output: Annotated[
        Path,
        typer.Option("--output", "-o", metavar="FILE", dir_okay=False, help="For students' links."),
    ] = Path("links.csv"),
    roster: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A class list to enrol first: CSV or XLSX.")
    ] = None,
    reissue: Annotated[
        list[str] | None, typer.Option(metavar="STUDENT", help="Replace this student's link.")
    ] = None,
    reissue_all: Annotated[
        bool, typer.Option("--reissue-all", help="Replace every student's link.")
    ] = False,
    grader: Annotated[
        str | None, typer.Option(metavar="NAME", help="Print a new link for this grader instead.")
    ] = None,
    instructor: Annotated[
        str | None, typer.Option(metavar="NAME", help="The same, with the right to release marks.")
    ] = None,
) -> None:
    """Make personal links to `nbjudge serve`."""
    from nbjudge.course.enrolment import enrol
    from nbjudge.course.invite import invite_staff, invite_students
    from nbjudge.errors import CannotRun
    from nbjudge.gradebook.database import locked
    from nbjudge.gradebook.links import Staff
    from nbjudge.platforms.remarks import some
    from nbjudge.settings import Course

    course = Course.here()
    if not course.assignments():
        raise CannotRun("There is no assignment here. Run nbjudge in the course's folder.")
    named = (grader, False), (instructor, True)
    staff = [Staff(name, is_instructor) for name, is_instructor in named if name]
    if staff and (roster or reissue or reissue_all):
        raise CannotRun("Invite graders and students in separate commands.")
    for person in staff:
        typer.echo(invite_staff(course, person))
    if staff:
        return
    concerns: list[str] = []
    if roster:
        with locked(course):
            said = enrol(course, roster)
        concerns = said.concerns
        for line in (*said.notes, *concerns):
            typer.echo(plain(line))
    invited = invite_students(course, output, None if reissue_all else reissue or ())
    typer.echo(
        f"Wrote {shown(output.absolute())}: {invited.new} new links, {invited.kept} as before. "
        "Send each student only their own."
    )
    if others := invited.elsewhere:
        names = some(others, 5)
        typer.echo(
            f"Not in the file: {len(others)} invited earlier ({plain(names)}). Their links still "
            "work. To replace one, pass --reissue STUDENT."
        )
    raise typer.Exit(1 if concerns else 0)
