"""On a course that has never heard of us, the gradebook matches stock nbgrader's row for row."""

import shutil
import subprocess
from pathlib import Path

import nbgrader
import pytest
from courses import BIN, FOR_NBGRADER, Course, answered, cell, find, inserted, notebook, write

INSTALLED = Path(nbgrader.__file__).parent
FILES = INSTALLED / "tests/apps/files"
SUBMITTED = """submitted_notebook n JOIN notebook b ON b.id = n.notebook_id
    JOIN submitted_assignment s ON s.id = n.assignment_id"""
WHO = "s.student_id, b.name"
ROWS = {
    "students": "SELECT id, first_name, last_name FROM student",
    "submissions": "SELECT student_id, timestamp, extension FROM submitted_assignment",
    "notebooks": f"SELECT {WHO}, n.late_submission_penalty FROM {SUBMITTED}",
    "grades": f"""SELECT {WHO}, c.name, auto_score, manual_score, extra_credit, needs_manual_grade
        FROM {SUBMITTED} JOIN grade g ON g.notebook_id = n.id
        JOIN base_cell c ON c.id = g.cell_id""",
    "comments": f"""SELECT {WHO}, c.name, auto_comment, manual_comment
        FROM {SUBMITTED} JOIN comment g ON g.notebook_id = n.id
        JOIN base_cell c ON c.id = g.cell_id""",
    "cells": """SELECT b.name, c.name, c.type, g.max_score, t.max_score FROM base_cell c
        JOIN notebook b ON b.id = c.notebook_id
        LEFT JOIN grade_cells g ON g.id = c.id LEFT JOIN task_cells t ON t.id = c.id""",
    "sources": """SELECT b.name, b.kernelspec, c.name, c.cell_type, c.locked, c.source, c.checksum
        FROM source_cell c JOIN notebook b ON b.id = c.notebook_id""",
    "schema": "SELECT version_num FROM alembic_version",
}


def rows(course):
    return {name: sorted(course.query(query), key=repr) for name, query in ROWS.items()}


def side_by_side(stock, fresh=False):
    """Grade one copy each way. With `fresh`, ours starts with no gradebook and no release."""
    ours = Course(stock.root.with_name("ours"), stock.assignment)
    if fresh:
        shutil.copytree(stock.root, ours.root, dirs_exist_ok=True)
    if not (stock.root / "gradebook.db").exists():
        stock.nbgrader("generate_assignment", stock.assignment, "--force")
    if not fresh:
        shutil.copytree(stock.root, ours.root, dirs_exist_ok=True)
    command = [BIN / "nbgrader", "autograde", stock.assignment, "--force"]
    with subprocess.Popen(
        command, cwd=stock.root, env=FOR_NBGRADER, stderr=subprocess.DEVNULL
    ) as theirs:
        done = ours.grade(expect=None)
    assert theirs.returncode == 0
    assert done.returncode in (0, 1), done.text
    assert rows(ours) == rows(stock)
    return ours


def test_nbgraders_example_course(tmp_path):
    course = Course(
        tmp_path / "stock", "ps1", "c.IncludeHeaderFooter.header = 'source/header.ipynb'"
    )
    for step in ("source", "submitted"):
        shutil.copytree(INSTALLED / "docs/source/user_guide" / step, course.root / step)
    ours = side_by_side(course, fresh=True)
    assert ours.grades()["hacker"]["correct_squares"] == 1


@pytest.mark.slow
def test_nbgraders_test_notebooks(tmp_path):
    course = Course(tmp_path / "stock", "ps1", "c.Execute.timeout = 20")
    shutil.copy(FILES / "autotests.yml", course.root)
    course.author((FILES / "data.txt").read_bytes(), "data.txt")
    handed_in = {
        "submitted-unchanged": [
            "unchanged",
            "changed",
            "grade-cell-changed",
            "locked-cell-changed",
        ],
        "autotest-simple": ["unchanged", "changed"],
        "autotest-hashed": ["changed"],
        "autotest-hidden": ["changed-right", "changed-wrong"],
        "autotest-multi": ["changed"],
    }
    for name, versions in handed_in.items():
        course.author((FILES / f"{name}.ipynb").read_bytes(), f"{name}.ipynb")
        for number, version in enumerate(versions):
            file = f"{name.removesuffix('-unchanged')}-{version}.ipynb"
            course.submit(f"s{number}", (FILES / file).read_bytes(), f"{name}.ipynb")
    for name in (
        "test",
        "test-hidden-tests",
        "open_relative_file",
        "validation-zero-points",
        "validating-environment-variable",
    ):
        course.author((FILES / f"{name}.ipynb").read_bytes(), f"{name}.ipynb")
        course.submit("s0", (FILES / f"{name}.ipynb").read_bytes(), f"{name}.ipynb")
    scores = {score for marks in side_by_side(course).grades().values() for score in marks.values()}
    assert {None, 0, 1} <= scores


LIKE_IPYKERNEL = {
    "environment": "import os\nassert os.environ['NBGRADER_EXECUTION'] == 'autograde'",
    "data": "assert open('data/numbers.txt').read() == '1 2 3'",
    "helper": "import helper\nassert helper.ORIGIN == 'instructor'",
    "editable": "import mine\nassert mine.ORIGIN == 'student'",
    "extra_file": "import extra",
    "line_magic": "%time y = 2\nhere = %pwd\nassert y == 2 and here == os.getcwd()",
    "cell_magic": "%%capture caught\nprint('quiet')",
    "captured": "assert caught.stdout == 'quiet\\n'",
    "writefile": "%%writefile made.py\nMADE = 1",
    "run": "%run made.py\nassert MADE",
    "bash": "%%bash\necho made > by_bash.txt",
    "bash_fails": "%%bash\nexit 3",
    "unknown_magic": "%no_such_magic",
    "command": (
        "!echo {y} > shell.txt; ls missing\nlines = !cat shell.txt by_bash.txt\n"
        "assert lines == ['2', 'made']"
    ),
    "files": (
        "import shutil, tempfile\nshutil.copy2('made.py', tempfile.mkdtemp())\n"
        "!touch new && tar cf new.tar new && tar xf new.tar\nassert not _exit_code"
    ),
    "display": (
        "from IPython.display import HTML, clear_output\nclear_output()\n"
        "display(HTML('<b>x</b>'), display_id=True).update(1)"
    ),
    "plot": (
        "%matplotlib inline\nimport matplotlib.pyplot as plt\nplt.plot([1, 2])\n"
        "assert len(plt.gca().lines) == 1"
    ),
    "touch": "import pathlib\n(new := pathlib.Path('touched')).touch()\nassert new.exists()",
    "figures_close": "assert not plt.get_fignums()",
    "table": "import pandas as pd\npd.DataFrame({'a': [1]})",
    "await": (
        "import asyncio\ntask = asyncio.ensure_future(asyncio.sleep(0, 5))\nassert await task == 5"
    ),
    "threads": (
        "from concurrent.futures import ThreadPoolExecutor\n"
        "assert sum(ThreadPoolExecutor(20).map(square, range(4))) == 14"
    ),
    "processes": (
        "import multiprocessing as mp\nwith mp.get_context('fork').Pool(2) as pool:\n"
        "    assert pool.map(square, [2, 3]) == [4, 9]"
    ),
    "shared_value": (
        "fork = mp.get_context('fork')\nshared = fork.Value('i', 0)\n"
        "def bump(): shared.value += 1\nchild = fork.Process(target=bump); child.start(); "
        "child.join()\nassert shared.value == 1"
    ),
    "source": "import inspect\nassert 'return' in inspect.getsource(square)",
    "pickle": "import pickle\nassert pickle.loads(pickle.dumps(square)) is square",
    "unittest": "import unittest\nunittest.TestCase().assertEqual(square(2), 4)",
    "partial": "square(1) / 2",
    "history": "assert _ == 0.5 and 'square(1)' in In[-2]",
    "input": "input()",
    "logging": "import logging\nlogging.warning('the test complains')",
    "ignored_stderr": "import sys\nprint('harmless', file=sys.stderr)",
    "own_file": "import json\nassert json.load(open('b.ipynb'))['cells']",
    "interactive_plot": "%matplotlib notebook\nplt.figure();",
    "widgets": (
        "import ipywidgets\nfrom tqdm.auto import tqdm\n"
        "ipywidgets.interact(square, x=2)\nassert sum(tqdm([1, 2])) == 3"
    ),
    "shown_total": "import numpy as np\nnp.arange(9).sum()",
    "earlier_notebook": "assert open('left.txt').read() == 'by a'",
}
SETTINGS = """
c.CourseDirectory.course_id = "maths"
c.CourseDirectory.directory_structure = "{nbgrader_step}/{student_id}/{assignment_id}"
c.CourseDirectory.release_directory = "given"
c.CourseDirectory.autograded_directory = "marked"
c.CourseDirectory.student_id_exclude = "excluded"
c.ClearSolutions.begin_solution_delimeter = "<<<"
c.ClearSolutions.end_solution_delimeter = ">>>"
c.ClearSolutions.code_stub = {"python": "pass  # to do"}
c.ClearSolutions.text_stub = "To do."
c.Autograde.exclude_overwriting = {"ps": ["mine.py"]}
c.AssignLatePenalties.plugin_class = "late.PerHour"
c.IgnorePattern.enabled = True
c.IgnorePattern.pattern = "harmless"
"""
LATE = """from nbgrader.plugins import BasePlugin
class PerHour(BasePlugin):
    def late_submission_penalty(self, student_id, score, total_seconds_late):
        return total_seconds_late / 3600
"""


@pytest.fixture(scope="module")
def customised(tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("customised") / "stock", "ps", SETTINGS)
    write(course.root / "late.py", LATE)
    first = notebook(
        cell("open('left.txt', 'w').write('by a');"),
        cell("Why?", "essay", "manual", 2, kind="markdown"),
        cell("plot = 1", "sketch", "manual", 1),
        cell("Discuss.\nBEGIN MARK SCHEME\nAny.\nEND MARK SCHEME", "talk", "task", 3, "markdown"),
        cell("assert plot", "free", "test", 0),
    )
    second = notebook(
        cell("def square(x):\n    # <<<\n    return x * x\n    # >>>", "square", "answer"),
        *(cell(code, name, "test", 1) for name, code in LIKE_IPYKERNEL.items()),
    )
    for name, content in {"a.ipynb": first, "b.ipynb": second, "data/numbers.txt": "1 2 3"}.items():
        course.author(content, name)
    for name in ("helper.py", "mine.py"):
        course.author("ORIGIN = 'instructor'", name)
    course.nbgrader("generate_assignment", "ps")
    course.nbgrader("db", "assignment", "add", "ps", "--duedate", "2027-01-10 12:00:00 UTC")
    first, second = (course.read("given", name=name) for name in ("a.ipynb", "b.ipynb"))
    done = inserted(answered(first, essay="So.", sketch="plot = 2"), "talk", "print('mine')")
    course.submit("late", done, "a.ipynb")
    course.submit("late", answered(second, square="def square(x):\n    return x**2"), "b.ipynb")
    course.submit("late", "2027-01-10 17:30:00.000000 +0300", "timestamp.txt")
    for name in ("helper.py", "mine.py", "extra.py"):
        course.submit("late", "ORIGIN = 'student'", name)
    course.submit("only_a", first, "a.ipynb")
    course.submit("only_b", second, "b.ipynb")
    course.submit("excluded", first, "a.ipynb")
    return course, side_by_side(course)


def test_a_customised_course_whose_notebooks_lean_on_ipykernel(customised):
    _, ours = customised
    failing = {name for name in LIKE_IPYKERNEL if not ours.grades()["late"][name]}
    assert failing == {"bash_fails", "unknown_magic", "input", "logging"}


def test_plots_and_tables_reach_the_executed_notebook(customised):
    def shown(course):
        document = course.read("marked", "late", "b.ipynb")
        outputs = [
            o for name in ("display", "plot", "table") for o in find(document, name)["outputs"]
        ]
        return [(o["output_type"], sorted(o["data"])) for o in outputs]

    stock, ours = customised
    assert ("display_data", ["image/png", "text/plain"]) in shown(ours)
    assert shown(ours) == shown(stock)


def test_an_existing_gradebook_keeps_its_manual_marks(customised, tmp_path):
    course = Course(shutil.copytree(customised[0].root, tmp_path / "course"), "ps")
    for student in ("late", "only_a"):
        course.mark_by_hand(student, "essay", 1.5)
    course.comment("late", "essay", "Fair.")
    course.submit("only_a", answered(course.read("given", name="a.ipynb"), essay="New."), "a.ipynb")
    before = rows(course)
    course.grade(expect=1)
    after = rows(course)
    assert set(after["grades"]) - set(before["grades"]) == {
        ("only_a", "a", "essay", None, None, None, 1)  # the mark was for another answer
    }
    [(kept,)] = course.query("SELECT record FROM nbjudge_decision WHERE student = 'only_a'")
    assert '"points":1.5' in kept
    assert ("late", "a", "essay", None, "Fair.") in after["comments"]
