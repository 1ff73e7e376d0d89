"""An assignment goes out through nbgrader's exchange, and our page comes back the same way."""

import contextlib
import os
import sys
from unittest import mock

from browsers import words
from conv_answers import LOSE_MARKS, RIGHT
from courses import ENVIRONMENT, Course, answered, write
from nbgrader.apps import NbGraderApp


def stock(course, command):
    """A command in which nbjudge takes no part. In a process of its own it would cost a second."""
    with (
        contextlib.chdir(course.root),
        mock.patch.dict(os.environ, ENVIRONMENT),
        mock.patch.multiple(sys, path=list(sys.path), excepthook=sys.excepthook),
    ):
        app = NbGraderApp.instance()
        try:
            app.initialize([command, course.assignment])
            app.subapp.start()
        finally:
            app.reset()


def test_a_student_fetches_submits_and_gets_their_page(tmp_path):
    (tmp_path / "exchange").mkdir()
    shared = (
        f"c.Exchange.root = {str(tmp_path / 'exchange')!r}\n"
        f"c.Exchange.cache = {str(tmp_path / 'cache')!r}\n"
        "c.CourseDirectory.course_id = 'convolutions'"
    )
    course = Course.conv(tmp_path / "course", shared)
    home = Course(tmp_path / "home", "conv", shared)
    stock(course, "release_assignment")
    stock(home, "fetch_assignment")
    task, answer, _, hint = LOSE_MARKS["/ for //"]
    write(home.path("."), answered(home.read("."), **RIGHT | {task: answer}))
    stock(home, "submit")
    stock(course, "collect")
    course.grade()
    course.nbjudge("feedback", "conv")
    course.nbgrader("release_feedback", "conv")
    stock(home, "fetch_feedback")

    [fetched] = home.root.glob("conv/feedback/*/*")
    [written] = course.root.glob("feedback/*/conv/tasks.html")
    assert fetched.read_bytes() == written.read_bytes()
    page = words(fetched.read_text("utf-8"))
    assert "Баллы 8 / 10" in page and hint in page
    assert "время неизвестно" not in page and "HIDDEN TESTS" not in page
