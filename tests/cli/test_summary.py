"""What `grade` prints for a person."""

from contextlib import closing

from courses import Course, answered, cell, notebook, write
from problem_set import ANSWER, ESSAY, EVEN, problem_set, work
from warm import opened, release, warm_workers  # noqa: F401

from nbjudge.course import reference
from nbjudge.engine.pool import Pool


def test_28_tasks_with_default_ids_read_well_at_80_columns(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    ids = [f"cell-{number:016x}" for number in range(28)]
    cells = []
    for number, id in enumerate(ids, 1):
        heading = f"## Question {number}: " + "on a very long subject, " * 2
        cells += [cell(heading, kind="markdown"), cell("So.", id, "manual", 1, kind="markdown")]
    course, source = Course(tmp_path, "ps"), notebook(*cells)
    course.author(source)
    mine = answered(source, **dict.fromkeys(ids, "Mine."))
    for student in [*(f"made-up-student-{number}" for number in range(7)), "twice"]:
        course.submit(student, mine)
    course.submit("twice", answered(mine, **{ids[0]: "Other."}), "tasks (1).ipynb")
    course.submit("unread", b"{")

    output = course.grade(expect=1).stdout
    tables, concerns = output.partition("\nps: ")[0], output.partition("Needs a person\n")[2]
    assert max(map(len, tables.splitlines())) <= 80
    assert "made-up-student-6 " in tables and " Question 28: on a very long" in tables
    assert "cell-" not in output
    first, second, *rest = concerns.splitlines()
    assert first.startswith("  unread: not graded.") and second.startswith("  twice: ")
    assert len(rest) == 28
    assert rest[-1].startswith("  8 students: To be marked by hand: “Question 28")


def test_a_reference_that_misses_points_is_named_with_exit_1(tmp_path):
    course = Course(tmp_path, "ps")
    course.author(notebook(ANSWER, cell("assert x == 7", "x_odd", "test", 1)))
    course.submit("ann", notebook(ANSWER, cell("assert x == 7", "x_odd", "test", 1)))
    assert "x_odd" in course.grade(expect=1).stdout.partition("Needs a person")[2]


def test_a_test_that_was_edited_but_not_released_is_pointed_out(tmp_path):
    course = problem_set(tmp_path)
    course.submit("four", work(4))
    release(course)
    course.author(notebook(ANSWER, EVEN | {"source": "assert x == 6"}, ESSAY))
    assert "run `nbjudge release ps`" in course.grade(expect=1).stdout
    assert course.grades()["four"]["x_even"] == 2


def test_work_in_the_wrong_place_is_named_and_does_not_stop_the_rest(tmp_path):
    course = problem_set(tmp_path)
    course.submit("fine", work(4))
    course.submit("Иван".encode("cp866").decode(errors="surrogateescape"), work(4))
    write(course.root / "submitted/shallow/tasks.ipynb", work(4))
    concerns = course.grade(expect=1).stdout.partition("Needs a person")[2]
    assert "not UTF-8" in concerns
    assert "shallow/tasks.ipynb is not in a folder" in concerns
    assert list(course.grades()) == ["fine"]


def test_an_unprotected_test_is_named_and_needs_no_person(tmp_path):
    timed = cell("import time\nassert x and time.process_time() < 60", "x_fast", "test", 1)
    course = Course(tmp_path, "ps")
    course.author(notebook(ANSWER, timed))
    course.submit("ann", notebook(ANSWER, timed))
    for _ in ("grades", "has nothing to grade"):
        assert "x_fast" in course.grade().stdout.partition("Unprotected tests")[2]


def test_a_reference_that_misses_points_is_named_on_every_run(tmp_path):
    source = notebook(ANSWER, cell("assert x == 7", "x_odd", "test", 1))
    course = Course(tmp_path, "ps")
    course.author(source)
    course.submit("ann", source)
    for _ in ("grades", "has nothing to grade"):
        assert "The reference answers miss points" in course.grade(expect=1).stdout


def test_the_reference_runs_again_only_when_something_has_changed(tmp_path, monkeypatch):
    reads = cell("assert x == int(open('../../../data/n').read())", "x_odd", "test", 1)
    course = Course(tmp_path, "ps", "c.NbJudge.data_folders = ['data']")
    course.author(source := notebook(ANSWER, reads))
    course.submit("ann", source)
    write(tmp_path / "data/n", "7")
    assert "miss points" in course.grade(expect=1).stdout
    settings, plan = opened(course)
    with closing(Pool(plan)) as pool:
        with monkeypatch.context() as patch:
            patch.delattr(pool, "_threads")  # so that it can run nothing
            assert reference.check(settings, plan, pool).faults
        write(tmp_path / "data/n", "6")
        assert not reference.check(settings, plan, pool).faults
