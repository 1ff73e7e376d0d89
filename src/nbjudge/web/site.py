"""The course as it is now. A release or a change of settings takes effect at the next request."""

import io
import logging
import threading
import zipfile
from collections.abc import Hashable
from functools import cached_property
from pathlib import Path

from nbjudge.course import source
from nbjudge.course.assignment import load_plan, release_id
from nbjudge.course.feedback import Pages
from nbjudge.course.released import released_files
from nbjudge.errors import CannotRun
from nbjudge.gradebook import calendar, links
from nbjudge.gradebook.database import reading
from nbjudge.gradebook.late_penalty import LatePolicy
from nbjudge.language import say
from nbjudge.model.assignment import Plan
from nbjudge.model.notes import Note
from nbjudge.notebook import outline
from nbjudge.settings import Course
from nbjudge.web.standings import LiveStandings

log = logging.getLogger("nbjudge")


def check_settings(course: Course) -> None:
    """All of them, so that no mistake waits for a student's request to show itself."""
    course.require()
    for name in course.assignments():
        calendar.from_settings(course, name)
        source.data_folders(course, name)
        LatePolicy(course, name)


class Edition:
    """One assignment, under one release and one state of the settings."""

    def __init__(self, course: Course, plan: Plan, version: Hashable) -> None:
        self.course, self.plan, self.version = course, plan, version
        self.assignment = plan.assignment
        self.name = plan.assignment.name
        self.settings = course.settings_for(self.name)
        self.outlines = {nb.name: outline.of(nb) for nb in plan.assignment.notebooks}
        self.standings = LiveStandings(course, plan)
        first = next(iter(self.outlines.values()), None)
        self.language = first.language if first else "en"
        self.title = first.title if first and len(self.outlines) == 1 else self.name

    def say(self, item: Note) -> str:
        return say(item, self.language)

    def task_title(self, notebook: str, task: str) -> str:
        """Two notebooks may have tasks of one title. A later release may have dropped the task."""
        found = self.outlines.get(notebook)
        title = found.tasks.get(task, task) if found else task
        return title if len(self.outlines) == 1 else f"{notebook}: {title}"

    @cached_property
    def pages(self) -> Pages:
        return Pages(self.course, self.plan)

    @cached_property
    def files(self) -> dict[str, bytes]:
        return released_files(self.course, self.plan)

    @cached_property
    def release(self) -> tuple[str, bytes]:
        """The name and content of the download: a lone file as it is, and several in a zip."""
        if len(self.files) == 1:
            return next(iter(self.files.items()))
        content = io.BytesIO()
        with zipfile.ZipFile(content, "w", zipfile.ZIP_DEFLATED) as archive:
            for path, data in sorted(self.files.items()):
                archive.writestr(f"{self.name}/{path}", data)
        return f"{self.name}.zip", content.getvalue()


class Site:
    """Safe to use from many threads."""

    def __init__(self, course: Course) -> None:
        self._course = course
        self._configs = {folder / "nbgrader_config.py" for folder in (Path(), course.layout.root)}
        self._stamp = self._config_stamp()
        self._editions: dict[str, Edition] = {}
        self._students: dict[str, str] = {}  # by the hashes of their links
        self._lock = threading.RLock()
        self.config_error = ""

    def _config_stamp(self) -> list[tuple[int, int]]:
        found = (path.stat() for path in self._configs if path.exists())
        return [(about.st_mtime_ns, about.st_size) for about in found]

    def course(self) -> Course:
        """With the last settings that could be read, so that a typing error loses no hand-in."""
        with self._lock:
            if (stamp := self._config_stamp()) != self._stamp:
                self._stamp = stamp
                try:
                    course = Course.here()
                    self._check(course)
                    self._course, self.config_error = course, ""
                except CannotRun as error:
                    self.config_error = f"{error} The earlier settings still hold."
                    log.error(self.config_error)
            return self._course

    def _check(self, course: Course) -> None:
        """Raises unless all that works under the present settings would work under these."""
        old = self._course
        if (course.coursedir.db_url, course.layout) != (old.coursedir.db_url, old.layout):
            raise CannotRun(
                "nbgrader_config.py names another gradebook or folder, which needs a restart."
            )
        check_settings(course)
        for name in self._editions.keys() & course.assignments():
            load_plan(course, name)

    def released(self) -> list[str]:
        layout = self.course().layout
        return layout.assignments(layout.release)

    def open(self) -> list[str]:
        """Those that students see now, whether or not they have closed."""
        course, now = self.course(), calendar.now()
        return [
            name for name in self.released() if calendar.from_settings(course, name).is_open(now)
        ]

    def remember_links(self) -> None:
        with reading(self.course()) as connection:
            self._students = {digest: id for id, digest in links.hashes(connection).items()}

    def remembered(self, secret: str, name: str) -> tuple[str, Edition] | None:
        """The link's student and the open assignment, as last seen. It waits for nothing, so that
        an upload is stamped and stored even while the gradebook is busy."""
        student, edition = self._students.get(links.hashed(secret)), self._editions.get(name)
        if not (student and edition and edition.assignment.notebooks):
            return None
        is_open = calendar.from_settings(self._course, name).is_open(calendar.now())
        return (student, edition) if is_open and student not in self._course.excluded else None

    def edition(self, name: str) -> Edition:
        course = self.course()
        version = course, release_id(course, name)
        with self._lock:
            known = self._editions.get(name)
            if known is None or known.version != version:
                plan = load_plan(course, name)
                if known and known.plan == plan:
                    plan = known.plan  # so that its warm workers stay
                known = self._editions[name] = Edition(course, plan, version)
            return known

    def loaded(self) -> list[Edition]:
        return list(self._editions.values())
