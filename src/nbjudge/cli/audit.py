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
            typer.secho(f"{name}/{notebook}{mutant.cell}: this earns full marks", bold=True)
            for line in _diff(mutant):
                typer.secho(f"  {line}", fg=COLOURS.get(line[:1]))
            typer.echo()
        typer.echo(_summary(name, found))
        survived |= bool(found.survivors)
    raise typer.Exit(1 if survived else 0)


def _diff(mutant: "Mutant") -> list[str]:
    old, new = mutant.reference.split("\n"), (mutant.sketch or mutant.code).split("\n")
    lines = list(difflib.unified_diff(old, new, n=1, lineterm=""))[3:]  # without its headings
    return ["..." if line.startswith("@@") else line for line in lines]


def _summary(name: str, found: "Audit") -> str:
    survivors, tried = len(found.survivors), len(found.tried)
    text = f"{name}: {survivors} of {tried} changed copies of your solutions earn full marks."
    if not found.tried:
        text = f"{name}: no autograded solution has anything to change, so nothing was tried."
    if found.unrecorded:
        text += (
            "\nA copy that only repeats the visible examples could not be made for: "
            f"{', '.join(found.unrecorded)}."
        )
    if found.survivors:
        text += "\nAdd a test for each copy that is wrong. Ignore a copy that is in fact right."
    return text
