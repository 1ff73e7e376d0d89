"""The page's rules, on records made by hand."""

import json
import re

import jinja2
import pytest
from browsers import SCRIPTS, words
from courses import cell, notebook
from msgspec.structs import replace

from nbjudge.language import catalogue
from nbjudge.model.assignment import Assignment, Cell, Notebook, Role
from nbjudge.model.marks import Mark, Standing, Status, Student
from nbjudge.model.notes import Kind, note
from nbjudge.model.results import NotebookResult, Outcome, Result, Verdict
from nbjudge.reports import explanation, feedback, transcript
from nbjudge.reports.rendering import TEMPLATES
from nbjudge.reports.transcript import ShownCell

ANSWER = Cell("a", "code", Role.ANSWER, "x = None", "x = None", "a_id", task="a_id")
TEST = Cell("t", "code", Role.TEST, "assert x\n'zebra'", "assert x", "t_id", 2, task="a_id")
FAILED = Outcome(Verdict.ERROR, 0, error="KeyError", detail="the detail", test_line=1)
PICTURE = {"output_type": "display_data", "data": {"image/png": "AAAA"}}


def printed(text):
    return [{"output_type": "stream", "name": "stdout", "text": [text]}]


HANDED_IN = [
    ShownCell(ANSWER, "code", "x = 1", outputs=printed("at home")),
    ShownCell(TEST, "code", TEST.released),
]
RAN = [
    cell("x = 1", "a_id", "answer") | {"outputs": printed("in grading")},
    cell(TEST.source, "t_id", "test", 2) | {"outputs": printed("from the test")},
]


def graded(outcome=FAILED, **changes):
    standing = Standing(
        Student("made-up"),
        Status.GRADED,
        score=0.5,
        bonus=0,
        tasks={"a_id": 0.5},
        marks=(Mark("nb", "t_id", "a_id", 0.5, 2, by_hand=True, outcome=outcome),),
        result=Result((NotebookResult("nb"),)),
    )
    return replace(standing, **changes)


def render(standing=None, handed_in=HANDED_IN, ran=RAN, reveal=False, language="en", answer=ANSWER):
    given = Notebook("nb", (answer, TEST), language=language)
    executed = transcript.executed(given, json.dumps(notebook(*ran)).encode())
    page = feedback.Page(Assignment("hw", (given,)), given, reveal)
    return page.render(standing or graded(), handed_in, executed)


def test_what_grading_wrote_shows_only_when_revealed():
    assert "at home" in render()
    for text in ("in grading", "from the test", "the detail", "zebra"):
        assert text in render(reveal=True)
        assert text not in render() + render(handed_in=()) + render(graded(result=Result()))


def test_archived_work_is_shown_from_the_executed_notebook():
    assert "x = 1" in words(render(handed_in=()))


def test_marks_from_stock_nbgrader_go_with_the_work_that_it_graded():
    stock = graded(None, result=Result())
    assert "x = 1 at home" in words(render(stock))
    page = words(render(stock, [replace(HANDED_IN[0], source="x = 2")]))
    assert "x = 1" in page and "x = 2" not in page and "at home" not in page


def test_revealing_keeps_a_figure_that_grading_did_not_draw():
    assert "base64,AAAA" in render(
        handed_in=[replace(HANDED_IN[0], outputs=[PICTURE])], reveal=True
    )


def test_a_hidden_part_of_an_untouched_answer_is_not_shown():
    answer = replace(ANSWER, source="x = None\n'okapi'")
    options = {"handed_in": (), "ran": [cell(answer.source, "a_id", "answer")], "answer": answer}
    assert "okapi" in render(**options, reveal=True) and "okapi" not in render(**options)


def test_a_test_that_has_left_the_assignment_is_not_shown():
    assert "zebra" not in render(handed_in=(), ran=[cell(TEST.source, "old", "test", 1)])
    assert "zebra" in render(handed_in=(), ran=[cell(TEST.source)])


def test_outputs_are_cleaned():
    bundles = [{"text/html": [SCRIPTS, "<b>kept</b>"]}, {"image/png": '"><script>'}]
    bundles += [{"text/latex": r"$\displaystyle x^{2}$", "text/plain": "x**2"}]
    outputs = [{"output_type": "display_data", "data": data} for data in bundles]
    outputs += [7, {"output_type": "error", "traceback": ["\x1b[0;31mKeyError\x1b[0m: 1"]}]
    page = render(handed_in=[ShownCell(None, "code", "x", outputs=outputs)])
    assert "<b>kept</b>" in page and "KeyError: 1" in page and "<msup>" in page
    assert "<script" not in page and "onerror" not in page


@pytest.mark.parametrize(("limit", "value"), [("MOST_CHARACTERS", 50), ("MOST_SECONDS", 0)])
def test_a_notebook_past_the_pages_limits_is_cut_and_keeps_its_marks(monkeypatch, limit, value):
    monkeypatch.setattr(feedback, limit, value)
    page = words(render(handed_in=[replace(HANDED_IN[0], outputs=printed("long " * 20))]))
    assert "long" not in page and "too large to show" in page and "Score 0.5 / 2" in page


def test_a_fault_of_ours_does_not_quote_its_exception():
    result = Result(problem=note("zebra", kind=Kind.FAULT))
    standing = Standing(Student("made-up"), Status.NOT_GRADED, result=result)
    assert "zebra" in render(standing, reveal=True)
    assert "zebra" not in render(standing) and "no fault of yours" in render(standing)


def test_a_comment_is_text_with_formulas():
    page = render(graded(comments={("nb", "a_id"): "Return <class 'int'>, not $x^2$."}))
    assert "Return <class 'int'>, not" in words(page) and "<msup>" in page


def test_a_visible_failure_shows_what_the_check_drew_and_what_the_test_told():
    drawn = f"<table><tr><td style='background:gold'>got 7 </table>{SCRIPTS}"
    outcome = Outcome(Verdict.WRONG, 0, hint="Not …", message="Not 7", html=drawn, told=("<93%>",))
    page = render(graded(outcome))
    assert '<td style="background:gold">got 7' in page and "<script" not in page
    assert "Not 7 got 7 <93%>" in words(page) and "Not …" not in page
    assert "got 7 The same as text got" in words(render(graded(replace(outcome, message="got 7"))))


def test_an_error_in_a_visible_part_is_explained_before_what_the_check_drew():
    message = "'int' object is not callable"
    outcome = replace(FAILED, error="TypeError", message=message, line="f(2)", html="<p>n = 3</p>")
    said = f"TypeError: {message} Round brackets after.* line of yours: f\\(2\\) n = 3"
    assert re.search(said, words(render(graded(outcome))))


def test_an_errors_meaning_does_not_depend_on_a_text_that_is_withheld():
    outcome = replace(FAILED, error="TypeError", detail="'int' object is not callable")
    assert render(graded(outcome)) == render(graded(replace(outcome, detail="")))


def test_a_syntax_error_does_not_name_the_cells_id():
    outcome = replace(FAILED, error="SyntaxError", message="invalid syntax (<nb: a_id>, line 5)")
    assert explanation.explain(outcome, "en")[0].endswith("SyntaxError: invalid syntax")


def test_a_page_holds_nothing_of_the_student_before():
    given = Notebook("nb", (ANSWER, TEST))
    page = feedback.Page(Assignment("hw", (given,)), given)
    other = graded(replace(FAILED, told=("theirs",)), comments={("nb", "a_id"): "theirs"})
    assert "theirs" in page.render(other, [replace(HANDED_IN[1], outputs=printed("theirs"))])
    assert page.render(graded(), HANDED_IN) == render(ran=())


@pytest.mark.parametrize(
    ("outcome", "said"),
    [
        (Outcome(Verdict.ERROR, 0, error="NotImplementedError"), "Удалите строку"),
        (Outcome(Verdict.OUT_OF_TIME, 0, hidden=True), "цикл"),
        (Outcome(Verdict.ERROR, 0, error="ё"), "Возникла ошибка ё"),
    ],
)
def test_a_failure_is_explained_in_russian_with_its_function_and_line(outcome, said):
    standing = graded(replace(outcome, function="ф", line="я()"), student=Student("ю"))
    page = words(render(standing, (), (), language="ru"))
    assert re.search(f"Задача 1 0,5 / 2 Проверка 1 .*{said}.* функци. ф.*: я\\(\\)", page)
    assert set(re.findall("[A-Za-z_]+", page)) == {"nb", "hw"}


def test_every_word_of_the_page_has_a_translation():
    files = TEMPLATES.glob("feedback*.html")
    tree = jinja2.Environment().parse("".join(path.read_text("utf-8") for path in files))
    calls = [c for c in tree.find_all(jinja2.nodes.Call) if getattr(c.node, "name", "") == "t"]
    texts = {c.args[0].value for c in calls if isinstance(c.args[0], jinja2.nodes.Const)}
    assert "Marks by task" in texts
    texts |= {*Verdict, *Status, "partly right", *explanation.MEANINGS.values()}
    assert not [text for text in texts if not catalogue("ru").get(text)]
    loose = "".join(node.data for node in tree.find_all(jinja2.nodes.TemplateData))
    assert not any(map(str.isalpha, words(loose)))
