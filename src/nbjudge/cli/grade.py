from pathlib import Path
from typing import Annotated

import typer

from nbjudge.cli.terminal import AssignmentName


def grade(
    assignment: AssignmentName,
    download: Annotated[
        Path | None,
        typer.Argument(
            metavar="[ZIP_OR_FOLDER]", help="Submissions to copy into submitted/ first."
        ),
    ] = None,
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, help="Workers. [default: one per core]")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Regrade unchanged work too.")] = False,
    unconfined: Annotated[
        bool, typer.Option("--unconfined", help="Run students' code with all your rights.")
    ] = False,
) -> None:
    """Grade what is new or changed in submitted/."""
    from contextlib import closing

    from msgspec.structs import replace

    from nbjudge.cli import summary
    from nbjudge.course import arrivals, plans, standings
    from nbjudge.course.batch import Batch
    from nbjudge.course.database import locked
    from nbjudge.course.settings import Course
    from nbjudge.grading.pool import Pool
    from nbjudge.model import CannotRun

    course = Course.here()
    course.require(assignment)
    layout = course.layout
    with locked(course):
        plan = plans.load(course, assignment)
        plan = replace(plan, confined=plan.confined and not unconfined)
        concerns = arrivals.take_in(course, plan, download).concerns
        students = [
            s for s in layout.students(layout.submitted, assignment) if s not in course.excluded
        ]
        if not students:
            raise CannotRun(
                f"Nothing is handed in for {assignment} in {layout.root / layout.submitted}. "
                f"Name a folder or zip: nbjudge grade {assignment} PATH"
            )
        with closing(Pool(plan, jobs)) as graders, summary.progress(len(students)) as advance:
            batch = Batch(course, plan, graders, force)
            batch.run(students, advance)
        marks = standings.load(course, plan, verify=False)
    if edits := plans.unreleased_edits(course, plan):
        concerns.append(
            f"The source has changes that are not applied ({', '.join(edits)}): "
            f"run `nbjudge release {assignment}`, then grade again."
        )
    raise typer.Exit(summary.show(plan, batch, marks, concerns))
