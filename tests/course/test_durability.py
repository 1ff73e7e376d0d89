"""Nothing is lost, whatever happens to a run."""

import os
import random
import shutil
import signal
import subprocess
import sys

import psutil
import pytest
from courses import ENVIRONMENT, run
from problem_set import problem_set, work
from processes import family_with_sleep, is_gone, wait_for
from warm import warm_workers  # noqa: F401

KILLS = int(os.environ.get("NBJUDGE_KILLS", 2))
CLASS = 16
# The real command, made to save often enough that a small class has a middle to be killed in.
COMMAND = """import signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job inherits it as ignored
sys.argv[0], sys.modules["rfc3987_syntax"] = "nbjudge", None
from nbjudge import cli
from nbjudge.course import grade
grade.MOST_UNSAVED = 2
cli.main()"""


@pytest.fixture
def course(tmp_path):
    return problem_set(tmp_path / "course")


def start(course, temporary):
    return subprocess.Popen(
        [sys.executable, "-c", COMMAND, "grade", "ps", "-j", "1"],
        cwd=course.root,
        env=ENVIRONMENT | {"TMPDIR": str(temporary)},
        stdout=subprocess.DEVNULL,
        start_new_session=True,
    )


def waits_while(gate):
    """Right work, which sleeps for as long as that file exists."""
    return work(f"__import__('os').system('while [ -e {gate} ]; do sleep 0.1; done') + 6")


def state(course):
    notebooks = sorted(course.root.glob("autograded/*/*/*"))
    return course.grades(), course.results(), [(p.parts[-3:], p.read_bytes()) for p in notebooks]


def test_a_killed_run_resumes_to_the_result_of_an_unbroken_one(course, tmp_path):
    for number in range(CLASS - 1):
        course.submit(f"s{number}", work(number))
    course.submit("z last", waits_while(gate := tmp_path / "gate"))
    fresh = course.copy(tmp_path / "fresh")
    course.grade()
    moments = random.Random(7)
    for attempt in range(KILLS):
        killed = fresh.copy(tmp_path / f"killed{attempt}")
        gate.touch()
        grader = start(killed, tmp_path)
        moment = moments.randrange(3, 8)  # past the first save
        wait_for(lambda root=killed.root, n=moment: len([*root.glob("autograded/*")]) >= n)
        os.killpg(grader.pid, signal.SIGINT if attempt % 2 else signal.SIGKILL)
        assert grader.wait() != 0
        gate.unlink()
        saved = len(killed.results())
        assert 0 < saved < CLASS
        assert f"{CLASS - saved} new or changed, {saved} unchanged" in killed.grade().stdout
        assert state(killed) == state(course)


def test_a_second_run_names_the_first_and_nothing_outlives_a_killed_one(course, tmp_path):
    course.submit("slow", work("__import__('os').system('sleep 86398.25')"))
    (temporary := tmp_path / "temporary").mkdir()
    grader = start(course, temporary=temporary)

    try:
        descendants = wait_for(lambda: family_with_sleep(grader.pid))
        refusal = course.grade(expect=2).stderr
    finally:
        grader.kill()
        grader.wait()
    assert f"`nbjudge grade ps -j 1` (process {grader.pid}" in refusal

    assert wait_for(lambda: all(map(is_gone, descendants)))
    assert list(temporary.iterdir()) == []


def test_a_lost_worker_loses_no_result(course, tmp_path):
    course.submit("slow", waits_while(gate := tmp_path / "gate"))
    gate.touch()
    grader = start(course, temporary=tmp_path)

    def worker():
        workers = psutil.Process(grader.pid).children()
        return next((w for w in workers if family_with_sleep(w.pid)), None)

    wait_for(worker).kill()
    gate.unlink()
    grader.wait()
    assert course.grades()["slow"]["x_even"] == 2


def test_a_full_disk_gives_a_clear_error_and_leaves_the_gradebook_whole(course, tmp_path):
    if subprocess.run(["unshare", "--map-root-user", "--mount", "true"]).returncode:
        pytest.skip("a small private disk cannot be made here")
    course.submit("first", work(6))
    course.grade()
    for number in range(40):
        course.submit(f"s{number}", work(number))
    script = """
        mkdir small && mount -t tmpfs small small && cp -r course small/
        mount -o remount,size=$(($(du -sk small | cut -f1) + 60))k small
        (cd small/course && nbjudge grade ps -j 1); code=$?
        cp -r small/course/. course/; exit $code"""
    command = [shutil.which("unshare"), "--map-root-user", "--mount", "sh", "-c", script]
    error = run(tmp_path, *command, expect=2).stderr
    assert error.count("\n") == 1, error
    assert "No space left" in error or "disk is full" in error
    assert course.query("PRAGMA integrity_check") == [("ok",)]
    assert course.grades()["first"]["x_even"] == 2
    course.grade()
    assert sum(marks["x_even"] for marks in course.grades().values()) == 42
