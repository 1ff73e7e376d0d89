"""The student's other files, which lie beside their notebook when it runs."""

import site
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder, all_suffixes
from pathlib import PurePosixPath

from nbjudge.model.assignment import File, Plan
from nbjudge.model.notes import Note, note
from nbjudge.submission.archives import is_notebook


def files_beside(
    files: Sequence[File], folder: PurePosixPath, plan: Plan
) -> tuple[list[File], list[Note]]:
    """Those in the notebook's `folder`, by their paths from it, and notes on any left out."""
    # A test may read or `%run` one of the assignment's notebooks, as it can under nbgrader.
    names = [*plan.assignment.ungraded, *(notebook.name for notebook in plan.assignment.notebooks)]
    notebooks = {f"{name}.ipynb" for name in names}
    inside = {}
    for file in files:
        if folder in (whole := PurePosixPath(file.path)).parents:  # the folder may be a zip
            path = whole.relative_to(folder)
            if str(path) in notebooks or not is_notebook(path.name):
                inside[path] = file
    given = {PurePosixPath(file.path) for file in plan.files}
    given_folders = {parent for path in given for parent in path.parents}
    kept, notes = [], []
    for path, file in inside.items():
        is_under_a_file = any(parent in given or parent in inside for parent in path.parents)
        if is_under_a_file or path in given_folders:
            continue
        top = PurePosixPath(path.parts[0])
        if top not in given and top not in given_folders and _hides_module(path):
            notes.append(note("{file} was left out: it would hide an installed module.", file=path))
        else:
            kept.append(File(str(path), file.content, file.executable))
    return kept, notes


def _hides_module(path: PurePosixPath) -> bool:
    is_code = path.name.endswith((*all_suffixes(), ".pyc"))
    is_importable = len(path.parts) == 1 or path.parts[1].startswith("__init__.")
    return is_code and is_importable and _is_installed(path.parts[0].partition(".")[0])


@cache
def _is_installed(module: str) -> bool:
    packages = [*site.getsitepackages(), site.getusersitepackages()]
    return module in sys.stdlib_module_names or PathFinder.find_spec(module, packages) is not None
