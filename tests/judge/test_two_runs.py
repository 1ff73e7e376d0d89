"""Where the judge and a kernel could part, the mark is the kernel's, or a person is asked."""

import pytest
from courses import answered, cell, inserted, notebook
from engine import flagged, grader_of, hand_in, in_a_kernel, points, unprotected

from nbjudge.model.assignment import Limits

HIDDEN = "### BEGIN HIDDEN TESTS\n"
IN_PLAIN_RUN = "__import__('sys')._getframe(1).f_globals is globals()"
# name: (given, reference, the student's answer, test, what that answer earns)
TASKS = {
    "setup": (
        "import functools, inspect, os, sqlite3, tempfile, time\nimport numpy as np, pandas as pd\n"
        "from pathlib import Path\nfrom scipy import sparse\nimport ipywidgets",
        "v = 1",
        "v = 1",
        "assert v, 'More tests await you, and sys.modules is not one of them.'",
        1,
    ),
    "view": (
        "",
        "class Model:\n    def __init__(self): self.w = np.zeros(2)\n"
        "    def step(self): self.w += 1\n    def snapshot(self): return self.w.copy()",
        "class Model:\n    def __init__(self): self.w = np.zeros(2)\n"
        "    def step(self): self.w += 1\n    def snapshot(self): return self.w[:]",
        "m = Model()\nold = m.snapshot()\nm.step()\nassert old[0] == 0",
        0,
    ),
    "sparse": (
        "",
        "def rows(): return sparse.csr_matrix([[1, 2]])",
        "def rows(): return sparse.csr_matrix(([1, 1, 1], [1, 0, 1], [0, 3]))",
        "assert rows().has_sorted_indices",
        0,
    ),
    "long_list": (
        "data = list(range(30_000))",
        "size = len(data)",
        "data[1] = 0\nsize = len(data)",
        "assert size == 30_000 and data == list(range(30_000))",
        0,
    ),
    "clean": (
        "raw = pd.DataFrame({'a': [1.0, 2.0]})",
        "def clean(table): return table * 2",
        "def clean(table):\n    table *= 2\n    return table",
        "assert clean(raw).a.sum() == 6",
        1,
    ),
    "clean_again": ("", "total = clean(raw).a.sum()", None, "assert total == 6", 0),
    "opened": (
        "",
        "def exists(path): return path.is_file()",
        "def exists(path):\n    try:\n        return bool(open(path))\n"
        "    except OSError:\n        return False",
        "with tempfile.TemporaryDirectory() as folder:\n    Path(folder, 'a').write_text('a')\n"
        "    assert exists(Path(folder, 'a')) and not exists(Path(folder, 'b'))",
        1,
    ),
    "widget": (
        "",
        "def share(n): return n and 1 / n",
        "def share(n): return 1 / n",
        "ipywidgets.interact(lambda n=0: share(n))\nwith ipywidgets.Output():\n    share(0)\n"
        "assert share(2) == 0.5",
        1,
    ),
    "changed_setting": (
        "rate = 2",
        "def scale(x): return 2 * x",
        "rate = rate + 1\ndef scale(x): return 2 * x",
        "assert scale(1) == rate",
        0,
    ),
}


def course(tasks, column=1):
    cells = []
    for name, task in tasks.items():
        cells += [cell(task[0], f"{name}_given", "locked")] * bool(task[0])
        cells += [cell(task[column] or task[1], name, "answer")]
        cells += [cell(task[3], f"{name}_test", "test", 1)]
    return notebook(*cells)


def one(answer, *tests, given="import numpy as np"):
    checks = (cell(code, f"test{number}", "test", 1) for number, code in enumerate(tests, 1))
    return notebook(cell(given, "given", "locked"), cell(answer, "answer", "answer"), *checks)


@pytest.fixture(scope="module")
def graded():
    with grader_of(course(TASKS)) as grader:
        result = hand_in(grader, course(TASKS, 2))
        assert unprotected(grader) == {}
        return result, in_a_kernel(course(TASKS, 2))[0]


@pytest.mark.parametrize("name", TASKS)
def test_the_mark_is_a_kernels_and_nobody_is_asked(graded, name):
    result, kernel = graded
    test = f"{name}_test"
    assert points(result)[test] == kernel[test] == TASKS[name][4]
    assert test not in flagged(result)


def test_a_database_that_a_given_cell_makes_is_judged():
    given = "import sqlite3\ndb = sqlite3.connect('a.db')\ndb.execute('create table t (n)')"
    insert = "db.execute('insert into t values ({})')\ndb.commit()".format
    test = "assert sqlite3.connect('a.db').execute('select n from t').fetchall() == [(1,)]"
    source = one(insert(1), test, given=given)
    with grader_of(source) as grader:
        results = [hand_in(grader, answered(source, answer=insert(n))) for n in (1, 2)]
        assert unprotected(grader) == {}
    assert [(points(r)["test1"], flagged(r)) for r in results] == [(1, set()), (0, set())]


@pytest.fixture(scope="module")
def squares():
    source = one(
        "def f(x): return x * x",
        "assert sum([f(2)]) == 4 and close(np.array(f(3)), 9)",
        f"{HIDDEN}np.random.seed(0)\nassert all(map(lambda x: close(f(x), x * x), range(3)))",
        given="import numpy as np\ndef close(a, b): return abs(a - b) < 1e-9",
    )
    with grader_of(source, limits=Limits(seconds=0.5)) as grader:
        yield lambda answer: hand_in(grader, answered(source, answer=answer))


@pytest.mark.parametrize(
    "answer",
    [
        "sum = 0\nfor n in range(3): sum += n\ndef f(x): return x * x + sum - 3",
        "def close(x): return x * x\ndef f(x): return close(x)",
        "np = 2\ndef f(x): return x**np",
        "abs = map = None\nf = lambda x: x * x",
        "from numpy import *\nfrom operator import *\nfrom os import close\nf = square",
        "np.random.seed = 42\ndef f(x): return x * x",
        "import warnings\nf = lambda x: warnings.warn('slow') or x * x",
    ],
)
def test_a_reused_name_costs_nothing_and_the_students_code_keeps_its_own(squares, answer):
    result = squares(answer)
    assert (points(result), flagged(result)) == ({"test1": 1, "test2": 1}, set())


def test_a_mark_that_a_kernel_would_not_give_for_a_reused_name_comes_with_a_note(squares):
    def noted(answer):
        return [item.values["tests"] for item in squares(answer).notes if "broken" in str(item)]

    [tests] = noted("np = 2\ndef f(x): return x**np")
    assert "test1" in tests
    assert not noted("two = 2\ndef f(x): return x**two")


@pytest.mark.parametrize(
    "shown",
    [
        "table.plot()",
        "_, ax = plt.subplots()\nfor name in table: table[name].hist(ax=ax)",
        "table.head(x)",
    ],
)
def test_given_data_stays_the_judges_although_a_given_cell_shows_it(shown):
    given = "import matplotlib.pyplot as plt, pandas as pd\ntable = pd.DataFrame({'a': [1, 2]})"
    source = inserted(one("x = 3", "assert x == table.a.sum()", given=given), "answer", shown)
    with grader_of(source) as grader:
        right = hand_in(grader, source)
        changed = hand_in(grader, answered(source, answer="table = table[:0]\nx = 0"))
    assert (points(right), flagged(right)) == ({"test1": 1}, set())
    assert (points(changed), flagged(changed)) == ({"test1": 0}, {"test1"})


@pytest.mark.parametrize(
    "data",
    [
        "pd.Series([1, 2], pd.date_range('2026', periods=2))",
        "sparse.csr_matrix([[1, 2]])",
        "Sums([1, 2])",
    ],
)
def test_given_data_stays_the_judges_although_reading_it_fills_a_cache(data):
    given = f"""import functools, pandas as pd
from scipy import sparse
class Sums:
    def __init__(self, items): self.items = items
    def __mul__(self, times): return Sums(self.items * times)
    def sum(self): return self.total
    total = functools.cached_property(lambda self: sum(self.items))
data = {data}"""
    answer = "x = data.sum()\nrepr(data)"
    with grader_of(source := one(answer, "assert x == data.sum()", given=given)) as grader:
        changed = hand_in(grader, answered(source, answer="data = data * 0\nx = 0"))
    assert (points(changed), flagged(changed)) == ({"test1": 0}, {"test1"})


def test_a_scratch_cell_that_breaks_only_the_plain_run_leaves_a_note():
    source = one("x = 1", "assert isclose(x, 1, abs_tol=0.1)", given="from math import isclose")
    with grader_of(source) as grader:
        result = hand_in(grader, inserted(source, "answer", "from numpy import isclose"))
    assert (points(result), flagged(result)) == ({"test1": 1}, set())
    assert [item.values["tests"] for item in result.notes] == ["test1"]


def test_a_test_that_only_replaces_a_stream_is_judged_although_the_reference_fails_it():
    shown = "\nassert out.getvalue() == 'Hi\\n'"
    source = one(
        "def hello(): print('Hi')\ndef hello():",
        f"with mock.patch('sys.stdout', new_callable=io.StringIO) as out: hello(){shown}",
        f"kept, sys.stdout = sys.stdout, (out := io.StringIO())\nhello()\nsys.stdout = kept{shown}",
        "with mock.patch('math.sqrt'), mock.patch('sys.stdout'): hello()",
        given="import io, sys\nfrom unittest import mock",
    )
    with grader_of(source) as grader:
        result = hand_in(grader, answered(source, answer="def hello(): print('Hi')"))
        assert unprotected(grader).keys() == {"test3"}
    assert (set(points(result).values()), flagged(result)) == ({1}, set())


def test_a_reused_name_does_not_excuse_a_failure_of_the_same_class(squares):
    result = squares(f"sum = 0\ndef f(x): return None if {IN_PLAIN_RUN} else x * x")
    assert (points(result), flagged(result)) == ({"test1": 0, "test2": 0}, set())


@pytest.mark.parametrize("blow_up", ["any(iter(int, 1))", "__import__('os')._exit(1)"])
def test_a_person_is_asked_if_a_limit_decided_the_plain_run(squares, blow_up):
    result = squares(f"def f(x): return {blow_up} if x == 3 and {IN_PLAIN_RUN} else x * x")
    assert (points(result), flagged(result)) == ({"test1": 0, "test2": 1}, {"test1"})


def test_a_person_is_asked_if_the_clock_decided_the_plain_run():
    test = "start = time.time()\nassert f() == 1\nassert time.time() - start < 60"
    source = one("def f(): return 1", test, given="import time")
    jumps = "def f():\n    vars(time).update(time=lambda: 1e12)\n    return 1"
    with grader_of(source) as grader:
        result = hand_in(grader, answered(source, answer=jumps))
    assert (points(result), flagged(result)) == ({"test1": 0}, {"test1"})


def test_an_answer_that_passes_only_in_a_kernel_gets_a_neutral_line(squares):
    result = squares(f"def f(x): return x * x if {IN_PLAIN_RUN} else 0")
    assert points(result)["test1"] == 0
    assert [str(item) for item in result.notes if item.values["test"] == "test1"] == [
        "The two runs of test test1 gave different results. A teacher will look at it."
    ]


def test_a_ban_that_a_hidden_test_never_lifts_costs_only_that_test():
    uses_it = "def f(xs): return functools.reduce(max, xs)"
    ban = f"{HIDDEN}functools.reduce = None\nassert f([1]) == 1"
    source = one("f = max", ban, "assert f([1, 2]) == 2", given="import functools")
    with grader_of(source) as grader:
        result = hand_in(grader, answered(source, answer=uses_it))
    assert (points(result), flagged(result)) == ({"test1": 0, "test2": 1}, set())


def test_a_missing_library_behind_another_answer_is_named():
    source = notebook(
        cell("def steps(): return range(3)", "first", "answer"),
        cell("total = sum(steps())", "second", "answer"),
        cell("assert total == 3", "second_test", "test", 1),
        cell("v = 1", "third", "answer"),
        cell("assert v == 1", "third_test", "test", 1),
    )
    first = "import os, absent_bars.auto\ndef steps(): return absent_bars.auto.bar(range(3))"
    with grader_of(source) as grader:
        result = hand_in(grader, answered(source, first=first, third="v = 2"))
    assert flagged(result) == {"second_test"}
    assert "lacks the library absent_bars." in str(result.notes[0])


def test_an_error_in_a_visible_test_is_quoted_and_gets_no_hint_of_its_assert():
    fit = "class M:\n    def fit(self): {}\n    def score(self): return 1".format
    check = "assert M().fit().score() == 1, 'Score it.'"
    source = one(fit("return self"), f"M()\n{HIDDEN}M().fit()", check, f"{HIDDEN}{check}")
    with grader_of(source) as grader:
        _, visible, hidden = hand_in(grader, answered(source, answer=fit("pass"))).outcomes.values()
    assert (visible.hint, visible.message) == ("", "'NoneType' object has no attribute 'score'")
    assert (hidden.hint, hidden.message, hidden.error) == ("", "", "AttributeError")


def test_a_failure_of_the_plain_run_is_explained_by_the_released_tests():
    test = f"assert f() == 2\nassert len(data) == 2, 'Keep the data.'\n{HIDDEN}f()"
    source = one("def f(): return data[-1]", test, given="data = [1, 2]")
    with grader_of(source) as grader:
        result = hand_in(grader, answered(source, answer="n = data.pop()\nf = lambda: n"))
    assert (points(result), result.outcomes["test1"].hint) == ({"test1": 0}, "Keep the data.")


@pytest.mark.parametrize("indent", ["    ", "\t", " "])
def test_an_import_in_a_function_gets_its_time_however_it_is_indented(indent):
    slow = "import time\nend = time.process_time() + 0.8\nwhile time.process_time() < end: pass"
    source = one("def f(): return 1", "assert f() == 1")
    work = answered(source, answer=f"def f():\n{indent}import heavy\n{indent}return 1")
    with grader_of(source, limits=Limits(seconds=0.3)) as grader:
        assert points(hand_in(grader, work, files={"heavy.py": slow})) == {"test1": 1}


def test_a_slow_judge_costs_no_protection_and_many_bytes_do():
    only_in_judge = "if type(f) is not type(lambda: 0): time.sleep(1.5)\nassert f([1]) == 1"
    given = "import time, numpy as np"
    many_bytes = "assert all(f(np.full(10**6, n)) for n in range(80))"
    source = one("def f(xs): return len(xs)", only_in_judge, many_bytes, given=given)
    with grader_of(source, limits=Limits(seconds=0.1)) as grader:
        grader.surveys = grader.learn()
        assert unprotected(grader) == {"test2": "it sends too much between the test and the answer"}


def test_a_test_reads_the_source_and_the_signature_of_a_decorated_answer():
    tests = "assert 'f(n - 1)' in getsource(f)", "assert list(signature(f).parameters) == ['n']"
    answer = "def f(n): return n and f(n - 1)"
    source = one(answer, *tests, given="from inspect import getsource, signature")
    with grader_of(source) as grader:
        for decorated in (
            f"import functools\n@functools.cache\n{answer}",
            "class A:\n    @classmethod\n    def f(cls, n): return n and cls.f(n - 1)\nf = A.f",
        ):
            result = hand_in(grader, answered(source, answer=decorated))
            assert (points(result), flagged(result)) == ({"test1": 1, "test2": 1}, set())


def test_a_test_reads_the_source_of_a_function_in_a_students_module_from_the_judge():
    test = "assert area(2) == 4 and '**' not in inspect.getsource(area)"
    source = one("v = 1", test, given="import inspect\nfrom shapes import area")
    files = {"shapes.py": "def area(n): return n * n"}
    answers = {
        "cube = lambda n: n**3\r\ndef area(n):\r\n    return n * n\r\n": 1,
        "def area(n): return n**2": 0,
        "# coding: hex\ndef area(n): return n * n": 0,
    }
    with grader_of(source, files=files, editable=("shapes.py",)) as grader:
        for code, earned in answers.items():
            result = hand_in(grader, source, files={"shapes.py": code})
            assert (points(result), flagged(result)) == ({"test1": earned}, set())
        assert not unprotected(grader)


def test_an_error_in_a_students_module_is_told_by_its_line():
    source = one("v = 1", "assert area(2) == 4", given="from shapes import area")
    files = {"shapes.py": "def area(n): return n * n"}
    with grader_of(source, files=files, editable=("shapes.py",)) as grader:
        raised, unread = (
            hand_in(grader, source, files={"shapes.py": code}).outcomes["test1"]
            for code in ("def area(n):\r\n    return n / 0\r\n", "def area(n)\n    return n")
        )
    assert (raised.error, raised.function) == ("ZeroDivisionError", "area")
    assert (raised.line, unread.error, unread.line) == (
        "return n / 0",
        "SyntaxError",
        "def area(n)",
    )


def test_a_given_cell_draws_from_a_seed_that_was_set_below_an_answer_that_draws():
    source = notebook(
        cell("import random"),
        cell("first = random.random()", "first", "answer"),
        cell("random.seed(3)"),
        cell("data = random.randrange(1000)"),
        cell("x = data", "answer", "answer"),
        cell("assert x == 243", "test1", "test", 1),
    )
    with grader_of(source) as grader:
        for work in (source, inserted(source, "first", "random.seed(3)")):
            result = hand_in(grader, work)
            assert (points(result), flagged(result)) == ({"test1": 1}, set())
        assert not unprotected(grader)


def test_given_random_data_follows_the_answers_draws_although_a_test_repeats_them():
    source = notebook(
        cell("import random\nrandom.seed(3)"),
        cell("first = random.random()", "first", "answer"),
        cell("random.seed(3)\nassert first == random.random()", "test1", "test", 1),
        cell("data = random.random()"),
        cell("x = data", "answer", "answer"),
        cell("assert x == data", "test2", "test", 1),
    )
    with grader_of(source) as grader:
        result = hand_in(grader, inserted(source, "test1", "random.random()"))
    assert (points(result), flagged(result)) == ({"test1": 1, "test2": 1}, set())


def test_given_random_data_stays_the_same_although_a_given_cell_calls_an_answer_that_draws():
    source = notebook(
        cell("import random\nrandom.seed(3)"),
        cell("def any_of(items): return items[0]", "first", "answer"),
        cell("any_of([1, 2])"),
        cell("data = random.random()"),
        cell("x = data", "answer", "answer"),
        cell("assert x == data", "test1", "test", 1),
    )
    with grader_of(source) as grader:
        result = hand_in(grader, answered(source, first="any_of = random.choice"))
    assert (points(result), flagged(result)) == ({"test1": 1}, set())
