"""Start a fresh Python process with a socket to it, on any platform."""

import contextlib
import os
import site
import socket
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Mapping

# Numerical libraries start one thread for each core, which would slow the other workers.
ONE_THREAD = dict.fromkeys(
    ["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS"], "1"
)
# Python and its libraries need these to start. Other variables may hold tokens or passwords.
INHERITED = (
    "APPDATA",
    "COMSPEC",
    "LD_LIBRARY_PATH",
    "OPENBLAS_CORETYPE",
    "OPENBLAS_L2_SIZE",
    "PATHEXT",
    "PYTHONHOME",
    "PYTHONPATH",
    "SYSTEMROOT",
    "TZ",
)


def clean_environment() -> dict[str, str]:
    return {
        **{name: os.environ[name] for name in INHERITED if name in os.environ},
        **ONE_THREAD,
        "PATH": os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]),
        "PYTHONUSERBASE": site.getuserbase(),
        "PYTHONHASHSEED": "0",
        "PYTHONUTF8": "1",
        "LANG": "C.UTF-8",
        # Halves the page faults of code that uses large tables.
        "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    }


class Process:
    """Starts `python -m module`. The module calls `connect` to get its end of `link`.

    The process leads a session of its own, so that Ctrl-C does not kill it before it has cleaned
    up. Its standard input stays open until we dismiss it or die: see `when_orphaned`.
    """

    def __init__(self, module: str, environment: Mapping[str, str]) -> None:
        self.link, theirs = socket.socketpair()
        with theirs:
            self.popen = subprocess.Popen(
                [sys.executable, "-P", "-m", module],
                env=environment,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                bufsize=0,
                start_new_session=True,
                pass_fds=() if sys.platform == "win32" else (theirs.fileno(),),
            )
            assert self.popen.stdin and self.popen.stdout
            if sys.platform == "win32":
                # In a virtual environment, python.exe starts a second process. So `popen.pid` may
                # be wrong, and the process tells us its own id.
                pid = int(self.popen.stdout.readline())
                self.popen.stdin.write(theirs.share(pid).hex().encode() + b"\n")
                self.popen.stdout.readline()
            else:
                self.popen.stdin.write(b"%d\n" % theirs.fileno())
            self.popen.stdout.close()

    def dismiss(self) -> None:
        """Tell the process to exit, and do not wait for it."""
        assert self.popen.stdin
        with contextlib.suppress(OSError):
            self.link.shutdown(socket.SHUT_RDWR)  # wakes a thread that is reading it
        self.popen.stdin.close()

    def close(self) -> int:
        self.dismiss()
        self.link.close()
        return self.popen.wait()


def connect() -> socket.socket:
    """In a process that `Process` has started: return the socket to its parent."""
    if sys.platform == "win32":
        print(os.getpid(), flush=True)
        link = socket.fromshare(bytes.fromhex(sys.stdin.readline()))
        print(flush=True)
    else:
        link = socket.socket(fileno=int(sys.stdin.readline()))
    link.set_inheritable(False)
    with open(os.devnull, "wb") as nowhere:
        os.dup2(nowhere.fileno(), 1)
    return link


def when_orphaned(leave: Callable[[], None]) -> None:
    """Call `leave` from a thread once the process that started this one has gone."""
    lifeline = os.dup(0)

    def wait() -> None:
        if sys.platform == "win32":
            # A pending read would block a library that looks at standard input as it loads.
            import _winapi
            import msvcrt

            with contextlib.suppress(OSError):
                while True:
                    _winapi.PeekNamedPipe(msvcrt.get_osfhandle(lifeline))
                    time.sleep(0.2)
        else:
            os.read(lifeline, 1)
        leave()

    threading.Thread(target=wait, daemon=True).start()
