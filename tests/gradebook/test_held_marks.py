"""With `"marks": "after_close"`, students who differ only in the hidden tests see the same."""

import json
import re

import pytest
import warm
from courses import answered, cell, notebook
from problem_set import ESSAY
from term import Term, release_marks
from warm import warm_workers  # noqa: F401

HIDDEN = "\n### BEGIN HIDDEN TESTS\n{}\n### END HIDDEN TESTS"
SOURCE = notebook(
    cell("def f(x):\n    ### BEGIN SOLUTION\n    return x\n    ### END SOLUTION", "f", "answer"),
    cell("assert f(1) == 1, 'One is one.'" + HIDDEN.format("assert f(2) == 2"), "both", "test", 2),
    cell(HIDDEN.format("assert f(3) == 3"), "hidden", "test", 4),
    ESSAY,
)
SETTINGS = """
c.NbJudge.close = "2027-03-03 18:00"
c.NbJudge.marks = "after_close"
c.NbJudge.counts = "best"
c.NbJudge.assignments = {"ps": {"timeout": 0.5}}
"""
# What each student's first attempt does past the visible test. Their second attempt is right.
FIRST = {
    "right": "return x + 0",
    "wrong": "return 0",
    "error": "raise ValueError(x)",
    "blank": "raise NotImplementedError",
    "hangs": "while x == 2: pass",
    "exits": "__import__('os')._exit(1)",
}


def work(course, rest, first="x"):
    code = f"def f(x):\n    if x == 1:\n        return {first}\n    {rest}"
    return json.dumps(answered(course.read("release"), f=code, essay="Mine.")).encode()


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    course = Term(tmp_path_factory.mktemp("held"), SETTINGS)
    course.start(dict.fromkeys([*FIRST, "fails", "later"], ""), SOURCE)
    with course.serve() as server:
        yield server


@pytest.fixture
def server(running):
    running.course.set_clock(hours=-3)
    return running


def all_that_is_shown(server, student):
    link = server.course.links[student]
    paths = [link, *(server.address(student, rest) for rest in ("", "/1", "/2", "/release"))]
    shown = {
        (path.removeprefix(link), kind): server.get(path, Accept=kind).text
        for path in paths
        for kind in ("text/html", "application/json")
    }
    # The seconds of a time differ from one request to the next.
    own = rf"{link}|Made-up {student.title()}|(?<=\d\d:\d\d):[\d.]+"
    return {key: re.sub(own, "", text) for key, text in shown.items()}


def test_nothing_that_a_student_sees_depends_on_the_hidden_tests(server):
    course, seen = server.course, {}
    release_marks(server)
    for student, rest in FIRST.items():
        replies = [server.hand_in(student, work(course, rest)).json]
        replies.append(server.hand_in(student, work(course, "return 2")).json)
        warm.decide(course, student, "essay", points=len(seen) / 2, comment=student)
        seen[student] = {"replies": replies, **all_that_is_shown(server, student)}
    rows = course.exported()
    assert (rows["right"]["score"], rows["wrong"]["score"]) == (6, 2.5)
    for student in FIRST:
        assert seen[student] == seen["right"], student


def test_the_visible_tests_speak_at_once(server):
    reply = server.hand_in("fails", work(server.course, "return x", first="0")).json
    assert (reply["status"], reply["score"], reply["visible"]) == ("held", None, {"both": "wrong"})
    assert "One is one." in server.get(server.address("fails", "/1")).text


def test_marks_appear_at_the_students_own_close(server):
    course = server.course
    server.hand_in("later", work(course, "return x"))
    course.nbjudge("extend", "ps", "later", "--days", 1)
    course.set_clock(days=2, minutes=1)
    assert server.marks("later").json["score"] is None
    course.set_clock(days=3, minutes=1)
    assert server.marks("later").json["score"] == 6
    assert 'id="score"' in server.get(server.address("later", "/1")).text
