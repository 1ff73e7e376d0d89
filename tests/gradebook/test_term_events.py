"""Dates, extensions and manual marks through a term, as the commands and the exports show them."""

import json
from datetime import datetime, timedelta

import lms_files
import pytest
import warm
from courses import Course, write
from nbgrader.api import Gradebook
from problem_set import DUE, SOURCE, problem_set, work
from servers import exported
from term import DEADLINE
from warm import decide, release, seen_by, standings, warm_workers  # noqa: F401

from nbjudge.gradebook import calendar


def hand_in(course, student, content, hours_late):
    warm.hand_in(course, student, content, DEADLINE + timedelta(hours=hours_late))


def score(course, student="ann"):
    return exported(course)[student]["score"]


def test_an_extension_does_not_let_a_late_attempt_lower_the_mark(tmp_path):
    course = problem_set(tmp_path, DUE)
    hand_in(course, "ann", work(6), -1)
    course.grade()
    hand_in(course, "ann", work(4), 1)  # it is not even on record when the extension comes
    course.nbjudge("extend", "ps", "ann", "--days", 1)
    course.grade()
    assert score(course) == 6
    hand_in(course, "ann", work(8), 2)  # this one came on time, so it is the latest
    course.grade()
    assert score(course) == 2


def test_a_late_essay_counts_only_once_it_is_known_to_be_better_and_has_the_mark_alone(tmp_path):
    course = problem_set(tmp_path, DUE)
    hand_in(course, "ann", work(6), -1)
    hand_in(course, "ann", work(6, "An essay."), 1)
    course.grade(expect=1)
    assert (score(course), exported(course)["ann"]["status"]) == (6, "needs manual marks")
    course.mark_by_hand("ann", "essay", 4)
    course.comment("ann", "essay", "Good.")
    assert score(course) == 9
    first = standings(course)["ann"].history[0]
    assert (first.score, first.comments) == (6, {})


def test_a_platforms_blank_is_graded_0_without_the_mark_of_an_earlier_essay(tmp_path):
    course = problem_set(tmp_path / "course")
    release(course)
    write(tmp_path / "first/leeann_41_900_tasks.ipynb", work(6, "An essay."))
    course.grade(tmp_path / "first", expect=1)
    [ann] = standings(course)
    decide(course, ann, "essay", points=1, comment="Short.")
    write(tmp_path / "second/leeann_41_901_tasks-1.ipynb", course.read("release"))
    course.grade(tmp_path / "second", expect=None)
    row = exported(course)[ann]
    assert (row["status"], row["score"], row["comments"]) == ("graded", 0, "")


def test_a_due_date_that_leaves_the_settings_is_gone(tmp_path):
    course = problem_set(tmp_path, DUE)
    hand_in(course, "ann", work(6), 1)
    course.grade()
    assert score(course) == 5.4
    course.configure("c.NbJudge.due_dates = {}")
    assert (score(course), seen_by(course, "ann").due) == (6, None)
    course.grade()
    assert course.query("SELECT duedate FROM assignment") == [(None,)]
    course.query("UPDATE assignment SET duedate = '2027-02-28 18:00:00.000000'")  # the formgrader
    course.grade()
    assert score(course) == 4.8


def test_days_follow_the_courses_clock_when_it_changes(tmp_path):
    dates = "c.NbJudge.due_dates = {'ps': '2027-11-06 23:59'}\nc.NbJudge.close = '2027-11-07 01:00'"
    course = problem_set(tmp_path, f"{DUE}c.NbJudge.timezone = 'America/New_York'\n{dates}")
    warm.hand_in(course, "ann", work(6), datetime(2027, 11, 7, 3))  # on time, at 23:00
    course.submit("boris", work(6))
    course.submit("boris", "2027-11-08 04:30:00 UTC", "timestamp.txt")  # 24.5 hours late, at 23:30
    course.grade()
    assert (score(course, "ann"), score(course, "boris")) == (6, 5.4)
    said = course.nbjudge("extend", "ps", "boris", "--days", 1).stdout
    assert "2027-11-07 23:59 EST" in said and "2027-11-08 01:00 EST" in said and "now 6" in said


def test_an_extension_that_nbgrader_changes_or_revokes_is_seen_at_once(tmp_path):
    course = problem_set(tmp_path, DUE)
    hand_in(course, "ann", work(6), 30)
    course.grade()
    course.nbjudge("extend", "ps", "ann", "--days", 2, "--attempts", 1)
    for days, expected in ((1, 5.4), (0, 4.8)):
        with Gradebook(f"sqlite:///{tmp_path}/gradebook.db") as gradebook:
            gradebook.grant_extension("ps", "ann", days=days)
        assert score(course) == expected
        course.grade()
        assert (score(course), standings(course)["ann"].attempts_left) == (expected, 5)


def test_a_release_takes_no_attempts_while_the_work_waits_to_be_graded_again(tmp_path):
    course = problem_set(tmp_path)
    release(course)
    uploads = [b"%PDF-1.7", course.read("release"), work(6), work(6) | {"nbformat_minor": 2}]
    for hours, content in enumerate(uploads):
        hand_in(course, "ann", content, hours)
    course.grade(expect=None)
    assert seen_by(course, "ann").attempts_left == 4
    course.configure("c.Execute.timeout = 29")
    assert (seen_by(course, "ann").waiting, seen_by(course, "ann").attempts_left) == (True, 4)


@pytest.fixture
def totals(tmp_path, monkeypatch):
    """`ps` weighs 1, and `exam`, which is due a day later, weighs 3."""
    dates = "c.NbJudge.due_dates = {'ps': '2027-03-01 18:00', 'exam': '2027-03-02 18:00'}"
    weights = "c.NbJudge.assignments = {'ps': {'weight': 1}, 'exam': {'weight': 3}}"
    course = problem_set(tmp_path, f"{dates}\n{weights}")
    exam = Course(tmp_path, "exam")
    exam.author(SOURCE)
    roster = write(tmp_path / "roster.csv", "student,email\nann,a@example.org\nboris,b@example.org")
    course.nbjudge("invite", "--roster", roster)
    for where, student, x in ((course, "ann", 6), (course, "boris", 6), (exam, "ann", 4)):
        hand_in(where, student, work(x), -1)
    course.grade()
    exam.grade()

    def at(hours_late):
        monkeypatch.setattr(calendar, "now", lambda: DEADLINE + timedelta(hours=hours_late))
        course.nbjudge("export", "-o", "term.json", expect=None)
        return [row["total"] for row in json.loads((tmp_path / "term.json").read_bytes())]

    return exam, at


def test_the_total_is_weighted_and_leaves_out_what_is_excused_or_not_yet_due(totals):
    exam, at = totals
    assert (at(23), at(25)) == ([30, 60], [30, 15])
    exam.nbjudge("excuse", "exam", "ann", "b@example.org")
    assert at(25) == [60, 60] and exported(exam)["boris"]["status"] == "excused"
    exam.nbjudge("excuse", "exam", "boris", "--undo")
    assert at(25) == [60, 15]
    hand_in(exam, "boris", b"%PDF-1.7", 0)
    exam.grade(expect=1)
    assert at(25) == [60, "not final"]


def test_an_assignment_with_no_date_and_no_work_yet_is_not_in_the_total(totals):
    exam, at = totals
    before = at(100)
    Course(exam.root, "later").author(SOURCE)
    exam.configure("c.NbJudge.assignments['later'] = {'weight': 5}")
    release(Course(exam.root, "later"))
    assert at(100) == before


def test_an_assignment_that_was_never_released_is_not_in_the_total(totals):
    exam, at = totals
    before = at(100)
    Course(exam.root, "draft").author(SOURCE)
    exam.configure("c.NbJudge.assignments['draft'] = {'weight': 5}")
    exam.configure("c.NbJudge.due_dates['draft'] = '2027-03-01'")
    exam.nbjudge("extend", "draft", "ann", "--days", 1)
    assert at(100) == before


@pytest.mark.parametrize(
    ("on_server", "in_moodle", "is_downloaded", "expected"),
    [(-1, 1, False, 6), (-1, 1, True, 6), (1, -1, False, 5.4), (1, -1, True, 6)],
)
def test_a_platforms_time_is_not_given_to_an_attempt_from_the_server(
    tmp_path, on_server, in_moodle, is_downloaded, expected
):
    """Unless the download shows that the same work was there earlier."""
    course = problem_set(tmp_path / "course", DUE)
    release(course)
    roster = write(tmp_path / "class.csv", "student,name,email\nann,Ann Lee,ann@example.org")
    course.nbjudge("invite", "--roster", roster)
    hand_in(course, "ann", work(6), on_server)
    course.grade()
    time = f"{DEADLINE + timedelta(hours=in_moodle):%Y-%m-%d %H:%M}"
    sheet = lms_files.worksheet(tmp_path / "sheet.csv", (1, "Ann Lee", "ann@example.org", time))
    download = lms_files.pack(tmp_path / "all.zip", {lms_files.moodle("Ann Lee", 1): work(6)})
    course.grade(*[download] * is_downloaded, "--roster", sheet, expect=0 if is_downloaded else 1)
    assert score(course) == expected


def test_a_download_with_no_time_takes_its_place_once_the_worksheet_comes(tmp_path):
    course = problem_set(tmp_path / "course", DUE)
    release(course)
    roster = write(tmp_path / "class.csv", "student,name,email\nann,Ann Lee,ann@example.org")
    course.nbjudge("invite", "--roster", roster)
    hand_in(course, "ann", work(8), 1)
    download = lms_files.pack(tmp_path / "all.zip", {lms_files.moodle("Ann Lee", 1): work(6)})
    course.grade(download, expect=1)
    assert score(course) < 2 and standings(course)["ann"].flags
    time = f"{DEADLINE - timedelta(hours=1):%Y-%m-%d %H:%M}"
    sheet = lms_files.worksheet(tmp_path / "sheet.csv", (1, "Ann Lee", "ann@example.org", time))
    for _ in range(2):
        course.grade(download, "--roster", sheet, expect=None)
        ann = standings(course)["ann"]
        assert (ann.score, list(ann.flags), len(ann.history)) == (6, [], 3)


def test_pages_that_are_made_before_a_students_close_come_with_a_warning(tmp_path, monkeypatch):
    course = problem_set(tmp_path / "course", DUE + 'c.NbJudge.close = "2027-03-02 18:00"')
    release(course)
    for name in ("leeann_41_900", "leebob_42_901"):
        write(tmp_path / f"download/{name}_tasks.ipynb", work(6))
    course.grade(tmp_path / "download", expect=None)
    ann, bob = standings(course)

    def told(hours, *command):
        monkeypatch.setattr(calendar, "now", lambda: DEADLINE + timedelta(hours=hours))
        return " ".join(course.nbjudge(*command, expect=None).text.split())

    assert "takes late work until 2027-03-02" in told(1, "feedback", "ps", "--reveal")
    assert "late work" not in told(25, "feedback", "ps", "--reveal")
    course.nbjudge("extend", "ps", bob, "--days", 2)
    assert "are held" not in told(25, "feedback", "ps")
    course.configure('c.NbJudge.marks = "after_close"')
    for command in [("feedback", "ps"), ("export", "ps", "-o", "pages.zip")]:
        assert f"{bob}: their marks are held" in (said := told(25, *command)) and ann not in said
        assert "are held" not in told(73, *command)
