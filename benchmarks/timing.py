"""Times whole commands, from the start of the process to its exit."""

import contextlib
import os
import statistics
import subprocess
import time
from typing import NamedTuple

import psutil
from courses import BIN, ENVIRONMENT

CORES = len(os.sched_getaffinity(0))


class Timing(NamedTuple):
    seconds: float
    megabytes: float  # the peak of the first command's own process


def together(*commands):
    """Run (folder, command…) tuples side by side. Exit 1 means "done, with remarks"."""
    started, peak = time.perf_counter(), 0
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "env": ENVIRONMENT}
    running = [
        subprocess.Popen([BIN / program, *map(str, arguments)], cwd=folder, **quiet)
        for folder, program, *arguments in commands
    ]
    for process in running:
        watched = psutil.Process(process.pid)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                peak = max(peak, watched.memory_info().rss)
            time.sleep(0.01)
        if process.returncode not in (0, 1):
            raise SystemExit(f"{process.args} failed with exit code {process.returncode}")
    return Timing(time.perf_counter() - started, peak / (1 << 20))


def timed(folder, *command):
    return together((folder, *command))


def median(folder, *command, runs=5):
    return statistics.median(timed(folder, *command).seconds for _ in range(runs))


class Line(NamedTuple):
    """A time that grows linearly with the class, from two measured sizes."""

    start: float
    each: float

    @classmethod
    def through(cls, small, small_seconds, large, large_seconds):
        each = (large_seconds - small_seconds) / (large - small)
        return cls(small_seconds - each * small, each)

    def at(self, size):
        return self.start + self.each * size
