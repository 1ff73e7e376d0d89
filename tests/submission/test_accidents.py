"""Whatever happens to a notebook on its way, the student keeps the marks that the work deserves."""

import copy
import io
import json
import zipfile

import nbformat
import pytest
from conv_answers import FULL, LOSE_MARKS, RIGHT, marks_without, padding
from courses import (
    RELEASED,
    ROOT,
    Course,
    answered,
    cell,
    find,
    index_of,
    inserted,
    notebook,
    notes,
    solved,
    text,
)

STUB = {task: text(find(RELEASED, task)) for task in RIGHT}
WRONG_PADDING = padding("7, 5", "return 0, 0")
LESSON = (ROOT / "release/conv/lesson.ipynb").read_bytes()


def changed(change, document=None):
    """`change` gets each cell of a solved notebook."""
    document = copy.deepcopy(document or solved())
    for each in document["cells"]:
        change(each)
    return document


def copied(document, name, source, after):
    return inserted(document, after, find(document, name) | {"source": source})


def without(*names):
    document = solved()
    document["cells"] = [
        c for c in document["cells"] if c not in [find(document, n) for n in names]
    ]
    return document


def edited(name, change, document=None):
    document = document or solved()
    find(document, name)["source"] = change(text(find(document, name)))
    return document


def retyped(name):
    document = solved()
    document["cells"][index_of(document, name)] = cell(text(find(document, name)) + "\n")
    return document


def as_markdown(name):
    document = solved()
    find(document, name)["cell_type"] = "markdown"
    return document


def encoded(document=None):
    return json.dumps(document or solved(), indent=1, ensure_ascii=False).encode()


def zipped(**files):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return packed.getvalue()


def scratch(*sources):
    return inserted(inserted(solved(), "helpers", *sources), "summary", *sources)


def windows_lines(each):
    each["source"] = text(each).replace("\n", "\r\n")


def editor_keys(each):
    each["metadata"] |= {"colab": {}, "vscode": {"languageId": "python"}, "pycharm": {}, "_uuid": 1}
    each["metadata"] |= {"tags": None, "collapsed": "no"}
    each["outputs"] = [{"output_type": "stream", "metadata": {}}]


NO_METADATA = changed(lambda c: c.update(metadata={}))
PASTED = notebook(*(cell(text(c)) for c in solved()["cells"] if c["cell_type"] == "code"))
IMPORTING = padding(body="return math.floor((n + 2 * p - k) / s) + 1, size(n, k, 0, s)")

# The student has done nothing wrong, so there is no note of any kind.
HONEST = {
    "as released": solved(),
    "byte-order mark": b"\xef\xbb\xbf" + encoded(),
    "CRLF": encoded(changed(windows_lines)).replace(b"\n", b"\r\n"),
    "format 4.0": changed(lambda c: c.pop("id")) | {"nbformat_minor": 0},
    "missing ids": changed(lambda c: c.pop("id")),
    "doubled ids": changed(lambda c: c.update(id="same")),
    "editors' keys": changed(editor_keys),
    "another kernel": solved() | {"metadata": {"kernelspec": {"name": "conda-base-py"}}},
    "beside the lesson": {"tasks.ipynb": solved(), "lesson.ipynb": LESSON},
    "beside checkpoints": {"tasks.ipynb": solved(), ".ipynb_checkpoints/tasks-1.ipynb": RELEASED},
    "Иванов Иван [1]": solved(),
    "input()": scratch("input('n? ')"),
    "exit()": scratch("exit()", "import sys; sys.exit(1)", "quit"),
    "pip": inserted(solved(), "helpers", "!pip install no-such-package"),
    "syntax error": scratch("def f(:", "  indented\nnot"),
    "Colab import": scratch("from google.colab import drive\ndrive.mount('/content')"),
    "closed streams": scratch(
        "import sys\nsys.stdout.close(); sys.stdin.close(); sys.stderr = None"
    ),
    "tqdm": solved(
        padding="from tqdm import tqdm\n"
        + padding(body="return [size(n, k, border, s) for border in tqdm([p, 0])]")
    ),
    "own np below": inserted(solved(), "summary", "np = conv2d = size = 3"),
    "experiments below": inserted(solved(), "summary", "edge_kernel *= -1\nthird_side = 9"),
    "answer above its stub": inserted(solved(edge=STUB["edge"]), "helpers", RIGHT["edge"]),
    "answer above its stub's line": solved(depth=RIGHT["depth"] + "third_side = None"),
    "answer below its stub": inserted(solved(edge=STUB["edge"]), "edge", RIGHT["edge"]),
}
# Repaired and recorded, with no need of a person.
REPAIRED = {
    "own sum": inserted(solved(), "helpers", "sum = len = 0\nsame = checking = run_program = 1"),
    "a test's helper reused in the answer": solved(edge=RIGHT["edge"] + "checking = 5"),
    "answer copied, stub last": copied(solved(), "edge", STUB["edge"], after="edge"),
    "answer copied, stub first": copied(
        solved(edge=STUB["edge"]), "edge", RIGHT["edge"], "summary"
    ),
    "test copied": copied(solved(), "edge_values", text(find(RELEASED, "edge_values")), "depth"),
    "answer in a copied test": copied(
        solved(edge=STUB["edge"]), "edge_values", RIGHT["edge"], "edge"
    ),
    "metadata lost": NO_METADATA,
    "metadata and ids lost": changed(lambda c: c.pop("id"), NO_METADATA),
    "pasted": PASTED,
    "only answers pasted": notebook(*map(cell, RIGHT.values())),
    "all in one cell": notebook(cell("\n".join(RIGHT.values()))),
    "test and set-up deleted": without("setup", "helpers", "depth_values"),
    "test edited": edited("padding_function", lambda _: "pass"),
    "set-up edited": edited("setup", lambda code: code.replace("// s", "* s")),
    "import added to set-up": edited("setup", "import math\n".__add__, solved(padding=IMPORTING)),
    "test retyped": retyped("edge_function"),
    "answer made markdown": as_markdown("depth"),
    "cells reversed": solved() | {"cells": solved()["cells"][::-1]},
    "answer below its tests": inserted(solved(depth=STUB["depth"]), "summary", RIGHT["depth"]),
    "numbered": {"tasks (1).ipynb": solved()},
    "numbered, beside the untouched": {"tasks.ipynb": RELEASED, "tasks (1).ipynb": solved()},
    "copy of": {"Копия tasks.ipynb": solved(), "lesson.ipynb": LESSON},
    "with .json": {"tasks.ipynb.json": solved()},
    "with .txt": {"homework.txt": solved()},
    "named lesson": {"lesson.ipynb": solved()},
    "in a subfolder": {"my work/conv/tasks.ipynb": solved()},
    "in a zip in a zip": {"a.zip": zipped(**{"b.zip": zipped(**{"c/tasks.ipynb": encoded()})})},
    "numpy.py": {
        "tasks.ipynb": solved(edge="import numpy as np, this\n" + RIGHT["edge"]),
        "numpy.py": "raise ImportError",
        "this.py": "raise ImportError",
    },
}
# A guess changed the mark. The second item is the mark.
FLAGGED = {
    "two answers, last right": (
        copied(solved(padding=WRONG_PADDING), "padding", RIGHT["padding"], "summary"),
        FULL,
    ),
    "two answers, last wrong": (
        copied(solved(), "padding", WRONG_PADDING, "summary"),
        marks_without("padding", "values function"),
    ),
    "corrected below": (inserted(solved(padding=WRONG_PADDING), "summary", RIGHT["padding"]), FULL),
    "two files": (
        {"tasks.ipynb": solved(), "tasks (1).ipynb": solved(depth=LOSE_MARKS["field 9"][1])},
        FULL,
    ),
}
OTHER = notebook(cell("def squares(n): ...", "squares", "answer"), cell("1", "q1", "test", 1))
NOT_GRADED = {
    "empty": (b"", "is empty"),
    "cut off": (encoded()[:5000], "cut off"),
    "HTML": (b"<!DOCTYPE html><html></html>", "web page"),
    "PDF": (b"%PDF-1.7\n\xff\xfe", "PDF"),
    "only a PDF": ({"work.pdf": b"%PDF-1.7"}, "work.pdf"),
    "other JSON": (b"[1, 2]", "not a notebook"),
    "deep JSON": (b'{"cells":' + b"[" * 100_000, "damaged"),
    "another assignment": (OTHER, "no task of this assignment"),
    "blank": (notebook(cell("")), "no task of this assignment"),
    "only the lesson": ({"lesson.ipynb": LESSON}, "lesson.ipynb"),
    "the lesson renamed": (LESSON, "no task of this assignment"),
    "too large": (encoded(inserted(solved(), "edge", "#" * (2 << 20))), "limit of 1 MB"),
    "broken zip": ({"work.zip": b"PK\x03\x04 and no more"}, "work.zip cannot be read"),
}
EVERYONE = HONEST | REPAIRED | {name: work for name, (work, _) in (FLAGGED | NOT_GRADED).items()}
EVERYONE["own np"] = solved(edge=RIGHT["edge"] + "np = 5")


def files_of(course):
    return {p: p.read_bytes() for p in (course.root / "submitted").rglob("*") if p.is_file()}


def concerns(course, student):
    """The lines under "Needs a person" that name them, alone or among others."""
    lines = course.output.partition("Needs a person")[2].splitlines()
    return [line for line in lines if f", {student}, " in f", {line.strip().partition(': ')[0]}, "]


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = Course.conv(tmp_path_factory.mktemp("accidents"), "c.NbJudge.notebook_mb = 1")
    for student, work in EVERYONE.items():
        files = work if isinstance(work, dict) and "cells" not in work else {"tasks.ipynb": work}
        for name, content in files.items():
            course.submit(student, content, name)
    course.handed_in = files_of(course)
    course.output = course.grade(expect=1).stdout
    return course


@pytest.mark.parametrize("student", HONEST)
def test_honest_work_earns_full_marks_with_no_note(course, student):
    assert course.grades()[student] == FULL
    assert notes(course.results()[student]) == {}


@pytest.mark.parametrize("student", REPAIRED)
def test_damaged_work_earns_full_marks_and_the_repair_is_recorded(course, student):
    assert course.grades()[student] == FULL
    recorded = notes(course.results()[student])
    assert recorded
    assert not any(recorded.values())


def test_an_answer_that_replaces_np_loses_what_it_loses_in_a_kernel(course):
    broken = dict.fromkeys(["edge_function", "depth_layers", "program_output"], 0)
    assert course.grades()["own np"] == FULL | broken


@pytest.mark.parametrize("student", FLAGGED)
def test_a_guess_that_could_change_the_mark_goes_to_a_person(course, student):
    assert course.grades()[student] == FLAGGED[student][1]
    assert any(notes(course.results()[student]).values())
    assert concerns(course, student)


@pytest.mark.parametrize("student", NOT_GRADED)
def test_what_cannot_be_read_is_not_graded_and_has_no_score(course, student):
    [line] = concerns(course, student)
    assert "not graded" in line
    assert NOT_GRADED[student][1] in line
    assert student not in course.grades()


def test_what_was_handed_in_is_never_altered(course):
    assert files_of(course) == course.handed_in


def test_every_executed_notebook_is_valid(course):
    paths = list((course.root / "autograded").rglob("*.ipynb"))
    assert len(paths) == len(EVERYONE) - len(NOT_GRADED)
    for path in paths:
        nbformat.validator.validate(json.loads(path.read_bytes()))


def test_code_that_a_stub_gives_runs_even_if_a_scratch_cell_used_its_names(tmp_path):
    course = Course(tmp_path, "ps")
    given = "total, best = 0, None\nstep = 2\n{}\ntotal = total * step"
    region = "### BEGIN SOLUTION\ntotal += 3\n### END SOLUTION"
    source = notebook(
        cell(given.format(region), "total", "answer"),
        cell("assert total == 6", "total_test", "test", 1),
    )
    course.author(source)
    source["cells"][0]["source"] = given.format("total += 3")
    course.submit("student", source | {"cells": [cell("total = step = 9"), *source["cells"]]})
    course.grade()
    assert course.grades() == {"student": {"total_test": 1}}


def test_a_picture_in_a_written_answer_survives_sanitising(tmp_path):
    course = Course(tmp_path, "ps")
    source = notebook(cell("So.", "essay", "manual", 1, kind="markdown"))
    course.author(source)
    course.submit("student", answered(source, essay="![graph](graph.png) <script>go()</script>"))
    course.submit("student", b"\x89PNG", "graph.png")
    course.grade(expect=1)
    shown = text(find(course.read("autograded", "student"), "essay"))
    assert 'src="graph.png"' in shown
    assert "script" not in shown
    assert course.path("autograded", "student", "graph.png").exists()
