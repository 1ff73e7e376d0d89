"""The calendar, and the events of a term that must move no mark, on a server that is never
restarted. The students are made up."""

import contextlib
import html
import io
import json
import re
import sqlite3
import zipfile
from datetime import timedelta

import pytest
import warm
from courses import Course, answered, cell, notebook
from problem_set import ANSWER, ESSAY, EVEN, EXACT
from processes import wait_for
from term import DEADLINE, PDF, Term, release_marks
from warm import warm_workers  # noqa: F401

PAIRS, SINGLES = 5, 30
JSON = {"Accept": "application/json"}
CLOSE = 'c.NbJudge.close = "2027-03-03 18:00"'


@pytest.fixture(scope="module")
def running(tmp_path_factory):
    teams = {f"t{n}{member}": f"Team {n}" for n in range(PAIRS) for member in "ab"}
    course = Term(tmp_path_factory.mktemp("term"), "c.NbJudge.teams = True")
    with course.start(teams | {f"s{n}": "" for n in range(SINGLES)}).serve() as server:
        server.pairs = ((f"t{n}a", f"t{n}b") for n in range(PAIRS))
        server.singles = (f"s{n}" for n in range(SINGLES))
        yield server


@pytest.fixture
def server(running):
    """Each test starts before the deadline, with the same settings and no marks released."""
    config = running.course.root / "nbgrader_config.py"
    before = config.read_text()
    running.course.set_clock(hours=-100)
    yield running
    config.write_text(before)
    release_marks(running, False)


@pytest.fixture
def course(server):
    return server.course


@pytest.fixture
def ann(server):
    return next(server.singles)


def told(server, student):
    return server.get(server.course.links[student], **JSON).json["ps"]


def page(server, student, rest=""):
    return re.sub("<[^>]*>", "", server.get(server.address(student, rest)).text)


def scores(course, *students):
    rows = course.exported()
    return [rows[student]["score"] for student in students]


# The calendar


def test_it_opens_at_its_time_by_the_courses_clock(course, server, ann):
    course.configure("c.NbJudge.timezone = 'Europe/Moscow'\nc.NbJudge.open = '2027-03-01 20:00'")
    course.set_clock(minutes=-61)
    assert server.get(course.links[ann], **JSON).json == {}
    assert server.get(server.address(ann, "/release")).status == 404
    assert server.upload(ann, course.work(6)).status == 404
    course.set_clock(minutes=-60)
    assert server.get(server.address(ann, "/release")).content == course.untouched()
    assert server.hand_in(ann, course.work(6)).json["attempt"] == 1


def test_the_close_stops_hand_ins_and_leaves_marks_readable_until_an_extension_moves_it(
    course, server, ann
):
    course.configure(CLOSE)
    course.set_clock(days=2, minutes=-1)
    assert server.hand_in(ann, course.work(4)).json["score"] == 1.6
    course.set_clock(days=2, minutes=1)
    refused = server.upload(ann, course.work(6))
    assert refused.status == 403 and "2027-03-03 18:00" in refused.json["error"]
    assert told(server, ann)["score"] == 1.6 and "x = 4" in page(server, ann, "/1")
    assert 'type="file"' not in server.get(server.address(ann)).text

    said = course.nbjudge("extend", "ps", f"{ann}@example.org", "--days", 1).stdout
    assert f"It closes for {ann} at 2027-03-04 18:00" in said and "no student" not in said
    assert server.hand_in(ann, course.work(6)).json["score"] == 4.8
    assert server.upload(next(server.singles), course.work(6)).status == 403
    course.set_clock(days=3, minutes=1)
    assert server.upload(ann, course.work(8)).status == 403


def test_attempts_may_be_raised_for_one_student_or_have_no_limit(course, server, ann):
    course.configure("c.NbJudge.attempts = 1")
    assert server.hand_in(ann, course.work(0)).json["attempts_left"] == 0
    assert server.upload(ann, course.work(1)).status == 403
    course.nbjudge("extend", "ps", f"{ann}@example.org", "--attempts", 1)
    assert told(server, next(server.singles))["attempts_left"] == 1
    assert server.hand_in(ann, course.work(1)).json["attempts_left"] == 0
    assert server.upload(ann, course.work(2)).status == 403

    course.configure("c.NbJudge.attempts = None")
    replies = [server.hand_in(ann, course.work(x)).json for x in range(2, 7)]
    assert [replies[-1][key] for key in ("attempt", "attempts_left", "score")] == [7, None, 6]
    assert "no limit" in course.nbjudge("extend", "ps", ann, "--attempts", 1, expect=2).text


def test_the_wait_runs_from_the_last_upload_that_used_an_attempt(course, server, ann):
    course.configure("c.NbJudge.wait_minutes = 30")
    course.set_clock(minutes=-90)
    assert server.hand_in(ann, PDF).status == 422
    assert server.hand_in(ann, course.work(4)).status == 200
    course.set_clock(minutes=-70)
    early = server.upload(ann, course.work(6))
    assert early.status == 429 and abs(int(early.headers["Retry-After"]) - 600) <= 1
    course.set_clock(minutes=-59)
    assert server.hand_in(ann, course.work(6)).json["attempt"] == 2


def test_no_next_attempt_is_promised_for_after_the_close(course, server, ann):
    course.configure(f"c.NbJudge.wait_minutes = 100_000\n{CLOSE}")
    assert server.hand_in(ann, course.work(4)).status == 200
    early = server.upload(ann, course.work(6))
    assert early.status == 403 and "closes before your next attempt" in early.json["error"]


def test_a_team_has_one_mark_and_one_set_of_attempts_and_no_other_mark_moves(course, server):
    course.configure("c.NbJudge.attempts = 2")
    (ann, boris), others = next(server.pairs), next(server.pairs)
    server.hand_in(others[1], course.work(6))
    server.hand_in(ann, course.work(4))
    assert [told(server, boris)[key] for key in ("score", "attempts_left")] == [2, 1]
    assert "x = 4" in page(server, boris, "/1")
    assert server.hand_in(boris, PDF).status == 422
    assert scores(course, ann, boris, *others) == [2, 2, 6, 6]
    assert server.hand_in(boris, course.work(5)).json["attempt"] == 2
    assert scores(course, ann, boris, *others) == [0, 0, 6, 6]
    assert [server.upload(id, course.work(6)).status for id in (ann, boris)] == [403, 403]


def test_a_members_extension_holds_for_a_team_that_has_not_handed_in_yet(course, server):
    course.configure(CLOSE)
    ann, boris = next(server.pairs)
    course.nbjudge("extend", "ps", boris, "--days", 5)
    course.set_clock(days=4)
    assert f"Made-up {boris.title()}" in page(server, ann)
    assert server.hand_in(ann, course.work(6)).json.get("score") == 6


# Events that once moved marks


def test_a_pdf_that_is_marked_by_hand_outlasts_a_late_one_that_is_refused(course, server, ann):
    server.hand_in(ann, PDF)
    for name, points in (("x_even", 2), ("x_exact", 4), ("essay", 3.5)):
        warm.decide(course, ann, name, points=points)
    course.set_clock(hours=1)
    assert server.hand_in(ann, PDF + b" again").status == 422
    release_marks(server)
    assert scores(course, ann) == [told(server, ann)["counted_score"]] == [9.5]


def test_a_mark_that_is_not_released_takes_no_attempt_that_the_page_has_promised(
    course, server, ann
):
    course.configure("c.NbJudge.attempts = 1")
    server.hand_in(ann, PDF)
    for name in ("x_even", "x_exact", "essay"):
        warm.decide(course, ann, name, points=1)
    assert told(server, ann)["attempts_left"] == 1
    assert server.hand_in(ann, course.work(6)).json["score"] == 6


def test_the_untouched_download_is_refused_at_no_cost(course, server, ann):
    server.hand_in(ann, course.work(6))
    refused = server.hand_in(ann, course.untouched())
    assert refused.status == 422 and "as you downloaded it" in refused.json["error"]
    assert (refused.json["attempts_left"], scores(course, ann)) == (4, [6])


def test_the_same_answers_in_another_wrapping_cost_nothing_and_are_named(course, server, ann):
    server.hand_in(ann, course.work(4))
    server.hand_in(ann, same := course.work(6))
    resaved = json.loads(same)
    resaved["metadata"]["colab"] = {"provenance": []}
    with zipfile.ZipFile(packed := io.BytesIO(), "w") as archive:
        archive.writestr("work/tasks.ipynb", same)
    uploads = [(same,), (json.dumps(resaved).encode(),), (packed.getvalue(), "work.zip")]
    for upload in uploads:
        reply = server.hand_in(ann, *upload).json
        assert [reply.get(key) for key in ("same_as", "attempts_left", "score")] == [2, 3, 6]


def test_another_weeks_notebook_is_refused_though_they_share_a_task(course, server, ann):
    other = Course(course.root, "week1", "c.NbJudge.assignments = {'week1': {'open': False}}")
    own = cell("assert x > 0", "x_positive", "test", 1)
    other.author(notebook(ANSWER, EVEN, EXACT, own, ESSAY))
    warm.release(other)
    reply = server.hand_in(ann, json.dumps(answered(other.read("release"), x="x = 6")).encode())
    assert reply.status == 422 and "week1" in reply.json["error"]


def test_a_low_mark_changes_nothing_for_the_student_until_it_is_released(course, server, ann):
    server.hand_in(ann, course.work(4, "A good essay."))
    warm.decide(course, ann, "essay", points=4)
    course.set_clock(hours=1)
    server.hand_in(ann, course.work(6, "A poor essay."))
    before = told(server, ann)
    warm.decide(course, ann, "essay", place=2, points=0)
    assert (told(server, ann), before["score"], scores(course, ann)) == (before, 5.4, [6])
    release_marks(server)
    assert told(server, ann)["score"] == 6


def test_an_older_file_without_a_time_is_asked_about_and_replaces_nothing(
    course, server, ann, tmp_path
):
    server.hand_in(ann, course.work(6))
    with zipfile.ZipFile(tmp_path / "mail.zip", "w") as archive:
        archive.writestr(f"{ann}.ipynb", course.work(4))
    said = course.grade(tmp_path / "mail.zip", expect=1).stdout
    assert f"{ann}: this download has no time" in said
    assert [told(server, ann)[key] for key in ("score", "attempts_left")] == [6, 4]
    assert scores(course, ann) == [6]


def test_a_reply_is_about_its_own_upload_after_nbgrader_has_collected_another(course, server, ann):
    server.hand_in(ann, course.work(5))
    course.submit(ann, course.work(4))
    course.submit(ann, f"{DEADLINE - timedelta(hours=2)} UTC", "timestamp.txt")
    course.set_clock(hours=-1)
    reply = server.hand_in(ann, course.work(6)).json
    assert (reply["attempt"], reply["score"]) == (3, 6)
    assert [server.marks(ann, f"/{place}").json["score"] for place in (1, 2)] == [0, 2]


def test_a_mark_stays_with_the_answer_that_the_graders_page_showed(course, server, ann):
    server.hand_in(ann, course.work(6, "The first essay."))
    shown = server.get(f"{server.instructor}/ps/student?id={ann}").text
    work = html.unescape(re.search(r'name="work" value="(.*?)"', shown)[1])
    server.hand_in(ann, course.work(6, "The second essay."))
    fields = {"work": work, "points:tasks/essay": 3}
    assert server.post(f"{server.instructor}/ps/marks?id={ann}", fields).status == 303
    history = warm.standings(course)[ann].history
    assert [attempt.tasks["essay"] for attempt in history] == [3, None]


@pytest.mark.parametrize(
    "mistake",
    [
        "c.NbJudge.timezone = 'Europe/Moskow'",
        "c.NbJudge.due_dates = {'ps': '2027-02-30'}",
        "c.NbJudge.close = 'Friday'",
        "c.NbJudge.marks = 'after_close'",
        "c.NbJudge.grace_minutes = 1e99",
        "c.NbJudge.data_folders = ['no such folder']",
        "c.CourseDirectory.db_url = 'sqlite:///other.db'",
        "c.CourseDirectory.db_url = 'sqlite:/gradebook.db'",
    ],
)
def test_wrong_settings_leave_the_last_good_ones_and_graders_are_told(course, server, ann, mistake):
    course.configure("c.NbJudge.attempts = 9")
    assert told(server, ann)["attempts_left"] == 9
    course.configure(f"c.NbJudge.attempts = 7\n{mistake}")
    reply = server.hand_in(ann, course.work(6)).json
    assert (reply["score"], reply["attempts_left"]) == (6, 8)
    assert "x = 6" in page(server, ann, "/1")
    assert "The earlier settings still hold" in server.get(server.instructor).text


def test_while_the_gradebook_is_locked_uploads_are_stored_and_the_limits_apply_later(tmp_path):
    course = Term(tmp_path, f"{CLOSE}\nc.NbJudge.attempts = 1").start({"ann": "", "boris": ""})
    uploads = [("ann", PDF, -2), ("ann", course.work(6), -1), ("boris", course.work(6), 49)]
    with course.serve("students.HURRY = 0.2") as server:
        assert server.get(course.links["ann"]).status == 200
        with contextlib.closing(sqlite3.connect(tmp_path / "gradebook.db", timeout=60)) as database:
            database.execute("BEGIN EXCLUSIVE")
            for student, content, hours in uploads:
                course.set_clock(hours=hours)
                assert server.upload(student, content).status == 202
        assert "closed" in server.marks("boris").json["error"]
        wait_for(lambda: told(server, "ann").get("score"))
    ann = warm.standings(course)["ann"]
    assert (ann.score, ann.handed_in and f"{ann.handed_in:%d %H:%M}") == (6, "01 17:00")
    assert course.exported()["boris"]["score"] is None
    assert len([*tmp_path.glob("attempts/*/ps/*/tasks.ipynb")]) == len(uploads)
