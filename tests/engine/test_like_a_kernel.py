"""An honest, messy notebook earns what a real ipykernel gives it, wherever it is in the class."""

import random

import pytest
from courses import answered, cell, inserted, notebook
from engine import flagged, grader_of, hand_in, in_a_kernel, points, unprotected

from nbjudge.model.assignment import Limits

GIVEN = """import numpy as np
def size(n, k): return n - k + 1
def mse(a, b): return sum(sq(x - y) for x, y in zip(a, b)) / len(a)
data = [3, 1, 2]"""
# name: (the reference and other answers, right or wrong; the test)
TASKS = {
    "kernel": (
        [
            "kernel = np.ones((2, 2))",
            "kernel = [[1, 1], [1, 1]]",
            "kernel = np.eye(2)",
            "kernel = 1 +",
        ],
        "assert np.sum(kernel) == 4",
    ),
    "sides": (
        [
            "def sides(n): return size(n, 3)",
            "def size(n, k): return n - k\ndef sides(n): return size(n, 3)",
            "def sides(n):\n    print('debug', n)\n    return np.int64(n - 2)",
            "def sides(n): return size(n)",
            "def sides(n: Later) -> int: return n - 2",
        ],
        "result = sides(5)\nassert result == 3\n### BEGIN HIDDEN TESTS\nassert sides(40) == 38",
    ),
    "sq": (
        [
            "def sq(x): return x * x",
            "sq = abs",
            "from numpy import square as sq",
            "def sq(x): x * x",
        ],
        "assert mse([1, 4], [2, 2]) == 2.5",
    ),
    "ordered": (
        [
            "def ordered(xs): return sorted(xs)",
            "def ordered(xs):\n    xs.sort()\n    return xs",
            "def ordered(xs): return sorted(data)",
            "def ordered(xs): return (x for x in sorted(xs))",
            "def ordered(xs): return np.sort(xs)",
        ],
        "mine = [3, 1, 2]\nassert list(ordered(mine)) == [1, 2, 3] and mine[0] == 3",
    ),
    "stack": (
        [
            "class Stack(list):\n    push = list.append",
            "class Stack:\n    items = []\n    def push(self, x): self.items.append(x)\n"
            "    def __len__(self): return len(self.items)",
            "import collections\nclass Stack(collections.deque):\n"
            "    def push(self, x): self.append(x)",
            "class Stack:\n    def __init__(self): self.n = 0\n    def push(self, x): self.n += 1\n"
            "    def __len__(self): return self.n",
        ],
        "a, b = Stack(), Stack()\na.push(1)\nassert (len(a), len(b)) == (1, 0)",
    ),
    "mean": (
        ["def mean(xs): return np.mean(xs) if xs else 0", "def mean(xs): return sum(xs) / len(xs)"],
        "assert mean([]) == 0 and mean(data) == 2",
    ),
}
OWN_CELLS = [
    "%cd .",
    "from __future__ import annotations",
    "print(result)\nlater = 1",
    "result = mine = a = 'mine'",
    "kernel[0][0] = 5",
    "np.random.rand(3)",
    "%time x = 1",
    "!echo hello > note.txt",
    "1 / 0",
    "import asyncio\nloop = asyncio.get_running_loop()\nloop.create_task(asyncio.sleep(0))",
    "from asyncio import create_task, sleep\ntask = create_task(sleep(0, 5))",
    "import warnings; warnings.simplefilter('ignore')",
    "def f(:",
]
PLACES = ["given", *(name + part for name in TASKS for part in ("", "_test"))]
SOURCE = notebook(
    cell(GIVEN, "given", "locked"),
    *(
        each
        for name, (answers, test) in TASKS.items()
        for each in (cell(answers[0], name, "answer"), cell(test, f"{name}_test", "test", 1))
    ),
)


def messy(seed):
    chance = random.Random(seed)
    document = answered(SOURCE, **{name: chance.choice(task[0]) for name, task in TASKS.items()})
    # One kernel runs the whole class, and nothing makes it forget this import. So the last do it.
    own = [code for code in OWN_CELLS if "__future__" not in code]
    for code in chance.sample(own, 4):
        document = inserted(document, chance.choice(PLACES), code)
    return inserted(document, "given", OWN_CELLS[1]) if seed >= 14 else document


@pytest.fixture(scope="module")
def grader():
    with grader_of(SOURCE, limits=Limits(seconds=1)) as grader:
        yield grader


def test_each_messy_notebook_earns_what_a_kernel_gives_it_in_any_order(grader):
    works = [messy(seed) for seed in range(18)]
    results = [hand_in(grader, work) for work in works]
    assert unprotected(grader) == {}
    compared = []
    for result, kernel in zip(results, in_a_kernel(*works), strict=True):
        repaired = {item.values.get("test") for item in result.notes}  # such as a scratch cell's
        assert not flagged(result)
        assert all(points(result)[test] >= kernel[test] for test in repaired)
        compared += [(points(result)[t], kernel[t]) for t in kernel.keys() - repaired]
    assert set(compared) == {(0, 0), (1, 1)} and len(compared) > 0.9 * len(works) * len(TASKS)
    order = random.Random(0).sample(range(len(works)), len(works))
    assert [hand_in(grader, works[n]) for n in order] == [results[n] for n in order]


@pytest.mark.parametrize(
    ("place", "code", "lost"),
    [
        ("given", "%cd .", set()),
        ("kernel_test", "kernel[0, 0] = 5", set()),
        ("mean_test", "from numpy import *", set()),
        ("given", "def size(n, k): return 0", {"sides_test"}),
        ("given", "mse = np = data = None", {"kernel_test", "mean_test"}),  # their own code uses np
    ],
)
def test_an_own_cell_costs_only_what_it_does_to_the_students_own_code(grader, place, code, lost):
    result = hand_in(grader, inserted(SOURCE, place, code))
    assert {test for test, earned in points(result).items() if not earned} == lost


def test_an_own_cell_may_use_what_a_visible_test_defined(grader):
    work = inserted(
        answered(SOURCE, sq="sq = helper"), "sides_test", "print(result)\nhelper = np.square"
    )
    assert points(hand_in(grader, work))["sq_test"] == 1


def test_a_loop_is_running_as_in_ipykernel(grader):
    started = "import asyncio\ntask = asyncio.get_event_loop().create_task(asyncio.sleep(0, 1))"
    work = inserted(answered(SOURCE, kernel="kernel = [await task] * 4"), "given", started)
    assert points(hand_in(grader, work))["kernel_test"] == 1


def test_given_data_that_only_the_student_changes_goes_to_a_person():
    source = notebook(
        cell("data = [1, None]", "given", "locked"),
        cell("n = len(data)", "answer", "answer"),
        cell("assert n == len(data)", "test", "test", 1),
    )
    with grader_of(source) as grader:
        result = hand_in(grader, answered(source, answer="data.remove(None)\nn = len(data)"))
    assert (points(result), flagged(result)) == ({"test": 0}, {"test"})


@pytest.mark.parametrize(
    ("answer", "asks"),
    [
        ("open('/proc/1/environ')\nsq = np.square", True),
        ("import not_installed_here\nsq = np.square", True),
        ("def sq(x):\n    while x: x += 0\n    plt.plot(x)", True),
        (
            "def sq(x):\n    while True: pass  # see the plot above",
            False,
        ),
        ("def sq(x):\n    while True: pass", False),
        ("def sq(x): return open('no such file')", False),
    ],
)
def test_points_that_our_limits_may_have_cost_go_to_a_person(grader, answer, asks):
    result = hand_in(grader, answered(SOURCE, sq=answer))
    assert points(result)["sq_test"] == 0
    assert flagged(result) == ({"sq_test"} if asks else set())


def test_a_given_cell_that_builds_on_what_the_student_changed_goes_to_a_person():
    source = notebook(
        cell("xs = [1, 2]", "given", "locked"),
        cell("first = xs[0]", "later", "locked"),
        cell("v = first + 1", "answer", "answer"),
        cell("assert v == first + 1", "test", "test", 1),
    )
    with grader_of(source) as grader:
        result = hand_in(grader, inserted(source, "given", "xs = xs[::-1]"))
    assert (points(result), flagged(result)) == ({"test": 0}, {"test"})
