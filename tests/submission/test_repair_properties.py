"""Harmless edits never change a score, and no notebook, however damaged, breaks the intake."""

import copy
import json
from contextlib import chdir, closing

import pytest
from conv_answers import FULL, LOSE_MARKS, RIGHT
from courses import RELEASED, Course, cell, find, solved, text
from hypothesis import given, settings
from hypothesis import strategies as st

from nbjudge.course import assignment
from nbjudge.engine.autograder import Autograder
from nbjudge.model.assignment import File
from nbjudge.model.work import Contents
from nbjudge.settings import Course as Settings
from nbjudge.submission.answers import written
from nbjudge.submission.recognise import prepare

ANSWERS = st.fixed_dictionaries(
    {
        task: st.just(right)
        | st.sampled_from(
            [text(find(RELEASED, task)), *(c[1] for c in LOSE_MARKS.values() if c[0] == task)]
        )
        for task, right in RIGHT.items()
    }
)
SCRATCH = ["", "print('hm')", "1 / 0", "def (", "input()", "total = sum([1])", "%time 1", "# note"]


def is_answer(each):
    return each.get("task", False)


def add_scratch(cells, at, pick):
    cells.insert(at, cell(SCRATCH[pick % len(SCRATCH)]))


def add_prose(cells, at, pick):
    cells.insert(at, cell("My thoughts", kind="markdown"))


def copy_cell(cells, at, pick):
    cells.insert(pick % len(cells), copy.deepcopy(cells[at]))


def copy_stub(cells, at, pick):
    cells.insert(at, copy.deepcopy(find(RELEASED, list(RIGHT)[pick % len(RIGHT)])))


def move(cells, at, pick):
    cells.insert(pick % len(cells), cells.pop(at))


def delete(cells, at, pick):
    if not is_answer(cells[at]):
        del cells[at]


def lose_metadata(cells, at, pick):
    for each in cells[at :: pick % 3 + 1]:
        each["metadata"] = {}


def lose_ids(cells, at, pick):
    for each in cells[at :: pick % 3 + 1]:
        each.pop("id", None)


def comment(cells, at, pick):
    cells[at]["source"] = text(cells[at]) + "\n# checked  \n\n"


EDITS = [
    add_scratch,
    add_prose,
    copy_cell,
    copy_stub,
    move,
    delete,
    lose_metadata,
    lose_ids,
    comment,
]
JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(st.characters(), max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=3), inner, max_size=3)
    ),
    max_leaves=4,
)


@pytest.fixture(scope="module")
def plan(tmp_path_factory):
    with chdir(Course.conv(tmp_path_factory.mktemp("properties")).root):
        return assignment.load_plan(Settings.here(), "conv")


def prepared(document, plan):
    return prepare(Contents([File("tasks.ipynb", json.dumps(document).encode())]), plan)


@pytest.fixture(scope="module")
def marks(plan):
    def grade(document):
        submission = prepared(document, plan)
        assert not submission.problem
        [result] = grader.grade(submission.job).result.notebooks
        return {test: outcome.points for test, outcome in result.outcomes.items()}

    with closing(Autograder(plan)) as grader:
        yield grade


SEQUENCES = st.lists(
    st.tuples(st.sampled_from(EDITS), st.integers(0, 99), st.integers(0, 99)),
    min_size=1,
    max_size=10,
)


def edited(answers, edits):
    document = solved(**answers)
    for task in RIGHT:
        find(document, task)["task"] = True
    for edit, at, pick in edits:
        edit(document["cells"], at % len(document["cells"]), pick)
    return document


@settings(max_examples=15)
@given(ANSWERS, SEQUENCES)
def test_harmless_edits_never_change_the_score(marks, answers, edits):
    expected = marks(solved(**answers))
    assert expected.keys() == FULL.keys()
    assert marks(edited(answers, edits)) == expected


@settings(max_examples=150)
@given(ANSWERS, SEQUENCES)
def test_harmless_edits_never_change_which_answers_are_written(plan, answers, edits):
    [notebook] = plan.assignment.notebooks
    [work] = prepared(edited(answers, edits), plan).job.works
    found = written(notebook, work)
    assert found.keys() == {task for task in RIGHT if answers[task] != text(find(RELEASED, task))}
    for task, indexes in found.items():
        assert any(answers[task] in work.entries[index].source for index in indexes)


@settings(max_examples=30)
@given(st.data())
def test_any_value_anywhere_costs_only_the_answers_that_it_overwrites(plan, marks, data):
    document = solved()
    for _ in range(3):
        holder = document
        while True:
            keys = list(holder) if isinstance(holder, dict) else range(len(holder))
            key = data.draw(st.sampled_from(keys))
            can_descend = isinstance(holder[key], dict | list) and holder[key]
            if not (can_descend and data.draw(st.integers(0, 9))):
                break
            holder = holder[key]
        holder[key] = data.draw(JSON)
    intact = [task for task in RIGHT if json.dumps(RIGHT[task]) in json.dumps(document)]
    if intact:
        expected = {test: points for test, points in FULL.items() if test.startswith(tuple(intact))}
        assert marks(document).items() >= expected.items()
    else:
        assert prepared(document, plan).problem
