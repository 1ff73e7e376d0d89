"""Modules are the .py files in source/ that have a solution region. Students get a stub of each."""

import re
from collections.abc import Sequence
from pathlib import PurePosixPath

from nbgrader import preprocessors

from nbjudge.course.source import is_under_hidden
from nbjudge.model.assignment import File, Plan
from nbjudge.notebook.read import python_text
from nbjudge.settings import Course


def split(course: Course, files: Sequence[File]) -> tuple[tuple[File, ...], tuple[File, ...]]:
    """The files without stray copies of a module, and the modules among them."""
    markers = markers_of(course)
    modules = tuple(file for file in files if _is_module(file, markers))
    kept = (f for f in files if not any(_is_stray_copy(f, m, markers) for m in modules))
    return tuple(kept), modules


def markers_of(course: Course) -> tuple[str, str]:
    settings = course.configured(preprocessors.ClearSolutions)
    return settings.begin_solution_delimeter, settings.end_solution_delimeter


def _is_module(file: File, markers: tuple[str, str]) -> bool:
    """A marker after a quotation mark is only a string, as in a script that looks for markers."""
    if not file.path.endswith(".py") or is_under_hidden(file.path) or "/." in f"/{file.path}":
        return False
    marked_line = rf"(?m)^[^'\"\n]*({'|'.join(map(re.escape, markers))})"
    return re.search(marked_line, python_text(file.content)) is not None


def _is_stray_copy(file: File, module: File, markers: tuple[str, str]) -> bool:
    """Compiled code, a checkpoint or an editor's backup. A course may not ignore these."""
    path = PurePosixPath(file.path)
    if not path.name.lstrip(".#").startswith(PurePosixPath(module.path).stem):
        return False
    is_backup = PurePosixPath(module.path).name in path.name and path.suffix != ".py"
    is_checkpoint = ".ipynb_checkpoints" in path.parts
    return path.suffix == ".pyc" or is_checkpoint or (is_backup and _has_marker(file, markers))


def _has_marker(file: File, markers: tuple[str, str]) -> bool:
    return any(marker in python_text(file.content) for marker in markers)


def solved_in_release(course: Course, plan: Plan) -> list[str]:
    """Stock nbgrader copies a module into release/ as it is, with its solution."""
    folder = course.layout.folder(course.layout.release, plan.assignment.name)
    return [
        module.path
        for module in plan.modules
        if (path := folder / module.path).is_file()
        and _has_marker(File(module.path, path.read_bytes()), markers_of(course))
    ]
