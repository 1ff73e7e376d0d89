"""Runs our code in place of one of nbgrader's converters, if the course names our exporter for it.

nbgrader would call an exporter too late. By then it has globbed the course's path, refused any
notebook with another name, emptied the student's folder and copied source/ into it. But it imports
the exporter while it reads its settings, so that import replaces the converter's `start`.
"""

from collections import defaultdict
from collections.abc import Callable
from typing import Any

from nbgrader.converters import NbGraderException

from nbjudge.errors import CannotRun
from nbjudge.settings import Course

Run = Callable[[Course, str, list[str], Any], None]  # an assignment, its students, the converter


def take_over(converter_class: Any, exporter_class: type, run: Callable[[Any], list[str]]) -> None:
    """`run` is given the converter, and returns what went wrong. A converter with another exporter,
    as in another course, stays as nbgrader made it."""
    stock = converter_class.start

    def start(converter: Any) -> None:
        if not issubclass(converter.exporter_class, exporter_class):
            stock(converter)
        elif errors := run(converter):
            for error in errors:
                converter.log.error("%s", error)
            raise NbGraderException(" ".join(errors))

    converter_class.start = start


def for_each_assignment(run: Run, converter: Any) -> list[str]:
    """With the students whom the options pick. One assignment's error does not stop the next."""
    coursedir, errors = converter.coursedir, []
    try:
        course = Course(coursedir, converter.config)
    except CannotRun as error:
        return [str(error)]
    layout = course.layout
    chosen: dict[str, list[str]] = defaultdict(list)
    wanted = coursedir.assignment_id, coursedir.student_id
    steps = {layout.submitted, converter._input_directory}
    for name, student in sorted({pair for step in steps for pair in layout.chosen(step, *wanted)}):
        chosen[name] += [] if student in course.excluded else [student]
    if not chosen:
        return [f"Nothing in {layout.submitted}/ is handed in for {coursedir.assignment_id}."]
    for name, students in chosen.items():
        try:
            run(course, name, students, converter)
        except CannotRun as error:
            errors.append(str(error))
    return errors
