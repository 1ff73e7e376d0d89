"""Puts our pages behind `nbgrader generate_feedback` and the formgrader's button."""

from functools import partial
from typing import Any

from nbconvert.exporters import Exporter
from nbgrader.converters import GenerateFeedback

from nbjudge.bridge.takeover import for_each_assignment, take_over
from nbjudge.course.feedback import Pages, held_warnings, load_marks
from nbjudge.errors import CannotRun
from nbjudge.gradebook.database import locked
from nbjudge.settings import Course

LOCK_SECONDS = 120  # a grading run may be changing the marks


class FeedbackExporter(Exporter):
    """A course names it to get nbjudge's pages. It never exports anything itself."""


def _generate(course: Course, assignment: str, students: list[str], converter: Any) -> None:
    """Pages that exist are written again, as their marks may have changed."""
    with locked(course, LOCK_SECONDS):
        plan, standings = load_marks(course, assignment, students)
        pages = Pages(course, plan)
        for standing in standings:  # on one core: the formgrader has threads, and must not fork
            converter.run_pre_convert_hook()
            if pages.write(standing):
                converter.set_permissions(assignment, standing.student.id)
            converter.run_post_convert_hook()
    converter.log.info("Wrote feedback for %s.", assignment)
    for warning in held_warnings(course, plan, standings):
        converter.log.warning("%s", warning)
    if waiting := [standing.student.id for standing in standings if standing.waiting]:
        raise CannotRun(
            f"The pages of {', '.join(waiting)} say “not graded”: their work is new, or it or the "
            f"tests have changed since grading. Run `nbjudge grade {assignment}`, then this again."
        )


take_over(GenerateFeedback, FeedbackExporter, partial(for_each_assignment, _generate))
