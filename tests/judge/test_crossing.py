"""Values behave in the judge as in one process, and an answer gets only what it is given."""

import tomllib
from pathlib import Path

import pytest
from courses import answered, cell, notebook
from engine import HIDDEN, flagged, grader_of, hand_in, in_a_kernel, points, unprotected

from nbjudge.model.assignment import Limits

TASKS = tomllib.loads(Path(__file__).with_name("crossing_course.toml").read_text("utf-8"))
STUDENTS = ("right", "other", "wrong")


def written(kind):
    cells = []
    for name, task in TASKS.items():
        cells += [cell(task["given"], f"{name}_given", "locked")] if "given" in task else []
        cells += [cell(task.get(kind, task["right"]), name, "answer")]
        cells += [cell(f"\n{HIDDEN}\n{task['test']}", f"{name}_test", "test", 1)]
    return notebook(*cells)


def one_task(answer, **tests):
    cells = (cell(f"\n{HIDDEN}\n{code}", name, "test", 1) for name, code in tests.items())
    given = cell("import inspect\nimport numpy as np, pandas as pd", "given", "locked")
    return notebook(given, cell(answer, "answer", "answer"), *cells)


@pytest.fixture(scope="module")
def graded():
    with grader_of(written("right")) as grader:
        yield grader, {kind: hand_in(grader, written(kind)) for kind in STUDENTS}


@pytest.mark.parametrize("name", TASKS)
def test_a_test_is_judged_and_asks_for_no_person(graded, name):
    grader, results = graded
    test = f"{name}_test"
    assert test not in unprotected(grader)
    expected = {"right": 1, "other": 1, "wrong": "wrong" not in TASKS[name]}
    outcomes = {kind: result.outcomes[test] for kind, result in results.items()}
    assert {kind: outcome.points for kind, outcome in outcomes.items()} == expected, outcomes
    assert not any(test in flagged(result) for result in results.values())


def test_a_real_kernel_agrees(graded):
    kernel = in_a_kernel(*map(written, STUDENTS))
    assert [points(graded[1][kind]) for kind in STUDENTS] == kernel


def test_what_the_test_keeps_beside_an_argument_is_out_of_reach():
    """Each of these answers passes in the plain run, so only the judge can give it 0."""
    course = one_task(
        "predict = lambda x: 2 * x[:, 0]\nroot = lambda f: -f(0)\nkeep = lambda box: [box, 4]",
        base="data = np.array([[1, 2], [3, 6]])\nassert list(predict(data[:, :1])) == [2, 6]",
        default="assert root(lambda x, k=7: x - k) == 7",
        attribute="class Box:\n    n = 4\nassert keep(Box())[1] == Box.n",
    )
    peeks = """predict = lambda x: x.base[:, -1]
root = lambda f: inspect.signature(f).parameters['k'].default
keep = lambda box: [box, box.n]"""
    with grader_of(course) as grader:
        result = hand_in(grader, answered(course, answer=peeks))
        assert unprotected(grader) == {}
    assert set(points(result).values()) == {0}
    assert flagged(result) == {"base", "default", "attribute"}


def test_holding_much_across_many_calls_is_recognised_by_counting():
    calls = "\nstore = Store(data)\nfor _ in range({}):\n    store.size()"
    course = one_task(
        "class Store:\n    def __init__(self, data): self.data = data\n"
        "    def size(self): return len(self.data)",
        few="data = [0] * 500_000" + calls.format(10),
        many="data = [0] * 500_000" + calls.format(1400),
    )
    with grader_of(course, limits=Limits(seconds=60)) as grader:
        hand_in(grader, answered(course, answer=""))
        assert unprotected(grader) == {"many": "it sends too much between the test and the answer"}
