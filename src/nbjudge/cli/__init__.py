"""The `nbjudge` command. Each command imports what it needs, so that `--help` answers at once."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from nbjudge.cli import (
    audit,
    check,
    doctor,
    excuse,
    export,
    extend,
    feedback,
    forget,
    grade,
    invite,
    release,
    report,
    serve,
    similar,
    site,
    start,
)

app = typer.Typer(
    help="Release, grade and return nbgrader assignments. Run it in the course's folder.",
    epilog="Exit 0: done. Exit 1: done, but something needs a person. Exit 2: could not run.",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
)
for command in (
    release.release,
    grade.grade,
    feedback.feedback,
    report.report,
    similar.similar,
    export.export,
    serve.serve,
    invite.invite,
    site.site,
    check.check,
    start.init,
    start.new,
    audit.audit,
    extend.extend,
    excuse.excuse,
    forget.forget,
    doctor.doctor,
):
    app.command()(command)


def _version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        typer.echo(f"nbjudge {version('nbjudge')}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass


def main() -> None:
    from nbjudge.errors import CannotRun

    # jsonschema would spend a second of every command on a URI grammar that notebooks never use.
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]
    # ipykernel 6 loads its debugger when a kernel is looked up, and the debugger prints a warning.
    os.environ["PYDEVD_DISABLE_FILE_VALIDATION"] = "1"
    # nbgrader's imports make many lasting objects, which the collector would walk again and
    # again, and once more at exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    for stream in (sys.stdout, sys.stderr):
        # Windows would write a pipe or a file in a code page that lacks ✓ and most alphabets.
        encoding = stream.encoding if stream.isatty() else "utf-8"
        stream.reconfigure(encoding=encoding, errors="replace")  # type: ignore[union-attr]
    try:
        app()
    except CannotRun as error:
        typer.echo(f"Error: {error}", err=True)
        sys.exit(2)
    except OSError as error:
        where = (
            f": {os.fsdecode(error.filename)}" if isinstance(error.filename, str | bytes) else ""
        )
        typer.echo(f"Error: {error.strerror or error}{where}.", err=True)
        sys.exit(2)
