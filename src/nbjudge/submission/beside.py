"""The student's other files, which lie beside their notebook when it runs."""

import site
import sys
from collections.abc import Sequence
from functools import cache
from importlib.machinery import PathFinder, all_suffixes
from pathlib import PurePosixPath

from msgspec.structs import replace

from nbjudge.model.assignment import File, Plan
from nbjudge.model.notes import Note, note
from nbjudge.model.work import Contents
from nbjudge.submission.archives import is_notebook, is_zip
from nbjudge.submission.files import unzip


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


def without_folders(
    files: Sequence[File], folder: PurePosixPath, plan: Plan
) -> tuple[list[File], list[Note]]:
    """A form drops folders. These are the loose `exclude_overwriting` files, back in theirs."""
    if folder.parts or any("/" in file.path for file in files):
        return [], []
    given = {file.path: file.content for file in plan.files}
    editable = set(plan.editable) - {*plan.hidden, *(module.path for module in plan.modules)}
    moved, notes = [], []
    for file in files:
        paths = [path for path in given if PurePosixPath(path).name == file.path]
        if len(paths) != 1 or (path := paths[0]) == file.path:
            continue
        if path in editable and file.content != given[path]:
            moved.append(replace(file, path=path))
            notes.append(note("{file} was taken as {module}.", file=file.path, module=path))
    return moved, notes


def zipped_with_modules(
    files: Sequence[File], modules: Sequence[File], folder: PurePosixPath, plan: Plan
) -> list[File]:
    """If a module came in a zip and the notebook did not, the files around it move with it."""
    if any(map(is_zip, folder.parts)):
        return []
    outside = [file for file in files if not any(map(is_zip, file.path.split("/")[:-1]))]
    loose = {file.content for file in outside}
    apart = [module for module in modules if module.content not in loose]
    inside = unzip(Contents(outside), plan.limits).files if apart else []
    moved = []
    for module in apart:
        for copy in [file for file in inside if file.content == module.content][:1]:
            theirs, ours = PurePosixPath(copy.path).parent, PurePosixPath(module.path).parent
            while ours.name and theirs.name == ours.name:
                theirs, ours = theirs.parent, ours.parent
            moved += [
                replace(file, path=str(folder / ours / path.relative_to(theirs)))
                for file in inside
                if theirs in (path := PurePosixPath(file.path)).parents
            ]
    return moved


def _hides_module(path: PurePosixPath) -> bool:
    is_code = path.name.endswith((*all_suffixes(), ".pyc"))
    is_importable = len(path.parts) == 1 or path.parts[1].startswith("__init__.")
    return is_code and is_importable and _is_installed(path.parts[0].partition(".")[0])


@cache
def _is_installed(module: str) -> bool:
    packages = [*site.getsitepackages(), site.getusersitepackages()]
    return module in sys.stdlib_module_names or PathFinder.find_spec(module, packages) is not None
