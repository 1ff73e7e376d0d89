"""The convolution assignment tells right answers from wrong ones, here and in plain nbgrader."""

import ast
import gzip
import json
import re
import zipfile
from itertools import zip_longest
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest
from beginners import MISTAKES
from conv_answers import EARN_FULL_MARKS, FULL, LOSE_MARKS, RIGHT, depth, marks_without
from courses import RELEASED, ROOT, Course, answered, find, notes, outcomes, solved, text
from scipy.signal import correlate2d

from nbjudge.language import translate
from nbjudge.model.results import Outcome
from nbjudge.notebook.sanitise import clean_html
from nbjudge.reports.explanation import MEANINGS, explain

SOURCE = json.loads((ROOT / "source/conv/tasks.ipynb").read_text("utf-8"))
CASES = EARN_FULL_MARKS | LOSE_MARKS
# To keep the class small, each of these students makes one mistake in each task.
_BY_TASK = ([case for case in MISTAKES if MISTAKES[case].task == task] for task in RIGHT)
BEGINNERS = {f"b{n}": [*filter(None, cases)] for n, cases in enumerate(zip_longest(*_BY_TASK))}
with zipfile.ZipFile(ROOT / "tests/gradebook/format-1.zip") as stored:
    FIRST_RELEASE = json.loads(stored.read("release/conv/tasks.ipynb"))
SECOND_RELEASE = json.loads(
    gzip.decompress((ROOT / "tests/lesson/second-release.ipynb.gz").read_bytes())
)
# name: (the test, its task's answer, all that the feedback page says of it)
PAGES = {
    "unindented": (
        "depth_field",
        depth(field='"""The side."""\nreturn 1'),
        "'return' outside function return стоит вне функции. Ему нужен отступ.* return 1",
    ),
    "inside raise": (
        "depth_layers",
        depth(three="raise NotImplementedError(\n        conv2d(image, kernel))"),
        "^Результат возвращают через return",
    ),
    "unknown name": ("depth_values", depth("sied, 7"), "name 'sied' is not defined В этом месте"),
    "prediction": (
        "depth_reach",
        depth() + "third_field = 9",
        "^Сторона рецептивного поля предсказана неверно. Вы написали: third_field = 9$",
    ),
    "input above main": (
        "program_output",
        "h, w = map(int, input().split())" + RIGHT["program"],
        "^Эта строка читает ввод, но стоит вне функции.* h, w =",
    ),
    "join": (
        "program_output",
        RIGHT["program"].replace("*row", "' '.join(row)"),
        "expected str instance.* join соединяет только текст",
    ),
}


def student(case):
    return f"s{list(CASES).index(case)}"


def styles(html):
    return set(re.findall(r'[";] ?([a-z-]+):', html))


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    course = Course.conv(tmp_path_factory.mktemp("conv"))
    for case, (task, answer, *_) in CASES.items():
        course.submit(student(case), solved(**{task: answer}))
    for name, cases in BEGINNERS.items():
        course.submit(name, solved(**{MISTAKES[c].task: MISTAKES[c].answer for c in cases}))
    for name, (test, answer, _) in PAGES.items():
        course.submit(name, solved(**{test.partition("_")[0]: answer}))
    course.submit("second right", answered(SECOND_RELEASE, **RIGHT))
    course.submit("untouched", RELEASED)
    course.submit("earlier untouched", FIRST_RELEASE)
    # The helpers import sys, so an answer may have done without.
    unimported = CASES["sys.stdin"][1].replace("import sys", "")
    course.submit("earlier right", answered(FIRST_RELEASE, **RIGHT | {"program": unimported}))
    course.submit("earlier half", answered(FIRST_RELEASE, **RIGHT | {"depth": depth("None, 7")}))
    course.grade("-j", 1)
    return SimpleNamespace(grades=course.grades(), results=course.results())


@pytest.mark.parametrize("case", EARN_FULL_MARKS)
def test_a_right_answer_earns_full_marks_with_no_warning(graded, case):
    assert graded.grades[student(case)] == FULL
    assert notes(graded.results[student(case)]) == {}


@pytest.mark.parametrize("case", LOSE_MARKS)
def test_a_mistake_costs_its_own_tests_and_gets_its_hint(graded, case):
    task, _, tests, hint = LOSE_MARKS[case]
    assert graded.grades[student(case)] == marks_without(task, tests)
    first = outcomes(graded.results[student(case)])[f"{task}_{tests.split()[0]}"]
    assert first["verdict"] == "wrong"
    assert hint in first["hint"]


@pytest.mark.parametrize("case", MISTAKES)
def test_a_beginners_mistake_loses_its_test_with_the_hint_that_the_notebook_gave(graded, case):
    [name], mistake = (name for name in BEGINNERS if case in BEGINNERS[name]), MISTAKES[case]
    outcome = outcomes(graded.results[name])[mistake.test]
    assert outcome["points"] == 0
    assert outcome.get("hidden", False) == bool(mistake.later)
    if outcome["verdict"] == "wrong":
        assert (mistake.later or mistake.says) in outcome["hint"]


def test_a_visible_failure_gives_the_feedback_page_its_comparison(graded):
    outcome = outcomes(graded.results[student("stride ignored")])["padding_function"]
    assert outcome["message"].split("\n") == [
        outcome["hint"],
        *("n: 11", "k: 4", "p: 3", "s: 2"),
        "Получилось: (14, 8)",
        "Нужно: (7, 4)",
    ]
    drawn = outcomes(graded.results[student("abs of the map")])["edge_function"]["html"]
    assert styles(clean_html(drawn)) >= styles(drawn) > {"border"}


@pytest.mark.parametrize("name", ["untouched", "earlier untouched"])
def test_untouched_work_is_not_answered(graded, name):
    found = outcomes(graded.results[name])
    assert found == {name: {"verdict": "not answered", "points": 0} for name in FULL}


def test_a_notebook_from_the_first_release_is_graded_right_with_no_flag(graded):
    assert graded.grades["earlier right"] == FULL
    assert graded.grades["earlier half"] == marks_without("depth", "values")
    assert not any(notes(graded.results["earlier right"]).values())


def test_a_notebook_from_the_second_release_is_graded_right_with_no_flag(graded):
    assert graded.grades["second right"] == FULL
    assert not any(notes(graded.results["second right"]).values())


@pytest.mark.parametrize("name", PAGES)
def test_the_feedback_says_what_is_certain_in_plain_words(graded, name):
    test, _, said = PAGES[name]
    outcome = msgspec.convert(outcomes(graded.results[name])[test], Outcome)
    assert re.search(said, " ".join([*explain(outcome, "ru"), outcome.line]))


def test_the_notebook_explains_an_error_as_the_feedback_page_does():
    names = {}
    exec(text(find(SOURCE, "helpers")), names)
    expected = [(pattern, translate(words, "ru")) for pattern, words in MEANINGS.items()]
    assert list(names["_MEANINGS"].items()) == expected


def test_one_right_prediction_of_task_3_earns_one_point_of_two(graded):
    for case in ("field 9", "side 3"):
        marks = graded.grades[student(case)]
        assert marks["depth_values"] + marks["depth_reach"] == 1


def test_every_assert_has_a_russian_hint():
    trees = [ast.parse(text(find(SOURCE, name))) for name in ("helpers", *FULL)]
    asserts = [node for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Assert)]
    assert len(asserts) > len(FULL)
    assert all(re.search("[а-я]{3}", node.msg.value) for node in asserts)


def test_the_reference_agrees_with_scipy():
    names = {}
    for name in ("setup", "helpers", "edge", "depth", "program"):
        exec(text(find(SOURCE, name)), names)
    rng = np.random.default_rng(1)
    for _ in range(25):
        image, kernel = rng.integers(-9, 10, rng.integers(7, 14, 2)), rng.integers(-9, 10, (3, 3))
        edges = correlate2d(image, [[-1, -1], [1, 1]], "valid")
        assert np.array_equal(names["horizontal_edges"](image), edges)
        deep = image
        for _ in range(3):
            deep = correlate2d(deep, kernel, "valid")
        assert np.array_equal(names["three_layers"](image, kernel), deep)
        rows = [image.shape, *image, *kernel[:2, :2]]
        printed = names["run_program"](
            names["main"], "\n".join(" ".join(map(str, r)) for r in rows)
        )
        assert np.array_equal(
            np.loadtxt(printed.splitlines()), correlate2d(image, kernel[:2, :2], "valid")
        )


def test_plain_nbgrader_gives_the_same_marks_and_shows_the_comparison(tmp_path):
    course = Course(tmp_path, "conv")
    course.author(SOURCE)
    course.nbgrader("generate_assignment", "conv")
    released = course.read("release")
    right = RIGHT | {"program": CASES["open(0) and main() at the foot"][1]}
    slips = [LOSE_MARKS[case] for case in ("abs of the map", "field 9", "a prompt")]
    course.submit("right", answered(released, **right))
    course.submit("wrong", answered(released, **{task: answer for task, answer, *_ in slips}))
    course.nbgrader("autograde", "conv")
    lost = ("edge_function", "padding_values", "padding_function", "depth_reach", "program_output")
    assert course.grades() == {"right": FULL, "wrong": FULL | dict.fromkeys(lost, 0)}

    assert not any(find(course.read("autograded", "right"), test)["outputs"] for test in FULL)
    shown, error = find(course.read("autograded", "wrong"), "edge_function")["outputs"]
    for words in ("потеряны минусы", "image", "Получилось", "Нужно", "-0.5"):
        assert words in error["evalue"] and words in "".join(shown["data"]["text/html"])
