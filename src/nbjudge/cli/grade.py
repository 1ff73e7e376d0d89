import glob
from pathlib import Path
from typing import Annotated

import typer

from nbjudge.cli.terminal import AssignmentName, plain


def grade(
    context: typer.Context,
    assignment: AssignmentName,
    download: Annotated[
        Path | None,
        typer.Argument(
            metavar="[ZIP_OR_FOLDER]", help="Submissions to copy into submitted/ first."
        ),
    ] = None,
    roster: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="A class list, Moodle worksheet or Canvas gradebook: CSV or XLSX."
        ),
    ] = None,
    title: Annotated[
        str,
        typer.Option(metavar="TEXT", help="The assignment's title in the download, if asked for."),
    ] = "",
    jobs: Annotated[
        int | None, typer.Option("--jobs", "-j", min=1, help="Workers. [default: one per core]")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Regrade unchanged work too.")] = False,
    unconfined: Annotated[
        bool, typer.Option("--unconfined", help="Run students' code with all your rights.")
    ] = False,
    cluster: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Grade on this Dask scheduler's workers.")
    ] = None,
) -> None:
    """Grade what is new or changed in submitted/."""
    from contextlib import closing

    from nbjudge.engine.pool import Pool, Workers, early_workers

    # A guess, made before the settings can be read: a mere rerun may need no worker at all.
    rerun = not (download or force) and any(Path("autograded").glob(f"*/{glob.escape(assignment)}"))
    early = [] if cluster or rerun else context.with_resource(early_workers(jobs))

    from msgspec.structs import replace

    from nbjudge.cli import summary
    from nbjudge.course import collect, modules
    from nbjudge.course.assignment import load_plan, unreleased_edits
    from nbjudge.course.book import owners_of
    from nbjudge.course.grade import Batch
    from nbjudge.course.version import freeze
    from nbjudge.errors import CannotRun
    from nbjudge.gradebook.database import locked
    from nbjudge.settings import Course

    course = Course.here()
    course.require(assignment)
    layout = course.layout
    with locked(course):
        freeze(course, assignment)
        plan = load_plan(course, assignment)
        plan = replace(plan, confined=plan.confined and not unconfined)
        said = collect.take_in(course, plan, download, roster, title)
        for line in said.notes:
            typer.echo(plain(line))
        owners, students = owners_of(course, assignment)
        if not students and not roster:
            advice = f"Name a folder or zip: nbjudge grade {assignment} PATH"
            raise CannotRun(
                f"Nothing is handed in for {assignment} in {layout.root / layout.submitted}. "
                + plain(" ".join(said.concerns[:3]) or advice)
            )
        workers: Workers
        if cluster:
            from nbjudge.engine.cluster import Cluster

            workers = Cluster(plan, cluster)
        else:
            workers = Pool(plan, jobs, early)
        with closing(workers), summary.progress(len(students)) as advance:
            batch = Batch(course, plan, workers, force)
            marks = batch.run(owners, advance)
    concerns = said.concerns + collect.misplaced(layout, assignment)
    if edits := unreleased_edits(course, plan):
        concerns.append(
            f"The source has changes that are not applied ({', '.join(edits)}): "
            f"run `nbjudge release {assignment}`, then grade again."
        )
    if solved := modules.solved_in_release(course, plan):
        concerns.append(
            f"The solutions are still in {', '.join(solved)} in {layout.release}/, so students may "
            f"have seen them. Run `nbjudge release {assignment}` to replace them with stubs."
        )
    raise typer.Exit(summary.show(plan, batch, marks, concerns))
