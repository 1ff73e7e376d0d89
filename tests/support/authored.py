"""A small assignment, and ways to release it in this process."""

import contextlib
import logging

from courses import cell, notebook
from nbgrader.converters import GenerateAssignment

from nbjudge import settings
from nbjudge.authoring.release import publish, release
from nbjudge.course import version
from nbjudge.course.assignment import load_plan
from nbjudge.gradebook.database import transaction

ANSWER = "def double(x):\n    ### BEGIN SOLUTION\n    return x + x\n    ### END SOLUTION"
HIDDEN = "### BEGIN HIDDEN TESTS\nassert double(7) == 14\n### END HIDDEN TESTS"
TEST = f"assert double(1) == 2\n{HIDDEN}"


def assignment(answer=ANSWER, test=TEST, more=()):
    return notebook(cell(answer, "double", "answer"), cell(test, "double_test", "test", 1), *more)


def hidden(code):
    return f"### BEGIN HIDDEN TESTS\n{code}\n### END HIDDEN TESTS"


def contents(folder):
    paths = filter(lambda path: path.is_file(), folder.rglob("*"))
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def settings_of(course):
    with contextlib.chdir(course.root):
        return settings.Course.here()


def plan_of(course):
    return load_plan(settings_of(course), course.assignment)


def released(course):
    release(settings_of(course), course.assignment, lambda lost: False)
    return contents(course.root / "release")


def generate(course):
    """A release without its proofs, which start workers."""
    ours, name = settings_of(course), course.assignment
    publish(ours, name, version.from_source(ours, name), lambda lost: False)
    return contents(course.root / "release")


def nbgrader_generate(course, **options):
    """What `nbgrader generate_assignment` runs, under the course's own config."""
    ours = settings_of(course)
    ours.coursedir.assignment_id = course.assignment
    ours.coursedir.notebook_id = options.pop("notebook", "*")
    options = {"force": True, "log": logging.getLogger(__name__), **options}
    with transaction(ours):
        pass  # nbgrader would make the gradebook by running `alembic`, which takes seconds
    GenerateAssignment(ours.coursedir, config=ours.config, **options).start()
    return contents(course.root / "release")
