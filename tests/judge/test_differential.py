"""Seeded answers that alias, mutate and share data. No mark differs from ipykernel's unflagged."""

import random

import pytest
from courses import answered, cell, notebook
from engine import flagged, grader_of, hand_in, in_a_kernel, points, unprotected

from nbjudge.engine import marking

GIVEN = """import copy, os, tempfile
from pathlib import Path
import numpy as np, pandas as pd
class Box:
    def __init__(self, items): self.items = items
def new_file(text):
    Path(path := tempfile.mktemp(dir='.')).write_text(text)
    return path
"""
# kind: how to make one, read its first item, and set that item; and ways to pass it on.
KINDS = {
    "array": (
        "np.arange(1.0, 5)",
        "{x}[0]",
        "{x}[0] = {v}",
        ["{x}.copy()", "{x}", "{x}[:]", "{x}.reshape(2, 2).ravel()", "np.asarray({x})", "{x} + 0"],
    ),
    "table": (
        "pd.DataFrame({'a': [1.0, 2], 'b': ['x', 'y']})",
        "{x}.a[0]",
        "{x}.loc[0, 'a'] = {v}",
        ["{x}.copy()", "{x}", "{x}[:]", "{x}.copy(deep=False)", "pd.DataFrame({x})"],
    ),
    "rows": (
        "[[1], [2]]",
        "{x}[0][0]",
        "{x}[0][0] = {v}",
        ["copy.deepcopy({x})", "{x}", "{x}[:]", "[row[:] for row in {x}]", "tuple({x})"],
    ),
    "box": (
        "Box(np.arange(1, 3))",
        "{x}.items[0]",
        "{x}.items[0] = {v}",
        ["copy.deepcopy({x})", "{x}", "copy.copy({x})", "Box({x}.items[:])", "Box([*{x}.items])"],
    ),
    "file": (
        "new_file('1')",
        "int(Path({x}).read_text())",
        "Path({x}).write_text('{v}')",
        ["new_file(Path({x}).read_text())", "{x}", "os.path.abspath({x})", "Path({x})"],
    ),
}
STUDENTS = 16


def answer(kind, chance=None):
    """A function that should give a copy with 7 as its first item, and a copy of the given data."""
    _, _, put, ways = KINDS[kind]
    way, other = (chance.choice(ways + ways[:1] * 2) if chance else ways[0] for _ in range(2))
    source = chance.choice(["x", "x", "x", f"given_{kind}", "kept"]) if chance else "x"
    extras = [
        put.format(x="x", v=9),
        put.format(x=f"given_{kind}", v=9),
        put.format(x=f"last_{kind}", v=9),
        *["pass"] * 6,
    ]
    return (
        f"def make_{kind}(x, kept={KINDS[kind][0]}):\n"
        f"    global last_{kind}\n"
        f"    {chance.choice(extras) if chance else 'pass'}\n"
        f"    last_{kind} = result = {way.format(x=source)}\n"
        f"    {put.format(x='result', v=7)}\n"
        f"    return result\n"
        f"last_{kind} = {KINDS[kind][0]}\n"
        f"own_{kind} = {other.format(x=f'given_{kind}')}"
    )


def cells_of(kind):
    new, get, put, _ = KINDS[kind]
    make, given = f"make_{kind}", f"given_{kind}"
    tests = {
        "value": f"assert {get.format(x=f'{make}({new})')} == 7",
        "argument": f"mine = {new}\n{make}(mine)\nassert {get.format(x='mine')} == 1",
        "twice": f"one, two = {make}({new}), {make}({new})\n{put.format(x='two', v=3)}\n"
        f"assert {get.format(x='one')} == 7",
        "given": f"{make}({new})\nassert {get.format(x=given)} == 1",
        "own": f"{put.format(x=f'own_{kind}', v=5)}\nassert {get.format(x=given)} != 5",
        "after": f"{make}({given})\nassert {get.format(x=f'own_{kind}')} == 5",
    }
    yield cell(f"{given} = {new}", given, "locked")
    yield cell(answer(kind), kind, "answer")
    yield from (cell(code, f"{kind}_{name}", "test", 1) for name, code in tests.items())


SOURCE = notebook(cell(GIVEN, "given", "locked"), *(c for kind in KINDS for c in cells_of(kind)))
WORKS = [
    answered(SOURCE, **{kind: answer(kind, random.Random(f"{seed} {kind}")) for kind in KINDS})
    for seed in range(STUDENTS)
]


@pytest.fixture(scope="module")
def grader():
    with grader_of(SOURCE) as grader:
        assert set(points(hand_in(grader, SOURCE)).values()) == {1}
        assert unprotected(grader) == {}
        yield grader


@pytest.fixture(scope="module")
def kernel():
    return in_a_kernel(*WORKS)


def silent_differences(grader, kernel):
    results = (hand_in(grader, work) for work in WORKS)
    return [
        (seed, test)
        for seed, (result, wanted) in enumerate(zip(results, kernel, strict=True))
        for test, earned in points(result).items()
        if earned != wanted[test] and test not in flagged(result)
    ]


def test_no_mark_differs_from_a_kernels_without_a_flag(grader, kernel):
    marks = [earned for student in kernel for earned in student.values()]
    assert 0.2 < sum(marks) / len(marks) < 0.9
    assert silent_differences(grader, kernel) == []


def test_without_the_plain_run_some_do(grader, kernel, monkeypatch):
    monkeypatch.setattr(marking, "_plain_run", lambda steps, setting, judged: judged)
    assert silent_differences(grader, kernel)
