"""A student's own check of an assignment with modules."""

import pytest
from authored import generate, hidden
from courses import cell, run, write
from with_modules import RIGHT_LAYERS, RIGHT_LOSS, layers


@pytest.fixture
def folder(tmp_path):
    course = layers(tmp_path, more=[cell(hidden("assert double(3) == 6"), "more", "test", 1)])
    generate(course)
    return course.path("release").parent


def check(folder, expect):
    return run(folder, "nbjudge", "check", "tasks.ipynb", expect=expect, env=None).text


def test_finished_modules_pass_and_the_student_is_told_to_hand_them_in(folder):
    write(folder / "net/layers.py", RIGHT_LAYERS)
    write(folder / "loss.py", RIGHT_LOSS)
    assert "Hand in loss.py, net/layers.py with the notebook." in check(folder, 0)


def test_a_stub_is_no_answer_and_an_error_shows_the_modules_line(folder):
    write(folder / "loss.py", "def loss(a, b):\n    return a[b]")
    told = check(folder, 1)
    assert "○ Layers, part 1: no answer yet" in told
    assert "return a[b]" in told
    assert "answered" not in told


def test_a_missing_module_is_named(folder):
    (folder / "loss.py").rename(folder / "loss (1).py")
    assert "The notebook's folder lacks loss.py" in check(folder, 2)
