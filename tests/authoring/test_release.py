"""`release` refuses each mistake by its cell, raises no false alarm, and is reproducible."""

import json
import shutil
import zipfile

import pytest
from authored import ANSWER, HIDDEN, TEST, assignment, contents, generate, released, settings_of
from courses import ROOT, Course, answered, cell, find, notebook, text, write

from nbjudge.authoring import lint
from nbjudge.authoring.lint import SOLUTION_NAME
from nbjudge.check.run import check
from nbjudge.errors import CannotRun
from nbjudge.notebook.template import describe, sources, unanswered


@pytest.fixture
def course(tmp_path):
    course = Course(tmp_path, "hw")
    course.author(assignment())
    generate(course)
    return course


def refusal(course):
    before = contents(course.root / "release"), course.query("SELECT * FROM source_cell")
    with pytest.raises(CannotRun) as raised:
        released(course)
    assert (contents(course.root / "release"), course.query("SELECT * FROM source_cell")) == before
    return str(raised.value)


MISTAKES = {
    "unclosed solution": (
        assignment(ANSWER.replace("### END SOLUTION", "")),
        "cell double: each `BEGIN SOLUTION` needs one `END SOLUTION`",
    ),
    "unclosed hidden test": (
        assignment(test=TEST.replace("### END HIDDEN TESTS", "")),
        "cell double_test: each `BEGIN HIDDEN TESTS` needs",
    ),
    "one misspelt marker": (
        assignment(ANSWER.replace("END SOLUTION", "END SOLUTOIN")),
        "cell double: `### END SOLUTOIN` looks like a misspelt",
    ),
    "two misspelt markers": (
        assignment(test=TEST.replace("TESTS", "TEST")),
        "cell double_test: `### BEGIN HIDDEN TEST` looks like a misspelt",
    ),
    "markers in lower case": (
        assignment(test=TEST.lower()),
        "cell double_test: `### begin hidden tests` looks like a misspelt",
    ),
    "hidden test outside a test": (
        assignment(more=[cell(HIDDEN)]),
        "cell 3: `BEGIN HIDDEN TESTS` belongs in a test cell",
    ),
    "solution outside an answer": (
        assignment(more=[cell(ANSWER, "given", "locked")]),
        "cell given: `BEGIN SOLUTION` belongs in an answer cell",
    ),
    "doubled id": (
        assignment(more=[cell(TEST, "double_test", "test", 1)]),
        "cell double_test: another cell has the same id",
    ),
    "test without points": (
        assignment(more=[cell(TEST, "unpriced", "test")]),
        "unpriced",
    ),
    "assert of a tuple": (
        assignment(test="assert (double(1) == 2, 'hint')"),
        "cell double_test: the assert on line 1 cannot fail",
    ),
    "old schema": (
        json.dumps(assignment()).replace('"schema_version": 3', '"schema_version": 1'),
        "run `nbgrader update .`",
    ),
    "cut-off file": (json.dumps(assignment())[:99], "tasks.ipynb is not a valid notebook"),
}


@pytest.mark.parametrize("mistake", MISTAKES)
def test_a_mistake_is_named_and_the_earlier_release_stays(course, mistake):
    document, words = MISTAKES[mistake]
    course.author(document)
    assert words in refusal(course)


def test_each_fault_that_only_a_run_shows_is_named(course):
    tests = {
        "idle": "assert callable(double)",
        "unseeded": "import random\ndouble(1)\nrandom.random()",
        "failing": TEST.replace("14", "15"),
        "hidden_read": "assert key() == '42'",
    }
    key = cell("def key():\n    return open('hidden/key.txt').read()", "key", "answer")
    course.author(assignment(more=[key, *(cell(v, k, "test", 1) for k, v in tests.items())]))
    course.author("42", "hidden/key.txt")
    said = refusal(course)
    assert "cell idle: the test cannot fail" in said
    assert "cell unseeded: the reference's marks differ between two runs" in said
    assert "cell failing: the reference answer earns 0 of 1 at line 3, `assert double(7)" in said
    assert "cell hidden_read: the reference answer earns 0" in said
    assert "only tests can read hidden/key.txt" in said
    assert "double_test" not in said


def test_release_names_the_tests_that_an_open_network_leaves_unchecked(course):
    course.author(assignment(more=[cell("assert double(2) == 4", "shown", "test", 1)]))
    course.configure("c.NbJudge.network = True")
    said = " ".join(course.nbjudge("release", course.assignment).text.split())
    assert "These are not cross-checked: double_test." in said


def test_a_task_without_a_reference_is_released_and_the_skipped_proof_is_said(course):
    by_hand = cell("", "essay", "manual", 1)
    course.author(assignment("# YOUR CODE HERE\nraise NotImplementedError()", more=[by_hand]))
    assert "no reference answer for double, so" in course.nbjudge("release", "hw").stdout


@pytest.mark.parametrize(
    ("reference", "is_placeholder"),
    [
        ("", True),
        ('def f(x):\n    """Doubles\n    x."""\n    pass  # to do', True),
        ("def f(x):\n    ### BEGIN SOLUTION\n    ### END SOLUTION", True),
        ("a, b = None", True),
        ("def f(x): return x", False),
        ("a = 0", False),
        ("%run mine.py", False),
    ],
)
def test_a_placeholder_is_no_reference(reference, is_placeholder):
    stub = notebook(cell("raise NotImplementedError()", "f", "answer"))
    assert bool(unanswered(describe("", stub, {}, {"f": reference}))) == is_placeholder


def test_a_picture_attached_in_a_part_that_is_cut_out_is_not_released(course):
    def pictured(region, *role):
        source = (
            '![](attachment:my%20task.png) <img src="attachment:a.png">\n'
            f"=== BEGIN {region} ===\n![](attachment:a.png2)\n=== END {region} ==="
        )
        pictures = {"my task.png": "given", "a.png": "given", "a.png2": "U0VDUkVU"}
        attachments = {name: {"image/png": data} for name, data in pictures.items()}
        return cell(source, *role, kind="markdown") | {"attachments": attachments}

    course.configure("c.ClearHiddenTests.enforce_metadata = False")
    cells = [pictured("SOLUTION", "a", "manual", 1), pictured("MARK SCHEME", "b", "task", 1)]
    course.author(assignment(more=[*cells, pictured("HIDDEN TESTS")]))
    assert b"U0VDUkVU" not in generate(course)["hw/tasks.ipynb"]
    for each in course.read("release")["cells"][2:]:
        assert each["attachments"].keys() == {"my task.png", "a.png"}


@pytest.mark.parametrize(
    ("ours", "stubs"),
    [
        ({"language": "ru"}, ["a = None", "# Ваш код здесь"]),
        ({"isolated": True}, ["a = None", "# Your code here"]),
        ({}, [f"{a}# YOUR CODE HERE\nraise NotImplementedError()" for a in ("a = None\n", "")]),
    ],
)
def test_stubs_speak_the_language_of_a_notebook_written_for_nbjudge(course, ours, stubs):
    value = "a = None\n### BEGIN SOLUTION\na = 1\n### END SOLUTION"
    document = notebook(cell(value, "a", "answer"), cell("b = 1", "b", "answer"))
    document["metadata"]["nbjudge"] = ours
    course.author(document)
    generate(course)
    assert list(map(text, course.read("release")["cells"])) == stubs


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("solutions.pdf", "", "is named like a solutions file"),
        ("tasks.ipynb.bak", assignment(), "holds a solution or hidden test"),
        ("helper.py", "def double(x):\n    return x + x", "holds the answer to double"),
        ("draft.ipynb", notebook(cell("def double(x): return x+x")), "holds the answer to double"),
    ],
)
def test_a_file_that_gives_the_answers_away_is_not_copied(course, name, content, words):
    course.author(content, name)
    assert f"{name} {words}" in refusal(course)


def test_a_name_is_suspect_only_if_it_says_solutions():
    suspect = ["hw1_solution.py", "solutions/a.csv", "solution_hw.ipynb", "Решения.docx"]
    suspect += ["answers.txt", "answer-key.csv", "hidden_tests.py", "soln2.tar.gz"]
    innocent = ["resolution.csv", "solution_ph.csv", "разрешение.txt", "survey_answers.csv"]
    innocent += ["ответы_опроса.csv", "data/dissolution/a.py"]
    assert list(filter(SOLUTION_NAME.search, suspect + innocent)) == suspect


def test_an_ordinary_notebook_raises_no_alarm(course):
    comments = ["Find solution", "No solution", "One solution", "No hidden tests", "The end"]
    comments += ["Begin your solution here", "The solution is checked by hidden tests"]
    remarks = "".join(f"# {comment}\n" for comment in comments)
    prose = cell(f"## Solution\n\n### Hidden tests\n{remarks}", kind="markdown")
    course.author(assignment(remarks + ANSWER, remarks + TEST, [prose]))
    course.author("ph\n7\n", "solution_ph.csv")
    assert released(course).keys() == {"hw.zip", "hw/tasks.ipynb", "hw/solution_ph.csv"}


def test_a_course_may_allow_regions_in_any_cell(course):
    course.configure("c.ClearHiddenTests.enforce_metadata = False")
    course.author(assignment(more=[cell(f"x = 1\n{HIDDEN}")]))
    assert not list(lint.in_source(settings_of(course), "hw"))
    assert b"double(7)" not in generate(course)["hw/tasks.ipynb"]


def test_the_same_source_gives_the_same_bytes_without_ids_and_with_a_header(course):
    write(course.root / "source/header.ipynb", notebook(cell("Read me", kind="markdown")))
    course.configure('c.IncludeHeaderFooter.header = "source/header.ipynb"')
    first = generate(course)
    shutil.rmtree(course.root / "release")
    (course.root / "gradebook.db").unlink()
    assert generate(course) == first
    cells = course.read("release")["cells"]
    assert text(cells[0]) == "Read me"
    assert len({each["id"] for each in cells}) == 3


def test_check_finds_a_name_that_only_the_solution_sets_but_no_other_is_told(course):
    answer = "### BEGIN SOLUTION\nsecret_step = 2\ntotal = secret_step * 2\n### END SOLUTION"
    course.author(assignment(answer, "assert total == 4"))
    assert b"secret_step" not in generate(course)["hw/tasks.ipynb"]
    work = answered(course.read("release"), double="total = 4")
    assert check(course.submit("student", work)).is_ready()


def test_the_committed_release_is_fresh_and_is_what_the_zip_holds(tmp_path):
    course, committed = Course.conv(tmp_path), contents(ROOT / "release/conv")
    committed = {name: content for name, content in committed.items() if "/." not in f"/{name}"}
    shutil.rmtree(tmp_path / "release")
    assert "10 points and 4 bonus" in course.nbjudge("release").stdout
    assert contents(tmp_path / "release/conv") == committed, "Run `nbjudge release conv`."
    with zipfile.ZipFile(tmp_path / "release/conv.zip") as archive:
        packed = {name.removeprefix("conv/"): archive.read(name) for name in archive.namelist()}
    assert packed == committed


def test_the_committed_release_holds_no_solution_and_no_hidden_test():
    source, given = (
        json.loads((ROOT / step / "conv/tasks.ipynb").read_text("utf-8"))
        for step in ("source", "release")
    )
    public, secret = set(), set()
    for each in source["cells"]:
        inside = False
        for line in text(each).split("\n"):
            inside = (inside or "### BEGIN" in line) and "### END" not in line
            (secret if inside else public).add(line.strip())
    stored = given["metadata"]["nbjudge"]["released_cells"]
    shown = {line.strip() for each in given["cells"] + stored for line in text(each).split("\n")}
    assert len(secret - public) > 50
    assert shown.isdisjoint(secret - public)
    assert not any(each.get("outputs") for each in given["cells"])
    assert sources({"cells": stored})["edge"] == text(find(given, "edge"))
