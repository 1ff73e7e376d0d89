"""Ordinary tests run in the judge as they are written, and give what a real kernel gives."""

import tomllib
from pathlib import Path

import pytest
from courses import cell, notebook
from engine import flagged, grader_of, hand_in, in_a_kernel, points, unprotected

TASKS = tomllib.loads(Path(__file__).with_name("varied_course.toml").read_text("utf-8"))
# Finding that out takes many runs of the notebook, so these tasks get a short one of their own.
ONLY_THERE = "the reference passes it only there"
APART = {name: TASKS.pop(name) for name in [*TASKS] if TASKS[name].get("unprotected") == ONLY_THERE}
FILES = {
    "data.txt": "7",
    "expected.pickle": "cmath\ninf\n.",
    "buckets.py": "water = []\nfill = lambda n: water.append(n)\nlevel = lambda: sum(water)",
}
STUDENTS = {"wrong": 0, "right": 1, "other": 1}


def written(kind, tasks=TASKS):
    cells = []
    for name, task in tasks.items():
        cells += [cell(task["given"], f"{name}_given", "locked")] if "given" in task else []
        cells += [cell(task.get(kind, task["right"]), name, "answer")]
        cells += [cell(task["test"], f"{name}_test", "test", 1)]
    return notebook(*cells)


@pytest.fixture(scope="module")
def graded():
    with grader_of(written("right"), files=FILES) as grader:
        yield grader, {kind: hand_in(grader, written(kind)) for kind in STUDENTS}


@pytest.mark.parametrize("name", TASKS)
def test_a_test_tells_right_from_wrong_and_runs_in_the_judge_if_it_can(graded, name):
    grader, results = graded
    test, reason = f"{name}_test", TASKS[name].get("unprotected", "")
    found = unprotected(grader).get(test, "")
    assert found.startswith(reason) if reason else not found
    outcomes = {kind: result.outcomes[test] for kind, result in results.items()}
    assert {kind: outcome.points for kind, outcome in outcomes.items()} == STUDENTS, outcomes


def test_a_test_that_fails_in_the_judge_for_no_known_reason_is_unprotected():
    with grader_of(written("right", APART)) as grader:
        for kind, earned in STUDENTS.items():
            assert set(points(hand_in(grader, written(kind, APART))).values()) == {earned}
        assert [reason.startswith(ONLY_THERE) for reason in unprotected(grader).values()] == [True]


def test_honest_answers_ask_for_no_person(graded):
    assert [flagged(result) for result in graded[1].values()] == [set()] * len(STUDENTS)


def test_a_real_kernel_agrees(graded):
    kernel = in_a_kernel(*map(written, STUDENTS), files=FILES)
    assert [points(graded[1][kind]) for kind in STUDENTS] == kernel


def test_a_wrong_function_that_a_given_one_calls_gets_the_hint(graded):
    outcome = graded[1]["wrong"].outcomes["through_a_given_function_test"]
    assert (outcome.verdict, outcome.hint) == ("wrong", "Square it.")


def test_a_students_exception_is_told_by_its_class_line_and_function(graded):
    outcome = graded[1]["wrong"].outcomes["raises_test"]
    assert (outcome.verdict, outcome.error, outcome.function) == ("error", "KeyError", "f")
    assert outcome.line == TASKS["raises"]["wrong"]
