import shlex
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from nbjudge.cli.terminal import shown


class Language(StrEnum):
    EN = "en"
    RU = "ru"


class Example(StrEnum):
    VALUE = "value"
    FUNCTION = "function"
    PROGRAM = "program"
    CHOICE = "choice"
    DATAFRAME = "dataframe"
    CLASS = "class"
    MODEL = "model"
    PLOT = "plot"
    MODULE = "module"
    MANUAL = "manual"


USUAL = [Example.VALUE, Example.FUNCTION, Example.PROGRAM, Example.MANUAL]
LanguageOption = Annotated[Language, typer.Option(help="The language that students read.")]


def init(
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="Made if it does not exist.")],
    language: LanguageOption = Language.EN,
) -> None:
    """Start a course, with safe settings and one small assignment."""
    from nbjudge.authoring import scaffold

    files = scaffold.course_files(folder.resolve().name, language.value)
    for path, text in files.items():
        created = scaffold.create(folder / path, text)
        typer.echo(f"{'Created' if created else 'Kept as it was'}: {folder / path}")
    config = (folder / scaffold.CONFIG).read_text("utf-8", "replace")
    if "nbjudge.course." not in config:
        hooks = files[scaffold.CONFIG].rpartition("\n\n")[2]
        typer.echo(f"\nAdd these lines to {folder / scaffold.CONFIG}:\n\n{hooks}", nl=False)
        raise typer.Exit(1)
    typer.echo(f"\nNext: cd {shlex.quote(str(folder))}. Then add an assignment: nbjudge new NAME")
    typer.echo(f"Or try the example first: nbjudge release {scaffold.STARTER}")


def new(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Its folder in source/.")],
    language: LanguageOption = Language.EN,
    example: Annotated[
        list[Example],
        typer.Option("--example", "-e", help="A kind of task to start from. Repeat it for more."),
    ] = USUAL,
) -> None:
    """Add an assignment of example tasks, to be edited."""
    from nbjudge.authoring import scaffold
    from nbjudge.errors import CannotRun
    from nbjudge.settings import Course

    files = scaffold.assignment_files(name, language.value, example)
    layout = Course.here().layout
    if not any((layout.root / sign).exists() for sign in (scaffold.CONFIG, layout.source)):
        raise CannotRun(
            f"There is no course in {layout.root}. Run nbjudge in the course's folder, or start "
            "a course with `nbjudge init`."
        )
    folder = layout.folder(layout.source, name)
    if any(folder.glob("*.ipynb")) or any((folder / path).exists() for path in files):
        raise CannotRun(f"{shown(folder)} already holds an assignment. Choose another name.")
    for path, text in files.items():
        scaffold.create(folder / path, text)
        typer.echo(f"Created: {shown(folder / path)}")
    if example == USUAL:
        others = ", ".join(kind for kind in Example if kind not in USUAL)
        typer.echo(f"With --example you can also start from: {others}.")
    typer.echo(f"\nNext: edit it, then nbjudge release {shlex.quote(name)}")
