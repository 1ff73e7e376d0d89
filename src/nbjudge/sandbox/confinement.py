"""Everything that a child gives up before it runs a notebook. Linux only."""

import ctypes
import os
import resource
import signal

import psutil

from nbjudge.model.assignment import MB, Limits
from nbjudge.sandbox.files import FileRules
from nbjudge.sandbox.host import probe
from nbjudge.sandbox.syscalls import compile_filter
from nbjudge.wire.messages import Policy

PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
SECCOMP_MODE_FILTER = 2
CAPABILITY_VERSION_3 = 0x20080522
BPF_INSTRUCTION = 8  # bytes
OPEN_FILES = 1024

_libc = ctypes.CDLL(None, use_errno=True)
_libc.prctl.argtypes = [ctypes.c_int, *[ctypes.c_ulong] * 4]


class _Program(ctypes.Structure):
    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))


def _succeed(status: int) -> None:
    if status:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def _prctl(option: int, first: int, second: int = 0) -> None:
    _succeed(_libc.prctl(option, first, second, 0, 0))


class Confinement:
    """Prepared once in the server, and entered by each child. Call `host.probe` first."""

    def __init__(self, policy: Policy, limits: Limits) -> None:
        features = probe()
        self.scoped_signals = features.scoped_signals
        self._files = FileRules(policy, features)
        self._filter = compile_filter(network=policy.network, scoped_signals=self.scoped_signals)
        self._program = _Program(len(self._filter) // BPF_INSTRUCTION, self._filter)
        wanted = {
            # Not RLIMIT_AS: threads and large libraries reserve addresses that they never use.
            resource.RLIMIT_DATA: psutil.Process().memory_info().data + limits.memory_mb * MB,
            resource.RLIMIT_FSIZE: limits.scratch_mb * MB,
            resource.RLIMIT_NOFILE: OPEN_FILES,
            resource.RLIMIT_CORE: 0,
        }
        self._limits = {kind: _within(kind, value) for kind, value in wanted.items()}
        # Orphans of a child come to the server, which can then wait until they are all gone.
        _prctl(PR_SET_CHILD_SUBREAPER, 1)
        # Drop all capabilities, because root could raise its limits and open any file. NO_NEW_PRIVS
        # stops a program from regaining them. Children inherit both settings.
        _prctl(PR_SET_NO_NEW_PRIVS, 1)
        header = (ctypes.c_uint32 * 2)(CAPABILITY_VERSION_3, 0)
        _succeed(_libc.capset(header, (ctypes.c_uint32 * 6)()))

    def prepare(self) -> None:
        """Call this before each fork."""
        self._files.prepare()

    def enter(self) -> None:
        """Confine this process and all that it starts. This cannot be undone."""
        os.setpgid(0, 0)
        _prctl(PR_SET_PDEATHSIG, signal.SIGKILL)
        for kind, value in self._limits.items():
            resource.setrlimit(kind, (value, value))
        self._files.apply()
        _prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.addressof(self._program))


def _within(kind: int, value: int) -> int:
    hard = resource.getrlimit(kind)[1]
    return value if hard == resource.RLIM_INFINITY else min(value, hard)
