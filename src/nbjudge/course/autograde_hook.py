"""Puts `grade` behind `nbgrader autograde` and the formgrader's button."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from jupyter_client.asynchronous.client import AsyncKernelClient
from nbconvert.exporters import NotebookExporter
from nbgrader.converters import Autograde
from nbgrader.coursedir import CourseDirectory

from nbjudge.bridge.takeover import for_each_assignment, take_over
from nbjudge.course.assignment import load_plan
from nbjudge.course.grade import Batch
from nbjudge.course.version import freeze
from nbjudge.engine.pool import Pool
from nbjudge.errors import CannotRun
from nbjudge.gradebook.concerns import needs_a_person
from nbjudge.gradebook.database import locked
from nbjudge.settings import Course

LOCK_SECONDS = 120  # `nbgrader autograde --student` is often run several times side by side


class AutogradeExporter(NotebookExporter):
    """A course names it to have its work graded by nbjudge. It never exports anything itself."""


def _autograde(course: Course, assignment: str, students: list[str], converter: Any) -> None:
    course.autograde.create_student = converter.create_student
    with locked(course, LOCK_SECONDS):
        freeze(course, assignment)
        plan = load_plan(course, assignment)
        with closing(Pool(plan, 1 if len(students) == 1 else None)) as pool:
            batch = Batch(course, plan, pool, force=converter.force)
            standings = batch.run(students)
    log = converter.log
    log.info("Graded %d of %d for %s.", len(batch.graded), len(students), assignment)
    for standing in standings:
        for repair in (item for item in standing.notes if not item.flag):
            log.info("%s: %s", standing.student.id, repair)
    graded = [standing for standing in standings if not standing.result.problem]
    for concern in needs_a_person(plan.assignment, graded):
        log.warning("%s: %s", ", ".join(concern.students), concern.text)
    errors = [f"{s.student.id} is not graded. {p}" for s in standings if (p := s.result.problem)]
    errors += batch.reference.faults if batch.reference else []
    if errors:
        advice = f"Once that is mended, run `nbjudge grade {assignment}`."
        raise CannotRun("\n".join([*errors, advice]))


take_over(Autograde, AutogradeExporter, partial(for_each_assignment, _autograde))


class GuardedClient(AsyncKernelClient):
    """`nbgrader validate` runs a notebook in a plain kernel, from the notebook's own folder."""

    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        coursedir = CourseDirectory(config=self.config)
        students = {
            Path(coursedir.submitted_directory).name,
            Path(coursedir.autograded_directory).name,
        }
        here = Path.cwd()
        if any(
            f.name in students and (f.parent / "nbgrader_config.py").exists() for f in here.parents
        ):
            raise CannotRun("This would run a student's code unconfined. Use `nbjudge grade`.")
