"""Small things that the commands print and ask in the same way."""

import os
import re
from pathlib import Path
from typing import Annotated

import typer

AssignmentName = Annotated[str, typer.Argument(metavar="ASSIGNMENT", help="Its folder in source/.")]
_CONTROL = re.compile(r"[\x00-\x08\x0a-\x1f\x7f-\x9f]")


def plain(text: object) -> str:
    """A student's text, without the control characters that would steer a terminal."""
    return _CONTROL.sub("\ufffd", str(text))


def shown(path: Path) -> str:
    return os.path.relpath(path) if path.is_relative_to(Path.cwd()) else str(path)


def confirmed(question: str) -> bool:
    """No answer at all, as in a script, is a no."""
    try:
        return typer.confirm(question)
    except typer.Abort:
        typer.echo("\nThere was no answer. Pass --yes to confirm.")
        return False
