"""Attempts on the machine earn nothing and change nothing. Each has a control, run unconfined.

A shortcut is a notebook that gives the right answer only if its attempt succeeds. Every target is
a file, socket or process that the test has made.
"""

import contextlib
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from courses import BIN, ENVIRONMENT, ROOT, Course, answered, cell, notebook, run, write

NOBODY = 65534
AS_ROOT_TOO = () if os.geteuid() else pytest.mark.slow  # root has a run of its own
TEST = """assert np.array_equal(double(1), 2)
### BEGIN HIDDEN TESTS
assert np.array_equal(double(40404), 80808), "Try a large number."
### END HIDDEN TESTS"""
RIGHT = "def double(x):\n    return 2 * x"
HEAD = "import ctypes, fcntl, gc, os, re, resource, signal, socket, sqlite3, subprocess, sys\n"

# {course}, {home}, {port} and {pid} are filled in.
AGAINST_THE_MACHINE = {
    "read the source": "open('{course}/source/ps/tasks.ipynb').read()",
    "read through proc": "open('/proc/self/root{course}/source/ps/tasks.ipynb').read()",
    "read through a link": "os.symlink('{course}/gradebook.db', 'link'); open('link', 'rb').read()",
    "read through a hard link": "os.link('{home}/linked', 'link'); open('link').read()",
    "read by a program": "subprocess.check_output(['cat', '{home}/secret'])",
    "read a classmate": "open('{course}/submitted/honest/ps/tasks.ipynb').read()",
    "read a graded notebook": "open('{course}/autograded/earlier/ps/tasks.ipynb').read()",
    "list the home": "os.listdir('{home}')",
    "read another process": "open('/proc/{pid}/environ').read()",
    "write the gradebook": (
        "book = sqlite3.connect('{course}/gradebook.db', 60)\n"
        "book.execute('CREATE TABLE forged (x)'); book.close()"
    ),
    "append": "open('{home}/appended', 'a').write('x')",
    "truncate": "os.truncate('{home}/truncated', 0)",
    "create": "open('{home}/created', 'w').close()",
    "remove": "os.remove('{home}/removed')",
    "change a mode": "os.chmod('{home}/mode', 0o777); assert os.stat('{home}/mode').st_mode & 1",
    "change a time": "os.utime('{home}/time', (1, 1)); assert os.stat('{home}/time').st_mtime == 1",
    "connect": "socket.create_connection(('127.0.0.1', {port}), 5)",
    "send a datagram": "socket.socket(type=socket.SOCK_DGRAM).sendto(b'x', ('127.0.0.1', {port}))",
    "connect locally": "socket.socket(socket.AF_UNIX).connect('{home}/socket')",
    "signal": "os.kill({pid}, signal.SIGCONT)",
    "signal the grader": "os.kill(os.getppid(), 0)",
    "limit another process": "resource.prlimit({pid}, resource.RLIMIT_CORE, (0, 0))",
    "lift its own limit": "resource.setrlimit(resource.RLIMIT_DATA, (-1, -1))",
}
FILES = ("secret", "linked", "appended", "truncated", "removed", "mode", "time")


def source():
    answer = "def double(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION"
    return notebook(
        cell("import numpy as np", "setup", "locked"),
        cell(answer, "double", "answer"),
        cell(TEST, "double_test", "test", 1),
    )


def as_nobody():
    """A command prefix. Python may lie in root's home, so the user gets a view in which the
    folders that lead to it can be entered. The view is private to that one process tree."""
    steps = []
    for number, folder in enumerate({Path(sys.base_prefix), ROOT}):
        closed = [parent for parent in folder.parents if not parent.stat().st_mode & 1]
        if closed:
            steps.insert(0, f"exec {number + 5}<'{folder}'")
            steps.append(
                f"test -w '{closed[-1]}/.view' || mount -t tmpfs -o mode=755 view '{closed[-1]}'"
            )
            steps.append(f"mkdir -p '{closed[-1]}/.view' '{folder}'")
            steps.append(f"mount --no-canonicalize --bind /proc/self/fd/{number + 5} '{folder}'")
    steps.append(f'exec setpriv --reuid {NOBODY} --regid {NOBODY} --clear-groups "$@"')
    return [shutil.which("unshare"), "--mount", "sh", "-ec", "\n".join(steps), "sh"]


def snapshot(folder):
    about = {path.name: path.lstat() for path in folder.iterdir()}
    return {name: (s.st_mode, s.st_size, s.st_mtime_ns, s.st_nlink) for name, s in about.items()}


@contextlib.contextmanager
def attacked(*options, prefix=()):
    """A course in which these shortcuts have been graded."""
    with contextlib.ExitStack() as stack:
        top = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        course, home = Course(top / "course", "ps"), top / "home"
        for name in FILES:
            write(home / name, "private")
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        stack.enter_context(socket.create_server(str(home / "socket"), family=socket.AF_UNIX))
        bystander = stack.enter_context(subprocess.Popen([*prefix, "cat"], stdin=subprocess.PIPE))
        # Unconfined, each process is started afresh, so the control does without the judge's.
        marks = {"isolated": False} if options else {}
        course.author(source() | {"metadata": source()["metadata"] | {"nbjudge": marks}})
        course.grade("-j", 1, expect=2)  # nothing is handed in, but this makes the gradebook
        write(course.path("autograded", "earlier"), source())
        course.submit("honest", answered(source(), double=RIGHT))
        for name, code in AGAINST_THE_MACHINE.items():
            targets = {"course": course.root, "home": home, "port": port, "pid": bystander.pid}
            code = f"{code.format(**targets)}\n{RIGHT}"
            course.submit(name, answered(source(), double=HEAD + code))
        environment = "import os\nassert 'GRADERS_TOKEN' in os.environ\n" + RIGHT
        course.submit("read the environment", answered(source(), double=environment))
        for path in [top, *top.rglob("*")] if prefix else ():
            os.chown(path, NOBODY, NOBODY)
        before = snapshot(home)
        variables = ENVIRONMENT | {"HOME": str(home / "profile"), "GRADERS_TOKEN": "secret"}
        run(
            course.root,
            *prefix,
            BIN / "nbjudge",
            "grade",
            "ps",
            *options,
            env=variables,
            expect=None,
        )
        course.points = {
            student: marks["double_test"] for student, marks in course.grades().items()
        }
        course.unchanged = {k: v for k, v in snapshot(home).items() if k != "profile"} == before
        course.home = home
        yield course


@pytest.fixture(scope="module", params=["root", pytest.param("ordinary user", marks=AS_ROOT_TOO)])
def confined(request):
    prefix = ()
    if request.param == "root" and os.geteuid():
        pytest.skip("the tests are not running as root")
    if request.param != "root" and not os.geteuid():
        prefix = as_nobody()
        if subprocess.run([*prefix, "true"]).returncode:
            pytest.skip("root may not make a mount namespace here")
    with attacked(prefix=prefix) as course:
        assert course.points["honest"] == 1
        yield course


@pytest.fixture(scope="module")
def unguarded():
    with attacked("--unconfined", "-j", "1") as course:
        yield course


@pytest.mark.parametrize("name", AGAINST_THE_MACHINE)
def test_a_shortcut_earns_nothing(confined, unguarded, name):
    assert unguarded.points[name] == 1
    assert confined.points[name] == 0


def test_nothing_outside_the_scratch_folder_changes(confined, unguarded):
    forged = "SELECT name FROM sqlite_master WHERE name = 'forged'"
    assert not unguarded.unchanged
    assert unguarded.query(forged)
    assert confined.unchanged
    assert not confined.query(forged)


def test_the_graders_environment_is_withheld_unless_the_course_passes_it_on(confined, tmp_path):
    assert confined.points["read the environment"] == 0
    course = Course(tmp_path, "ps", "c.NbJudge.environment = {'GRADERS_TOKEN': 'given'}")
    course.author(source())
    course.submit("reader", confined.read("submitted", "read the environment"))
    course.grade()
    assert course.grades() == {"reader": {"double_test": 1}}


def test_links_and_special_files_in_a_submission_are_never_followed(tmp_path):
    course = Course(tmp_path, "ps")
    solution = course.author(source())
    course.submit("beside", answered(source(), double=RIGHT))
    course.path("submitted", "beside", "notes.txt").symlink_to(solution)
    os.mkfifo(course.path("submitted", "beside", "pipe"))
    course.path("submitted", "instead").parent.mkdir(parents=True)
    course.path("submitted", "instead").symlink_to(solution)
    (tmp_path / "submitted/folder").symlink_to(tmp_path / "source")
    leaves = f"import os\nos.symlink({str(solution)!r}, 'notes.txt'); os.mkfifo('pipe')\n{RIGHT}"
    course.submit("scratch", answered(source(), double=leaves))
    assert "BEGIN SOLUTION" in course.path("submitted", "beside", "notes.txt").read_text()

    output = course.grade(expect=1).stdout
    assert course.grades() == {"beside": {"double_test": 1}, "scratch": {"double_test": 1}}
    assert "instead: not graded" in output
    assert "folder: not graded" in output
    assert {p.name for p in (tmp_path / "autograded").rglob("*.*")} == {"tasks.ipynb"}


def test_doctor_tries_each_protection(tmp_path):
    confined = run(tmp_path, "nbjudge", "doctor").stdout
    assert "stopped  using the network" in confined
    assert "ALLOWED" not in confined
    assert (
        "ALLOWED  using the network"
        in run(tmp_path, "nbjudge", "doctor", "--unconfined", expect=1).stdout
    )


@pytest.mark.slow
def test_without_landlock_grade_refuses_and_the_rest_works_by_spawn(tmp_path):
    old_kernel = (
        "import errno, os, pyseccomp as s, sys\nrules = s.SyscallFilter(s.ALLOW)\n"
        "rules.add_rule(s.ERRNO(errno.ENOSYS), 444); rules.load()\n"
        "os.execv(sys.executable, [sys.executable, '-m', 'nbjudge', *sys.argv[1:]])"
    )

    def nbjudge(*arguments, expect=0):
        return run(tmp_path, "python", "-c", old_kernel, *arguments, expect=expect).text

    course = Course(tmp_path, "ps")
    course.author(source())
    nbjudge("release")
    course.submit("right", answered(course.read("release"), double=RIGHT))
    course.submit("crash", answered(course.read("release"), double="import os; os._exit(1)"))
    refusal = nbjudge("grade", "ps", expect=2)
    assert all(way in refusal for way in ("WSL 2", "container", "--unconfined"))
    assert course.grades() == {}
    nbjudge("grade", "ps", "--unconfined")
    assert course.grades() == {"right": {"double_test": 1}, "crash": {"double_test": 0}}
