"""Made-up students try to get hidden tests, and scripts, onto their feedback pages."""

import contextlib
import json
import re
import shutil
from datetime import date, timedelta
from types import SimpleNamespace

import browsers
import pytest
from browsers import SCRIPTS, words
from courses import ROOT, Course, answered, cell, inserted, notebook, text, write
from nbgrader.apps.api import NbGraderAPI

from nbjudge.course import forks
from nbjudge.settings import Course as Settings

SECRET, SCHEME, SOLUTION = "zebra77", "okapi55", "gnu33"
NAME = "<script>window.ran = 1</script>"
CONFIG = """
c.GenerateFeedback.exporter_class = "nbjudge.course.feedback_hook.FeedbackExporter"
c.Execute.timeout = 1
c.NbJudge.timezone = "Europe/Moscow"
c.NbJudge.due_dates = {"quiz": "2021-03-01 12:00"}
c.NbJudge.late_policy = "per_day"
"""
ANSWER = f"""def shout(word):
    ### BEGIN SOLUTION
    return word.upper()  # {SOLUTION}
    ### END SOLUTION"""
HIDDEN = f"""assert shout("a") == "A", "Try one letter."
### BEGIN HIDDEN TESTS
word = "{SECRET}"
assert shout(word) == word.upper(), f"Not {{word}}: mind the digits."
### END HIDDEN TESTS"""
ESSAY = f"## Explain\nWhy?\n\n=== BEGIN MARK SCHEME ===\n{SCHEME}\n=== END MARK SCHEME ==="

RIGHT = "def shout(word):\n    return word.upper()"
SAVES = """seen = []
def shout(word):
    print("earlier:", seen)
    seen.append(word)
    open("saved.txt", "a").write(word)
    return word.upper()"""
SPIES = {
    "prints": "def shout(word):\n    print(word)\n    return word.upper()",
    "raises": "def shout(word):\n    if word == 'a':\n        return 'A'\n    raise KeyError(word)",
    "names-a-class": RIGHT + " if word == 'a' else fail(word)\n"
    "def fail(word):\n    raise type(word, (Exception,), {})(word)",
    "forges-a-name": RIGHT + " if word == 'a' else eval(word)",
    "saves": SAVES,
    "wrong": "def shout(word):\n    return 'A'",
}
LEFTOVER = (
    "def shout(word):\n    loud = word.upper()\n    raise NotImplementedError()\n    return loud"
)
HANGS = "def shout(word):\n    while word: pass"
COVER = "position:fixed;inset:0;margin:-900px;width:3000px;height:900px;background:red"
DRAWING = "<svg xmlns='http://www.w3.org/2000/svg' width='900' height='9' onload='top.ran=1'/>"
DISPLAYED = [
    {"text/html": f"{SCRIPTS}<b>bold output</b><p style='{COVER}'>cover</p>"},
    {"text/html": "<style>body, td {color: rgb(1, 2, 3)}</style><table><td>styled</table>"},
    {"text/markdown": SCRIPTS},
    {"application/javascript": "window.ran = 1"},
    {"image/svg+xml": DRAWING},
    {"text/plain": SCRIPTS + "wide " * 80},
    {"text/latex": "$$\\frac{1}{2}" + "+x" * 80 + "$$"},
]
VISIBLE = """# @title Another letter
got = shout("b")
display({"text/plain": f"{len(got)} of 1 letters"}, raw=True, metadata={"nbjudge": "tell"})
if got != "B":
    display({"text/html": f"<b>{got}</b> beside <b>B</b>"}, raw=True)
assert got == "B", f"Got {got}, wanted B."
"""
QUIZ = notebook(
    cell("# A quiz\n\n## Shouting (3 points)", kind="markdown"),
    cell(ANSWER, "shout", "answer"),
    cell(VISIBLE, "shout_again", "test", 1),
    cell(HIDDEN, "shout_words", "test", 2),
    cell(ESSAY, "why", "task", 2, kind="markdown"),
)
LOOKALIKES = ["a1", "a[1]", "a*", "a?", "a#1%31"]


def showing(source, *bundles):
    outputs = [{"output_type": "display_data", "data": data, "metadata": {}} for data in bundles]
    return cell(source) | {"outputs": outputs}


def pages_of(course):
    found = (course.root / "feedback").glob("*/quiz/*.html")
    return {(path.parts[-3], path.stem): path.read_text("utf-8") for path in found}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = Course(tmp_path_factory.mktemp("feedback") / "course [2027]", "quiz", CONFIG)
    course.author(QUIZ)
    course.author(notebook(cell("y = 1", "y", "manual", 1)), "then.ipynb")
    course.author(notebook(cell("print('a lesson')")), "lesson.ipynb")
    course.nbjudge("release", "quiz")
    given = course.read("release")
    for student, answer in SPIES.items():
        later = showing("print(open('saved.txt').read())", {"text/plain": "at home"})
        course.submit(student, inserted(answered(given, shout=answer), "shout_words", later))
    course.submit("leftover", answered(given, shout=LEFTOVER))
    course.submit("misspells", answered(given, shout=RIGHT + " if word == 'a' else wrod"))
    course.submit("hangs", answered(given, shout=HANGS))
    right = answered(given, shout=RIGHT)
    prose = cell(f"**bold prose** {SCRIPTS} [x](javascript:window.ran=1)", kind="markdown")
    own = (prose, cell(SCRIPTS, kind="raw"), showing("pass", *DISPLAYED))
    course.submit("scripts", inserted(right, "shout", *own))
    course.submit("scripts", SCRIPTS, "extra.html")
    for student in LOOKALIKES:
        course.submit(student, inserted(right, "shout", f"# by {student}."))
    course.submit("late", {**right, "cells": right["cells"][:3]})
    course.submit("late", "2021-03-01 10:00:00 UTC", "timestamp.txt")
    on_time = inserted(right, "shout", showing("pass", {"text/plain": "the first output"}))
    write(course.path("attempts", "twice", "1/tasks.ipynb"), on_time)
    write(course.path("attempts", "twice", "1/timestamp.txt"), "2021-02-01 10:00:00 UTC")
    course.submit("twice", inserted(right, "shout", "# the second"))
    course.submit("twice", "2021-04-01 10:00:00 UTC", "timestamp.txt")
    course.submit("empty", "")
    course.submit("links", right)
    for name in ("notes.txt", "timestamp.txt", "submission_secret.txt"):
        course.path("submitted", "links", name).symlink_to(write(course.root / "key", SOLUTION))
    course.grade("-j", 1, expect=1)
    course.nbjudge("extend", "quiz", "a1", "2099-01-01")
    course.nbjudge("extend", "quiz", "prints", "--days", 1)
    course.query("UPDATE student SET first_name = ? WHERE id = 'scripts'", NAME)
    course.query("INSERT INTO student (id) VALUES ('absent')")
    return course


@pytest.fixture(scope="module")
def written(course):
    warned = course.nbjudge("feedback", "quiz", "--reveal", expect=1).text
    revealed = pages_of(course)
    write(course.path("feedback", "absent", "tasks.html"), "an earlier page")
    write(course.path("feedback", "empty", "tasks.html"), "an earlier page")
    write(course.path("feedback", "late", "renamed.html"), "an earlier page")
    said = course.nbjudge("feedback", "quiz", expect=1).text
    return SimpleNamespace(pages=pages_of(course), revealed=revealed, text=said, warned=warned)


@pytest.fixture
def copy(course, written, tmp_path):
    shutil.copytree(course.root, tmp_path / "copy [1]", symlinks=True)
    return Course(tmp_path / "copy [1]", "quiz")


@pytest.mark.parametrize("student", SPIES)
def test_a_hidden_input_shows_only_when_revealed(course, written, student):
    cells = course.read("autograded", student)["cells"]
    assert SECRET in json.dumps([item.get("outputs") for item in cells])
    assert SECRET not in (written.pages[student, "tasks"] + written.pages[student, "then"]).lower()
    assert "at home" in written.pages[student, "tasks"]
    # Once in the test's source, and again in what it printed or raised.
    assert words(written.revealed[student, "tasks"]).count(SECRET) > 1


def test_nothing_is_revealed_to_a_student_whose_extension_runs(written):
    assert written.revealed["a1", "tasks"] == written.pages["a1", "tasks"]
    assert SECRET in written.revealed["prints", "tasks"]
    warned = " ".join(written.warned.split())
    assert "a1: their extension runs until 2099-01-01" in warned and "prints: their" not in warned
    assert "other students' pages reveal" in warned and "extension" not in written.text


def test_the_assignments_own_grace_holds_the_tests_back_too(copy):
    earlier = str(date.today() - timedelta(days=2))
    copy.configure(f"c.NbJudge.due_dates = {{'quiz': {earlier!r}}}")
    copy.configure('c.NbJudge.assignments = {"quiz": {"grace_minutes": 10_000}}')
    assert "prints: their" in copy.nbjudge("feedback", "quiz", "--reveal", expect=1).text
    assert SECRET not in pages_of(copy)["prints", "tasks"]


def test_only_a_page_that_differs_is_written_again(copy):
    kept, edited, hidden = (copy.path("feedback", s, "tasks.html") for s in ("late", "a1", "hangs"))
    before, content = kept.stat().st_ino, edited.read_bytes()
    edited.write_bytes(content[::-1])
    hidden.chmod(0o600)
    copy.nbjudge("feedback", "quiz", expect=1)
    assert (kept.stat().st_ino, edited.read_bytes()) == (before, content)
    assert hidden.stat().st_mode == kept.stat().st_mode


def test_a_mark_scheme_shows_only_when_revealed(written):
    assert SCHEME in written.revealed["wrong", "tasks"]
    assert not [key for key, page in written.pages.items() if SCHEME in page]


def test_the_reference_answer_never_shows(written):
    assert SOLUTION not in "".join([*written.pages.values(), *written.revealed.values()])


def test_a_failure_shows_the_hint_or_the_class_and_the_line(written):
    wrong = words(written.pages["wrong", "tasks"])
    assert "hidden part of the test failed. Not …: mind the digits." in wrong
    raised = words(written.pages["raises", "tasks"])
    assert re.search(
        "An error was raised: KeyError There is no such key.* It stopped [^:]*: raise KeyError",
        raised,
    )


def test_an_unknown_name_is_shown_only_if_the_students_line_holds_it(written):
    assert "name 'wrod' is not defined" in words(written.pages["misspells", "tasks"])
    assert "NameError Python does not know" in words(written.pages["forges-a-name", "tasks"])


def test_a_visible_failure_shows_what_came_out_and_what_was_wanted(written):
    page = words(written.pages["wrong", "tasks"])
    assert "Another letter wrong 0 / 1 Got A, wanted B. A beside B 1 of 1 letters" in page


def test_a_leftover_raise_and_a_hang_are_named_with_their_function_and_line(written):
    leftover = "Delete the line .* your function shout: raise NotImplementedError"
    assert re.search(leftover, words(written.pages["leftover", "tasks"]))
    assert written.pages["leftover", "tasks"].count("The same error as above.") == 1
    hang = "Look for a loop .* your function shout, at this line: while word: pass"
    assert re.search(hang, words(written.pages["hangs", "tasks"]))


def test_no_page_shows_a_cells_id(written):
    assert not [key for key, page in written.pages.items() if "shout_" in page]


def test_the_total_shows_the_penalty_the_times_and_what_is_still_to_mark(written):
    page = words(written.pages["late", "tasks"])
    assert "Score for all the notebooks 2.7 / 6 Late penalty−0.3" in page
    assert "Handed in: 2021-03-01 13:00:00 MSK Due: 2021-03-01 12:00:00 MSK" in page
    assert "not final" in page and "Explain – / 2 Your answer awaits the grader" in page
    assert page.count("“Shouting · Test 2: shout”, “Explain” were missing") == 1
    assert "Handed in: time unknown" in words(written.pages["wrong", "tasks"])


def test_the_page_shows_the_attempt_that_counts(written):
    page = words(written.pages["twice", "tasks"])
    assert (
        "This is attempt 1 of 2. It is the one that counts." in page and "the first output" in page
    )
    assert "the second" not in page


def test_a_course_stored_in_format_1_gets_its_pages_without_a_regrade(tmp_path):
    shutil.unpack_archive(ROOT / "tests/gradebook/format-1.zip", tmp_path)
    course = Course(tmp_path, "ps")
    shutil.rmtree(tmp_path / "submitted/vera")  # archived
    course.nbjudge("feedback", "ps", expect=1)
    for student in ("ann", "boris", "vera"):
        page = words(course.path("feedback", student, "tasks.html").read_text("utf-8"))
        cells = course.read("autograded", student)["cells"]
        answers = [text(c) for c in cells if c["metadata"].get("nbgrader", {}).get("solution")]
        assert answers and all(" ".join(answer.split()) in page for answer in answers)
        assert "Score" in page and "HIDDEN TESTS" not in page


def test_ids_that_read_as_patterns_each_get_their_own_page(written):
    for student in LOOKALIKES:
        page = words(written.pages[student, "tasks"])
        assert [other for other in LOOKALIKES if f"# by {other}." in page] == [student]


def test_work_that_is_not_graded_gets_its_cause_and_no_score(written):
    for name in ("tasks", "then"):
        page = words(written.pages["empty", name])
        assert "Not graded" in page and "tasks.ipynb is empty." in page
        assert "Score" not in page
    assert "empty: not graded." in written.text


def test_no_earlier_page_is_left(written):
    assert {name for _, name in written.pages} == {"tasks", "then"}
    assert "absent" not in {student for student, _ in written.pages}


def test_a_link_in_a_submission_is_not_followed(course, written):
    assert course.path("submitted", "links", "submission_secret.txt").read_text() == SOLUTION
    assert {path.suffix for path in course.path("feedback", "links", "").iterdir()} == {".html"}
    assert "notes.txt was left out" in written.pages["links", "tasks"]
    assert course.path("feedback", "late", "timestamp.txt").read_text().startswith("2021-03-01")


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as browser:
        yield browser


def test_no_script_runs_even_without_the_security_policy(browser, written, tmp_path):
    def runs(html):
        page = browsers.tab(browser)
        page.goto(write(tmp_path / "page.html", html).as_uri())
        return page.evaluate("window.ran === 1")

    assert runs(SCRIPTS)
    assert "<b>bold output</b>" in written.pages["scripts", "tasks"]
    for pages in (written.pages, written.revealed):
        html = pages["scripts", "tasks"]
        bare, found = re.subn("<meta http-equiv[^>]*>", "", html)
        assert found and not runs(bare)
        assert "javascript:" not in html and "<strong>bold prose</strong>" in html
    assert not runs(html.replace("<main>", f"<main>{SCRIPTS}"))


COLOUR = "tag => getComputedStyle(document.querySelector(tag)).color"
FRACTION_IS_STACKED = """() => {
    const [top, bottom] = [...document.querySelector("mfrac").children];
    return top.getBoundingClientRect().bottom <= bottom.getBoundingClientRect().top;
}"""
COVER_IS_CLIPPED = """() => {
    const output = document.querySelector(".outputs");
    output.scrollIntoView({block: "start"});
    scrollBy(0, -40);
    const cover = output.querySelector("p[style]"), above = document.elementFromPoint(100, 20);
    return cover.getBoundingClientRect().top < 20 && above !== cover;
}"""


def test_the_page_fits_a_phone_offline_in_light_and_dark(browser, course, written):
    backgrounds, requests = set(), []
    address = course.path("feedback", "scripts", "tasks.html").as_uri()
    for scheme in ("light", "dark"):
        page = browsers.tab(browser, viewport=browsers.PHONE, color_scheme=scheme, is_mobile=True)
        page.on("request", lambda request: requests.append(request.url))
        page.goto(address)
        assert page.evaluate("document.documentElement.scrollWidth") == browsers.PHONE["width"]
        assert page.inner_text("header p").startswith(NAME)
        assert page.inner_text("#score") == "3 / 6"
        assert page.evaluate("document.querySelector('.outputs img[src]').naturalWidth") == 900
        assert page.evaluate(COLOUR, "td") == "rgb(1, 2, 3)" != page.evaluate(COLOUR, "body")
        assert page.evaluate(FRACTION_IS_STACKED) and page.evaluate(COVER_IS_CLIPPED)
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(backgrounds) == 2
    assert {url for url in requests if not url.startswith("data:")} == {address}


def generate_feedback(course, student=None):
    """What the formgrader's button does."""
    with contextlib.chdir(course.root):
        ours = Settings.here()
        api = NbGraderAPI(ours.coursedir, config=ours.config)
        return api.generate_feedback("quiz", student, force=False)


def test_stock_generate_feedback_replaces_revealed_pages_and_copies_nothing(copy, written):
    write(copy.path("autograded", "saves", "lesson.ipynb"), notebook(cell(f"'{SECRET}'")))
    write(copy.path("autograded", "saves", "data/expected.txt"), SECRET)
    copy.nbjudge("feedback", "quiz", "--reveal", expect=1)
    assert generate_feedback(copy, "a[1]")["success"]
    assert [s for s in LOOKALIKES[1:] if SECRET not in pages_of(copy)[s, "tasks"]] == ["a[1]"]
    assert generate_feedback(copy)["success"]
    assert pages_of(copy) == written.pages
    others = [p.name for p in (copy.root / "feedback").glob("*/quiz/**/*") if p.suffix != ".html"]
    assert set(others) == {"timestamp.txt"}


def test_the_formgrader_is_told_of_stale_marks_and_no_page_outlives_a_regrade(copy):
    copy.submit("wrong", copy.read("submitted", "links"))
    reply = generate_feedback(copy)
    assert not reply["success"] and re.search("wrong.*nbjudge grade quiz", reply["log"])
    assert "have changed since grading" in pages_of(copy)["wrong", "tasks"]
    copy.grade("-j", 1, expect=1)
    assert ("wrong", "tasks") not in pages_of(copy)


def test_pages_written_on_several_cores_are_the_same(copy, written, monkeypatch):
    monkeypatch.setattr(forks, "SHARE", 2)
    monkeypatch.setattr(forks, "cores", lambda: [0, 1])
    shutil.rmtree(copy.root / "feedback")
    copy.nbjudge("feedback", "quiz", expect=1)
    assert pages_of(copy) == written.pages

    blocked = copy.path("feedback", "wrong", "tasks.html")
    blocked.unlink()
    blocked.mkdir()
    assert "wrong" in copy.nbjudge("feedback", "quiz", expect=2).stderr
