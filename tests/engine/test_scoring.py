"""What a test's final value and its stderr count for, and what is shown of a failure."""

import json
from contextlib import closing

import pytest
from courses import answered, cell, find, inserted, notebook
from engine import grader_of, hand_in, plan_of, points

from nbjudge.engine.pool import Pool
from nbjudge.model.assignment import File, Limits
from nbjudge.model.notes import Kind
from nbjudge.model.work import Contents

# name: (answer, test, points out of 2). The first five are as in nbgrader.
CASES = {
    "partial": ("v = 0.5", "v", 0.5),
    "own_stderr": ("v = 1", "print(v, file=sys.stderr)", 0),
    "quiet": ("v = 1", "v;", 2),
    "text": ("v = '1'", "v", 2),
    "true": ("v = 1", "v == 1", 2),
    "numpy_zero": ("v = np.float64(0)", "v", 0),
    "numpy_half": ("v = np.float32(0.5)", "v", 0.5),
    "false": ("v = np.ones(1)", "v[0] == 2", 0),
    "negative": ("v = -1", "v", 0),
    "nan": ("v = float('nan')", "v", 0),
    "students_stderr": (
        "import warnings\ndef f(): warnings.warn('w'); print(1, file=sys.stderr)",
        "f()",
        2,
    ),
    "ignored_object": ("def f(): return object()", "f()\nassert True", 2),
    "swallowed_time_out": (
        "def f():\n    while True: pass",
        "try:\n    f()\nexcept BaseException:\n    pass",
        0,
    ),
    "own_sum": ("v = [1, 2]\nsum = 0", "assert sum(v) == 3", 2),
}


def tasks(cases, **options):
    cells = [cell("import sys\nimport numpy as np", "given", "locked")]
    for name, (answer, test, *_) in cases.items():
        cells += [cell(answer, name, "answer"), cell(test, f"{name}_test", "test", 2)]
    document = notebook(*cells)
    document["metadata"]["nbjudge"] = options
    return document


@pytest.mark.parametrize("options", [{}, {"isolated": False}], ids=["judged", "unprotected"])
def test_a_test_gives_its_points(options):
    source = answered(tasks(CASES, **options), swallowed_time_out="f = int", own_sum="v = [1, 2]")
    expected = {f"{name}_test": case[2] for name, case in CASES.items()}
    with grader_of(source, limits=Limits(seconds=0.5)) as grader:
        earned = points(hand_in(grader, tasks(CASES)))
    assert earned == expected | ({"own_sum_test": 0} if options else {})  # as in a kernel


def test_credit_above_the_maximum_is_not_graded():
    work = json.dumps(tasks({"x": ("v = 3", "v")})).encode()
    with grader_of(tasks({"x": ("v = 2", "v")})) as grader:
        assert grader.grade(Contents([File("a.ipynb", work)])).result.problem.kind is Kind.CREDIT


def test_whatever_a_test_changes_in_the_judge_never_reaches_the_next_student():
    changes = {
        "'leftover' not in dir(np)": "np.leftover = 1",
        "str(np.array([0.25])) == '[0.25]'": "np.set_printoptions(precision=1)",
        "'SEEN' not in os.environ": "os.environ['SEEN'] = '1'",
        "not os.path.exists('seen')": "open('seen', 'w').close()",
        "not sys.stdin.read()": "sys.stdin = io.StringIO('seen')",
        "next(counter) == 0": "next(counter)",
        "decimal.getcontext().prec == 28": "decimal.getcontext().prec = 3",
        "sys.getswitchinterval() < 1": "sys.setswitchinterval(2)",
    }
    cases = {
        f"t{n}": ("v = 1", f"assert v and {a}\n{b};") for n, (a, b) in enumerate(changes.items())
    }
    # NumPy warns of this only once in a process, and the warning fails the test.
    source = tasks(cases | {"warns": ("v = 1", "assert v\nnp.mean([]);")})
    find(source, "given")["source"] += "\nimport decimal, io, os\ncounter = iter(range(9))"
    with grader_of(source) as grader:
        results = [list(points(hand_in(grader, source)).values()) for _ in range(3)]
    assert results == [[2] * len(changes) + [0]] * 3


def test_what_is_shown_of_a_visible_failure_never_holds_a_hidden_input():
    first = "assert f(1) == 1\n### BEGIN HIDDEN TESTS\nassert f(40404) == 40404"
    source = tasks({"a": ("f = abs", first), "b": ("g = int", "assert g() == 0, f'Got {g()}.'")})
    hoarder = "seen = []\ndef f(x): return seen.append(x) or x"
    with grader_of(source) as grader:
        result = hand_in(grader, answered(source, a=hoarder, b="def g(): return seen"))
    assert result.outcomes["b_test"].detail == "Got [1, 40404]."
    assert (
        result.outcomes["b_test"].message.startswith("Got [")
        and "404" not in result.outcomes["b_test"].message
    )


def test_a_crash_in_one_notebook_keeps_the_files_of_the_one_before():
    first = tasks({"a": ("open('left.txt', 'w').write('5'); v = 1", "assert v")})
    second = tasks(
        {"b": ("w = 1", "assert w"), "c": ("v = open('left.txt').read()", "assert v == '5'")}
    )
    with grader_of(first, second) as grader:
        results = hand_in(grader, first, answered(second, b="import os; os._exit(1)"))
    assert [points(result) for result in results] == [{"a_test": 2}, {"b_test": 0, "c_test": 2}]


def test_leading_cells_run_once_unless_they_could_differ_between_students():
    def values(given, *own):
        source = notebook(
            cell("NAME = ''"),
            cell(f"import random, time, numpy as np\nv = {given}", "given", "locked"),
            cell("print(v, random.random())\nw = v", "answer", "answer"),
            cell("assert w == v", "test", "test", 1),
        )
        work = inserted(source, "given", *own)
        work["cells"][0]["source"] = "NAME = 'Made Up'"
        job = Contents([File("a.ipynb", json.dumps(work).encode())])
        with grader_of(source) as grader:
            graded = [grader.grade(job) for _ in range(2)]
            assert all(points(each.result.notebooks[0]) == {"test": 1} for each in graded)
            shown = {
                find(json.loads(each.executed["a"]), "answer")["outputs"][0]["text"]
                for each in graded
            }
            return len(shown), grader.surveys["a"].leading

    assert values("np.random.rand()") == (1, (1,))
    assert values("time.time_ns()") == (2, ())


PLOT = "import matplotlib.pyplot as plt\n[line] = plt.plot([1, 2])"


def handed_in(grader, document):
    return grader.grade(Contents([File("a.ipynb", json.dumps(document).encode())]))


@pytest.mark.parametrize(
    ("manual", "drawn"),
    [
        ([], set()),
        ([cell("Why?", "essay", "manual", 1, "markdown"), cell(PLOT, "next", "locked")], {"b"}),
        ([cell(PLOT, "sketch", "manual", 1), cell(PLOT, "next", "locked")], {"sketch", "next"}),
    ],
)
def test_figures_are_drawn_where_a_person_will_look(manual, drawn):
    source = tasks(dict.fromkeys("ab", (PLOT, "assert len(line.get_xdata()) == 2")))
    source["cells"] += manual
    with grader_of(source) as grader:
        [executed] = handed_in(grader, source).executed.values()
    cells = [c for c in json.loads(executed)["cells"] if c.get("outputs")]
    with_picture = (c for c in cells if "image/png" in c["outputs"][0]["data"])
    assert {c["metadata"]["nbgrader"]["grade_id"] for c in with_picture} == drawn


def test_an_answer_that_is_right_only_once_its_figure_is_drawn_earns_its_points():
    start = "import matplotlib.pyplot as plt\ndots = plt.scatter([1, 2], [1, 2], "
    test = "assert len(dots.get_facecolors()) == 2"
    with grader_of(source := tasks({"a": (start + "color=['r', 'b'])", test)})) as grader:
        [result] = handed_in(grader, answered(source, a=start + "c=[0, 1])")).result.notebooks
    assert [o.points for o in result.outcomes.values()] == [2] and not result.notes


@pytest.mark.parametrize(
    "between",
    [
        "kept = dots",
        "kept = []\nkept.append(dots)\n[kept] = kept",
        "def get(): return dots\nkept = 0",
    ],
)
def test_a_figure_is_drawn_for_a_test_that_reaches_it_by_another_name(between):
    start = "import matplotlib.pyplot as plt\ndots = plt.scatter([1, 2], [1, 2], "
    later = "kept = kept or get()\ndots = plt.scatter([1], [1])"
    source = notebook(
        cell(start + "color=['r', 'b'])", "a", "answer"),
        cell(between, "b", "answer"),
        cell(later, "c", "answer"),
        cell("assert len(kept.get_facecolors()) == 2", "test", "test", 2),
    )
    with grader_of(source) as grader:
        assert points(hand_in(grader, answered(source, a=start + "c=[0, 1])"))) == {"test": 2}


@pytest.mark.parametrize("options", [{}, {"isolated": False}], ids=["judged", "unprotected"])
def test_only_a_judged_test_can_tell_a_student_something(options):
    tell = "display({{'text/plain': {}}}, raw=True, metadata={{'nbjudge': 'tell'}})".format
    source = tasks(
        {"a": ("f = int", f"f()\n### BEGIN HIDDEN TESTS\n{tell(repr(str(0.9)))}")}, **options
    )
    with grader_of(source) as grader:
        result = hand_in(grader, answered(source, a=f"def f(): {tell(repr('forged'))}"))
    assert result.outcomes["a_test"].told == (() if options else ("0.9",))


def test_asserts_hold_although_the_instructors_python_is_optimised(monkeypatch):
    monkeypatch.setenv("PYTHONOPTIMIZE", "1")
    source = tasks({"a": ("x = 1", "assert x == 1")})
    with closing(Pool(plan_of(source), 1)) as pool:
        handed = File("a.ipynb", json.dumps(answered(source, a="x = 2")).encode())
        [result] = pool.grade(Contents([handed])).result.notebooks
    assert result.outcomes["a_test"].points == 0
