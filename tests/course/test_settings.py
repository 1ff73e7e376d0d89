"""What a course may open to its submissions, and what is refused by name."""

import json
import socket
from contextlib import chdir
from unittest import mock

import pytest
from courses import ENVIRONMENT, Course, answered, cell, notebook, run, write
from warm import warm_workers  # noqa: F401

from nbjudge.course import assignment, preflight
from nbjudge.errors import CannotRun
from nbjudge.settings import Course as Settings


def task(answer, test="assert x"):
    return notebook(cell(answer, "x", "answer"), cell(test, "x_test", "test", 1))


def test_a_course_that_needs_a_folder_or_the_network_is_refused_until_it_opens_them(tmp_path):
    course = Course(tmp_path / "course", "ps")
    outside = write(tmp_path / "datasets/big.txt", "data")
    write(course.root / "data/small.txt", "data")
    with socket.create_server(("127.0.0.1", 0)) as server:
        work = task(
            f"import socket\nsocket.create_connection({server.getsockname()})\n"
            f"x = open({str(outside)!r}).read() == open('../../../data/small.txt').read()"
        )
        course.author(work)
        course.submit("reader", work)
        course.submit("writer", answered(work, x=f"x = open({str(outside)!r}, 'a')"))
        refusal = course.grade(expect=2).stderr
        assert "tasks/x_test only without confinement. tasks.ipynb, cell " in refusal
        assert ": PermissionError" in refusal
        assert course.grades() == {}
        course.configure(f"c.NbJudge.data_folders = ['data', {str(outside.parent)!r}]")
        course.configure("c.NbJudge.network = True")
        assert "writer: " in course.grade(expect=1).stdout.partition("Needs a person")[2]
    assert course.grades() == {"reader": {"x_test": 1}, "writer": {"x_test": 0}}


def test_a_missing_library_is_not_a_zero(tmp_path):
    course = Course(tmp_path, "ps")
    course.author(task("x = 1", "import no_such_library"))
    course.submit("student", task("x = 1"))
    assert "No module named 'no_such_library'" in course.grade(expect=2).stderr
    assert course.grades() == {}


@pytest.mark.parametrize(
    ("config", "kernel", "named"),
    [
        ("", {"name": "ir", "language": "R"}, "'ir', which is R"),
        ("", {"name": "gone"}, "'gone', which is not installed"),
        ("", {"name": "other"}, "another environment"),
        (
            "c.Autograde.autograde_preprocessors = ['nbgrader.preprocessors.LockCells']",
            {},
            "LockCells",
        ),
        ("c.Autograde.pre_convert_hook = print", {}, "pre_convert_hook"),
        ("c.NbJudge.memory = 5", {}, "no setting c.NbJudge.memory"),
        ("c.NbJudge.memory_mb = 'much'", {}, "memory_mb"),
        ("c.NbJudge.data_folders = ['.']", {}, "holds solutions or marks"),
        ("c.NbJudge.assignments = {'ps': {'count': 'best'}}", {}, "no setting 'count'"),
        ("c.NbJudge.assignments = {'ps': {'counts': 'first'}}", {}, "'latest', 'best'"),
        ("c.NbJudge.assignments = {'sp': {}}", {}, "names no assignment 'sp'"),
        ("c.NbJudge.url = 'example.org'", {}, "c.NbJudge.url"),
        ("c.CourseDirectory.db_url = 'postgresql+pg8000:///marks'", {}, "driver pg8000"),
        ("c.CourseDirectory.db_url = 'marks.db'", {}, "db_url cannot be used"),
        ("import no_such_module", {}, "no_such_module"),
    ],
)
def test_what_cannot_be_honoured_is_refused_by_name(tmp_path, monkeypatch, config, kernel, named):
    spec = {"argv": ["/opt/other/bin/python"], "display_name": "Other", "language": "python"}
    write(tmp_path / "jupyter/kernels/other/kernel.json", json.dumps(spec))
    monkeypatch.setenv("JUPYTER_PATH", str(tmp_path / "jupyter"))
    course, source = Course(tmp_path / "course", "ps", config), task("x = 1")
    source["metadata"]["kernelspec"] |= kernel
    course.author(source)
    with chdir(course.root), pytest.raises(CannotRun, match=named):
        settings = Settings.here()
        preflight.check_settings(settings, assignment.load_plan(settings, "ps"))


def test_a_wrong_name_or_folder_gets_one_clear_line(tmp_path):
    course = Course.conv(tmp_path / "course")
    errors = [
        course.nbjudge("grade", "cnov", expect=2).text,
        course.grade("no-such-folder", expect=2).text,
        course.grade(expect=2).text,
        run(tmp_path, "nbjudge", "grade", "conv", expect=2).text,
    ]
    causes = ["This course has: conv", "no-such-folder", "Nothing is handed in", "course's folder"]
    for error, cause in zip(errors, causes, strict=True):
        assert cause in error
        assert error.count("\n") == 1


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ("import numpy.long_gone", "numpy is installed, but this version has no numpy.long_gone"),
        ("import long_gone", "No module named 'long_gone'. If that library still exists"),
        ("import os\nname = os.environ['USER']", "reads the variable USER"),
        ("import os\nname = os.getenv('USER').title()", "reads the variable USER"),
    ],
)
def test_a_given_cell_that_cannot_run_here_is_named(tmp_path, given, words):
    course = Course(tmp_path, "hw")
    cells = cell(f"{given}\nn = 1", "setup", "locked"), cell("v = n", "x", "answer")
    course.author(notebook(*cells, cell("assert v == 1", "x_test", "test", 1)))
    course.submit("made-up", course.read("source"))
    with mock.patch.dict(ENVIRONMENT, USER="made-up"):
        refusal = " ".join(course.grade(expect=2).text.split())
    assert "tasks.ipynb, cell setup: " in refusal and words in refusal
