"""Runs notebooks through the engine itself, and through a real kernel to compare with."""

import json
import tempfile
from contextlib import closing
from pathlib import Path

import nbclient
import nbformat
from courses import write
from nbgrader.utils import determine_grade

from nbjudge.engine.autograder import Autograder
from nbjudge.model.assignment import Assignment, File, Limits, Plan
from nbjudge.model.work import Contents
from nbjudge.notebook import syntax
from nbjudge.notebook.template import describe, sources

HIDDEN = "### BEGIN HIDDEN TESTS"
RESET = """import os, sys
for name in os.listdir():
    sys.modules.pop(name.removesuffix('.py'), None)
%reset -f
!find . -mindepth 1 -newer .start -delete"""


def plan_of(*documents, files=(), stubs=(), **options):
    """Students get each answer as `stubs` has it, or empty, and each test up to its hidden part."""
    notebooks, code = [], []
    for number, document in enumerate(documents):
        written, cells = sources(document), []
        for each in document["cells"]:
            stamp = each["metadata"].get("nbgrader", {})
            released = each["source"].partition(HIDDEN)[0].rstrip("\n")
            if stamp.get("solution"):
                released = dict(stubs).get(stamp["grade_id"], "")
            cells.append(each | {"source": released})
            code.append(each["source"])
        answers = {c["metadata"]["nbgrader"]["grade_id"] for c in cells if _is_answer(c)}
        masters = {name: {"source": text} for name, text in written.items() if name not in answers}
        notebooks.append(describe("abc"[number], document | {"cells": cells}, masters, written))
    given = tuple(File(path, text.encode()) for path, text in dict(files).items())
    options.setdefault("limits", Limits(seconds=10))
    assignment = Assignment("ps", tuple(notebooks))
    return Plan(assignment, given, imports=syntax.libraries(code), **options)


def _is_answer(each):
    return each["metadata"].get("nbgrader", {}).get("solution")


def grader_of(*documents, **options):
    grader = Autograder(plan := plan_of(*documents, **options))
    grader.plan = plan
    return closing(grader)


def hand_in(grader, *documents, files=()):
    """The first notebook's result, by way of the repair, as `grade` gets it."""
    handed = [File(f"{'abc'[n]}.ipynb", _as_released(d)) for n, d in enumerate(documents)]
    handed += [File(path, text.encode()) for path, text in dict(files).items()]
    result = grader.grade(Contents(handed)).result
    assert not result.problem, result.problem
    return result.notebooks[0] if len(documents) == 1 else result.notebooks


def _as_released(document):
    cells = [
        c | {"source": c["source"].partition(HIDDEN)[0].rstrip("\n")} for c in document["cells"]
    ]
    return json.dumps(document | {"cells": cells}).encode()


def points(result):
    return {name: outcome.points for name, outcome in result.outcomes.items()}


def flagged(result):
    return {item.values.get("test") for item in result.notes if item.flag}


def unprotected(grader):
    return {
        notebook.cells[slot].name: reason
        for notebook in grader.plan.assignment.notebooks
        for slot, reason in grader.surveys[notebook.name].unprotected.items()
    }


def in_a_kernel(*documents, files=()):
    """Each notebook's points by test, from ipykernel and nbgrader's own scoring. One kernel runs
    them all, and is cleared in between."""
    reset = nbformat.v4.new_code_cell(RESET)
    parts = [nbformat.from_dict(document).cells for document in documents]
    whole = nbformat.v4.new_notebook()
    whole.cells = [each for cells in parts for each in (*cells, reset.copy())]
    with tempfile.TemporaryDirectory() as folder:
        for path, text in (dict(files) | {".start": ""}).items():
            write(Path(folder, path), text)
        nbclient.execute(whole, cwd=folder, allow_errors=True)
    return [
        {
            each.metadata.nbgrader.grade_id: determine_grade(each)[0]
            for each in cells
            if each.metadata.get("nbgrader", {}).get("grade")
        }
        for cells in parts
    ]
