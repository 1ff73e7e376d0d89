import difflib
from typing import TYPE_CHECKING, Annotated

import typer

if TYPE_CHECKING:
    from nbjudge.authoring.audit import Audit, Mutant

COLOURS = {"-": "red", "+": "green"}


def audit(
    assignment: Annotated[str | None, typer.Argument(help="Every assignment, if left out.")] = None,
) -> None:
    """Show the wrong solutions that would earn full marks."""
    from rich.console import Console
    from rich.progress import Progress

    from nbjudge.authoring import audit as audits
    from nbjudge.settings import Course

    course = Course.here()
    names = [assignment] if assignment else course.source_assignments()
    course.require(names[0] if names else "")
    console, survived = Console(stderr=True), False
    with Progress(console=console, transient=True, disable=not console.is_terminal) as bar:
        task = bar.add_task("Auditing", total=None)
        reports = {
            name: audits.audit(course, name, lambda n, of: bar.update(task, completed=n, total=of))
            for name in names
        }
    for name, found in reports.items():
        for mutant in found.survivors:
            notebook = f"{mutant.notebook}.ipynb, cell " if mutant.notebook else ""
            typer.secho(f"{name}/{notebook}{mutant.cell}:", bold=True)
            for line in _diff(mutant):
                typer.secho(f"  {line}", fg=COLOURS.get(line[:1]))
            typer.echo()
        typer.echo(_summary(name, found))
        survived |= bool(found.survivors)
    raise typer.Exit(1 if survived else 0)


def _diff(mutant: "Mutant") -> list[str]:
    old, new = mutant.reference.split("\n"), (mutant.sketch or mutant.code).split("\n")
    return list(difflib.unified_diff(old, new, n=1, lineterm=""))[2:]  # without the file names


def _summary(name: str, found: "Audit") -> str:
    replays = sum(bool(mutant.sketch) for mutant in found.tried)
    text = (
        f"{name}: {len(found.survivors)} of {len(found.tried)} wrong solutions earn full marks "
        f"(small changes: {len(found.tried) - replays}, replays of the examples: {replays})."
    )
    if not found.tried:
        text = f"{name}: no autograded solution has anything to change, so nothing was tried."
    if found.unrecorded:
        text += f"\nNot replayed, as no call could be recorded: {', '.join(found.unrecorded)}."
    if found.survivors:
        text += "\nAdd a test that catches each, unless it does just what the reference does."
    return text
