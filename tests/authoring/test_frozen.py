"""Only a release changes what is graded, whoever makes it."""

import logging
import re
import shutil
import zipfile

import pytest
from authored import (
    ANSWER,
    TEST,
    assignment,
    contents,
    generate,
    hidden,
    nbgrader_generate,
    plan_of,
    settings_of,
)
from courses import ROOT, Course, answered, cell, notebook, write
from nbgrader.apps.api import NbGraderAPI
from nbgrader.converters import NbGraderException
from warm import decide

from nbjudge.authoring.release import publish
from nbjudge.course.assignment import release_id, unreleased_edits
from nbjudge.course.version import freeze, from_source
from nbjudge.gradebook import releases

pytestmark = pytest.mark.filterwarnings("ignore:Object of type .* not in session")  # nbgrader's own
RENAMED = assignment(ANSWER.replace("double", "twice"), TEST.replace("double", "twice"))


@pytest.fixture
def course(tmp_path):
    course = Course(tmp_path / "course", "hw")
    course.author(assignment(more=[cell("n = 1")]))
    course.author("1", "data.txt")
    return course


def edits(course):
    return unreleased_edits(settings_of(course), plan_of(course))


def freeze_stock_release(course):
    nbgrader_generate(course)
    before = plan_of(course)
    freeze(settings_of(course), "hw")
    assert plan_of(course) == before


@pytest.mark.parametrize("first", [generate, freeze_stock_release])
def test_an_edit_is_named_and_changes_nothing_until_it_is_released(course, first):
    first(course)
    before, known_as = plan_of(course), release_id(settings_of(course), "hw")
    course.author(notebook(cell("1 + 1")), "Untitled.ipynb")
    course.author("", ".DS_Store")
    assert edits(course) == []
    course.author(RENAMED)
    course.author("2", "data.txt")
    stored = (course.root / "gradebook.db").read_bytes()
    assert plan_of(course) == before
    assert edits(course) == ["double", "double_test", "cells without an id", "data.txt"]
    assert (course.root / "gradebook.db").read_bytes() == stored
    generate(course)
    assert plan_of(course).assignment.notebooks[0].cells[0].defines == ("twice",)
    assert edits(course) == []
    assert release_id(settings_of(course), "hw") != known_as


def test_a_stock_release_is_not_frozen_with_answers_that_no_longer_fit_it(course):
    nbgrader_generate(course)
    before = plan_of(course)
    course.author(RENAMED)
    freeze(settings_of(course), "hw")
    assert edits(course) == ["double_test"]
    course.author(assignment(more=[cell("n = 1")]))
    assert plan_of(course) == before


def test_the_copy_outlives_damage_to_the_folders(course):
    generate(course)
    before = plan_of(course).assignment, plan_of(course).files
    write(course.path("release"), answered(course.read("release"), double="tried = 1"))
    write(course.path("release", name="mine.txt"), "")
    course.author(RENAMED)
    assert (plan_of(course).assignment, plan_of(course).files) == before
    course.author("{")
    shutil.rmtree(course.root / "release")
    assert (plan_of(course).assignment, plan_of(course).files) == before
    assert "not a valid notebook" in edits(course)[0]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        (
            "tasks.ipynb",
            assignment(test=TEST.replace("7) == 14", "8) == 16"), more=[cell("n = 1")]),
        ),
        ("tasks.ipynb", assignment(more=[cell("n = 2")])),
        ("data.txt", "2"),
    ],
    ids=["hidden test", "given cell", "data"],
)
def test_stock_nbgraders_release_after_ours_takes_effect(course, name, content):
    generate(course)
    before = plan_of(course)
    course.author(content, name)
    nbgrader_generate(course)
    assert plan_of(course) != before
    assert edits(course) == []


def test_a_limit_for_one_assignment_needs_no_release(course):
    generate(course)
    course.configure("c.NbJudge.assignments = {'hw': {'timeout': 77}}")
    assert plan_of(course).limits.seconds == 77
    generate(course)
    assert course.read("release")["metadata"]["nbjudge"]["limits"]["seconds"] == 77


def test_a_file_is_stored_once_and_only_while_a_release_has_it(course, monkeypatch):
    monkeypatch.setattr(releases, "PART", 4)
    other = Course(course.root, "hw2")
    other.author(assignment())
    course.author("", "empty.txt")
    generate(course)
    for each in (course, other):
        each.author("0123456789", "data.txt")
        generate(each)
    assert course.query("SELECT count(*), sum(length(content)) FROM nbjudge_file") == [(3, 10)]
    assert [file.content for file in plan_of(course).files] == [b"0123456789", b""]


@pytest.fixture
def configured(course):
    """With the config that db95cf6 wrote, once upgraded, and a submission in the gradebook."""
    with zipfile.ZipFile(ROOT / "tests/gradebook/format-1.zip") as stored:
        write(course.root / "nbgrader_config.py", stored.read("nbgrader_config.py"))
    course.configure(f"c.NbJudge.due_dates = {{}}\nc.Exchange.root = {str(course.root.parent)!r}")
    generate(course)
    before = contents(course.root / "release")
    refused = formgrader(course).generate_assignment("hw")
    assert not refused["success"] and contents(course.root / "release") == before
    course.configure(re.search(r"c\.GenerateAssignment.*", refused["log"])[0])
    with formgrader(course).gradebook as gradebook:
        gradebook.add_student("made-up")
        gradebook.add_submission("hw", "made-up")
    course.mark_by_hand("made-up", "double_test", 0.5)
    return course


def formgrader(course):
    ours = settings_of(course)
    return NbGraderAPI(ours.coursedir, config=ours.config, log=logging.getLogger(__name__))


def test_the_generate_button_acts_as_release(configured):
    course = configured
    added = cell(hidden("assert double(int(open('key.txt').read())) == 6"), "more", "test", 1)
    course.author(assignment(more=[added]))
    course.author("3", "key.txt")
    assert formgrader(course).generate_assignment("hw")["success"]
    with zipfile.ZipFile(course.root / "release/hw.zip") as archive:
        assert archive.namelist() == ["hw/data.txt", "hw/tasks.ipynb"]
        assert archive.read("hw/tasks.ipynb") == course.path("release").read_bytes()
    assert (plan_of(course).hidden, plan_of(course).assignment.maximum) == (("key.txt",), 2)
    assert course.grades("manual_score")["made-up"] == {"double_test": 0.5, "more": None}

    before = contents(course.root / "release")
    course.author(assignment(test=TEST.lower()))
    refused = formgrader(course).generate_assignment("hw")
    assert not refused["success"] and "misspelt" in refused["log"]
    assert contents(course.root / "release") == before


def test_the_generate_command_keeps_manual_marks_and_hidden_files_and_its_options(configured):
    course = configured
    before = contents(course.root / "release")
    document = assignment()
    del document["cells"][1]
    course.author(document)
    with pytest.raises(NbGraderException, match="manual marks of tasks/double_test stay"):
        nbgrader_generate(course)
    assert nbgrader_generate(course, force=False) == before

    course.author("", "hidden/key.txt")
    course.author(assignment(), "second.ipynb")
    after = nbgrader_generate(course, notebook="second")
    assert after.keys() - before.keys() == {"hw/second.ipynb"}
    assert after["hw/tasks.ipynb"] == before["hw/tasks.ipynb"]

    after = nbgrader_generate(course, no_database=True)
    assert b"double_test" not in after["hw/tasks.ipynb"]
    assert course.grades("manual_score")["made-up"] == {"double_test": 0.5}


def test_a_release_that_raises_points_names_the_manual_marks_that_stay(tmp_path):
    course = Course(tmp_path, "hw")

    def release(**points):
        course.author(notebook(*(cell("?", id, "task", n, "markdown") for id, n in points.items())))
        ours = settings_of(course)
        return publish(ours, "hw", from_source(ours, "hw"), lambda lost: False)[1]

    assert release(raised=3, lowered=3, unmarked=3) == []
    for student in ("ann", "boris", "carl"):
        course.submit(student, course.read("release"))
    course.grade(expect=None)
    decide(course, "ann", "raised", points=1)
    decide(course, "ann", "raised", points=3)
    decide(course, "ann", "lowered", points=3)
    decide(course, "carl", "raised", comment="No mark yet.")
    course.mark_by_hand("boris", "raised", 2)
    assert release(raised=5, lowered=2, unmarked=5) == [
        "tasks.ipynb, cell raised: its points rose from 3 to 5, but manual marks stay as they are "
        "(3 of 3 becomes 3 of 5). Marks to review: 2."
    ]
    assert release(raised=5, lowered=2, unmarked=5) == []
