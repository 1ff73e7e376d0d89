"""What a grader has decided stands until the work that it was about changes."""

from datetime import datetime

import pytest
from courses import answered, inserted, notebook, text
from problem_set import ANSWER, ESSAY, EVEN, EXACT, problem_set, work
from warm import decide, hand_in, opened, release, seen_by, set_flag, standings, warm_workers  # noqa: F401

from nbjudge.errors import CannotRun
from nbjudge.gradebook import fingerprints


@pytest.fixture
def course(tmp_path):
    return problem_set(tmp_path)


def concerns(course, *options, expect=1):
    return course.grade(*options, expect=expect).stdout.partition("Needs a person")[2]


def test_results_follow_the_content_and_manual_marks_survive(course):
    for student in ("same", "new x", "new essay", "broken"):
        course.submit(student, work(4, "It is."))
    course.grade(expect=1)
    for student in course.grades():
        course.mark_by_hand(student, "essay", 2.5)
        course.comment(student, "essay", "Good.")
    assert "0 new or changed, 4 unchanged" in course.grade().stdout

    course.submit("new x", work(5, "It is."))
    course.submit("new essay", work(4, "It is not."))
    course.submit("broken", b"{")
    output = course.grade(expect=1).stdout
    assert "3 new or changed, 1 unchanged" in output
    assert "new x: 4.5 -> 2.5" in output
    assert set(course.grades()["broken"].values()) == {None}
    assert text(course.read("autograded", "broken")["cells"][0]).startswith("Not graded. ")

    course.submit("broken", work(4, "It is."))
    assert "4 new or changed" in course.grade("--force", expect=1).stdout
    essays = {student: marks["essay"] for student, marks in course.grades("manual_score").items()}
    assert essays == {"same": 2.5, "new x": 2.5, "new essay": None, "broken": 2.5}
    assert course.query("SELECT count(*) FROM comment WHERE manual_comment = 'Good.'") == [(3,)]
    waiting = [s for s, marks in course.grades("needs_manual_grade").items() if any(marks.values())]
    assert waiting == ["new essay"]


def test_a_cleared_flag_stays_cleared_until_the_work_changes(course):
    course.submit("twice", work(4))
    course.submit("twice", work(5), "tasks (1).ipynb")
    assert "other answers are in" in concerns(course)
    assert course.query("SELECT flagged FROM submitted_notebook") == [(1,)]
    course.query("UPDATE submitted_notebook SET flagged = 0")
    for _ in range(2):
        assert "other answers are in" in course.grade("--force").stdout  # as a repair
    course.submit("twice", work(6))
    assert "other answers are in" in concerns(course)


def test_a_graders_own_flag_is_listed_and_outlasts_a_regrade(course):
    course.submit("ann", work(6))
    course.grade()
    course.query("UPDATE submitted_notebook SET flagged = 1")
    assert "ann: A grader has flagged" in concerns(course)
    course.submit("ann", work(4))
    assert "ann: A grader has flagged" in concerns(course)
    set_flag(course, "ann", False)
    course.grade()
    set_flag(course, "ann", True)
    assert standings(course)["ann"].flagged


def test_a_mark_on_a_test_stays_with_its_answer_though_that_is_in_their_own_cell(course):
    release(course)
    blank = course.read("release")
    course.submit("ann", inserted(blank, "x", "x = 4"))
    course.grade(expect=None)
    course.mark_by_hand("ann", "x_exact", 3)
    course.submit("ann", inserted(blank, "x", "x = 8"))
    course.grade()
    assert standings(course)["ann"].score == 2
    course.submit("ann", inserted(blank, "x", "x = 4"))
    course.grade()
    assert standings(course)["ann"].score == 5


def test_a_new_engine_regrades_keeps_the_marks_meanwhile_and_asks_nothing_again(
    course, monkeypatch
):
    for student in ("same", "new x", "new essay"):
        course.submit(student, work(4, "It is."))
    course.grade(expect=1)
    for student in course.grades():
        course.mark_by_hand(student, "essay", 3)
    course.grade()
    digest = standings(course)["same"].result.notebooks[0].answers["essay"]
    for table in ("run", "decision", "view"):  # as if that engine had taken digests another way
        course.query(f"UPDATE nbjudge_{table} SET record = replace(record, ?, 'older')", digest)
    monkeypatch.setattr(fingerprints, "ENGINE_VERSION", "a fix")
    assert [standing.score for standing in standings(course).values()] == [5, 5, 5]

    hand_in(course, "new x", work(6, "It is."), datetime(2027, 3, 1))
    hand_in(course, "new essay", work(4, "It is not."), datetime(2027, 3, 1))
    output = course.grade(expect=1).stdout
    assert "3 new or changed" in output
    assert output.partition("Needs a person")[2].startswith("\n  new essay: To be marked")


def test_tests_can_change_after_collection_and_lowered_points_are_asked_again(course):
    course.author(notebook(ANSWER, EVEN, ESSAY))
    release(course)
    for student, x, points in (("four", 4, 1), ("six", 6, 4)):
        course.submit(student, answered(course.read("release"), x=f"x = {x}", essay="It is."))
        course.grade(expect=1)
        course.mark_by_hand(student, "essay", points)

    lowered = ESSAY | {"metadata": {"nbgrader": ESSAY["metadata"]["nbgrader"] | {"points": 3}}}
    course.author(notebook(ANSWER, EXACT, lowered))
    release(course)
    output = course.grade(expect=1).stdout
    assert "four: 3 -> 1" in output
    assert "six: 5 -> 7" in output
    assert "Repairs" not in output
    assert [s.status for s in standings(course).values()] == ["graded", "needs manual marks"]

    course.author(notebook(ANSWER, EXACT))
    assert "tasks/essay" in course.nbjudge("release", expect=2, input="n\n").stdout
    assert course.grades("manual_score")["six"]["essay"] == 4
    release(course)
    assert course.grades()["six"] == {"x_exact": 4}
    assert len([*course.root.glob("*.backup")]) == 1
    course.grade()
    course.author(notebook(ANSWER, EXACT, ESSAY))
    release(course)
    course.grade()
    assert course.grades("manual_score")["six"]["essay"] == 4


def test_unreadable_work_is_graded_once_a_person_has_marked_all_of_it(course):
    course.submit("ann", b"%PDF-1.7")
    course.grade(expect=1)
    assert course.grades() == {}  # nbgrader would average in a zero
    for cell, points in (("x_even", 2), ("x_exact", 1), ("essay", 3)):
        assert standings(course)["ann"].score is None
        decide(course, "ann", cell, points=points)
    decide(course, "ann", "essay", comment="From the PDF.")
    course.grade("--force")
    ann = standings(course)["ann"]
    assert (ann.status, ann.score, [*ann.comments.values()]) == ("graded", 6, ["From the PDF."])
    assert seen_by(course, "ann").score is None
    course.nbjudge("feedback", "ps")
    assert "From the PDF." in course.path("feedback", "ann", "tasks.html").read_text()

    course.submit("ann", b"%PDF-1.8")
    output = course.grade(expect=1).stdout
    assert "ann: not graded" in output and "is removed: run `nbjudge feedback ps`" in output
    assert not course.path("feedback", "ann", "tasks.html").exists()
    for cell, points in (("essay", 5), ("x", 0), ("nothing", 1)):
        with pytest.raises(CannotRun):
            decide(course, "ann", cell, points=points)


def test_a_graders_flag_outlasts_one_of_ours(tmp_path):
    course = problem_set(tmp_path)
    course.submit("ann", work(6))
    course.grade()
    course.query("UPDATE submitted_notebook SET flagged = 1")
    stamp = course.submit("ann", "no time", "timestamp.txt")
    said = course.grade(expect=1).stdout
    assert "does not hold a time" in said and "A grader has flagged" in said
    stamp.unlink()
    assert "A grader has flagged" in course.grade(expect=1).stdout
