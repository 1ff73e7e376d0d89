"""The rules that an ordinary run on this kernel does not reach."""

import sys

import pytest
from courses import run, write

CONFINE = """
import os, sys
from nbjudge.model import Limits
from nbjudge.sandbox.confinement import Confinement
from nbjudge.wire.messages import Policy
scratch, opened, course = map(os.path.abspath, ["scratch", "open", "open/a/course"])
policy = Policy(scratch, (opened,), (course,))
if sys.argv[1] != "free":
    Confinement(policy, Limits(), int(sys.argv[1])).enter()
try:
    exec(sys.argv[2])
except OSError:
    sys.exit(3)
"""


@pytest.fixture
def gets_through(tmp_path):
    for name in ("scratch/own", "open/data", "open/a/data", "open/a/course/solution", "other"):
        write(tmp_path / name, "text")

    def attempt(abi, code):
        done = run(tmp_path, sys.executable, "-c", CONFINE, abi, code, expect=None)
        assert done.returncode in (0, 3), done.text
        return done.returncode == 0

    return attempt


@pytest.mark.parametrize(
    "code",
    [
        "os.truncate('other', 0)",
        "os.open('open/data', os.O_RDONLY | os.O_TRUNC)",
        "os.kill(os.getppid(), 0)",
        "import fcntl; fcntl.fcntl(os.pipe()[0], fcntl.F_SETOWN, os.getppid())",
    ],
)
def test_seccomp_covers_what_the_first_landlock_does_not(gets_through, code):
    assert not gets_through(1, code)
    assert gets_through("free", code)


def test_a_course_inside_an_open_folder_stays_closed(gets_through):
    assert gets_through(1, "open('open/data'); open('open/a/data'); open('scratch/own', 'w')")
    assert not gets_through(1, "open('open/a/course/solution')")
    assert gets_through("free", "open('open/a/course/solution')")
