"""Titles come from the notebook's own words, never from a cell's id."""

import pytest

from nbjudge.model.assignment import Cell, Notebook, Role
from nbjudge.model.notes import note
from nbjudge.notebook import outline


def text(source):
    return Cell(source, "markdown", Role.OPEN, source, source)


def answer(name):
    return Cell(name, "code", Role.ANSWER, "", "", name, task=name, defines=("area", "helper"))


def check(name, released="pass", task="a"):
    return Cell(name, "code", Role.TEST, f"{released}\nhelper()", released, name, 1, task=task)


@pytest.mark.parametrize(
    ("first", "second", "titles"),
    [
        ("# Quiz\n## Part\n### *One* (2 points)", "Two\n---", ["One", "Two"]),
        ("# Quiz", "```\n# a comment\n```", ["Task 1", "Task 2"]),
        ("# Problem 1", "# Problem 2", ["Problem 1", "Problem 2"]),
        ("## Areas (2D)", "No heading.", ["Areas (2D), part 1", "Areas (2D), part 2"]),
        ("## Sums\n### Solution", "## Means\n### Solution", ["Sums: Solution", "Means: Solution"]),
        ("**Exercise 1.** Add.", "**Exercise 2 [3 pts]:** Go.", ["Exercise 1", "Exercise 2"]),
        ("## Sums\n\n**Write** it.", "<h2 align=center>A &amp; B</h2>", ["Sums", "A & B"]),
        ("## Norm $a_1 * b_1 * c$", "## `f(x)`", ["Norm $a_1 * b_1 * c$", "f(x)"]),
    ],
)
def test_a_task_takes_the_heading_above_it(first, second, titles):
    cells = (text(first), answer("a"), check("t"), text(second), answer("b"))
    assert list(outline.of(Notebook("nb", cells)).tasks.values()) == titles


def test_a_test_takes_its_own_words_or_else_its_number_and_the_names_in_its_visible_part():
    cells = (
        *(text("# Quiz\n## Areas"), answer("a")),
        check("t1", '# Folded\n# @title Squares { display-mode: "form" }\narea(1)'),
        check("t2", '"""Checks circles."""\narea(1)'),
        *(text("### Edge cases"), check("t3")),
        check("t4", "# YOUR TESTS\narea(1)"),
        check("t5"),
        answer("b"),
    )
    found = outline.of(Notebook("nb", cells))
    titles = ["Squares", "Checks circles", "Edge cases", "Test 4: area", "Test 5"]
    assert (found.title, list(found.tests.values())) == ("Quiz", titles)
    assert found.tasks["b"] == "Areas, part 2"


def test_a_note_names_cells_by_their_titles_in_the_notebooks_language():
    setup = Cell("s", "code", Role.LOCKED, "import numpy\nx", "import numpy\nx", "cell-3f9a")
    found = outline.of(Notebook("nb", (setup, answer("a"), check("t")), language="ru"))
    said = found.say(note("{cells}", cells="cell-3f9a, a, t"))
    assert said == "«import numpy», «Задача 1», «Задача 1 · Проверка 1»"
