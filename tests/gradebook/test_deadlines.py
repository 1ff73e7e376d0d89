"""Penalties follow the deadline, the policy and the marks as they are now."""

from contextlib import chdir
from datetime import datetime

import pytest
from courses import Course, answered, cell, notebook
from warm import standings, warm_workers  # noqa: F401

from nbjudge.errors import CannotRun
from nbjudge.gradebook.calendar import parse
from nbjudge.settings import Course as Settings

SOURCE = notebook(
    cell("x = 1", "x", "answer"),
    cell("assert x", "x_test", "test", 6),
    cell("So.", "essay", "manual", 4, kind="markdown"),
)
POLICY = """
c.NbJudge.timezone = "Europe/Moscow"
c.NbJudge.due_dates = {"ps": "2027-03-01 18:00"}
c.NbJudge.late_policy = "per_day"
c.NbJudge.late_share_per_day = 0.25
c.NbJudge.grace_minutes = 15
"""
HANDED_IN = {
    "on time": "2027-03-01 14:59:00.000000 UTC",
    "in grace": "2027-03-01 15:10:00.000000 UTC",
    "an hour": "2027-03-01 16:00:00.000000 UTC",
    "two days": "2027-03-02 15:01:00.000000 UTC",
    "a month": "2027-04-01 15:00:00.000000 UTC",
}


def scores(course):
    found = standings(course)
    return [found[student].score for student in HANDED_IN]


def test_the_penalty_is_worked_out_afresh_each_time(tmp_path):
    course = Course(tmp_path, "ps", POLICY)
    course.author(SOURCE)
    assert "2027-03-04 18:00 MSK" in course.nbjudge("extend", "ps", "excused", "--days", 3).stdout
    for student, time in (HANDED_IN | {"excused": HANDED_IN["two days"], "unknown": ""}).items():
        course.submit(student, answered(SOURCE, essay="Mine."))
        course.submit(student, time, "timestamp.txt")
    course.grade(expect=1)
    assert scores(course) == [6, 6, 4.5, 3, 0]
    assert standings(course)["excused"].score == 6
    assert (standings(course)["unknown"].score, standings(course)["unknown"].handed_in) == (6, None)

    course.mark_by_hand("an hour", "essay", 4)
    assert scores(course) == [6, 6, 7.5, 3, 0]
    course.grade(expect=1)
    assert (2.5,) in course.query("SELECT late_submission_penalty FROM submitted_notebook")

    assert "now 10" in course.nbjudge("extend", "ps", "an hour", "01.03.2027").stdout
    course.configure("c.NbJudge.late_policy = 'zero'")
    assert scores(course) == [6, 6, 10, 0, 0]
    course.configure("c.NbJudge.due_dates = {'ps': '2027-03-10'}")
    assert scores(course) == [6, 6, 10, 6, 0]


@pytest.fixture(scope="module")
def moscow(tmp_path_factory):
    with chdir(Course(tmp_path_factory.mktemp("zone"), "ps", POLICY).root):
        return Settings.here()


@pytest.mark.parametrize(
    "text",
    [
        "2027-03-02 18:00",
        "02.03.2027 18:00",
        "2027-03-02T15:00:00Z",
        "2027-03-02 15:00 UTC",
        "2027-03-02 20:00 +05:00",
        "2027-03-02 20:00 UTC+5",
        "2027-03-02 18:00 MSK",
    ],
)
def test_a_deadline_is_in_the_courses_zone_unless_it_names_another(moscow, text):
    assert parse(text, moscow) == datetime(2027, 3, 2, 15)


@pytest.mark.parametrize("text", ["03/02/2027", "Friday", "2027-13-45", "2027-03-02 18:00 EST"])
def test_an_unclear_deadline_is_refused(moscow, text):
    with pytest.raises(CannotRun, match=text[:6]):
        parse(text, moscow)
