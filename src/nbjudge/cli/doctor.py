from typing import Annotated

import typer


def doctor(
    unconfined: Annotated[
        bool, typer.Option("--unconfined", help="Show what `grade --unconfined` would allow.")
    ] = False,
) -> None:
    """Try each protection, and say which ones this machine gives."""
    from nbjudge.engine.doctor import examine
    from nbjudge.errors import CannotConfine

    try:
        findings = examine(confined=not unconfined)
    except CannotConfine as error:
        typer.echo(f"{error}\nWith --unconfined:")
        findings = examine(confined=False)
    typer.echo("A test notebook tried what students' code must not do. Each should be stopped.")
    for finding in findings:
        typer.echo(f"{'stopped' if finding.stopped else 'ALLOWED'}  {finding.action}")
    if not all(finding.stopped for finding in findings):
        raise typer.Exit(1)
    typer.echo("Students' code is confined on this machine.")
