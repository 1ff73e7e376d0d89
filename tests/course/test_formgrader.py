"""nbgrader's real formgrader, on loopback, in a real browser, over a made-up student's work."""

import json
import secrets
import shutil
import subprocess
import time

import browsers
import pytest
from browsers import SCRIPTS, words
from conv_answers import LOSE_MARKS
from courses import BIN, FOR_NBGRADER, Course, cell, inserted, solved, write
from warm import decide

STUDENT = "made-up"
COMMENT = "Почти: проверьте <направление> поворота."
PICTURE = '<svg xmlns="http://www.w3.org/2000/svg" width="7" height="7"/>'
DISPLAYS = f"""from IPython.display import HTML, Javascript, display
display(HTML({SCRIPTS!r} + "<b>my output</b>"), Javascript("window.ran = 1"))"""


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    exchange = str(tmp_path_factory.mktemp("exchange"))
    config = f"c.Exchange.root = c.Exchange.cache = {exchange!r}"
    course = Course.conv(tmp_path_factory.mktemp("formgrader"), config)
    course.author(PICTURE, "pictures/dot.svg")
    shutil.rmtree(course.root / "release")
    prose = cell(f"**my words** {SCRIPTS}", kind="markdown")
    picture = cell("![dot](pictures/dot.svg)", kind="markdown")
    work = solved(edge=LOSE_MARKS["np.rot90"][1])
    course.submit(
        STUDENT, inserted(work, "edge", prose, picture, cell(SCRIPTS, kind="raw"), DISPLAYS)
    )
    course.submit("pdf", b"%PDF-1.7")
    course.grade("-j", 1, expect=1)
    return course


@pytest.fixture(scope="module")
def server(course, tmp_path_factory):
    """Its address and token."""
    home, token = tmp_path_factory.mktemp("jupyter"), secrets.token_hex()
    folders = {f"JUPYTER_{kind}_DIR": str(home) for kind in ("RUNTIME", "CONFIG", "DATA")}
    options = ["--ip=127.0.0.1", "--port=0", "--no-browser", "--allow-root"]
    with (home / "log").open("w") as log:
        process = subprocess.Popen(
            [BIN / "jupyter-server", *options],
            cwd=course.root,
            env=FOR_NBGRADER | folders | {"JUPYTER_TOKEN": token},
            stdout=log,
            stderr=log,
        )
    try:
        deadline = time.monotonic() + browsers.PATIENCE / 1000
        while "is running at" not in (said := (home / "log").read_text()):
            assert process.poll() is None and time.monotonic() < deadline, said
            time.sleep(0.1)
        port = json.loads(next(home.glob("jpserver-*.json")).read_text())["port"]
        yield f"http://127.0.0.1:{port}", token
    finally:
        process.kill()
        process.wait()


@pytest.fixture(scope="module")
def visit(server):
    address, token = server
    with browsers.chromium() as browser:
        page = browsers.tab(browser)
        # The formgrader asks a public host for MathJax.
        page.route(lambda url: not url.startswith(address), lambda route: route.abort())
        page.goto(f"{address}/login?next=/api/status")
        page.fill("#password_input", token)
        with page.expect_navigation():
            page.click("#login_submit")

        def visit(path):
            page.goto(f"{address}/formgrader/{path}")
            return page

        yield visit


def open_notebook(course, visit, student=STUDENT):
    rows = """submitted_notebook s JOIN notebook n ON n.id = s.notebook_id
        JOIN submitted_assignment a ON a.id = s.assignment_id"""
    query = f"SELECT s.id FROM {rows} WHERE n.name = 'tasks' AND a.student_id = ?"
    [(id,)] = course.query(query, student)
    page = visit(f"submissions/{id}/")
    page.wait_for_function("window.formgrader?.grades?.loaded && formgrader.comments?.loaded")
    return page


def press(visit, button, student=STUDENT, expect="success"):
    page = visit("manage_submissions/conv")
    page.click(f"tr:has(td.student-id:text-is('{student}')) td.{button} a")
    dialog = page.wait_for_selector("#success-modal, #error-modal")
    assert dialog.get_attribute("id") == f"{expect}-modal", dialog.text_content()
    return dialog.text_content()


def test_a_students_script_does_not_run(course, visit):
    page = open_notebook(course, visit)
    assert {"my words", "my output"} <= set(page.locator("strong, b").all_inner_texts())
    assert page.evaluate("window.ran") is None

    # The control: the formgrader itself filters nothing.
    path = course.path("autograded", STUDENT)
    kept, document = path.read_bytes(), course.read("autograded", STUDENT)
    document["cells"][0]["source"] = SCRIPTS
    path.chmod(0o644)
    write(path, document)
    try:
        assert open_notebook(course, visit).evaluate("window.ran") == 1
    finally:
        write(path, kept)


def test_a_picture_of_the_instructors_shows_though_it_is_stored_once(course, visit):
    assert course.path("autograded", STUDENT, "pictures").is_symlink()
    page = open_notebook(course, visit)
    assert page.locator("img[alt=dot]").evaluate("picture => picture.naturalWidth") == 7


def test_autograde_on_a_pdf_gives_the_cause_and_no_zero_and_then_a_page_to_mark(course, visit):
    said = press(visit, "autograde", "pdf", expect="error")
    assert "PDF" in said and "`nbjudge grade conv`" in said
    assert "pdf" not in course.grades()
    decide(course, "pdf", "edge_values", points=1)
    page = open_notebook(course, visit, "pdf")
    assert "Not graded." in page.inner_text("body")
    assert page.input_value("input#edge_values") == "1"


def test_the_autograde_button_gives_the_same_marks(course, visit):
    marks = course.grades()
    assert sum(marks[STUDENT].values()) == 11
    course.query("UPDATE grade SET auto_score = 0")
    press(visit, "autograde")
    assert course.grades()[STUDENT] == marks[STUDENT]


def test_what_is_entered_by_hand_reaches_the_feedback_and_the_export(course, visit):
    page = open_notebook(course, visit)
    for field, value in (("input#edge_values", "1.5"), ("#edge-comment", COMMENT)):
        with page.expect_response(lambda response: response.request.method == "PUT"):
            page.fill(field, value)
            page.locator(field).blur()

    press(visit, "generate-feedback")
    feedback = words(course.path("feedback", STUDENT, "tasks.html").read_text("utf-8"))
    assert "Баллы 8,5 / 10" in feedback and COMMENT in feedback
    assert "оценено вручную 1,5 / 2" in feedback
    assert "HIDDEN TESTS" not in feedback

    course.nbjudge("export", "conv", "-o", "marks.json", expect=1)
    row, _ = json.loads((course.root / "marks.json").read_bytes())
    assert (row["score"], row["edge"]) == (8.5, 1.5)
    assert row["comments"] == f"edge: {COMMENT}"
