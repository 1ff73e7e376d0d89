"""The term's page, the class report and one student's page, in a browser."""

import json
import zipfile

import browsers
import lms_files
import marking
import pytest
import servers
import warm
from marking import COMMON, click, fields, fits, go, manual
from playwright.sync_api import expect
from servers import exported, work

browser, course, server = marking.browser, marking.course, marking.server
first, second = marking.first, marking.second
warm_workers = warm.warm_workers


@pytest.fixture
def fay(browser, server, course):
    course.configure("c.NbJudge.open = True")
    yield from marking.visitor(browser, server.url + course.links["fay"], viewport=browsers.PHONE)


def hand_in(page, content, is_asked=True):
    """The deadline is long past, so they are asked first."""
    file = {"name": "tasks.ipynb", "mimeType": "application/json", "buffer": content}
    page.set_input_files("[type=file]", file)
    page.get_by_role("button", name="Hand in").click()
    if is_asked:
        page.get_by_role("button", name="Hand in anyway").click()


def test_a_student_downloads_hands_in_and_reads_the_feedback(course, fay):
    fay.goto(fay.home)
    expect(fay.locator(".due")).to_contain_text("1 Jan 2020")
    expect(fay.locator(".left")).to_have_text("5 of 5")
    with fay.expect_download() as download:
        fay.get_by_role("link", name="Download").click()
    assert download.value.path().read_bytes() == course.path("release").read_bytes()

    hand_in(fay, b"%PDF-1.7", is_asked=False)
    expect(fay.get_by_role("alert")).to_contain_text("tasks.ipynb is a PDF")
    hand_in(fay, work(course, "def double(x):\n    return x"))
    expect(fay.locator("#score")).to_have_text("0 / 8")
    assert "Twice two is four." in fay.inner_text("main") and fits(fay)
    fay.get_by_role("link", name="Assignments").click()
    hand_in(fay, work(course, why=COMMON, example="print(double(4))"))
    expect(fay.locator("#score")).to_have_text("3 / 8")
    fay.get_by_role("link", name="Assignments").click()
    expect(fay.locator(".left")).to_have_text("3 of 5")
    assert fits(fay)
    fay.get_by_role("link", name="Attempt 1").click()
    expect(fay.locator("#score")).to_have_text("0 / 8")
    fay.get_by_role("link", name="attempt 2 counts instead").click()
    expect(fay.locator("#score")).to_have_text("3 / 8")


def test_the_report_is_live_and_is_found_as_it_was_left(course, server, first):
    go(first)
    first.select_option("#status", "graded")
    first.get_by_role("button", name="Score").click()
    expect(first.locator("#found")).to_have_text("Found 0 of 7")
    marking.mark_all(course)
    expect(first.locator("#students tbody tr")).to_have_count(6)
    first.locator("#students").get_by_role("link", name="Made-up Chen").click()
    first.get_by_role("link", name="← doubling").click()
    expect(first.locator("#students tbody td:nth-child(2)")).to_have_text([*"013333"])

    address = f"{server.instructor}/doubling"
    tag = server.get(address).headers["ETag"]
    assert server.get(address, **{"If-None-Match": f"W/{tag}"}).status == 304


def test_no_page_runs_a_students_script(server, first, course):
    course.configure("c.NbJudge.open = True")
    home = f"{first.home}/doubling"
    pages = [f"{home}/{page}?id=dana" for page in ("student", "feedback", "notebook")]
    for address in (*pages, server.url + server.address("dana", "/1"), home):
        assert first.goto(address).status == 200
        assert first.evaluate("window.ran") is None
        assert first.locator("iframe, [onerror], [onload], [href^=javascript]").count() == 0
    first.evaluate("document.body.innerHTML += `<img src=x onerror='window.ran = 1'>`")
    first.wait_for_function("() => document.querySelector('img').complete")
    assert first.evaluate("window.ran") is None  # the policy stops what a filter would miss


def test_every_button_saves_what_is_typed_and_each_change_can_be_undone(course, server, second):
    go(second, "/student?id=chen")
    assert marking.OTHER in second.inner_text("#marks")
    second.fill("[name='points:tasks/large']", "0.5")
    click(second, "Flag")
    assert course.query("SELECT sum(flagged) FROM submitted_notebook") != [(0,)]
    second.fill("[name='comment:tasks/double']", "That is a square.")
    click(second, "Clear the flag")
    second.fill("[name='points:tasks/why']", "2")
    second.fill("[name=until]", "2019-01-01T10:00")
    click(second, "Extend")
    expect(second.get_by_role("status")).to_contain_text("before the due date")
    second.fill("[name=until]", "2099-01-01T10:00")
    form = fields(second)
    click(second, "Extend")
    expect(second.locator("#score")).to_have_text("3.5 / 8")
    assert "late" not in second.inner_text("#attempts")
    assert exported(course)["chen"]["comments"] == "double: That is a square."
    count = len(marking.records(course, "chen"))
    assert server.post(second.get_attribute("form", "action"), form).status == 303
    assert len(marking.records(course, "chen")) == count

    second.fill("[name='points:tasks/why']", "3")
    marking.press(second, "Enter")
    history = second.inner_text("#history")
    assert "2 → 3" in history and "flag was cleared" in history and "Made-up Grader · 20" in history
    assert history.count("Extended until 2099-01-01 10:00 UTC.\nMade-up Grader · 20") == 1
    second.fill("[name='points:tasks/example']", "1")
    click(second, "Undo")
    assert (manual(course, "why"), manual(course, "example")) == ({"chen": 2}, {"chen": 1})
    assert "3 → 2" in second.inner_text("#history") and fits(second)


def test_a_form_that_cannot_be_saved_keeps_its_text(course, second):
    go(second, "/student?id=chen")
    second.fill("[name='points:tasks/why']", "2")
    second.fill("[name='comment:tasks/why']", "A long comment.")
    warm.decide(course, "chen", "why", points=1)
    click(second, "Save marks")
    expect(second.get_by_role("status")).to_contain_text("now has 1")
    click(second, "Save marks")
    assert manual(course, "why") == {"chen": 2}

    second.fill("[name='comment:tasks/why']", "A longer comment.")
    course.configure("c.NbJudge.memory_mb = 1000")  # so the work waits to be graded again
    click(second, "Save marks")
    expect(second.locator(".quote")).to_have_text("A longer comment.")
    course.configure("del c.NbJudge['memory_mb']")
    click(second, "Try again")
    assert exported(course)["chen"]["comments"] == "why: A longer comment."


def test_unreadable_work_is_graded_once_each_task_has_points(course, first):
    go(first, "/student?id=emil")
    with first.expect_download() as download:
        first.get_by_role("link", name="↓ essay.pdf").click()
    assert download.value.path().read_bytes() == marking.ESSAY
    for field in first.locator("#marks [type=number]").all():
        field.fill("1")
    click(first, "Save marks")
    expect(first.locator("#score")).to_have_text("5 / 8")
    assert exported(course)["emil"]["status"] == "graded"


def test_the_instructor_finishes_an_assignment_without_a_terminal(course, server, first, second):
    first.goto(first.home)
    term = first.inner_text(".term")
    assert all(text in term for text in ("hidden", "2020-01-01 12:00", "6 of 7", "18 answers"))
    assert fits(first)
    go(first)
    assert "Left to do" in first.inner_text("#questions") and fits(first)
    click(first, "Release them")
    assert "No manual mark or comment has been given" in first.inner_text("main, form")
    assert not course.query("SELECT * FROM nbjudge_published")

    marking.mark_all(course)
    warm.decide(course, "ann", "why", points=2, comment="It needs a proof.")
    for student in marking.CLASS[:5] + ["gleb"]:
        warm.set_flag(course, student, False)
    course.configure("c.NbJudge.open = True")
    assert "needs a proof" not in server.get(server.address("ann", "/1")).text
    go(second)
    assert second.get_by_role("button", name="Release").count() == 0
    go(first)
    click(first, "Release them")
    expect(first.locator("#questions")).to_contain_text("Nothing is left to do")
    assert "needs a proof" in server.get(server.address("ann", "/1")).text
    with first.expect_download() as download:
        first.get_by_role("link", name="JSON").click()
    assert json.loads(download.value.path().read_bytes()) == list(exported(course).values())
    first.goto(first.home)
    assert "nothing waits" in first.inner_text(".term")
    with first.expect_download() as download:
        first.get_by_role("link", name="CSV with ;").click()
    assert "ann;Made-up Ann;ann@example.org;;5" in download.value.path().read_text()


def test_a_platforms_file_is_filled_in_as_the_command_does_it(course, server, first):
    marking.mark_all(course)
    row = 1, "Made-up Ann", "ann@example.org", "-"
    sheet = lms_files.worksheet(course.root / "Оценки.csv", row)
    command = "export", "doubling", "--fill", sheet, "-o", "up.csv"
    go(first)
    first.get_by_role("link", name="Make the files").click()
    first.set_input_files("[type=file]", sheet)
    click(first, "Fill in")
    error = course.nbjudge(*command, expect=2).text
    assert error == f"Error: {first.get_by_role('status').inner_text()}\n" and "--scale" in error

    first.set_input_files("[type=file]", sheet)
    first.check("[name=scale]")
    click(first, "Fill in")
    assert "marks for 1 of 1" in first.inner_text("main") and fits(first)
    assert "a mark, but no row in Оценки.csv" in first.inner_text(".remarks")
    with first.expect_download() as download:
        first.get_by_role("link", name="Download it").click()
    course.nbjudge(*command, "--scale", expect=1)
    assert download.value.path().read_bytes() == (course.root / "up.csv").read_bytes()

    address = f"{course.grader}/doubling/fill"
    for files, cause in [
        ({}, "Choose the file"),
        ({"..": b""}, "has no column of students"),
        ({"../" + "x" * 300 + ".xlsx": marking.ESSAY}, "cannot be read as a workbook"),
        ({"class.csv": b"student\nann"}, "class.csv is neither"),
    ]:
        refused = server.request("POST", address, *servers.multipart(files))
        assert refused.status == 400 and cause in refused.text


def test_the_zip_of_feedback_is_the_commands_and_leaves_no_page_on_disk(course, server, second):
    refused = server.post(f"{course.grader}/doubling/pack", {})
    assert refused.status == 400 and "worksheet first" in refused.text
    row = 1, "Made-up Ann", "ann@example.org", "-"
    course.grade("--roster", lms_files.worksheet(course.root / "sheet.csv", row), expect=None)
    go(second, "/fill")
    click(second, "Make the zip")
    assert "feedback for 1 student" in second.inner_text("main") and fits(second)
    assert "no id on the platform" in second.inner_text(".remarks")
    with second.expect_download() as download:
        second.get_by_role("link", name="Download it").click()
    assert download.value.suggested_filename == "doubling-feedback.zip"
    assert not (course.root / "feedback").exists()
    course.nbjudge("export", "doubling", "-o", "pages.zip", expect=1)
    with (
        zipfile.ZipFile(download.value.path()) as ours,
        zipfile.ZipFile(course.root / "pages.zip") as commands,
    ):
        [name] = commands.namelist()
        assert ours.read(name) == commands.read(name)


def test_only_the_instructor_gives_attempts_excuses_and_replaces_a_link(course, server, first):
    course.configure("c.NbJudge.open = True")
    forms = {"marks": {"attempts": 9}, "excuse": {"excuse": "fay"}, "reissue": {"student": "fay"}}
    for page, form in forms.items():
        assert server.post(f"{course.grader}/doubling/{page}?id=fay", form).status == 403
    go(first, "/student?id=fay")
    first.fill("[name=attempts]", "2")
    click(first, "Excuse")
    assert warm.standings(course)["fay"].attempts_left == 7
    assert exported(course)["fay"]["status"] == "excused"
    click(first, "Count it again")
    assert exported(course)["fay"]["status"] == "not submitted"
    assert first.locator(".change .soft", has_text="the instructor · 20").count() == 3
    expect(first.locator(".change")).to_contain_text(["taken back", "Excused", "were set to 2"])
    first.get_by_text("Replace a lost link").click()
    click(first, "Make a new link")
    assert server.get(course.links["fay"]).status == 404
    assert first.goto(first.inner_text("#link")).status == 200


def test_marks_on_an_attempt_that_does_not_count_wait_for_release_and_can_be_undone(course, server):
    course.configure("c.NbJudge.counts = 'best'")
    codes = servers.RIGHT, servers.HALF_RIGHT
    marking.hand_in(course, *(("fay", {"tasks.ipynb": work(course, code)}) for code in codes))
    warm.decide(course, "fay", "large", place=1, points=0)
    assert (warm.seen_by(course, "fay").score, warm.standings(course)["fay"].score) == (3, 1)
    assert "marks not released" in server.get(server.instructor).text

    for place in (1, 2):  # the answer is blank in both, so they share its mark
        warm.decide(course, "fay", "why", place=place, points=place)
    server.post(f"{server.instructor}/doubling/undo?id=fay", {"change": 2})
    assert manual(course, "why") == {"fay": 1}


def test_a_form_keeps_its_text_when_the_graders_link_has_ended(course, server):
    address = f"{course.grader}/doubling/marks?id=ann"
    servers.staff_link(course, "Made-up Grader")
    form = {"comment:tasks/why": "A long comment.", "shown-comment:tasks/why": ""}
    refused = server.post(address, form)
    assert refused.status == 404 and "A long comment." in browsers.words(refused.text)
    assert not marking.records(course, "ann")
