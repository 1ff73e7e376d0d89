"""Grading on a real Dask scheduler with two workers, all on loopback."""

import contextlib
import json
import subprocess

import pytest
from courses import BIN, ENVIRONMENT, Course, answered, cell, notebook, write
from processes import family_with_sleep, wait_for

SOURCE = notebook(
    cell("import time\nimport numpy as np", "setup", "locked"),
    cell("x = int(open('data.txt').read())", "x", "answer"),
    cell("assert x % 2 == 0", "x_test", "test", 1),
    isolated=True,
)


@contextlib.contextmanager
def dask(folder, *arguments, **variables):
    command = [BIN / "dask", *arguments, "--host", "127.0.0.1", "--no-dashboard"]
    command += ["--dashboard-address", "127.0.0.1:0"]
    environment = ENVIRONMENT | variables
    with subprocess.Popen(
        command, cwd=folder, env=environment, stderr=subprocess.DEVNULL
    ) as process:
        try:
            yield process
        finally:
            process.kill()


@pytest.fixture
def scheduler(tmp_path):
    about = tmp_path / "scheduler.json"
    with dask(tmp_path, "scheduler", "--port", "0", "--scheduler-file", about):
        yield json.loads(wait_for(lambda: about.exists() and about.read_text()))["address"]


def worker(folder, scheduler, **variables):
    return dask(folder, "worker", scheduler, "--nthreads", "1", "--no-nanny", **variables)


@pytest.fixture
def course(tmp_path):
    course = Course(tmp_path / "course", "ps")
    course.author(SOURCE)
    course.author("2", "data.txt")
    return course


@pytest.mark.slow
def test_a_worker_killed_in_mid_run_loses_no_result(course, scheduler, tmp_path):
    for number in range(30):
        answer = f"!sleep 0.1\nx = int(open('data.txt').read()) + {number}"
        course.submit(f"s{number}", answered(SOURCE, x=answer))
    course.submit("snoop", answered(SOURCE, x=f"open({str(course.path('source'))!r}); x = 2"))
    command = [BIN / "nbjudge", "grade", "ps", "--cluster", scheduler]
    with (
        worker(tmp_path, scheduler) as doomed,
        worker(tmp_path, scheduler),
        subprocess.Popen(command, cwd=course.root, stdout=subprocess.DEVNULL) as grader,
    ):
        try:
            wait_for(lambda: family_with_sleep(doomed.pid))
            doomed.kill()
            assert grader.wait(120) == 1  # confinement has cost the snoop a point
        finally:
            grader.kill()
    expected = {f"s{number}": {"x_test": 1 - number % 2} for number in range(30)}
    assert course.grades() == expected | {"snoop": {"x_test": 0}}


@pytest.mark.parametrize(
    ("file", "content", "cause"),
    [
        ("numpy-1.0.dist-info/METADATA", "Name: numpy\nVersion: 1.0\n", "numpy is 1.0, not"),
        ("pyseccomp.py", "raise RuntimeError('Unable to find libseccomp')", "cannot confine"),
    ],
)
def test_an_unfit_worker_refuses(course, scheduler, tmp_path, file, content, cause):
    write(tmp_path / "packages" / file, content)
    course.submit("student", SOURCE)
    with worker(tmp_path, scheduler, PYTHONPATH=str(tmp_path / "packages")):
        assert cause in course.grade("--cluster", scheduler, expect=2).stderr
    assert course.grades() == {}
