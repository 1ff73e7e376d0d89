"""`audit` finds the wrong solutions that weak tests let through, and none under strong tests."""

import ast
import re

import pytest
from courses import Course, cell, notebook

from nbjudge.authoring import tape
from nbjudge.authoring.audit import solution_lines
from nbjudge.authoring.mutants import mutants

EVERY_LINE = range(100)


def solution(head, *body):
    lines = ["### BEGIN SOLUTION", *body, "### END SOLUTION"]
    return "\n    ".join([head, *lines])


def files(course):
    return {path: path.read_bytes() for path in course.root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("code", "expected"),
    [
        ("a * b + c", ["a + b + c", "a * b - c"]),
        ("a < b", ["a <= b", "a > b"]),
        ("x += y", ["x -= y"]),
        (
            "x = 'я', 3  # three",
            ["x = 'я', 4  # three", "x = 'я', 2  # three", "x = '', 3  # three"],
        ),
        ("f(a, b, k=c)", ["f(b, a, k=c)", "f(a, k=c)", "f(a, b)"]),
        ("range(n)", ["range(n + 1)", "range(n - 1)", "range(1, n)"]),
        ("x[:n]", ["x[:n + 1]", "x[:n - 1]"]),
        ("max(a, b)", ["min(a, b)", "max(a)"]),
        ("%time f()\nnot a", ["%time f()\na"]),
        ("'A docstring.'\nraise ValueError('text')", []),
        ("def broken(:", []),
    ],
)
def test_each_mutant_differs_in_one_place(code, expected):
    assert sorted(mutants(code, EVERY_LINE)) == sorted(expected)


def test_a_change_keeps_the_order_of_operations():
    (changed,) = [code for code in mutants("a - b * c", EVERY_LINE) if "*" not in code]
    assert ast.unparse(ast.parse(changed)) == "a - (b + c)"


def test_only_solution_regions_are_changed():
    source = "a = not x\n### BEGIN SOLUTION\nb = not y\n### END SOLUTION\nc = not z"
    lines = solution_lines(source, "BEGIN SOLUTION", "END SOLUTION")
    assert mutants(source, lines) == [source.replace("not y", "y")]
    assert solution_lines("a\nb", "BEGIN SOLUTION", "END SOLUTION") == {1, 2}


def test_a_replay_repeats_results_printing_errors_and_changed_arguments(capsys):
    def tidy(items):
        print(1 / len(items))
        items.sort()

    recorded = tape.recording("tidy", tidy)
    recorded([2, 1])
    with pytest.raises(ZeroDivisionError):
        recorded([])
    replayed, items = tape.playing(tape.TAKES.pop("tidy")), [2, 1]
    replayed(items)
    assert (items, capsys.readouterr().out) == ([1, 2], "0.5\n" * 2)
    with pytest.raises(ZeroDivisionError):
        replayed([])


def test_weak_tests_of_a_stock_course_are_shown_and_nothing_changes(tmp_path):
    course = Course(tmp_path, "hw")
    course.author(
        notebook(
            cell(solution("def square(x):", "return x * x"), "square", "answer"),
            cell("two = 2\nassert square(two) == 4", "square_test", "test", 1),
            # One mutant of this never ends, and its test needs a name from the test above.
            cell(solution("def down(n):", "while n: n -= 1", "return n"), "down", "answer"),
            cell("assert down(two) == 0", "down_test", "test", 1),
        )
    )
    before = files(course)
    told = course.nbjudge("audit", expect=1).stdout
    assert "hw/tasks.ipynb, cell square:" in told
    assert re.findall(r"(?m)^  \+ {4}(?!# Computes)(.*)", told) == [
        "return x + x",
        "# square(2) -> 4",
        "while n: n -= 2",
        "# down(2) -> 0",
    ]
    assert files(course) == before


def test_a_failing_reference_is_refused_rather_than_called_safe(tmp_path):
    course = Course(tmp_path, "hw")
    course.author(notebook(cell("x = 1", "x", "answer"), cell("assert x == 5", "x_is", "test", 1)))
    assert "cell x_is: the reference answer earns 0" in course.nbjudge("audit", expect=2).text


@pytest.mark.slow
def test_no_wrong_solution_of_conv_passes_thanks_to_its_hidden_tests(tmp_path):
    course = Course.conv(tmp_path)
    told = course.nbjudge("audit", "conv").stdout
    assert re.match(r"conv: 0 of 1\d\d changed copies .* full marks\.\n$", told)

    source = course.read("source")
    for each in source["cells"]:
        each["source"] = "".join(each["source"]).partition("### BEGIN HIDDEN TESTS")[0]
    course.author(source)
    told = course.nbjudge("audit", "conv", expect=1).stdout
    assert told.count("only repeats the visible examples") == 5
    assert "+third_field = 8" in told
    # Whatever else is wrong with a function, a student learns of it before handing in.
    changed = re.findall(r"(?m)^  \+(?! *#)(.*)", told)
    assert [line for line in changed if not re.match(r"(third|side)_\w+ = ", line)] == []
