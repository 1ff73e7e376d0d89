"""Work is found wherever a student has put it, and a blank answer troubles nobody."""

import copy
import json

import pytest
from courses import Course, answered, cell, find, index_of, inserted, notebook, notes, text
from hypothesis import given, settings
from hypothesis import strategies as st
from nbformat import from_dict
from nbgrader.utils import compute_checksum
from warm import warm_workers  # noqa: F401

from nbjudge.model.assignment import Assignment, File, Plan
from nbjudge.model.work import Contents
from nbjudge.notebook import template
from nbjudge.submission import answers
from nbjudge.submission.recognise import prepare

RAISE = "raise NotImplementedError()"
TO_DO = f"# YOUR CODE HERE\n{RAISE}"
DOUBLE = "def double(x):\n    return 2 * x"
HALF = "def half(x):\n    return x / 2"
WORDS = "Because of otters"
PICTURE = {"scan.png": {"image/png": "aGk="}}
AS_PICTURE = {"cell_type": "markdown", "attachments": PICTURE}
REFERENCE = {"double": DOUBLE, "half": HALF, "total": "total = 0\nfor i in (1, 2):\n    total += i"}


def stub(name):
    return f"def {name}(x):\n    # YOUR CODE HERE\n    {RAISE}"


def prose(source, name=None, role=None, points=None):
    return cell(source, name, role, points, kind="markdown")


def release(*cells):
    for number, each in enumerate(cells):
        each["id"] = f"c{number}"
        if "nbgrader" in each["metadata"]:
            each["metadata"]["nbgrader"]["checksum"] = compute_checksum(from_dict(each))
    return notebook(*cells) | {"nbformat_minor": 5}


BLANK = release(
    prose("# Homework"),
    cell('NAME = ""\nCOLLABORATORS = ""'),
    prose("**Question 1.** Why is the sky blue?\n\n- light\n- paint"),
    prose("YOUR ANSWER HERE", "why", "manual", 1),
    prose("**Question 2.** How do tides come about?", "how_question", "locked"),
    prose("Hint: think of the Moon."),
    prose("YOUR ANSWER HERE", "how", "manual", 1),
    prose("## Doubling\nWrite `double`, as in `def double(x):`."),
    cell(stub("double"), "double", "answer"),
    cell("assert double(2) == 4", "double_test", "test", 1),
    prose("## Halving"),
    cell(stub("half"), "half", "answer"),
    cell("assert half(2) == 1", "half_test", "test", 1),
    prose("## Adding up"),
    cell(TO_DO, "total", "answer"),
    cell("assert total == 3", "total_test", "test", 1),
    prose("## A plot"),
    prose("### Advice\nLabel the axes."),
    cell(TO_DO, "plot", "manual", 1),
    prose("## An essay\nDiscuss rivers.", "essay", "task", 1),
    prose("## Before you hand in\nSave the file."),
)
NOTEBOOK = template.describe("tasks", BLANK, {}, REFERENCE)
PLAN = Plan(Assignment("ps", (NOTEBOOK,)))
MANUAL = {"why", "how", "plot"}


def position(document, mark):
    """Of the cell with this name, or whose text holds these words."""
    named = [c["metadata"].get("nbgrader", {}).get("grade_id") for c in document["cells"]]
    texts = [mark in text(each) for each in document["cells"]]
    return named.index(mark) if mark in named else texts.index(True)


def below(mark, *cells, document=BLANK):
    document = copy.deepcopy(document)
    at = position(document, mark) + 1
    document["cells"][at:at] = cells
    return document


def typed_into(mark, more, document=BLANK, **fields):
    document = copy.deepcopy(document)
    each = document["cells"][position(document, mark)]
    each |= {"source": f"{text(each)}\n{more}", **fields}
    return document


def without(name, document):
    document = copy.deepcopy(document)
    del document["cells"][index_of(document, name)]
    return document


def reused(name, source, under, document=BLANK):
    return below(under, find(document, name) | {"source": source}, document=document)


def bare(document):
    cells = [each | {"metadata": {}, "id": ""} for each in document["cells"]]
    return document | {"cells": cells, "metadata": {}}


def submitted(document, *files, plan=PLAN):
    return prepare(Contents([File("tasks.ipynb", json.dumps(document).encode()), *files]), plan)


def work_of(document):
    [work] = submitted(document).job.works
    return work


def texts_of(document):
    work = work_of(document)
    return {
        name: "\n".join(work.entries[index].source for index in indexes)
        for name, indexes in answers.written(NOTEBOOK, work).items()
    }


def digests_of(document):
    return answers.digests(NOTEBOOK, work_of(document))


def flags(document):
    return [str(item) for item in work_of(document).notes if item.flag]


ELSEWHERE = {
    "below the stub": ("why", below("why", prose(WORDS))),
    "like a signature": ("why", below("Question 1", prose(f"The group: {WORDS}"))),
    "above the stub": ("why", below("Question 1", prose(WORDS))),
    "in a raw cell": ("why", below("why", cell(WORDS, kind="raw"))),
    "as a comment": ("why", below("why", cell(f"# {WORDS}"))),
    "in the question": ("why", typed_into("Question 1", WORDS)),
    "in a locked question": ("how", typed_into("how_question", WORDS)),
    "in a locked question, no metadata": ("how", bare(typed_into("how_question", WORDS))),
    "at length, no metadata": ("how", bare(typed_into("how_question", WORDS * 9))),
    "above a hint": ("how", below("how_question", prose(WORDS))),
    "above a hint's heading": ("plot", below("## A plot", cell(f"plot('{WORDS}')"))),
    "in a copy of the question": ("how", reused("how_question", WORDS, "how_question")),
    "in a copy of another stub": ("how", reused("why", WORDS, "Hint")),
    "as a picture in the question": (
        "how",
        typed_into("how_question", f"![{WORDS}](attachment:scan.png)", attachments=PICTURE),
    ),
    "as code beside a code stub": ("plot", below("plot", cell(f"plot('{WORDS}')"))),
    "as prose beside a code stub": ("plot", below("plot", prose(WORDS))),
    "as a comment in a code stub": ("plot", typed_into("plot", f"# {WORDS}")),
    "in a task cell": ("essay", typed_into("essay", WORDS)),
    "below a task cell": ("essay", below("essay", prose(WORDS))),
}


@pytest.mark.parametrize("case", ELSEWHERE)
def test_a_manual_answer_is_found_outside_its_cell(case):
    name, document = ELSEWHERE[case]
    found = texts_of(document)
    assert found.keys() == {name}
    assert WORDS in found[name]
    digests = digests_of(document)
    assert {each for each in MANUAL if digests[each]} == {name} & MANUAL
    changed = json.loads(json.dumps(document).replace("otters", "beavers"))
    assert digests_of(changed)[name] != digests[name]


def test_one_word_at_the_end_is_shown_to_a_person_only_where_an_answer_is_blank():
    document = answered(below("Before you", prose("Moon")), why="Light", plot="plot()")
    assert texts_of(document)["how"] == "Moon"
    assert digests_of(document)["how"]
    assert work_of(answered(document, how="Tides")).notes == ()


def test_answers_gathered_at_the_end_count_for_each_blank_one():
    document = below("Before you", prose("1. Light\n2. The Moon"))
    assert texts_of(answered(document, why="Paint")) == {
        "why": "Paint",
        **dict.fromkeys(["how", "plot", "essay"], "1. Light\n2. The Moon"),
    }


def test_a_question_answered_by_deleting_an_option_goes_to_a_person():
    document = copy.deepcopy(BLANK)
    document["cells"][2]["source"] = text(document["cells"][2]).replace("\n- paint", "")
    assert texts_of(document).keys() == {"why"}


def test_a_picture_in_a_code_stub_turned_into_markdown_can_be_seen():
    work = work_of(typed_into("plot", "![](attachment:scan.png)", **AS_PICTURE))
    assert [entry.attachments for entry in work.entries if entry.type == "markdown"].count(PICTURE)


def test_putting_given_lines_in_order_is_an_answer():
    blank = release(cell("b = a\na = 1", "order", "answer"), cell("b", "test", "test", 1))
    described = template.describe("tasks", blank, {}, {})
    for answer, expected in (("a = 1\nb = a", {"order": (0,)}), ("b = a  # ?\na = 1", {})):
        work = template.answered_with(described, {"order": answer})
        assert answers.written(described, work) == expected


def test_text_in_the_place_of_the_next_question_may_answer_this_one():
    document = copy.deepcopy(BLANK)
    document["cells"][position(document, "## Doubling")] = prose(WORDS)
    assert texts_of(document) == {"how": WORDS}


def test_a_cell_moved_beside_a_blank_answer_goes_to_a_person():
    moved = below("how", find(BLANK, "why") | {"source": "Moon"}, document=without("why", BLANK))
    assert flags(moved) == ["The cells were put back in their original order."]
    assert flags(answered(moved, how="Moon", plot="plot()")) == []


def test_the_untouched_stub_of_an_earlier_release_is_no_answer():
    earlier = answered(BLANK, why="Write here", plot=f"# Draw here\n{RAISE}")
    earlier["metadata"]["nbjudge"] = {"released_cells": earlier["cells"]}
    assert texts_of(earlier) == {}


@pytest.mark.parametrize(
    ("question", "then"),
    [("Why?", "## Space to write"), ("## Why?", "## Your answer"), ("## Why?", "```\n# try\n```")],
)
def test_a_heading_inside_a_question_does_not_part_it_from_its_stub(question, then):
    stubs = [prose("YOUR ANSWER HERE", name, "manual", 1) for name in "ab"]
    blank = release(stubs[0], prose(question), prose(then), stubs[1])
    plan = Plan(Assignment("ps", (template.describe("tasks", blank, {}, {}),)))
    [work] = submitted(typed_into("Why?", "42", blank), plan=plan).job.works
    assert answers.written(plan.assignment.notebooks[0], work)["b"] == (1,)


@pytest.mark.parametrize("role", [None, "locked"])
def test_commenting_out_or_rewrapping_a_given_cell_is_no_answer(role):
    essay = prose("YOUR ANSWER HERE", "essay", "manual", 1)
    blank = release(essay, cell("print('Hi')", "code", role), prose("Leave this be.", "text", role))
    plan = Plan(Assignment("ps", (template.describe("tasks", blank, {}, {}),)))
    edited = json.dumps(blank).replace("print(", "#print(").replace("this be", "this \\nbe")
    [work] = submitted(json.loads(edited), plan=plan).job.works
    assert answers.digests(plan.assignment.notebooks[0], work) == {"essay": ""}


def test_a_scan_beside_blank_answers_goes_to_a_person():
    [item] = submitted(BLANK, File("answers.pdf", b"%PDF")).notes
    assert item.flag and item.values == {"cells": "why, how, plot", "file": "answers.pdf"}
    assert submitted(BLANK, File("tasks.pdf", b"%PDF")).notes == ()
    done = answered(BLANK, why="So", how="So", plot="plot()")
    assert submitted(done, File("answers.pdf", b"%PDF")).notes == ()


QUIET = {
    "blank": BLANK,
    "name filled in": json.loads(json.dumps(BLANK).replace('NAME = \\"', 'NAME = \\"A. Student')),
    "name in a cell of its own": below("# Homework", prose("Name: A. Student\nGroup: 3")),
    "empty cells": below("why", cell(""), prose(" \n")),
    "blank lines in a stub": typed_into("why", "\n"),
    "stub emptied": answered(BLANK, why="", double=""),
    "scratch by another task": below("double", cell("i = 1\nprint(i)"), cell("1 / 0")),
    "note by another task": below("half", prose("I did not get this one. " * 9)),
    "note that names a function": below("double", prose("TODO: write `double(x)`, total = ?")),
    "bare name at the top": BLANK | {"cells": [prose("A. Student"), *BLANK["cells"]]},
    "scratch at the end": below("Before you", cell("print(1)")),
    "comment in a stub": typed_into("double", "    # no idea how, sorry"),
    "raise commented out": answered(BLANK, total=f"# YOUR CODE HERE\n#{RAISE}"),
}


@pytest.mark.parametrize("case", QUIET)
def test_blank_work_scratch_cells_and_notes_raise_nothing(case):
    assert work_of(QUIET[case]).notes == ()
    assert texts_of(QUIET[case]) == {}
    assert not any(digests_of(QUIET[case])[name] for name in MANUAL)


NOT_RUN = {
    "markdown": below("double", prose(DOUBLE)),
    "fenced, far away": below("Before you", prose(f"Mine:\n```python\n{DOUBLE}\n```")),
    "raw": below("double_test", cell(DOUBLE, kind="raw")),
    "only the body": below("double", prose("return 2 * x")),
    "in the question": typed_into("## Doubling", "def double(n): return 2 * n"),
    "commented out": typed_into("double", "    # return 2 * x"),
    "commented out in an own cell": below("half", cell("# def double(x):\n#     return 2 * x")),
    "a screenshot": below("double", prose("![](attachment:scan.png)") | {"attachments": PICTURE}),
    "in a test that no longer parses": typed_into("double_test", f"{DOUBLE}\nis it right?)"),
}


@pytest.mark.parametrize("case", NOT_RUN)
def test_code_that_no_kernel_would_run_goes_to_a_person(case):
    [flag] = flags(NOT_RUN[case])
    assert flag.startswith("Answer double seems to be in a text cell")
    assert flags(answered(NOT_RUN[case], double=DOUBLE)) == []


def test_an_answer_cell_turned_into_prose_is_run_or_else_flagged():
    assert flags(typed_into("total", "total = 3", cell_type="markdown")) == []
    assert flags(typed_into("total", "```\ntotal = 3\n```", cell_type="markdown"))


WHY = answered(BLANK, why="Light")
DOUBLED = answered(BLANK, double=DOUBLE)
REUSED = {
    "prose": (without("how", reused("why", "Moon", "Hint", WHY)), {"why": "Light", "how": "Moon"}),
    "the same words": (
        without("how", reused("why", "Light", "Hint", WHY)),
        {"why": "Light", "how": "Light"},
    ),
    "upwards": (
        without("why", reused("how", "Light", "Question 1", answered(BLANK, how="Moon"))),
        {"why": "Light", "how": "Moon"},
    ),
    "with the first left blank": (without("how", reused("why", "Moon", "Hint")), {"how": "Moon"}),
    "beside a written answer": (
        reused("why", "And the Sun", "how", answered(WHY, how="Moon")),
        {"why": "Light", "how": "Moon\nAnd the Sun"},
    ),
    "code": (
        without("half", reused("double", HALF, "## Halving", DOUBLED)),
        {"double": DOUBLE, "half": HALF},
    ),
    "code in any place": (
        without("half", reused("double", HALF, "double", DOUBLED)),
        {"double": DOUBLE, "half": HALF},
    ),
    "code for a manual answer": (
        without("plot", reused("double", "plot()", "Advice", DOUBLED)),
        {"double": DOUBLE, "plot": "plot()"},
    ),
}


@pytest.mark.parametrize("case", REUSED)
def test_a_copy_of_one_answers_cell_may_hold_another_answer(case):
    document, expected = REUSED[case]
    assert texts_of(document) == expected
    assert flags(document) == []


def test_a_notebook_of_essays_is_known_by_its_questions_once_its_metadata_is_lost():
    blank = release(*copy.deepcopy(BLANK["cells"][:7]))
    plan = Plan(Assignment("ps", (template.describe("tasks", blank, {}, {}),)))
    [work] = submitted(bare(answered(blank, why="Light", how="Moon")), plan=plan).job.works
    assert [entry.source for entry in work.entries if entry.source] == ["Light", "Moon"]
    header_only = notebook(*blank["cells"][:2], prose("Another question"), prose("Its answer"))
    assert submitted(header_only, plan=plan).problem


def test_copies_fill_adjacent_stubs_in_order():
    blank = release(*(prose("YOUR ANSWER HERE", name, "manual", 1) for name in "abc"))
    plan = Plan(Assignment("ps", (template.describe("tasks", blank, {}, {}),)))
    document = blank | {"cells": [find(blank, "a") | {"source": words} for words in "123"]}
    [work] = submitted(document, plan=plan).job.works
    assert [(entry.slot, entry.source) for entry in work.entries] == [(0, "1"), (1, "2"), (2, "3")]


@pytest.mark.parametrize("knows_its_release", [False, True])
def test_a_test_added_since_is_not_blamed_on_a_student_whose_metadata_is_lost(knows_its_release):
    first = [cell(TO_DO, "day", "answer"), cell("assert seconds > 0", "sign", "test", 1)]
    later = release(*first, cell("assert seconds == 86400", "added", "test", 1))
    described = template.describe("tasks", later, {}, {"day": "seconds = 86400"})
    document = notebook(*map(cell, ["seconds = 86400", text(first[1]), "assert seconds == 864"]))
    if knows_its_release:
        document["metadata"]["nbjudge"] = {"released_cells": first}
    [work] = submitted(document, plan=Plan(Assignment("ps", (described,)))).job.works
    assert [str(item) for item in work.notes] == [
        "The cells had lost their metadata, and were found."
    ]
    assert (work.entries[0].slot, work.entries[0].source) == (0, "seconds = 86400")


def test_a_digest_follows_all_that_the_answer_uses_and_nothing_else():
    def digest(helper="k = [2]", change="k[0] = 2", scratch="y = 1"):
        own = map(cell, [helper, change, scratch, "def double(x):\n    return k[0] * x"])
        return digests_of(below("double", *own))["double"]

    assert digest() == digest(scratch="y = 2") != ""
    assert len({digest(), digest(helper="k = [3]"), digest(change="k[0] = 3")}) == 3


def test_an_answer_in_its_own_cell_keeps_the_digest_that_gradebooks_hold():
    digests = digests_of(answered(WHY, double=DOUBLE))
    assert {name: digests[name] for name in ("why", "double", "half", "essay")} == {
        "why": "e036dac616e984c6",
        "double": "f551cfc3a4b124df",
        "half": "",
        "essay": "e3b0c44298fc1c14",
    }


TWO = f"{stub('double')}\n{stub('half')}"
LEFTOVERS = {
    "under the code": (TWO, f"def double(x):\n    print(2 * x)\n    {RAISE}", [3]),
    "above the code": (TWO, f"def double(x):\n    {RAISE}\n    return 2 * x", [2]),
    "dedented": (TWO, f"{DOUBLE}\n{RAISE}", [3]),
    "at the top level": (TO_DO, f"double = 1\n{RAISE}", [2]),
    "in one function of two": (TWO, f"{stub('double')}\n    return x\n{stub('half')}", [3]),
    "untouched": (TWO, TWO, []),
    "half done": (TWO, f"{DOUBLE}\n{stub('half')}", []),
    "after a return": (TWO, f"{DOUBLE}\n    {RAISE}", []),
    "with only a docstring": (TWO, f"def double(x):\n    'Twice.'\n    {RAISE}", []),
    "for a second part": (f"{TO_DO}\n{TO_DO}", f"double = 1\n{TO_DO}", []),
    "their own": (TWO, "def double(x):\n    x += 1\n    raise NotImplementedError('odd')", []),
}


@pytest.mark.parametrize("case", LEFTOVERS)
def test_a_leftover_raise_is_told_from_a_part_that_is_not_done(case):
    given_stub, answer, lines = LEFTOVERS[case]
    blank = release(cell(given_stub, "double", "answer"), cell("double", "test", "test", 1))
    described = template.describe("tasks", blank, {}, {"double": DOUBLE})
    work = template.answered_with(described, {"double": answer})
    assert answers.leftovers(described, work) == {(0, line) for line in lines}


def test_handed_in_outputs_stay_with_their_cells():
    output = {"output_type": "stream", "name": "stdout", "text": "4"}
    document = below("half", cell("print(4)") | {"outputs": [output]})
    submission = submitted(without("double_test", document))
    entries = json.loads(submission.as_json()["tasks"])
    shown = {entry["source"]: outputs for entry, outputs in entries if outputs}
    assert shown == {"print(4)": [output]}


@settings(max_examples=150)
@given(
    st.lists(st.tuples(st.integers(0, 99), st.sampled_from("tmcrd")), min_size=1, max_size=6),
    st.booleans(),
)
def test_no_text_of_a_students_is_ever_dropped(edits, loses_metadata):
    document = copy.deepcopy(BLANK)
    cells, marks = document["cells"], []
    for number, (at, how) in enumerate(edits):
        each = cells[at % len(cells)]
        marks.append(f"mark_{number}")
        if how == "t":
            each["source"] += f"\n{marks[-1]}"
        elif how == "d":
            cells.insert(at * 7 % len(cells), each | {"source": marks[-1]})
        else:
            kind = {"m": "markdown", "c": "code", "r": "raw"}[how]
            cells.insert(at % len(cells), cell(marks[-1], kind=kind))
    work = work_of(bare(document) if loses_metadata else document)
    kept = "\n".join(entry.source or "" for entry in work.entries)
    assert [mark for mark in marks if mark not in kept] == []


GRADED = {
    "beside": ELSEWHERE["below the stub"],
    "locked": ELSEWHERE["in a locked question"],
    "task": ELSEWHERE["in a task cell"],
    "copy": ("how", without("how", reused("why", WORDS, "Hint"))),
}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("answers"), "ps")
    solutions = {
        "total": REFERENCE["total"],
        "plot": "pass",
        "why": "Light.",
        "how": "The Moon.",
        "double": "def double(x):\n    ### BEGIN SOLUTION\n    return 2 * x\n    ### END SOLUTION",
        "half": "def half(x):\n    ### BEGIN SOLUTION\n    return x / 2\n    ### END SOLUTION",
    }
    course.author(answered(BLANK, **solutions))
    for student, (_, document) in GRADED.items():
        course.submit(student, document)
    course.submit("blank", BLANK)
    course.submit("markdown", NOT_RUN["markdown"])
    in_tests = typed_into("total_test", REFERENCE["total"], typed_into("half_test", HALF))
    course.submit("in tests", inserted(in_tests, "total", "print('scratch')"))
    course.output = course.grade("-j", 1, expect=1).stdout
    course.nbjudge("feedback", "ps", expect=None)
    return course


@pytest.mark.parametrize("student", GRADED)
def test_such_an_answer_awaits_a_grader_who_is_shown_it(course, student):
    name = GRADED[student][0]
    waiting = course.grades("needs_manual_grade")
    assert {each for each, waits in waiting[student].items() if waits} == {name, "essay"}
    assert {each for each, waits in waiting["blank"].items() if waits} == {"essay"}
    assert WORDS in course.path("autograded", student).read_text("utf-8")
    assert WORDS in course.path("feedback", student, "tasks.html").read_text("utf-8")


def test_answers_typed_into_test_cells_earn_their_marks(course):
    marks = course.grades()["in tests"]
    assert (marks["double_test"], marks["half_test"], marks["total_test"]) == (0, 1, 1)
    assert not any(notes(course.results()["in tests"]).values())


def test_code_in_a_markdown_cell_earns_nothing_until_a_person_has_looked(course):
    assert course.grades()["markdown"]["double_test"] == 0
    assert any(notes(course.results()["markdown"]).values())
    assert "markdown" in course.output.partition("Needs a person")[2]


def test_a_manual_mark_stays_with_an_answer_in_an_own_cell(course, tmp_path):
    course = course.copy(tmp_path / "course")

    def mark_after(answer, scratch):
        course.submit("own", inserted(BLANK, "double", answer, scratch))
        course.grade("-j", 1, expect=1)
        return course.grades("manual_score")["own"]["double_test"]

    mark_after(DOUBLE.replace("2", "3"), "y = 1")
    course.mark_by_hand("own", "double_test", 0.5)
    assert mark_after(DOUBLE.replace("2", "3"), "y = 2") == 0.5
    assert mark_after(DOUBLE.replace("2", "4"), "y = 2") is None


@pytest.mark.parametrize("name", ["ps.zip", "PS.ZIP"])
def test_the_release_beside_its_zip_is_untouched(name):
    assert submitted(BLANK, File(name, b"")).is_untouched(PLAN)
