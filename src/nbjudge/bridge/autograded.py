"""Writes autograded/, where the formgrader finds the attempt on the grader's desk.

The instructor's files are stored once, and each student's folder links to them.
"""

import contextlib
import hashlib
import json
import os
import shutil
from collections.abc import Mapping
from functools import cached_property
from pathlib import Path, PurePosixPath

from msgspec.structs import replace
from nbgrader.utils import rmtree

from nbjudge.gradebook.fingerprints import file_digests
from nbjudge.intake.folders import small_file
from nbjudge.model.assignment import File, Notebook, Plan
from nbjudge.model.records import Digests
from nbjudge.model.results import Graded
from nbjudge.notebook.read import Unreadable, read_notebook
from nbjudge.settings import Course
from nbjudge.submission import modules
from nbjudge.submission.answers import digests
from nbjudge.submission.files import EXCHANGE_FILES
from nbjudge.submission.repair import repair

SHARED = ".files"  # the dot hides it from nbgrader


class Autograded:
    """The caller is in a transaction, so no one else writes here."""

    def __init__(self, course: Course, plan: Plan) -> None:
        self._course, self._plan, self._name = course, plan, plan.assignment.name
        self._mode = int(str(course.autograde.permissions), 8)
        withheld = {*plan.unreleased, *plan.hidden}
        self._given = {
            file.path: file.content
            for file in plan.files
            if file.path not in withheld and not file.path.endswith(".ipynb")
        }

    def write(self, student: str, graded: Graded, attempt: Path | None, has_rows: bool) -> None:
        """`attempt` is the folder that was graded."""
        if problem := graded.result.problem:
            # The formgrader fails on a submission that has rows and no notebook.
            notebooks = self._plan.assignment.notebooks if has_rows else ()
            if files := {f"{nb.name}.ipynb": _stand_in(nb, str(problem)) for nb in notebooks}:
                self._replace(student, files)
            else:
                shutil.rmtree(self._folder(student), ignore_errors=True)
            return
        ours = {file.path for file in self._plan.files}.difference(self._plan.editable)
        files = {
            file.path: file.content
            for file in graded.files
            if file.path not in ours and not file.path.endswith(".ipynb")
        }
        files |= {f"{name}.ipynb": content for name, content in graded.executed.items()}
        exchange = {name: small_file(attempt, name) for name in EXCHANGE_FILES if attempt}
        self._replace(student, files | {name: text for name, text in exchange.items() if text})

    def has_notebook(self, student: str) -> bool:
        folder, notebooks = self._folder(student), self._plan.assignment.notebooks
        return any(os.path.exists(f"{folder}/{notebook.name}.ipynb") for notebook in notebooks)

    def answers(self, student: str) -> Digests:
        """Those in the notebooks that lie here now, which are what a grader has marked."""
        found, in_modules = {}, modules.digest(self.modules(student), self._plan)
        for notebook in self._plan.assignment.notebooks:
            path = self._folder(student) / f"{notebook.name}.ipynb"
            with contextlib.suppress(OSError, Unreadable):
                work = repair(notebook, read_notebook(path.read_bytes(), path.name))
                found[notebook.name] = digests(notebook, replace(work, modules=in_modules))
        return found

    def modules(self, student: str) -> list[File]:
        """The student's own, as they were graded. A link leads to the stub of a missing one."""
        folder = self._folder(student).resolve()
        return [
            File(module.path, path.read_bytes())
            for module in self._plan.modules
            if (path := folder / module.path).is_file() and path.resolve() == path
        ]

    def _folder(self, student: str) -> Path:
        return self._course.layout.folder(self._course.layout.autograded, self._name, student)

    def _replace(self, student: str, files: Mapping[str, bytes]) -> None:
        folder = self._folder(student)
        self._write_folder(folder, files)
        if self._course.coursedir.groupshared:
            self._course.autograde.set_permissions(self._name, student)
        if not self._given:
            return
        taken = {str(part) for name in files for part in (name, *PurePosixPath(name).parents)}
        for name in self._given.keys() - taken if os.name == "nt" else self._tops(taken):
            link, target = folder / name, self._shared / name
            link.parent.mkdir(parents=True, exist_ok=True)
            if os.name == "nt":  # a symbolic link needs an administrator there
                link.hardlink_to(target)
            else:
                link.symlink_to(os.path.relpath(target, os.path.realpath(link.parent)))

    def _tops(self, taken: set[str]) -> set[str]:
        """The fewest paths that cover our files: a folder with nothing of a student's is one."""
        tops = set()
        for chain in self._chains:
            tops.update([path for path in chain if path not in taken][:1])
        return tops

    @cached_property
    def _chains(self) -> list[list[str]]:
        """Each of our files, after the folders that lead to it."""
        parts = (name.split("/") for name in self._given)
        return [["/".join(path[: end + 1]) for end in range(len(path))] for path in parts]

    @cached_property
    def _shared(self) -> Path:
        layout = self._course.layout
        listing = repr([pair for pair in file_digests(self._plan.files) if pair[0] in self._given])
        version = hashlib.sha256(listing.encode()).hexdigest()[:16]
        folder = layout.root / layout.autograded / SHARED / self._name / version
        if not folder.is_dir():
            shutil.rmtree(folder.parent, ignore_errors=True)  # other files mean a regrade for all
            self._write_folder(folder, self._given)
        return folder.resolve()

    def _write_folder(self, folder: Path, files: Mapping[str, bytes]) -> None:
        """It is whole or absent, whenever we are killed."""
        draft = folder.with_name(f".{folder.name}.part")
        if draft.exists():
            shutil.rmtree(draft)
        draft.mkdir(parents=True)
        for name, content in files.items():
            path = draft / name
            if "/" in name:
                path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content)
            path.chmod(self._mode)
        if folder.exists():
            rmtree(str(folder))
        draft.rename(folder)


def _stand_in(notebook: Notebook, cause: str) -> bytes:
    """The graded cells, without their text, so that each can take a manual mark."""
    texts: list[tuple[str, object]] = [(f"Not graded. {cause}", {})]
    texts += [("", {"nbgrader": cell.metadata["nbgrader"]}) for cell in notebook.graded]
    # The formgrader escapes the text of code cells, and of no others.
    code: dict[str, object] = {"cell_type": "code", "outputs": [], "execution_count": None}
    cells = [code | {"source": text, "metadata": metadata} for text, metadata in texts]
    return json.dumps({"cells": cells, "metadata": {}, "nbformat": 4, "nbformat_minor": 4}).encode()
