"""Reads an assignment's folder, in source/ or in release/."""

import fnmatch
import hashlib
import json
import os
import re
import stat
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

from nbgrader.preprocessors import IncludeHeaderFooter

from nbjudge.disk import is_text
from nbjudge.errors import CannotRun
from nbjudge.model.assignment import MB, File
from nbjudge.notebook import template
from nbjudge.notebook.read import text_of
from nbjudge.notebook.template import NotebookJson
from nbjudge.settings import Course

HIDDEN = "hidden/"
MOST_BYTES = 2048 * MB  # of an assignment's files, which every worker holds in memory


def is_under_hidden(path: str) -> bool:
    return f"/{HIDDEN}" in f"/{path}"


def notebook_paths(folder: Path) -> list[Path]:
    return sorted(folder.glob("[!.]*.ipynb"))


def written_at(folder: Path) -> tuple[int, ...]:
    return tuple(path.stat().st_mtime_ns for path in notebook_paths(folder))


def load_notebook(path: Path) -> NotebookJson:
    try:
        document: NotebookJson = json.loads(path.read_bytes())
        template.describe(path.stem, document, {}, {})
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise CannotRun(f"{path} is not a valid notebook: {error}") from error
    return document


def notebooks(course: Course, name: str) -> dict[str, NotebookJson]:
    """Those in source/, each between the course's header and footer."""
    around = course.configured(IncludeHeaderFooter)
    root = course.layout.root
    header = load_notebook(root / around.header)["cells"] if around.header else []
    footer = load_notebook(root / around.footer)["cells"] if around.footer else []
    paths = notebook_paths(course.layout.folder(course.layout.source, name))
    documents = {path.stem: load_notebook(path) for path in paths}
    return {stem: d | {"cells": header + d["cells"] + footer} for stem, d in documents.items()}


def digests(document: NotebookJson) -> dict[str, str]:
    """Of all that can change a mark, by the name under which an edit is reported."""
    parts: dict[str, object] = {"metadata": document.get("metadata", {}).get("nbjudge")}
    names = template.sources(document)
    unnamed = []
    for cell in document["cells"]:
        stamp = cell["metadata"].get("nbgrader", {})
        code = text_of(cell["source"]) if cell["cell_type"] == "code" else ""
        is_bonus = template.BONUS_TAG in cell["metadata"].get("tags", ())
        if stamp.get("grade_id") in names:
            role = template.role_of(stamp)
            parts[stamp["grade_id"]] = code, role, stamp.get("points"), is_bonus
        elif code.strip():
            unnamed.append(code)
    parts["cells without an id"] = unnamed
    return {k: hashlib.sha256(json.dumps(v).encode()).hexdigest()[:16] for k, v in parts.items()}


def files(
    course: Course, name: str, step: str, ending: str = ""
) -> tuple[tuple[File, ...], dict[str, str]]:
    """All but notebooks and what the course ignores. A linked folder is read too, unless it lies
    in a data folder: those come second, as the link's path and its target."""
    top = course.layout.folder(step, name)
    opened = data_folders(course, name).values()
    found, links = {}, {}
    for relative, entry in _walk(course, top, opened):
        if entry.is_dir():
            links[relative] = os.path.realpath(entry)
        elif not is_text(relative):
            raise CannotRun(f"The name of {entry.path!r} is not UTF-8. Rename the file.")
        elif relative.endswith(ending) and stat.S_ISREG(entry.stat().st_mode):
            found[relative] = entry
    if sum(entry.stat().st_size for entry in found.values()) > MOST_BYTES:
        raise CannotRun(
            f"{top} holds over {MOST_BYTES // MB} MB of files. Move the large ones to a folder "
            "that c.NbJudge.data_folders opens."
        )
    in_order = sorted(found, key=lambda path: path.split("/"))
    return tuple(_read(path, found[path]) for path in in_order), links


def _read(path: str, entry: os.DirEntry[str]) -> File:
    with open(entry, "rb", buffering=0) as file:
        return File(path, file.read(), bool(entry.stat().st_mode & stat.S_IXUSR))


def _walk(
    course: Course, top: Path, opened: Iterable[str]
) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """nbgrader's own walk takes the folder's path for a glob, and passes over linked folders."""
    ignored = re.compile("|".join(map(fnmatch.translate, (*course.layout.ignore, "*.ipynb"))))
    pending = [(str(top), "", [top.resolve()])] if top.is_dir() else []
    while pending:
        folder, prefix, above = pending.pop()
        for entry in list(os.scandir(folder)):
            if ignored.match(entry.name):
                continue
            real = Path(entry).resolve() if entry.is_dir() else None
            if real is None or (entry.is_symlink() and any(map(real.is_relative_to, opened))):
                yield prefix + entry.name, entry
            elif entry.is_symlink() and _holds_private(course, real):
                raise CannotRun(f"{entry.path} links to {real}, which holds solutions or marks.")
            elif real not in above:
                pending.append((entry.path, f"{prefix}{entry.name}/", [*above, real]))


def data_folders(course: Course, name: str) -> dict[str, str]:
    """A folder of the course is reached by the same relative path as under nbgrader."""
    layout = course.layout
    working = layout.folder(layout.autograded, name, "student")
    folders = {}
    for entry in course.settings_for(name).data_folders:
        path = layout.root / os.path.expanduser(entry)
        if not path.exists():
            raise CannotRun(f"nbgrader_config.py: the data folder {path} does not exist.")
        if _holds_private(course, path.resolve()):
            raise CannotRun(f"nbgrader_config.py: the data folder {path} holds solutions or marks.")
        relative = not os.path.isabs(os.path.expanduser(entry))
        folders[os.path.relpath(path, working) if relative else str(path)] = str(path.resolve())
    return folders


def secret_folders(course: Course) -> tuple[str, ...]:
    exchange = course.config.Exchange.get("root", "/usr/local/share/nbgrader/exchange")
    # Other courses' exchanges lie under the same prefixes as Python.
    shared = [os.path.join(prefix, "share", "nbgrader") for prefix in ("/usr", sys.prefix)]
    return (*map(str, _private(course)), os.path.expanduser("~"), str(exchange), *shared)


def _holds_private(course: Course, folder: Path) -> bool:
    return any(path.is_relative_to(folder) for path in _private(course))


def _private(course: Course) -> list[Path]:
    layout = course.layout
    steps = (layout.source, layout.submitted, layout.autograded, layout.feedback, layout.attempts)
    paths = [layout.root, *(layout.root / step for step in steps)]
    paths.append(course.database_file or layout.root)
    return [path.resolve() for path in paths]
