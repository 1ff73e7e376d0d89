"""Measures a notebook's processes from outside, where they cannot switch it off."""

import contextlib
import math
import os
import sys
from collections.abc import Iterator, Sequence

import psutil
from msgspec import Struct

from nbjudge.model.assignment import MB, Limits
from nbjudge.model.notes import Note, note
from nbjudge.model.results import Verdict
from nbjudge.sandbox.scratch import Scratch

TICK = 0.05  # seconds; most cells end sooner, and are never measured
THREADS_PER_PROCESS = 16
SLOWEST_MACHINE = 10  # a machine may be this many times slower than an ordinary one


class Halt(Struct, frozen=True):
    """Why a cell or a call did not run to its end."""

    verdict: Verdict
    cause: Note
    by_limit: bool = False  # one of our limits stopped it, which a plain kernel does not have
    by_machine: bool = False  # killed, and not by us: the machine may be out of memory

    @property
    def error(self) -> str:
        """Its name when it is shown as an exception, such as OutOfTime."""
        return self.verdict.title().replace(" ", "")


TOO_MANY = Halt(Verdict.ERROR, note("The code started too many processes or threads."), True)


def out_of_memory(limits: Limits) -> Halt:
    cause = note("The code needed more than {limit} MB of memory.", limit=limits.memory_mb)
    return Halt(Verdict.OUT_OF_MEMORY, cause, by_limit=True)


class Budget(Struct):
    """The seconds that are left to one job. Waiting for a core costs none of them."""

    left: float = math.inf


class Usage:
    """What one process, with all that it has started, has used since the cell began."""

    def __init__(self, pid: int, scratch: Scratch | None) -> None:
        self._pid = pid
        self._scratch = scratch
        self._last: tuple[float, float] | None = None  # all CPU time, and the system's part
        self._peak = 0
        # `cpu` is the total that counts towards the limit. `used` is the real use since the last
        # sample.
        self.cpu = self.used = 0.0
        self.is_running = True

    def sample(self, limits: Limits) -> Halt | None:
        """Measure, and report any limit that is exceeded, except the time limit."""
        pids = list(members(self._pid))
        if len(pids) > limits.processes:
            return TOO_MANY
        cpu, system, memory, threads, running = 0.0, 0.0, 0, 0, False
        for pid in pids:
            with contextlib.suppress(psutil.Error):
                process = psutil.Process(pid)
                with process.oneshot():
                    cpu += sum(process.cpu_times()[:4])
                    system += process.cpu_times().system
                    memory += process.memory_info().rss
                    threads += process.num_threads()
                    running |= _is_running(process)
        if self._last:
            self.used, self.is_running = max(0.0, cpu - self._last[0]), running
            # Do not count system time while memory grows. A virtual machine may take seconds to
            # supply a gigabyte, and that is not the code's fault.
            supplying = max(0.0, system - self._last[1]) if memory > self._peak + MB else 0
            self.cpu += self.used - supplying
        self._last, self._peak = (cpu, system), max(self._peak, memory)
        if threads > limits.processes * THREADS_PER_PROCESS:
            return TOO_MANY
        # The quick sum counts shared pages twice. If it is too high, take the slow, exact one.
        limit = limits.memory_mb * MB
        if memory > limit and sum(map(_own_memory, pids)) > limit:
            return out_of_memory(limits)
        if self._scratch and self._scratch.exceeds(limits.scratch_mb * MB - _unnamed_bytes(pids)):
            cause = note("The code wrote over {limit} MB of files.", limit=limits.scratch_mb)
            return Halt(Verdict.ERROR, cause, by_limit=True)
        return None


class Meter:
    """Measures one cell. A test in the judge has two usages: the student's, then the judge's."""

    def __init__(
        self, usages: Sequence[Usage], limits: Limits, seconds: float | None, effort: int = 0
    ) -> None:
        """`effort` is the test's Access.effort."""
        self._usages = usages
        self._for_crossing = SLOWEST_MACHINE * effort
        self._limits = limits
        self._seconds = seconds
        self._pending = self._asleep = self.wall = 0.0
        self.judge_is_late = False  # the judge has used up its own time

    @property
    def spent(self) -> float:
        return sum(usage.cpu for usage in self._usages) + self._asleep

    def wait(self, seconds: float) -> Halt | None:
        """Count time spent waiting for the process. Once in each TICK, check the other limits."""
        self._pending += seconds
        return self.inspect() if self._pending >= TICK else None

    def inspect(self) -> Halt | None:
        elapsed, self._pending = self._pending, 0.0
        self.wall += elapsed
        breaches = [usage.sample(self._limits) for usage in self._usages]
        if not any(usage.is_running for usage in self._usages):
            self._asleep += max(0.0, elapsed - sum(usage.used for usage in self._usages))
        return next(filter(None, breaches), None)

    def overtime(self) -> Halt | None:
        """Report if the time limit is exceeded.

        Waiting for a core counts only towards a far higher limit, so a busy machine costs no marks.
        Sending values costs both sides about the same, so the student's process gets as much extra
        time as the judge has used.
        """
        limit = self._seconds
        if limit is None:
            return None
        own, judges = self._usages[0].cpu, sum(usage.cpu for usage in self._usages[1:])
        self.judge_is_late = judges > 2 * limit + 2 + self._for_crossing
        is_stalled = self._asleep > 2 * limit + 1 or self.wall > 30 * limit + 60
        if own > limit + judges or self.judge_is_late or is_stalled:
            cause = note("The code did not finish in {limit} s.", limit=f"{limit:g}")
            return Halt(Verdict.OUT_OF_TIME, cause)
        return None


def members(leader: int) -> Iterator[int]:
    """A notebook's process and all that it has started."""
    if sys.platform == "win32":
        with contextlib.suppress(psutil.Error):
            yield from (child.pid for child in psutil.Process(leader).children(recursive=True))
        yield leader
        return
    for pid in psutil.pids():
        with contextlib.suppress(OSError):
            if os.getpgid(pid) == leader:
                yield pid


def _is_running(process: psutil.Process) -> bool:
    # Windows reports a sleeping process as running, so there we use only its CPU time.
    busy = (psutil.STATUS_RUNNING, psutil.STATUS_DISK_SLEEP)
    if sys.platform == "linux" and process.num_threads() > 1:
        return any(psutil.Process(thread.id).status() in busy for thread in process.threads())
    return sys.platform != "win32" and process.status() in busy


def _own_memory(pid: int) -> int:
    try:
        process = psutil.Process(pid)
        try:
            return int(process.memory_full_info().pss)
        except (psutil.AccessDenied, AttributeError, OSError):
            return int(process.memory_info().rss)
    except psutil.Error:
        return 0


def _unnamed_bytes(pids: list[int]) -> int:
    """Files that are deleted but still open fill the disk too."""
    sizes = {}
    for pid in pids:
        with contextlib.suppress(OSError):
            for entry in os.scandir(f"/proc/{pid}/fd"):
                with contextlib.suppress(OSError):
                    if not (about := os.stat(entry)).st_nlink:
                        sizes[about.st_ino] = about.st_size
    return sum(sizes.values())
