"""A course that takes work in and grades nothing, so any text will do for a notebook."""

import contextlib
from itertools import count
from pathlib import Path

import pytest
from courses import write
from lms_files import PLAN, pack, worksheet
from msgspec.structs import replace
from nbgrader.coursedir import CourseDirectory
from nbgrader.utils import parse_utc
from traitlets.config import Config

from nbjudge.course import collect
from nbjudge.course.writing import settle
from nbjudge.gradebook.database import transaction
from nbjudge.gradebook.schema import ASSIGNMENT
from nbjudge.gradebook.students import load_students
from nbjudge.gradebook.teams import load_sharing
from nbjudge.intake import folders
from nbjudge.model.assignment import Limits, Plan
from nbjudge.settings import Course


class Desk:
    def __init__(self, folder):
        self.folder, self.root, self.numbers = folder, folder / "course [1]?", count()
        for name in ("conv", "next"):
            write(self.root / "source" / name / "tasks.ipynb", "{}")
        self.configure(teams=True)
        with transaction(self.course) as connection:
            rows = [{"id": name, "name": name, "course_id": "c"} for name in ("conv", "next")]
            connection.execute(ASSIGNMENT.insert(), rows)

    def configure(self, **settings):
        config = Config({"NbJudge": {"timezone": "Europe/Moscow", **settings}})
        self.course = Course(CourseDirectory(root=str(self.root)), config)

    def take(self, files=None, roster=None, assignment="conv", dated=None, title="", **limits):
        if files is not None and not isinstance(files, Path):
            files = pack(self.folder / f"{next(self.numbers)}.zip", files, dated)
        plan = Plan(replace(PLAN.assignment, name=assignment), limits=Limits(**limits))
        return collect.take_in(self.course, plan, files, roster, title)

    def settle(self):
        """Makes attempts of the uploads that wait."""
        waiting = {student for student, _ in folders.uploads(self.course.layout, "conv")}
        settle(self.course, Plan(PLAN.assignment), waiting)

    def worksheet(self, *rows):
        return worksheet(self.folder / f"{next(self.numbers)}.csv", *rows)

    def roster(self, *lines):
        return write(self.folder / f"{next(self.numbers)}.csv", "\n".join(lines))

    def members(self, assignment="conv"):
        """Whose mark each student without work of their own gets."""
        with transaction(self.course) as connection:
            return load_sharing(connection, self.course, assignment).holders

    def files(self, step="submitted"):
        top = self.root / step
        return {str(p.relative_to(top)): p.read_text() for p in top.rglob("*") if p.is_file()}

    def notebooks(self):
        ending = "/conv/tasks.ipynb"
        return {n.removesuffix(ending): t for n, t in self.files().items() if n.endswith(ending)}

    def time(self, student):
        stamp = self.files().get(f"{student}/conv/timestamp.txt")
        return stamp and parse_utc(stamp)

    def students(self):
        with transaction(self.course) as connection:
            return load_students(connection)


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path)


@pytest.fixture
def killed_after(monkeypatch):
    """Interrupts its block once that many folders have been copied."""

    @contextlib.contextmanager
    def block(survived):
        move, calls = folders.copy, count()

        def dying(*paths, **options):
            if next(calls) == survived:
                raise KeyboardInterrupt
            move(*paths, **options)

        with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
            patch.setattr(folders, "copy", dying)
            yield

    return block
