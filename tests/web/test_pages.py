"""A student and two graders, each in a browser of their own. The tests follow one another."""

import browsers
import pytest
import servers
from playwright.sync_api import expect
from servers import HALF_RIGHT, Server, exported, work

expect.set_options(timeout=browsers.PATIENCE)
COMMON, OTHER = "Because 2 divides it.", "It just is."
CLASS = ["ann", "boris", "chen", "dana", "emil", "fay"]


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    rules = "c.NbJudge.due_dates = {'doubling': '2020-01-01 12:00'}"
    return servers.doubling(tmp_path_factory.mktemp("pages"), CLASS, rules)


@pytest.fixture(scope="module")
def server(course):
    with Server(course) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as browser:
        yield browser


def visitor(browser, address, **options):
    page, errors = browsers.tab(browser, **options), []
    page.on("pageerror", lambda error: errors.append(error))
    page.goto(address)
    yield page
    assert not errors


@pytest.fixture(scope="module")
def ann(browser, server, course):
    yield from visitor(browser, server.url + course.links["ann"], viewport=browsers.PHONE)


@pytest.fixture(scope="module")
def first(browser, server):
    yield from visitor(browser, server.url + server.instructor)


@pytest.fixture(scope="module")
def second(browser, server, course):
    yield from visitor(browser, server.url + servers.staff_link(course, "Made-up Grader"))


def fits(page):
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def hand_in(page, content, is_asked=True):
    """The deadline is long past, so they are asked first."""
    file = {"name": "tasks.ipynb", "mimeType": "application/json", "buffer": content}
    page.set_input_files("[type=file]", file)
    page.get_by_role("button", name="Hand in").click()
    if is_asked:
        page.get_by_role("button", name="Hand in anyway").click()


def press(page, *keys):
    """The last key leads to another page."""
    for key in keys[:-1]:
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press(keys[-1])


def add_item(page, text, points):
    page.keyboard.press("n")
    page.keyboard.type(text)
    page.keyboard.press("Tab")
    page.keyboard.type(str(points))
    press(page, "Enter")


def question(page, name):
    home = "/".join(page.url.split("/")[:5])
    page.goto(f"{home}/doubling/mark?notebook=tasks&cell={name}")


def manual(course, name):
    return {id: marks[name] for id, marks in course.grades("manual_score").items()}


def test_a_student_downloads_hands_in_and_reads_the_feedback(course, ann):
    expect(ann.locator(".due")).to_contain_text("1 Jan 2020")
    expect(ann.locator(".left")).to_have_text("5 of 5")
    with ann.expect_download() as download:
        ann.get_by_role("link", name="Download").click()
    assert download.value.path().read_bytes() == course.path("release").read_bytes()

    hand_in(ann, b"%PDF-1.7", is_asked=False)
    expect(ann.get_by_role("alert")).to_contain_text("tasks.ipynb is a PDF")
    hand_in(ann, work(course, "def double(x):\n    return x"))
    expect(ann.locator("#score")).to_have_text("0 / 8")
    assert "Twice two is four." in ann.inner_text("main") and fits(ann)
    ann.get_by_role("link", name="Assignments").click()
    hand_in(ann, work(course, why=COMMON, example="print(double(4))"))
    expect(ann.locator("#score")).to_have_text("3 / 8")
    ann.get_by_role("link", name="Assignments").click()
    expect(ann.locator(".left")).to_have_text("3 of 5")
    assert fits(ann)
    ann.get_by_role("link", name="Attempt 1").click()
    expect(ann.locator("#score")).to_have_text("0 / 8")
    ann.get_by_role("link", name="attempt 2 counts instead").click()
    expect(ann.locator("#score")).to_have_text("3 / 8")


def test_the_report_is_live_and_keeps_its_filter(course, server, first):
    first.get_by_role("link", name="doubling").click()
    first.select_option("#status", "needs manual marks")
    expect(first.locator("#students tbody tr")).to_have_count(1)
    server.hand_in("boris", work(course, why=COMMON, example="print(double(4))"))
    server.hand_in("chen", work(course, HALF_RIGHT, why=OTHER, example="print(double(4))"))
    hostile = f"{browsers.SCRIPTS} and [this](javascript:window.ran=1)"
    shows = f"from IPython.display import HTML\nHTML({browsers.SCRIPTS!r})"
    server.hand_in("dana", work(course, why=hostile, example=shows), "<img src=x>.ipynb")
    server.hand_in("emil", browsers.SCRIPTS.encode(), "essay.html")
    expect(first.locator("#students tbody tr")).to_have_count(4)
    expect(first.locator("#person")).to_contain_text("Made-up Emil")


def test_no_page_runs_a_students_script(server, first, course):
    home = f"{server.url}{server.instructor}/doubling"
    pages = [f"{home}/{page}?id=dana" for page in ("student", "feedback", "notebook")]
    for address in (*pages, server.url + server.address("dana", "/1"), home):
        assert first.goto(address).status == 200
        assert first.evaluate("window.ran") is None
        assert first.locator("iframe, [onerror], [onload], [href^=javascript]").count() == 0
    first.evaluate("document.body.innerHTML += `<img src=x onerror='window.ran = 1'>`")
    first.wait_for_function("() => document.querySelector('img').complete")
    assert first.evaluate("window.ran") is None  # the policy stops what a filter would miss


def test_a_grader_marks_unreadable_work_overrides_flags_and_extends(course, server, first):
    first.goto(f"{server.url}{server.instructor}/doubling")
    first.locator("#students").get_by_role("link", name="Made-up Emil").click()
    with first.expect_download() as download:
        first.get_by_role("link", name="↓ essay.html").click()
    assert download.value.path().read_text() == browsers.SCRIPTS
    for field in first.locator("#marks [type=number]").all():
        field.fill("1")
    first.get_by_role("button", name="Save marks").click()
    expect(first.locator("#score")).to_have_text("5 / 8")
    assert exported(course)["emil"]["status"] == "graded"

    first.goto(f"{server.url}{server.instructor}/doubling/student?id=chen")
    first.fill("[name='points:tasks/large']", "0.5")
    first.fill("[name='comment:tasks/double']", "That is a square.")
    first.get_by_role("button", name="Save marks").click()
    expect(first.locator("#score")).to_have_text("1.5 / 8")
    first.get_by_role("button", name="Flag").click()
    expect(first.get_by_role("button", name="Clear the flag")).to_be_visible()
    assert course.query("SELECT sum(flagged) FROM submitted_notebook") != [(0,)]
    first.get_by_role("button", name="Clear the flag").click()
    expect(first.get_by_role("button", name="Flag for")).to_be_visible()
    expect(first.locator("#attempts")).to_contain_text("late")
    first.fill("[name=until]", "2099-01-01T10:00")
    first.get_by_role("button", name="Extend").click()
    expect(first.locator("#attempts")).not_to_contain_text("late")
    assert "2099-01-01 10:00" in server.get(course.links["chen"]).text


def test_two_graders_mark_one_question_with_a_growing_rubric(course, server, first, second):
    for page in (first, second):
        question(page, "why")
        assert not any(
            f"Made-up {id.title()}" in page.content() or f"={id}" in page.content() for id in CLASS
        )
        assert (
            "always even" in page.inner_text("#statement")
            and page.locator("#statement math").count()
        )
        assert servers.MODEL_ANSWER in page.inner_text("#scheme")
    assert first.inner_text("#answer") != second.inner_text("#answer")

    add_item(first, "No proof", -1)
    expect(first.locator("#points")).to_have_attribute("placeholder", "2")
    press(first, "Enter")
    second.reload()
    add_item(second, "Too short", "-0,5")
    press(second, "1", "Enter")
    assert "other graders have the last" in second.inner_text("main")
    press(first, "1", "Enter")
    expect(first.locator("#progress")).to_have_text("5 of 5 marked")  # with the unreadable one
    before = manual(course, "why")
    assert before["ann"] == before["boris"]  # three marks were given for four answers
    assert {before[id] for id in ("ann", "chen", "dana")} == {2, 1.5}

    course.mark_by_hand("dana", "why", 0.25)
    first.get_by_role("link", name="Review").click()
    first.get_by_text("Change the rubric").click()
    first.fill("[name=text-0]", "It needs a proof")
    first.fill("[name=points-0]", "-2")
    first.get_by_role("button", name="Save the rubric").click()
    expect(first.get_by_role("status")).to_contain_text("marked anew: 3")
    lowered = {id: before[id] - 1 for id in ("ann", "boris", "chen")}
    assert manual(course, "why") == before | lowered | {"dana": 0.25}
    row = exported(course)["ann"]
    assert row["why"] == lowered["ann"] and "It needs a proof" in row["comments"]


def test_equal_code_with_other_output_is_marked_apart(course, server, first):
    question(first, "example")
    seen = []
    while first.locator("#answer").count():
        seen.append(
            (first.locator("#answer .outputs").inner_text(), "× 2" in first.inner_text("#answer"))
        )
        press(first, "f" if seen[-1][0] == "8" else "0", "Enter")
    assert ("8", True) in seen and ("16", False) in seen and len(seen) == 3
    assert [manual(course, "example")[id] for id in ("ann", "boris", "chen")] == [1, 1, 0]


def test_a_grader_never_overwrites_another_unawares(course, server, first):
    question(first, "picture")
    assert servers.SCHEME in first.inner_text("#scheme")
    press(first, "Enter")
    expect(first.get_by_role("status")).to_contain_text("Apply an item")
    for id in CLASS[:4]:
        course.mark_by_hand(id, "picture", 0.5)
    press(first, "f", "Enter")
    expect(first.get_by_role("status")).to_contain_text("Another grader has given this answer 0.5")
    assert [manual(course, "picture")[id] for id in CLASS[:4]] == [0.5] * 4


def test_the_student_sees_manual_marks_once_they_are_released(course, server, ann, first, second):
    ann.reload()
    expect(ann.locator("#score")).to_have_text("3 / 8")
    assert "needs a proof" not in ann.content()
    question(second, "why")
    second.get_by_role("link", name="Class report").click()
    expect(second.locator("#questions")).to_contain_text("hidden from")
    assert second.get_by_role("button", name="Release").count() == 0
    first.goto(f"{server.url}{server.instructor}/doubling")
    first.get_by_role("button", name="Release them").click()
    expect(first.locator("#questions")).to_contain_text("released to")
    ann.reload()
    row = exported(course)["ann"]
    assert row["status"] == "graded" and row["score"] > 4
    expect(ann.locator("#score")).to_have_text(f"{row['score']:g} / 8")
    assert "It needs a proof" in ann.inner_text("main")


def test_the_same_words_beside_another_file_are_no_equal_answer(course, server, second):
    files = {"tasks.ipynb": work(course, why=OTHER), "proof.txt": b"A made-up proof."}
    server.request("POST", server.address("boris"), *servers.multipart(files))
    assert server.marks("boris").json["attempt"] == 2
    question(second, "why")
    expect(second.locator("#answer")).to_contain_text("proof.txt")
    assert "An equal answer" not in second.inner_text("#marking")
    with second.expect_download() as download:
        second.get_by_role("link", name="proof.txt").click()
    assert download.value.path().read_bytes() == files["proof.txt"]
    press(second, "f", "Enter")
    assert manual(course, "why")["boris"] == 3 != manual(course, "why")["chen"]


def test_an_equal_answer_that_comes_later_arrives_marked_alike(course, server, second):
    server.hand_in("fay", work(course, why=COMMON))
    question(second, "why")
    expect(second.locator("#marking")).to_contain_text("An equal answer was marked like this")
    second.set_viewport_size(browsers.PHONE)
    assert fits(second)
    press(second, "Enter")
    assert manual(course, "why")["fay"] == manual(course, "why")["ann"]
