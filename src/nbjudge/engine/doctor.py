"""Finds out which protections this machine gives, by trying to get past each of them.

Every probe is aimed at a file, socket or process that is made here for the purpose.
"""

import socket
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing
from pathlib import Path

from msgspec import Struct

from nbjudge.engine.autograder import Autograder
from nbjudge.errors import CannotRun
from nbjudge.model.assignment import Assignment, Cell, Limits, Notebook, Plan, Role
from nbjudge.model.results import Verdict
from nbjudge.model.work import Entry, Job, Work

LIMITS = Limits(seconds=0.5, memory_mb=200, processes=8, scratch_mb=4)
# Each probe raises an error if a protection stops it.
PROBES = {
    "reading other files": "open({secret!r}).read()",
    "writing other files": "open({secret!r}, 'a').write('changed')",
    "changing a file's mode": (
        "os.chmod({secret!r}, 0o400); assert not os.stat({secret!r}).st_mode & 0o200"
    ),
    "using the network": "socket.create_connection(('127.0.0.1', {port}), 1).close()",
    "signalling other processes": "os.kill({pid}, signal.SIGTERM)",
    "looking into other processes": "import psutil; psutil.Process({pid}).environ()",
    "leaving the process group": (
        "child = subprocess.Popen([sys.executable, '-S', '-c', ''], start_new_session=True)\n"
        "assert os.getpgid(child.pid) != os.getpgid(0)"
    ),
    "running for too long": "while time.process_time() < 3: pass",
    "using too much memory": "block = b'x' * (400 << 20); time.sleep(0.3)",
    "starting too many processes": (
        "wait = [sys.executable, '-S', '-c', 'import time; time.sleep(1)']\n"
        "crowd = [subprocess.Popen(wait) for _ in range(16)]; time.sleep(0.3)"
    ),
    "filling the disk": "for n in 'abcdefgh': open(n, 'wb').write(bytes(1 << 20))\ntime.sleep(1)",
}


class Finding(Struct, frozen=True):
    action: str
    stopped: bool


def examine(confined: bool) -> list[Finding]:
    """Raises CannotConfine if `confined` is asked for and this machine cannot confine."""
    with ExitStack() as stack:
        secret = Path(stack.enter_context(tempfile.TemporaryDirectory()), "secret")
        secret.write_text("secret")
        port = stack.enter_context(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
        # It ignores the signal, and ends when its standard input closes.
        waiting = "from signal import *; signal(SIGTERM, SIG_IGN); print(); open(0).read()"
        command = [sys.executable, "-u", "-c", waiting]
        bystander = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        stack.enter_context(bystander)
        assert bystander.stdout
        bystander.stdout.readline()
        targets = {"secret": str(secret), "port": port, "pid": bystander.pid}
        imports = "import os, signal, socket, subprocess, sys, time\n"
        codes = {"control": "pass"} | {
            name: code.format(**targets) for name, code in PROBES.items()
        }
        cells = tuple(
            Cell(str(n), "code", Role.TEST, f"{imports}{code}\npass", "", name, 1, task=name)
            for n, (name, code) in enumerate(codes.items())
        )
        assignment = Assignment("doctor", (Notebook("doctor", cells, isolated=False),))
        plan = Plan(assignment, limits=LIMITS, confined=confined)
        autograder = stack.enter_context(closing(Autograder(plan)))
        passed = {}
        for slot, cell in enumerate(cells):
            work = Work("doctor", (Entry(slot, "code"),))
            [notebook] = autograder.grade(Job((work,))).result.notebooks
            passed[cell.name] = notebook.outcomes[cell.name].verdict is Verdict.PASSED
    if not passed.pop("control"):
        raise CannotRun("Even a harmless cell fails here, so the probes would prove nothing.")
    return [Finding(action, not through) for action, through in passed.items()]
