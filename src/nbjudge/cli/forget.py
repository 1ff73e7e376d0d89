from typing import Annotated

import typer

from nbjudge.cli.terminal import confirmed, plain


def forget(
    students: Annotated[list[str], typer.Argument(metavar="STUDENT...", help="Their ids.")],
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
) -> None:
    """Remove students, with their work, marks and feedback in every assignment."""
    import difflib
    import unicodedata

    from nbjudge.course import removal
    from nbjudge.errors import CannotRun
    from nbjudge.gradebook.database import backups, locked
    from nbjudge.settings import Course

    course = Course.here()
    course.require()
    with locked(course):
        known = removal.everyone(course)
        ids = sorted({id if id in known else unicodedata.normalize("NFC", id) for id in students})
        for id in ids:
            if id not in known:
                near = "".join(f" Is it {n!r}?" for n in difflib.get_close_matches(id, known, 1))
                raise CannotRun(f"There is no student {id!r}, so no one was removed.{near}")
        question = f"Remove {', '.join(ids)}, with all their work and marks, for good?"
        if not (yes or confirmed(plain(question))):
            raise CannotRun("No one was removed.")
        for assignment, member in removal.pass_on_team_work(course, ids):
            typer.echo(plain(f"Their team's work for {assignment} is now filed under {member}."))
        removal.forget(course, ids)
    typer.echo(plain(f"Removed {', '.join(ids)}."))
    typer.echo(
        "They remain in files that were made before now: downloads, reports, exports, backups "
        "and nbgrader's exchange folder. Grading a download that holds their work brings them back."
    )
    # If the gradebook had an earlier format, this very command has just made a backup.
    if names := [path.name for path in backups(course)]:
        typer.echo(plain(f"These backups of the gradebook may hold them: {', '.join(names)}."))
