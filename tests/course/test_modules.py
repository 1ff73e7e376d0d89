"""Modules from release to feedback, with made-up students."""

import zipfile

import pytest
from authored import contents, nbgrader_generate
from courses import cell, notes, outcomes
from warm import warm_workers  # noqa: F401
from with_modules import (
    LAYERS,
    RIGHT_LAYERS,
    RIGHT_LOSS,
    SECRET,
    WRONG_LAYERS,
    hand_in,
    layers,
)

RIGHT = {"net/layers.py": RIGHT_LAYERS, "loss.py": RIGHT_LOSS}
NOSY = (
    "import pathlib\nfor p in pathlib.Path().rglob('*'):\n    p.is_file() and print(p.read_bytes())"
)


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = layers(tmp_path_factory.mktemp("modules"))
    course.released = course.nbjudge("release", "ps").text
    hand_in(course, "right", RIGHT)
    hand_in(course, "wrong", RIGHT | {"net/layers.py": WRONG_LAYERS})
    windows = b"\xef\xbb\xbf" + RIGHT_LAYERS.replace("\n", "\r\n").encode()
    hand_in(course, "renamed", {"layers (1).py": windows, "loss.py.txt": RIGHT_LOSS})
    hand_in(course, "forgot", {"loss.py": RIGHT_LOSS + NOSY})
    course.graded = course.grade(expect=None).text
    course.nbjudge("feedback", "ps", "--reveal", expect=None)
    return course


def test_each_student_is_graded_on_their_own_modules(course):
    scores = {student: sum(marks.values()) for student, marks in course.grades().items()}
    assert scores == {"right": 4, "wrong": 2, "renamed": 4, "forgot": 1}


def test_the_release_names_the_modules(course):
    assert "to be handed in with the notebook: loss.py, net/layers.py" in course.released


def test_the_tests_of_a_module_are_protected(course):
    assert "unprotected" not in course.released + course.graded


def test_only_a_missing_module_is_flagged(course):
    results = course.results()
    flags = {id: [text for text, flag in notes(r).items() if flag] for id, r in results.items()}
    assert flags.pop("forgot") == [
        "net/layers.py was not handed in, so it was graded as unanswered."
    ]
    assert not any(flags.values())
    assert outcomes(results["forgot"])["double"]["verdict"] == "not answered"


def test_the_solution_reaches_no_student(course):
    assert "def shifted" in course.path("autograded", "forgot").read_text(), "the files are printed"
    with zipfile.ZipFile(course.root / "release/ps.zip") as archive:
        texts = [archive.read(name) for name in archive.namelist()]
    for step in ("release", "autograded", "feedback"):
        texts += contents(course.root / step).values()
    for secret in (SECRET, SECRET.replace("<", "&lt;")):
        assert not any(secret.encode() in text for text in texts)


def test_feedback_shows_the_students_module(course):
    page = course.path("feedback", "wrong", "tasks.html").read_text()
    assert "Your file net/layers.py" in page
    assert "x * x" in page


def test_a_changed_module_is_new_work_and_its_manual_mark_is_asked_for_again(tmp_path):
    course = layers(tmp_path, more=[cell("Write clear code.", "style", "task", 1, "markdown")])
    course.nbjudge("release", "ps")
    hand_in(course, "ann", RIGHT | {"net/layers.py": WRONG_LAYERS})
    course.grade(expect=None)
    course.mark_by_hand("ann", "style", 1)
    hand_in(course, "ann", RIGHT)
    course.author(LAYERS.replace(SECRET, "x + x"), "net/layers.py")
    told = " ".join(course.grade(expect=None).text.split())
    assert course.grades()["ann"]["double"] == 2
    assert course.grades("needs_manual_grade")["ann"]["style"]
    assert "changes that are not applied (net/layers.py)" in told


def test_a_course_that_stock_nbgrader_released_is_graded_and_warned(tmp_path):
    course = layers(tmp_path)
    nbgrader_generate(course)
    hand_in(course, "ann", {"net/layers.py": WRONG_LAYERS})
    told = " ".join(course.grade(expect=None).text.split())
    assert course.grades()["ann"] == {"double": 0, "shifted": 1, "loss": 0}
    assert "The solutions are still in loss.py, net/layers.py in release/" in told
    assert not any(SECRET.encode() in text for text in contents(tmp_path / "autograded").values())
