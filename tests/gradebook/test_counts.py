"""Which attempt counts, and that exports, feedback and nbgrader's own tables agree on it."""

import itertools
import json
import random
import re
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest
import warm
from courses import find, text, write
from nbgrader.apps import NbGraderAPI
from problem_set import DUE, problem_set, work
from warm import opened, standings, warm_workers  # noqa: F401

from nbjudge.course.book import load_standings
from nbjudge.course.grade import pending, store
from nbjudge.engine import pool

DEADLINE = datetime(2027, 3, 1, 18)
POINTS = {6: 6, 4: 2, 5: 0}


def hand_in(course, student, content, hours_late):
    warm.hand_in(course, student, content, DEADLINE + timedelta(hours=hours_late))


def shown_answer(course, student):
    return text(find(course.read("autograded", student), "x"))


@pytest.mark.parametrize("policy", ["latest", "best"])
def test_the_mark_follows_the_policy_however_attempts_and_runs_interleave(tmp_path, policy):
    course = problem_set(
        tmp_path, DUE + f"c.NbJudge.assignments = {{'ps': {{'counts': {policy!r}}}}}"
    )
    chance = random.Random(3)
    tries = {
        f"s{number}": list(zip(xs, sorted(chance.sample([-9, -5, -1, 3, 30], 3)), strict=True))
        for number, xs in enumerate(chance.sample(list(itertools.product(POINTS, repeat=3)), 12))
    }
    for step in range(3):
        for student, own in tries.items():
            hand_in(course, student, work(own[step][0], number=step), own[step][1])
        if step != 1:
            course.grade()

    def worth(x, hours):
        return POINTS[x] * (1 if hours < 0 else 0.9 if hours < 24 else 0.8)

    found = standings(course)
    for student, own in tries.items():
        on_time = [attempt for attempt in own if attempt[1] < 0]
        allowed = own if policy == "best" else own[max(0, len(on_time) - 1) :]
        standing = found[student]
        assert standing.score == pytest.approx(max(worth(*attempt) for attempt in allowed))
        x, hours = own[standing.attempt - 1]
        assert worth(x, hours) == pytest.approx(standing.score)
        assert shown_answer(course, student).startswith(f"x = {x}")
        assert sum(course.grades()[student].values()) == POINTS[x]
    assert "0 new or changed" in course.grade().stdout


def test_an_unreadable_upload_does_not_make_the_only_attempt_an_earlier_one(tmp_path):
    course = problem_set(tmp_path, DUE)
    hand_in(course, "ann", work(6), -2)
    course.grade()
    hand_in(course, "ann", "not a notebook", -1)
    output = course.grade(expect=1).stdout
    assert "so an earlier one counts" in output
    assert "1 of 1" not in output


def test_a_late_attempt_counts_once_it_is_excused_and_changes_read_like_the_table(tmp_path):
    course = problem_set(tmp_path, DUE)
    for student, x in (("worse", 6), ("better", 4)):
        hand_in(course, student, work(x), -1)
    course.grade()
    for student, x in (("worse", 4), ("better", 6)):
        hand_in(course, student, work(x), 1)
    output = course.grade().stdout
    assert "Changed scores\n  better: 2 -> 5.4\n\n" in output
    assert "An earlier attempt counts\n  worse: 1 of 2" in output

    formgrader = NbGraderAPI(opened(course)[0].coursedir).get_submission("ps", "worse")
    assert (formgrader["autograded"], formgrader["score"]) == (True, 6)
    penalties = course.query("SELECT late_submission_penalty FROM submitted_notebook ORDER BY 1")
    assert penalties == [(None,), (pytest.approx(0.6),)]
    course.nbjudge("export", "ps", "-o", "marks.json")
    exported = json.loads((tmp_path / "marks.json").read_bytes())
    assert [row["score"] for row in exported] == [5.4, 6]
    course.nbjudge("feedback", "ps")
    page = course.path("feedback", "worse", "tasks.html")
    assert "6 / 10" in " ".join(re.sub("<[^>]*>", " ", page.read_text()).split())

    assert "now 6" in course.nbjudge("extend", "ps", "worse", "--days", 1).stdout
    assert shown_answer(course, "worse") == "x = 6"
    assert not page.exists()
    assert "now 6" in course.nbjudge("extend", "ps", "better", "--days", 1).stdout


def test_another_policy_takes_effect_without_a_run(tmp_path):
    course = problem_set(tmp_path)
    hand_in(course, "ann", work(6), -2)
    hand_in(course, "ann", work(4), -1)
    course.grade()
    course.configure("c.NbJudge.counts = 'best'")
    assert standings(course)["ann"].score == 6
    output = course.grade().stdout
    assert "ann: 2 -> 6" in output and "0 new or changed" in output
    assert shown_answer(course, "ann") == "x = 6"


def test_a_person_marks_each_attempt_that_could_win_and_no_mark_is_lost(tmp_path):
    course = problem_set(tmp_path, DUE)
    hand_in(course, "ann", work(6, "First."), -1)
    course.grade(expect=1)
    course.mark_by_hand("ann", "essay", 2)
    course.comment("ann", "essay", "On the first.")

    hand_in(course, "ann", work(4, "Cannot win."), 1)
    course.grade()
    assert standings(course)["ann"].score == 8

    hand_in(course, "ann", work(6, "Could win."), 2)
    assert "To be marked by hand" in course.grade(expect=1).stdout
    course.mark_by_hand("ann", "essay", 1)
    course.comment("ann", "essay", "On the third.")
    assert standings(course)["ann"].score == 8
    course.grade()
    ann = standings(course)["ann"]
    assert (ann.score, ann.attempt, ann.comments) == (8, 1, {("tasks", "essay"): "On the first."})
    assert course.grades("manual_score")["ann"]["essay"] == 2
    third = ann.history[2]
    assert (third.score, third.counts, third.late) == (6.3, False, True)


def test_an_unreadable_attempt_leaves_the_earlier_mark_and_tells_a_person(tmp_path):
    course = problem_set(tmp_path)
    hand_in(course, "ann", work(6), -2)
    hand_in(course, "ann", b"%PDF-1.7", -1)
    assert "ann: Attempt 2 cannot be graded" in course.grade(expect=1).stdout
    assert standings(course)["ann"].score == 6
    assert [a.unreadable for a in standings(course)["ann"].history] == [False, True]
    course.query("UPDATE submitted_notebook SET flagged = 0")
    course.grade()
    hand_in(course, "ann", b"%PDF-1.8", 0)
    assert "ann: Attempt 3 cannot be graded" in course.grade(expect=1).stdout


def test_an_attempt_that_nbgraders_collect_overwrites_still_counts(tmp_path):
    course = problem_set(tmp_path, DUE)

    def collect(student, x, time):
        course.submit(student, work(x))
        write(course.path("submitted", student, "timestamp.txt"), f"2027-03-01 {time}:00 UTC")

    collect("again", 6, "17:00")
    collect("corrected", 6, "17:00")
    course.grade()
    collect("again", 5, "19:00")
    collect("corrected", 6, "19:00")
    for options in ([], ["--force"]):
        course.grade(*options)
        assert {id: s.score for id, s in standings(course).items()} == {
            "again": 6,
            "corrected": 5.4,
        }
    assert standings(course)["again"].folder == tmp_path / "attempts/again/ps/1"


def test_results_are_stored_from_many_threads_while_newer_attempts_arrive(tmp_path):
    course = problem_set(tmp_path, "c.NbJudge.counts = 'best'")
    settings, plan = opened(course)
    graders = pool.Pool(plan)

    def student(name):
        hand_in(course, name, work(6), -3)
        whose, contents = pending(settings, plan, name)
        hand_in(course, name, work(4), -2)
        store(settings, plan, [(whose, graders.grade(contents))])
        while todo := pending(settings, plan, name):
            store(settings, plan, [(todo[0], graders.grade(todo[1]))])
        return [(a.score, a.counts) for a in load_standings(settings, plan, [name])[0].history]

    course.submit("first", work(6))
    course.grade()
    with ThreadPoolExecutor(4) as threads:
        assert list(threads.map(student, "abcd")) == [[(6, True), (2, False)]] * 4


def test_an_attempt_that_canvas_calls_late_never_lowers_the_mark(tmp_path):
    course = problem_set(tmp_path / "course", DUE)
    write(tmp_path / "first/leeann_41_900_tasks.ipynb", work(6))
    write(tmp_path / "second/leeann_LATE_41_901_tasks-1.ipynb", work(4))
    for download in ("first", "second"):
        course.grade(tmp_path / download)
    [ann] = standings(course).values()
    assert (ann.score, ann.attempt, ann.attempts) == (6, 1, 2)


def test_a_members_extension_is_the_teams(tmp_path):
    course = problem_set(tmp_path / "course", DUE + "c.NbJudge.teams = True")
    course.nbjudge("extend", "ps", "b", "--days", 1)
    rows = ["student,name,team,handed_in", "a,a,1,2027-03-01 19:00", "b,b,1,", "c,c,2,", "d,d,2,"]
    write(tmp_path / "work/a.ipynb", work(6))
    course.grade(tmp_path / "work", "--roster", write(tmp_path / "roster.csv", "\n".join(rows)))
    assert standings(course)["a"].score == 6
    assert "now 5.4" in course.nbjudge("extend", "ps", "b", "--days", 0).stdout
    # A shorter one for another member takes nothing away, but one for the whole team does.
    write(tmp_path / "roster.csv", "student,team\ne,1")
    course.grade("--roster", tmp_path / "roster.csv", expect=None)
    course.nbjudge("extend", "ps", "b", "--days", 1)
    assert "now 6" in course.nbjudge("extend", "ps", "e", "--days", 0.01).stdout
    assert "now 5.4" in course.nbjudge("extend", "ps", "a", "--days", 0).stdout
