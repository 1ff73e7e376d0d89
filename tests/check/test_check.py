"""A student's own check tells the truth about the visible tests, and about damage."""

import copy
import json
import re
import subprocess
import sys
import zipfile

import pytest
from conv_answers import LOSE_MARKS, RIGHT, depth, edge, padding
from courses import (
    RELEASED,
    ROOT,
    answered,
    cell,
    find,
    index_of,
    inserted,
    notebook,
    run,
    solved,
    text,
    write,
)
from nbformat import from_dict
from nbgrader.utils import compute_checksum

from nbjudge.check.report import lines
from nbjudge.check.run import check
from nbjudge.errors import CannotRun

STUB = "def double(x):\n    # YOUR CODE HERE\n    raise NotImplementedError()"
DOUBLE = "def double(x):\n    return 2 * x"


@pytest.fixture
def checked(tmp_path):
    """Whether the notebook is ready, and what the student is told."""

    def outcome(document):
        found = check(write(tmp_path / "tasks.ipynb", document))
        return found.is_ready(), "\n".join(lines(found))

    return outcome


def signs(told):
    """One for each task, in order."""
    return "".join(re.findall(r"(?m)^[✓✗○•]", told))


def stock(*cells):
    """As plain nbgrader releases it: with checksums, and nothing of ours."""
    for each in cells:
        if "nbgrader" in each["metadata"]:
            each["metadata"]["nbgrader"]["checksum"] = compute_checksum(from_dict(each))
    return notebook(*cells)


def doubling(test="assert double(2) == 4, 'Twice two is four.'", *more):
    return stock(cell(STUB, "double", "answer"), cell(test, "double_test", "test", 1), *more)


def test_required_tasks_suffice_and_the_file_is_left_alone(tmp_path):
    path = write(tmp_path / "Копия tasks.ipynb", solved(program=text(find(RELEASED, "program"))))
    before = path.read_bytes()
    told = run(tmp_path, "nbjudge", "check", path.name).stdout
    assert signs(told) == "✓✓✓○"
    assert "Задача 2. Рамка" in told
    assert not any(name in told for name in RIGHT)
    assert "впереди скрытые тесты" in told
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_bytes() == before


def test_untouched_work_exits_1_without_loading_nbgrader():
    command = [sys.executable, "-X", "importtime", "-m", "nbjudge", "check", "tasks.ipynb"]
    done = subprocess.run(command, cwd=ROOT / "release/conv", capture_output=True, text=True)
    assert done.returncode == 1
    assert signs(done.stdout) == "○○○○"
    assert "msgspec" in done.stderr
    assert not re.search(r"\| +(nbgrader|nbformat|pyseccomp|py_landlock)\b", done.stderr)


def test_each_mistake_gets_its_own_words_and_hides_no_other_task(checked):
    ready, told = checked(
        solved(
            edge=edge(body="return conv2d(picture, edge_kernel)"),
            padding=LOSE_MARKS["pair swapped"][1],
            depth=depth(field="raise NotImplementedError()"),
        )
    )
    assert not ready
    assert signs(told) == "✗✗○✓"
    assert "NameError: name 'picture' is not defined" in told
    assert re.search(r"horizontal_edges.*\n +return conv2d\(picture, edge_kernel\)", told)
    assert "перепутаны" in told
    assert "ответа пока нет" in told
    assert "Удалите" not in told


def test_a_leftover_raise_is_named(checked):
    ready, told = checked(solved(program=RIGHT["program"] + "    raise NotImplementedError()"))
    assert signs(told) == "✓✓✓✗"
    assert re.search(r"Удалите строку.* main.*\n +raise NotImplementedError\(\)", told)
    document = answered(doubling("# hidden"), double=f"{STUB}\n    return 2 * x")
    ready, told = checked(document)
    assert (ready, signs(told)) == (False, "✗")
    assert "Delete the line" in told


def test_what_came_out_is_shown_beside_what_was_wanted(checked):
    test = "got = double(3)\nassert got == 6, f'Not twice three.\\nGot: {got}\\nWanted: 6'"
    _, told = checked(answered(doubling(test), double="def double(x):\n    return x * x"))
    assert re.search(r"Not twice three.\n +Got: 9\n +Wanted: 6\n", told)


def test_code_in_a_markdown_cell_is_pointed_out(checked):
    ready, told = checked(inserted(doubling(), "double", cell(DOUBLE, kind="markdown")))
    assert not ready
    assert "seems to be in a text cell" in told
    assert "damaged" not in told


def test_a_notebook_released_by_the_first_version_is_checked(checked):
    with zipfile.ZipFile(ROOT / "tests/gradebook/format-1.zip") as stored:
        released = json.loads(stored.read("release/conv/tasks.ipynb"))
    ready, told = checked(answered(released, edge=edge(), padding=LOSE_MARKS["pair swapped"][1]))
    assert (ready, signs(told)) == (False, "✓✗○○")
    assert "Задача 2. Рамка" in told and "Числа перепутаны" in told


def test_a_hang_meets_the_courses_limit_and_a_crash_costs_one_task(checked):
    crash = padding(body="import os; os._exit(0)")
    work = solved(edge=edge(body="while True: pass"), padding=crash)
    work["metadata"]["nbjudge"]["limits"]["seconds"] = 0.5
    ready, told = checked(work)
    assert not ready
    assert signs(told) == "✗✗✓✓"
    assert re.search(r"за 0[.,]5 с", told) and "цикл" in told
    assert re.search(r"horizontal_edges.*\n +while True: pass", told)


def test_a_cell_that_hangs_or_cannot_be_read_is_told_of_in_plain_words(checked):
    work = solved(edge=f"while True: pass\n{edge()}", depth=depth(field="return (1"))
    work = inserted(work, "padding", "while 1: pass", "print(2", "import os; os._exit(0)")
    work["metadata"]["nbjudge"]["limits"]["seconds"] = 0.5
    _, told = checked(work)
    assert signs(told) == "✗✓✗✓"
    assert re.search(r"`while 1: pass`:\n +Ячейка не завершилась за отведённое время", told)
    assert re.search(r"`print\(2`:\n.*\n +(Скобка открыта|Python не смог прочитать)", told)
    assert told.count("return (1") == 1
    assert "OutOfTime" not in told and "<" not in told and "The c" not in told


def test_a_deleted_or_edited_test_still_runs_and_is_named(checked):
    work = solved(padding=LOSE_MARKS["pair swapped"][1], edge=LOSE_MARKS["np.rot90"][1])
    del work["cells"][index_of(work, "padding_function")]
    for test in ("edge_values", "edge_function"):
        find(work, test)["source"] = "pass"
    ready, told = checked(work)
    assert not ready
    assert signs(told) == "✗✗✓✓"
    damage = told.partition("повреждён")[2]
    assert all(words in damage for words in ("«Задача 2. Рамка", "«Задача 1.", "скачайте"))


def test_cells_without_metadata_are_found_and_a_scratch_error_is_only_mentioned(checked):
    work = inserted(solved(), "edge", "print(1 / 0)")
    for each in work["cells"]:
        each["metadata"] = {}
    ready, told = checked(work)
    assert ready
    assert "`print(1 / 0)`" in told and "ZeroDivisionError" in told


@pytest.mark.parametrize("ours", [None, {"released_cells": [1]}, "text"])
def test_without_our_metadata_the_cells_own_is_used(checked, ours):
    work = solved(padding=LOSE_MARKS["pair swapped"][1], program=text(find(RELEASED, "program")))
    work["metadata"] = {"nbjudge": ours} if ours else {}
    _, told = checked(work)
    assert signs(told) == "✓✗✓○"
    assert "Осталось доделать: «Задача 2. Рамка»." in told


def test_with_no_trace_of_tasks_nothing_passes(tmp_path):
    work = copy.deepcopy(RELEASED)
    for each in (work, *work["cells"]):
        each["metadata"] = {}
    write(tmp_path / "tasks.ipynb", work)
    assert "скачайте его заново" in run(tmp_path, "nbjudge", "check", "tasks.ipynb", expect=2).text


@pytest.mark.parametrize("content", ["", '{"cells": [', "<html>"])
def test_an_unreadable_file_is_named(checked, content):
    with pytest.raises(CannotRun, match="tasks.ipynb is"):
        checked(content)


def test_a_stock_notebook_is_checked_beside_its_files(checked, tmp_path):
    write(tmp_path / "factor.txt", "2")
    answer = "def double(x):\n    return x * int(open('factor.txt').read())"
    assert checked(answered(doubling(), double=answer))[0]
    ready, told = checked(answered(doubling(), double="def double(x):\n    return x"))
    assert not ready
    assert "Twice two is four." in told


def test_a_stock_notebook_with_an_edited_or_deleted_test_does_not_pass(checked):
    ready, told = checked(answered(doubling(), double=DOUBLE, double_test="pass"))
    assert not ready
    assert "“Task 1 · Test 1” was changed" in told
    second = cell(STUB.replace("double", "half"), "half", "answer")
    ready, told = checked(answered(doubling("assert double(2) == 4", second), double=DOUBLE))
    assert not ready
    assert "has no test" in told


def test_a_test_that_is_all_hidden_is_not_called_passed(checked):
    document = doubling('"""Hidden tests follow."""')
    assert signs(checked(document)[1]) == "○"
    ready, told = checked(answered(document, double="def double(x:"))
    assert not ready
    assert "SyntaxError" in told
    ready, told = checked(answered(document, double=DOUBLE))
    assert ready
    assert "all its tests are hidden" in told


def test_a_manually_marked_answer_is_shown_as_answered_or_not(checked):
    essay = cell("YOUR ANSWER HERE", "essay", "manual", 2, kind="markdown")
    document = answered(doubling("assert double(2) == 4", essay), double=DOUBLE)
    ready, told = checked(document)
    assert (ready, signs(told)) == (False, "✓○")
    ready, told = checked(answered(document, essay="Because."))
    assert ready
    assert "Task 2: answered; a teacher will mark it" in told
