from collections.abc import Mapping
from typing import Annotated

import typer

from nbjudge.cli.terminal import confirmed, shown


def release(
    assignment: Annotated[str | None, typer.Argument(help="Every assignment, if left out.")] = None,
    yes: Annotated[
        bool, typer.Option("--yes", "-y", help="Remove cells that hold manual marks, unasked.")
    ] = False,
) -> None:
    """Check an assignment, then write the student version."""
    from nbjudge.authoring import release as releases
    from nbjudge.gradebook.database import locked
    from nbjudge.settings import Course

    def confirm(lost: Mapping[str, int]) -> bool:
        for cell, count in lost.items():
            typer.echo(
                f"{cell} is gone from the source or has another type, "
                f"but holds {count} manual marks or comments."
            )
        return yes or confirmed("Remove them? The gradebook is backed up first.")

    course = Course.here()
    names = [assignment] if assignment else course.source_assignments()
    course.require(names[0] if names else "")
    with locked(course):
        for name in names:
            done = releases.release(course, name, confirm)
            typer.echo(done.summary)
            layout = course.layout
            for path in (layout.folder(layout.release, name), layout.archive(name)):
                typer.echo(f"  {shown(path)}")
            for line in done.remarks:
                typer.echo(line)
            if done.backup:
                typer.echo(f"The gradebook as it was is in {shown(done.backup)}.")
