"""`grade` beside stock nbgrader on one course, and the floor under both."""

import os
import shutil
import subprocess
import sys
from typing import NamedTuple

from courses import ROOT, Course

from benchmarks import classes
from benchmarks.timing import CORES, Failed, Line, Timing, timed, together
from nbjudge.wire.launch import clean_environment

STOCK_SIZE = 12 * CORES  # measured once before nbjudge's run, and once after it
TRIES = 3


class Round(NamedTuple):
    ours: Timing
    stock: list[Line]  # with one process for each core


class Comparison:
    def __init__(self, key, folder, size=None):
        self.key, self.kind, self.folder = key, classes.KINDS[key], folder
        self.size = size or self.kind.size
        self._stock = classes.course_of(self.kind, folder / "stock", stock=True)
        self._ours = classes.course_of(self.kind, folder / "ours")
        self.course = None  # ours, as last graded

    def _copy(self, course, name, numbers):
        shutil.rmtree(self.folder / name, ignore_errors=True)
        copy = Course(shutil.copytree(course.root, self.folder / name), course.assignment)
        return classes.hand_in(self.kind, copy, numbers)

    def _run_stock(self, numbers):
        """Each process has its own share of the class, and its own gradebook."""
        for _ in range(TRIES):
            shares = [self._copy(self._stock, f"share{n}", numbers[n::CORES]) for n in range(CORES)]
            try:
                seconds = together(
                    *((s.root, "nbgrader", "autograde", s.assignment) for s in shares)
                ).seconds
            except Failed as failure:
                print(f"A run of stock nbgrader is not counted. {failure}", file=sys.stderr)
            else:
                return seconds, {student: m for s in shares for student, m in s.grades().items()}
        raise SystemExit("Stock nbgrader keeps failing.")

    def _stock_line(self, first):
        """Also returns the marks of the students, whose numbers start with `first`."""
        start, _ = self._run_stock(range(CORES))
        seconds, marks = self._run_stock(range(first, first + STOCK_SIZE))
        return Line.through(CORES, start, STOCK_SIZE, seconds), marks

    def round(self):
        before, marks = self._stock_line(0)
        self.course = self._copy(self._ours, "class", range(self.size))
        ours = timed(self.course.root, "nbjudge", "grade", self.course.assignment)
        after, more = self._stock_line(STOCK_SIZE)
        self._check(marks | more)
        return Round(ours, [before, after])

    def _check(self, marks):
        found = self.course.grades()
        differing = [
            f"  {student}, {test}: nbgrader {points}, nbjudge {found.get(student, {}).get(test)}"
            for student, tests in marks.items()
            for test, points in tests.items()
            if found.get(student, {}).get(test) != points
        ]
        if differing or len(found) != self.size:
            head = f"{self.kind.title}: {len(found)} of {self.size} graded. Scores that differ:"
            raise SystemExit("\n".join([head, *differing]))

    def stored_megabytes(self):
        """In autograded/, with each file counted once however many links lead to it."""
        files = (path.lstat() for path in (self.course.root / "autograded").rglob("*"))
        return sum({about.st_ino: about.st_size for about in files}.values()) / (1 << 20)

    def floor(self):
        """Core-seconds a submission, with every core busy."""
        size = min(self.size, 100)
        paths = self._ours.path("source").parent, self._ours.path("release")
        environment = (
            os.environ | clean_environment() | {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests/support'}"}
        )
        command = [sys.executable, "-m", "benchmarks.floor", self.key, *paths, str(size)]
        shares = [
            subprocess.Popen(
                [*command, str(n), str(CORES)],
                env=environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
            )
            for n in range(CORES)
        ]
        return sum(float(share.communicate()[0]) for share in shares) / size
