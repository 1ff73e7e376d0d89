"""Builds courses and submissions for tests, and runs the real commands on them."""

import contextlib
import copy
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path
from unittest import mock

import pytest
from conv_answers import RIGHT
from typer.testing import CliRunner

from nbjudge import cli
from nbjudge.course import reference
from nbjudge.engine import pool

ROOT = Path(__file__).parents[2]
BIN = Path(sys.executable).parent
# nbgrader runs `alembic` by name.
ENVIRONMENT = {**os.environ, "PATH": f"{BIN}{os.pathsep}{os.environ['PATH']}"}
FOR_NBGRADER = {**ENVIRONMENT, "PYTHONPATH": str(ROOT / "tests/support/unwanted")}
RELEASED = json.loads((ROOT / "release/conv/tasks.ipynb").read_text("utf-8"))


def run(folder, *command, expect=0, **options):
    """`expect` is the exit code, or None for any. `nbjudge` runs in this process, which has its
    imports already, unless there are `options` for a process of its own, such as `env`."""
    if command[0] == "nbjudge" and options.keys() <= {"input"}:
        done = _run_here(folder, [*map(str, command)], options.get("input", ""))
    else:
        environment = FOR_NBGRADER if command[0] == "nbgrader" else ENVIRONMENT
        done = subprocess.run(
            [BIN / command[0], *map(str, command[1:])],
            cwd=folder,
            capture_output=True,
            encoding="utf-8",
            timeout=300,
            **{"env": environment, "input": "", **options},
        )
    done.text = done.stdout + done.stderr
    assert expect is None or done.returncode == expect, done.text
    assert command[0] != "nbjudge" or "Traceback" not in done.text, done.text
    return done


def _run_here(folder, command, typed):
    with (
        contextlib.chdir(folder),
        mock.patch.dict(os.environ, ENVIRONMENT),
        # One worker, on no core in particular, unless `-j` asks for more: each costs a second.
        mock.patch.object(pool, "cores", lambda: [None]),
        # `release` makes its fewest runs of the reference, however fast this machine is.
        mock.patch.object(reference, "RUNS_SECONDS", 0),
        mock.patch.multiple(sys, argv=command, path=list(sys.path)),
        CliRunner().isolation(typed) as (stdout, stderr, _),
        pytest.raises(SystemExit) as ended,
    ):
        try:
            cli.main()
        finally:
            sys.stdout.flush()
            sys.stderr.flush()
            printed = stdout.getvalue().decode(), stderr.getvalue().decode()
    return subprocess.CompletedProcess(command, ended.value.code or 0, *printed)


def cell(source, name=None, role=None, points=None, kind="code"):
    """`role` is answer, test, locked, manual or task."""
    made = {"cell_type": kind, "metadata": {}, "source": source}
    if kind == "code":
        made |= {"outputs": [], "execution_count": None}
    if role:
        made["metadata"]["nbgrader"] = {
            "schema_version": 3,
            "grade_id": name,
            "grade": role in ("test", "manual"),
            "solution": role in ("answer", "manual"),
            "locked": role in ("test", "locked", "task"),
            "task": role == "task",
            **({} if points is None else {"points": points}),
        }
    return made


def notebook(*cells, isolated=False):
    metadata = {"kernelspec": {"name": "python3", "display_name": "Python 3", "language": "python"}}
    if isolated:
        metadata["nbjudge"] = {"isolated": True}
    return {"cells": list(cells), "metadata": metadata, "nbformat": 4, "nbformat_minor": 4}


def index_of(document, name):
    names = [c["metadata"].get("nbgrader", {}).get("grade_id") for c in document["cells"]]
    return names.index(name)


def find(document, name):
    return document["cells"][index_of(document, name)]


def text(cell):
    return "".join(cell["source"])


def answered(document, **answers):
    document = copy.deepcopy(document)
    for name, source in answers.items():
        find(document, name)["source"] = source
    return document


def solved(**answers):
    """`conv` with right answers, apart from those given."""
    return answered(RELEASED, **RIGHT | answers)


def inserted(document, after, *sources):
    """With the student's own cells after the named cell."""
    document = copy.deepcopy(document)
    at = index_of(document, after) + 1
    document["cells"][at:at] = [cell(s) if isinstance(s, str) else s for s in sources]
    return document


def write(path, content):
    """A notebook, text or bytes."""
    if isinstance(content, dict):
        content = json.dumps(content, indent=1, ensure_ascii=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


class Course:
    def __init__(self, root, assignment, config=""):
        self.root, self.assignment = Path(root), assignment
        self.root.mkdir(parents=True, exist_ok=True)
        if not (self.root / "nbgrader_config.py").exists():
            write(self.root / "nbgrader_config.py", "c = get_config()\n")
        self.configure(config)

    @classmethod
    def conv(cls, root, config=""):
        """This repository's course, as a fresh clone has it."""
        for folder in ("source", "release"):
            shutil.copytree(ROOT / folder, Path(root, folder))
        shutil.copy(ROOT / "nbgrader_config.py", root)
        return cls(root, "conv", config)

    def copy(self, root):
        """For a test that changes a course which other tests share."""
        other = copy.copy(self)
        other.root = Path(shutil.copytree(self.root, root, symlinks=True))
        return other

    def configure(self, lines):
        with (self.root / "nbgrader_config.py").open("a", encoding="utf-8") as file:
            file.write(f"\n{lines}\n")

    def nbjudge(self, *arguments, **options):
        return run(self.root, "nbjudge", *arguments, **options)

    def nbgrader(self, *arguments, **options):
        return run(self.root, "nbgrader", *arguments, **options)

    def grade(self, *arguments, **options):
        return self.nbjudge("grade", self.assignment, *arguments, **options)

    def path(self, step, student=".", name="tasks.ipynb"):
        return self.root / step / student / self.assignment / name

    def read(self, step, student=".", name="tasks.ipynb"):
        return json.loads(self.path(step, student, name).read_text("utf-8"))

    def author(self, content, name="tasks.ipynb"):
        return write(self.path("source", name=name), content)

    def submit(self, student, content, name="tasks.ipynb"):
        return write(self.path("submitted", student, name), content)

    def query(self, statement, *values):
        with contextlib.closing(sqlite3.connect(self.root / "gradebook.db")) as database, database:
            return database.execute(statement, values).fetchall()

    def grades(self, column="auto_score"):
        """By student and cell, from nbgrader's own tables."""
        found = {}
        for student, name, value in self.query(f"SELECT s.student_id, c.name, g.{column} {GRADES}"):
            found.setdefault(student, {})[name] = value
        return found

    def mark_by_hand(self, student, name, points):
        """What the formgrader does."""
        chosen = f"SELECT g.id {GRADES} WHERE s.student_id = ? AND c.name = ?"
        change = f"UPDATE grade SET manual_score = ?, needs_manual_grade = 0 WHERE id = ({chosen})"
        self.query(change, points, student, name)

    def comment(self, student, name, words):
        rows = GRADES.replace("FROM grade", "FROM comment")
        chosen = f"SELECT g.id {rows} WHERE s.student_id = ? AND c.name = ?"
        self.query(
            f"UPDATE comment SET manual_comment = ? WHERE id = ({chosen})", words, student, name
        )

    def results(self):
        """By student, for the last of their attempts that has been graded."""
        rows = self.query("SELECT student, record FROM nbjudge_run ORDER BY place")
        return {student: json.loads(run).get("result", {}) for student, run in rows}


GRADES = """FROM grade g JOIN base_cell c ON c.id = g.cell_id
    JOIN submitted_notebook n ON n.id = g.notebook_id
    JOIN submitted_assignment s ON s.id = n.assignment_id"""


def outcomes(result):
    return {name: o for nb in result["notebooks"] for name, o in nb.get("outcomes", {}).items()}


def notes(result):
    """Each repair's text, with whether it is flagged."""
    found = [
        *result.get("notes", ()),
        *(n for nb in result.get("notebooks", ()) for n in nb.get("notes", ())),
    ]
    return {n["text"].format_map(n.get("values", {})): n.get("flag", False) for n in found}
