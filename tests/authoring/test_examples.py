"""The examples of `new` and the recipes in the docs tell right answers from wrong ones."""

import json
import os
import re
import time
from types import SimpleNamespace

import numpy as np
import pytest
from courses import ROOT, Course, answered, cell, notebook, outcomes, text, write
from jupyter_client.manager import start_new_kernel
from warm import warm_workers  # noqa: F401

from nbjudge.authoring import scaffold
from nbjudge.cli.start import Example
from nbjudge.notebook.template import answers

WRONG_EXAMPLES = {
    "seconds": "seconds = 3600",
    "spread": "def spread(numbers):\n    return numbers[-1] - numbers[0]",
    "program": "def main():\n    print(7)",
    "middle": "unchanged = 'a)'",
    "totals": "def totals(s):\n    return s.groupby('city', as_index=False).max()",
    "average": "class Average:\n    def add(self, n): pass\n    def value(self): return 4.5",
    "classifier": "class Zero:\n    def predict(self, X): return [0] * len(X)\nmodel = Zero()",
    "squares": "def draw_squares(n):\n    ax = plt.subplots()[1]\n    ax.plot(n, n)\n    return ax",
}
WRONG_RECIPES = {
    "numbers": "def softmax(s):\n    return np.exp(s) / np.exp(s).sum()",
    "a_dataframe": "def clean(t):\n    t.dropna(inplace=True)\n    return t.reset_index(drop=True)",
    "a_class": "class Stack(list):\n    def push(self, item): self.insert(0, item)",
    "a_model_on_hidden_data": (
        "def predict(rows):\n    return np.loadtxt('hidden/test.csv', delimiter=',')[:, 2]"
    ),
    "a_plot": "def bars(c):\n    ax = plt.subplots()[1]\n    ax.bar([0, 1], [3, 5])\n    return ax",
    "multiple_choice": "primes = 'ABC'",
    "a_ban": "def largest(numbers):\n    return max(numbers)",
    "a_ban_by_patching": "def mean(numbers):\n    return np.mean(numbers)",
    "a_limit_on_time": "def has_repeat(items):\n    __import__('time').sleep(2.1)",
}
WRONG_MODULES = {
    "layers.py": "def relu(x):\n    return abs(x)",
    "net/losses.py": "def squared_error(predicted, true):\n    return 2.5",
}
RECIPES = (ROOT / "docs/recipes.md").read_text("utf-8").partition("\n## Helpers")[0]


def recipe_cells():
    for section in RECIPES.split("\n## ")[1:]:
        name = section.partition("\n")[0].lower().replace(" ", "_")
        answer, *setup, test = re.findall(r"```python\n(.*?)```", section, re.S)
        yield cell(setup[0], name, "locked") if setup else cell(answer, name, "answer")
        yield cell(test, f"{name}_test", "test", 1)


def recipe_module():
    return re.search(r"## A module\n.*?```python\n(.*?)```", RECIPES, re.S)[1]


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    """One assignment of two notebooks, so that its workers start once."""
    course = Course(tmp_path_factory.mktemp("examples"), "hw")
    course.nbjudge("new", "hw", "--language", "ru", *(f"-e{kind}" for kind in Example))
    recipes = list(recipe_cells())
    preamble = scaffold.preamble(map(text, recipes), "en")
    given = [cell(code, name, "locked") for name, code in preamble.items()]
    course.author(notebook(*given, *recipes), "recipes.ipynb")
    course.author(recipe_module(), "net/losses.py")
    course.released = course.nbjudge("release", "hw").stdout
    for name, wrong in (("tasks.ipynb", WRONG_EXAMPLES), ("recipes.ipynb", WRONG_RECIPES)):
        blank, right = course.read("release", name=name), answers(course.read("source", name=name))
        right = {k: v.replace('unchanged = "B"', 'unchanged = " b)"') for k, v in right.items()}
        course.submit("right", answered(blank, **right), name)
        course.submit("wrong", answered(blank, **wrong), name)
    for path, wrong in WRONG_MODULES.items():
        course.submit("right", course.path("source", name=path).read_bytes(), path)
        course.submit("wrong", wrong, path)
    course.grade("-j", 1, expect=1)
    return course


def test_right_answers_pass_and_wrong_ones_earn_nothing(course):
    right, wrong = (outcomes(course.results()[student]) for student in ("right", "wrong"))
    assert len(right) == len(WRONG_EXAMPLES) + len(WRONG_RECIPES) + len(WRONG_MODULES)
    assert [name for name, outcome in right.items() if outcome["verdict"] != "passed"] == []
    assert [name for name, outcome in wrong.items() if outcome.get("points")] == []


def test_only_the_ban_by_patching_is_unprotected(course):
    [line] = re.findall(".* is unprotected", course.released)
    assert "a_ban_by_patching_test" in line
    assert "read by tests alone: hidden/test.csv" in course.released


def test_a_student_is_told_their_accuracy_and_what_their_answer_gave(course):
    wrong = outcomes(course.results()["wrong"])
    assert re.search(r"на скрытых объектах: [45]\d%", str(wrong["classifier_accuracy"]["told"]))
    assert "Получилось: [1 2 3]\n  Нужно: [1, 4, 9]" in wrong["squares_plot"]["message"]


@pytest.fixture(scope="module")
def helpers():
    names = {}
    exec("\n".join(scaffold.preamble(["same, choice"], "en").values()), names)
    return names


@pytest.mark.parametrize(
    ("answer", "expected", "options", "is_same"),
    [
        ((1, 2.0), np.array([1, 2]), {}, True),
        ([1], 1, {}, False),
        ([[1], [1, 2]], [1, 2], {}, False),
        ("1", 1, {}, False),
        (10**12 + 1, 10**12, {}, False),
        (1e12 + 1e-3, 1e12, {}, True),
        (np.float32(12345.678), 12345.678, {}, True),
        (np.float32(12346), 12345.678, {}, False),
        ([np.nan, np.inf], [np.nan, np.inf], {}, True),
        (np.nan, 1, {}, False),
        (1, np.nan, {}, False),
        (101, 100, {"rel": 0.02}, True),
        (2e-9, 1e-9, {"rel": 0.02}, False),
        (1.4, 1, {"within": 0.5}, True),
    ],
)
def test_same(helpers, answer, expected, options, is_same):
    assert helpers["same"](answer, expected, **options) is is_same


def test_a_choice_is_its_letters_however_they_are_typed(helpers):
    typed = ["B", "b)", " (b) ", "b.", "В", "b) a median", ["b"]]
    assert set(map(helpers["choice"], typed)) == {"B"}
    assert set(map(helpers["choice"], ["c, a", "AC", ("C", "a"), "a) one, c) two"])) == {"AC"}


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("return max(numbers) - min(numbers)", "✓ Spread"),
        ("raise NotImplementedError()", "○ Spread: not solved yet."),
        ("n = 5\n    raise NotImplementedError()", "✗ Spread: delete the line raise"),
        ("return 5", "The result differs.\n  Given: [9, -4, 1]\n  Got: 5\n  Wanted: 13"),
        ("raise NotImplementedError(max(numbers))", "✗ Spread: Remove raise"),
        ("return ' '.join(numbers)", "✗ Spread: join takes only text."),
        ("return numbers[3]", "IndexError: list index out of range\n    return numbers[3]"),
        ("raise KeyboardInterrupt", "■ Spread: stopped"),
    ],
)
def test_in_the_editor_a_check_says_what_happened_and_raises_nothing(body, said, editor):
    editor.run(f"def spread(numbers):\n    {body}")
    assert said in editor.run(editor.cells["spread_function"])


@pytest.fixture(scope="module")
def editor(tmp_path_factory):
    """A kernel that has run the notebook of `new` as far as its helpers."""
    files = scaffold.assignment_files("hw", "en", ["function", "module"])
    cells = json.loads(files["tasks.ipynb"])["cells"]
    cells = {each["id"]: text(each).partition("### BEGIN HIDDEN")[0] for each in cells}
    folder = tmp_path_factory.mktemp("editor")
    manager, client = start_new_kernel(startup_timeout=120, cwd=folder)

    def run(code):
        said = []

        def keep(message):
            content = message["content"]
            said.append(content.get("text") or content.get("data", {}).get("text/plain", ""))

        client.execute_interactive(code, output_hook=keep, stop_on_error=False, timeout=60)
        return "".join(said)

    run(cells["setup"])
    run(cells["helpers"])
    yield SimpleNamespace(run=run, cells=cells, folder=folder)
    client.stop_channels()
    manager.shutdown_kernel(now=True)


def test_a_broken_answer_loses_its_tick(editor):
    editor.run(editor.cells["spread"])
    assert editor.run(editor.cells["spread_function"]).startswith("✓")
    said = editor.run("def spread(numbers):\n    pass\nreturn 1")
    assert "Indent it" in said and "○ Spread: the answer may have changed" in said
    assert "○ Spread" in editor.run(editor.cells["summary"])
    assert "the cell that sets spread did not run" in editor.run(editor.cells["spread_function"])


def test_a_broken_module_loses_its_tick(editor):
    path = write(editor.folder / "layers.py", "def relu(x):\n    return x * (x > 0)")
    editor.run(editor.cells["layers-import"])
    assert "✓" in editor.run(editor.cells["relu"])
    for later, code in enumerate(["return x * (x > 0", "return x[9]"], 1):
        write(path, f"def relu(x):\n    {code}")
        os.utime(path, (time.time() + 10 * later,) * 2)
        said = editor.run(editor.cells["relu"])
        assert "✓" not in said and "✗" in said and code in said
