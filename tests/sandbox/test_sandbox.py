"""Confinement on kernels other than this one, and what honest code can still do under it."""

import sys
from contextlib import closing
from unittest import mock

import py_landlock
import pytest
from courses import ENVIRONMENT, Course, cell, notebook, outcomes, run, write
from engine import grader_of, hand_in, plan_of, points

from nbjudge.engine.jobs import reference_job
from nbjudge.engine.pool import Pool
from nbjudge.errors import CannotConfine, CannotRun
from nbjudge.sandbox import host
from nbjudge.sandbox.files import CHILDREN_PER_RULESET

# An older kernel rejects the bits that it does not know, whatever version it reports.
OLDER = """
import py_landlock
create = py_landlock.create_ruleset
def create_ruleset(wanted):
    if wanted.handled_access_fs & ~{rights} or wanted.scoped & ~{scopes}:
        raise py_landlock.RulesetError("unknown access, or unknown scope")
    return create(wanted)
py_landlock.create_ruleset = create_ruleset
"""
UBUNTU_22_04 = OLDER.format(rights=0x1FFF, scopes=0)
RHEL_9_7 = OLDER.format(rights=0xFFFF, scopes=1)
THIS_KERNEL = ""
CONFINE = """
from nbjudge.model.assignment import Limits
from nbjudge.sandbox import host, substitutes
from nbjudge.sandbox.confinement import Confinement
from nbjudge.wire.messages import Policy
scratch, opened, course = map(os.path.abspath, ["scratch", "open", "open/a/course"])
os.environ.update(HOME=scratch, TMPDIR=scratch)
substitutes.install(host.probe())
Confinement(Policy(scratch, (opened,), (course,)), Limits()).enter()
import tempfile; tempfile.tempdir = None
"""
ATTEMPT = """
import os, subprocess, sys
{setup}
try:
    exec(sys.argv[1], globals())
except OSError:
    sys.exit(3)
"""


@pytest.fixture
def gets_through(tmp_path):
    """Runs code confined on a kernel, or unconfined on None."""
    for name in ("scratch/own", "open/data", "open/a/data", "open/a/course/solution", "other"):
        write(tmp_path / name, "text")

    def attempt(kernel, code):
        script = ATTEMPT.format(setup="" if kernel is None else kernel + CONFINE)
        done = run(tmp_path, sys.executable, "-c", script, code, expect=None)
        assert done.returncode in (0, 3) and not done.stderr, done.text
        return done.returncode == 0

    return attempt


@pytest.mark.parametrize(
    "code",
    [
        "os.truncate('open/data', 0)",
        "import posix; posix.truncate('other', 0)",
        "os.open('open/data', os.O_RDONLY | os.O_TRUNC)",
        "os.kill(os.getppid(), 0)",
        "import fcntl; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, os.getppid())",
        "os.rename('open/data', 'scratch/data')",
        "os.replace('scratch/own', 'open/own')",
    ],
)
def test_the_first_landlock_stops_as_much_as_the_newest(gets_through, code):
    assert not gets_through(UBUNTU_22_04, code)
    assert gets_through(None, code)


def test_a_course_inside_an_open_folder_stays_closed(gets_through):
    assert gets_through(
        UBUNTU_22_04, "open('open/data'); open('open/a/data'); open('scratch/own', 'w')"
    )
    assert not gets_through(UBUNTU_22_04, "open('open/a/course/solution')")
    assert gets_through(None, "open('open/a/course/solution')")


HONEST = {
    "truncating": "\nos.truncate('own', 2); assert open('own').read() == 'te'",
    "moves": """
from pathlib import Path
os.makedirs('d/full/inner'); os.makedirs('tree/inner'); Path('d/own').write_text('old')
os.rename('own', 'd/own'); Path('tree').rename('d/tree'); Path('d/own').replace('d/tree/-x')
assert Path('d/tree/-x').read_text() == 'text' and os.listdir() == ['d']
try:
    os.rename('d/tree/inner', 'd/full')
except OSError:
    assert os.path.isdir('d/tree/inner')
else:
    raise AssertionError('it replaced a folder that is not empty')
""",
    "git": """
script = '''git init -qb main . && git config user.name Test && git config user.email t@example.com
git add own && git commit -qm One && git checkout -qb other && git log --format=%s'''
assert subprocess.check_output(['sh', '-ec', script]) == b'One\\n'
""",
    "shared memory": """
import multiprocessing
from multiprocessing.shared_memory import SharedMemory
def child(name, count):
    again = SharedMemory(name)
    again.buf[0], count.value = 7, 8
block, count = SharedMemory(create=True, size=8), multiprocessing.Value('i')
worker = multiprocessing.Process(target=child, args=(block.name, count))
worker.start(); worker.join()
assert (block.buf[0], count.value) == (7, 8) and not os.path.exists(f'/dev/shm/{block.name}')
block.unlink()
assert not any(block.name in name for name in os.listdir())
""",
}


@pytest.mark.parametrize("kernel", [THIS_KERNEL, UBUNTU_22_04], ids=["newest", "first"])
@pytest.mark.parametrize("need", HONEST)
def test_honest_code_works_confined(gets_through, kernel, need):
    assert gets_through(kernel, "os.chdir('scratch')" + HONEST[need])


def test_conda_forges_python_on_rhel_grades_and_lets_a_submission_signal_only_its_own(tmp_path):
    write(tmp_path / "old/sitecustomize.py", RHEL_9_7 + "import os; del os.memfd_create")
    own = "import os, subprocess\nchild = subprocess.Popen(['sleep', '9'])\nchild.terminate()\n"
    source = notebook(
        cell(own + "assert child.wait(5) == -15", "own", "test", 1),
        cell("assert subprocess.call('kill -0 $$', shell=True, stderr=-3)", "old", "test", 1),
        cell("subprocess.run(['git', 'init', '-qb', 'main'], check=True);", "git", "test", 1),
        cell("os.kill(os.getppid(), 0)\nassert False", "other", "test", 1),
    )
    course = Course(tmp_path / "course", "ps")
    course.author(source)
    course.submit("student", source)
    course.grade("-j", "1", env=ENVIRONMENT | {"PYTHONPATH": str(tmp_path / "old")}, expect=None)
    assert course.grades() == {"student": {"own": 1, "old": 1, "git": 1, "other": 0}}
    assert outcomes(course.results()["student"])["other"]["error"] == "PermissionError"


def _refuse(*_):
    raise py_landlock.LandlockDisabledError("Landlock is disabled at boot time")


@pytest.mark.parametrize(
    ("lack", "cause"),
    [
        (mock.patch.object(sys, "platform", "darwin"), "only on Linux"),
        (mock.patch.object(py_landlock, "get_abi_version", _refuse), "disabled at boot"),
        (mock.patch("ctypes.util.find_library", {"c": "libc.so.6"}.get), "libseccomp is not"),
    ],
)
def test_a_machine_that_cannot_confine_is_told_what_it_lacks(lack, cause, monkeypatch):
    monkeypatch.delitem(sys.modules, "pyseccomp", raising=False)
    with lack, pytest.raises(CannotConfine, match=cause):
        host.probe.__wrapped__()


def test_a_fault_in_our_confinement_is_not_blamed_on_the_machine(tmp_path, monkeypatch):
    write(tmp_path / "sitecustomize.py", "import os; del os.setpgid")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path))
    plan = plan_of(notebook(cell("assert True", "test", "test", 1)))
    with closing(Pool(plan, 1)) as pool, pytest.raises(CannotRun, match="setpgid") as raised:
        pool.grade(reference_job(plan))
    assert not isinstance(raised.value, CannotConfine)


def test_each_of_many_notebooks_reads_its_own_process_and_holds_no_ruleset():
    test = """import os
assert open("/proc/self/stat").read().startswith(str(os.getpid()))
assert not any("landlock" in os.path.realpath(f"/proc/self/fd/{n}") for n in range(1024))"""
    source = notebook(cell(test, "test", "test", 1))
    source["metadata"]["nbjudge"] = {"isolated": False}
    with grader_of(source) as grader:
        results = [hand_in(grader, source) for _ in range(CHILDREN_PER_RULESET + 2)]
    assert {points(result)["test"] for result in results} == {1}
