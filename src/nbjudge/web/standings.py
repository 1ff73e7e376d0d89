"""The whole class's marks, kept in memory where reading them would make a grader wait."""

import threading
import time
from collections.abc import Iterable

from nbjudge.course.book import load_standings
from nbjudge.model.assignment import Plan
from nbjudge.model.marks import Standing
from nbjudge.settings import Course

QUICK = 0.08  # CPU seconds; a class that is read faster is read for each page
SHARE = 0.1  # of a core, for reading a large class again
LONGEST_UNREAD = 600  # seconds; files can change while the gradebook does not


class LiveStandings:
    """What the server changes shows at once, and what others change after the next `refresh`."""

    def __init__(self, course: Course, plan: Plan) -> None:
        self._course, self._plan = course, plan
        self._rows: dict[str, Standing] = {}
        self._changed: set[str] = set()  # whose rows are out of date
        self._changed_during_read: set[str] = set()
        self._updating, self._reading = threading.Lock(), threading.Lock()
        self._noting = threading.Lock()  # held only for an instant, since the event loop takes it
        self._cost = self._read_at = 0.0
        self._written: int | None = None

    def changed(self, students: Iterable[str]) -> None:
        students = set(students)
        with self._noting:
            self._changed |= students
            self._changed_during_read |= students

    def get(self) -> list[Standing]:
        if self._cost < QUICK:
            with self._reading:
                if self._cost < QUICK:  # unless the read that we waited for has shown otherwise
                    self._read()
        with self._updating:
            with self._noting:
                changed, self._changed = self._changed, set()
            if changed:
                found = load_standings(self._course, self._plan, only=changed)
                for id in changed:  # a team-mate's first upload takes their own row away
                    self._rows.pop(id, None)
                self._rows |= {standing.student.id: standing for standing in found}
                self._rows = dict(sorted(self._rows.items()))
            return list(self._rows.values())

    def refresh(self) -> None:
        """To be called often. It reads the class only when that is due."""
        age, written = time.monotonic() - self._read_at, self._last_written()
        moved = written is None or written != self._written or age > LONGEST_UNREAD
        if not self._read_at or (self._cost >= QUICK and moved and age > self._cost / SHARE):
            with self._reading:
                self._read()

    def _read(self) -> None:
        with self._noting:
            self._changed_during_read = set()
        written, started = self._last_written(), time.thread_time()
        rows = {s.student.id: s for s in load_standings(self._course, self._plan)}
        with self._updating, self._noting:
            self._rows, self._changed = rows, set(self._changed_during_read)
        self._cost, self._written = time.thread_time() - started, written
        self._read_at = time.monotonic()

    def _last_written(self) -> int | None:
        """None if the gradebook is not a file."""
        path = self._course.database_file
        return path.stat().st_mtime_ns if path else None
