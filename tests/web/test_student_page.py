"""What a student is told before and after an attempt. All the students are made up."""

import json
import shutil
import subprocess
from datetime import UTC, datetime, timedelta

import pytest
import servers
import warm
from browsers import PHONE, chromium, tab, words
from courses import Course, answered, cell, notebook
from desks import expect
from processes import wait_for
from servers import HALF_RIGHT, HIDDEN_FILE, HIDDEN_INPUT, configured, work

STUDENTS = "ann boris chen dana emil fay gleb hana ivan june kim lev mia nina olga"
DONE = {"why": "It has the factor 2.", "example": "print(double(4))"}
JSON = "application/json"
DUE = datetime.now(UTC).replace(microsecond=0) + timedelta(days=3, hours=12)
NO_TIME = "from nbjudge.web import cautions; cautions.MARGIN = 10 * 86_400"
SETTINGS = f"""
c.NbJudge.timezone = "Asia/Yekaterinburg"
c.NbJudge.due_dates = {{"doubling": "{DUE.isoformat()}"}}
c.NbJudge.attempts = 2
c.NbJudge.late_policy = "per_day"
"""


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    return servers.doubling(tmp_path_factory.mktemp("course"), STUDENTS.split(), SETTINGS)


@pytest.fixture(scope="module")
def server(course):
    with servers.Server(course) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def visit(browser, server, student, **options):
    page = tab(browser, viewport=PHONE, **options)
    page.goto(server.url + server.address(student))
    return page


def choose(page, content, name="tasks.ipynb"):
    page.set_input_files("[type=file]", {"name": name, "mimeType": "text/plain", "buffer": content})


def post(server, student, rest, content):
    body, headers = servers.multipart({"tasks.ipynb": content})
    headers["Accept"] = "application/json"
    return server.request("POST", server.address(student, rest), body, headers)


def told(server, student, content):
    return words(post(server, student, "/check", content).json.get("html", ""))


def test_a_definition_that_is_used_above_its_def_is_found_before_an_attempt(course, server):
    above = work(course, f"four = double(2)\n{servers.RIGHT}", why=DONE["why"])
    said = told(server, "ann", above)
    assert "NameError" in said and "four = double(2)" in said and "An example not answered" in said
    assert server.marks("ann").json["attempts_left"] == 2
    assert not (course.root / "attempts/ann").exists()


def test_the_check_knows_nothing_hidden(course, server):
    assert told(server, "boris", work(course, HALF_RIGHT, **DONE)) == ""
    # This answer shows each input that it was given, and each file that it can see.
    showing = (
        "import glob\nseen = []\ndef double(x):\n    seen.append(x)\n"
        "    raise ValueError([seen, glob.glob('**', recursive=True)])"
    )
    said = told(server, "boris", work(course, showing, **DONE))
    assert "ValueError: [[2]" in said
    assert not any(secret in said for secret in (HIDDEN_INPUT, HIDDEN_FILE, "hidden", "<< 1"))


def test_checks_are_limited_and_a_hand_in_does_not_need_one(course, server):
    right = work(course, **DONE)
    assert any("could not be run" in told(server, "chen", right) for _ in range(100))
    assert post(server, "chen", "?agreed=", right).json["address"]
    assert told(server, "chen", right) == ""  # the same files use no attempt, not even the last


def test_the_last_attempt_and_a_deadline_just_passed_are_asked_about(course, server, browser):
    server.hand_in("dana", work(course, HALF_RIGHT))
    page = visit(browser, server, "dana")
    choose(page, work(course, **DONE))
    page.get_by_role("button", name="Hand in").click()
    dialog = page.get_by_role("dialog")
    expect(dialog).to_contain_text("This is your last attempt. It will count, even if")
    passed = datetime.now(UTC) - timedelta(microseconds=1)
    with configured(course, f'c.NbJudge.due_dates = {{"doubling": "{passed.isoformat()}"}}'):
        page.get_by_role("button", name="Hand in anyway").click()
        expect(dialog).to_contain_text("The deadline has passed. That costs up to 0.8 of the 8")
        expect(dialog).to_contain_text("It cannot lower the mark")
        assert server.marks("dana").json["attempts_left"] == 1
        page.get_by_role("button", name="Hand in anyway").click()
        expect(page.locator("#penalty")).to_have_text("−0.3")
        # A form without JavaScript is stopped too, and curl is not.
        body, headers = servers.multipart({"tasks.ipynb": work(course)})
        stopped = server.request("POST", server.address("emil", "?agreed="), body, headers)
        assert stopped.status == 409 and "Nothing was handed in" in stopped.text
        assert "?agreed=late" in server.get(server.address("emil")).text
        assert server.hand_in("emil", work(course)).json["attempt"] == 1


@pytest.mark.parametrize("end", ["close = {!r}", "due_dates = {{'doubling': {!r}}}"])
def test_no_check_is_waited_for_just_before_the_close_or_the_deadline(course, tmp_path, end):
    course = course.copy(tmp_path / "course")
    course.configure(f"c.NbJudge.{end.format((DUE + timedelta(days=1)).isoformat())}")
    with servers.Server(course, prepare=NO_TIME) as server:
        assert post(server, "nina", "/check", work(course, "double = None")).json == {"agreed": ""}


def test_a_failed_check_names_a_file_that_was_left_out(course, server):
    files = {
        "tasks.ipynb": work(course, "from code import double"),
        "code.py": servers.RIGHT.encode(),
    }
    reply = server.request("POST", server.address("olga", "/check"), *servers.multipart(files))
    assert "code.py was left out: it would hide an installed module." in reply.json["html"]


def test_held_marks_stay_held(course, server):
    with configured(course, 'c.NbJudge.marks = "after_close"\nc.NbJudge.close = "2099-01-01"'):
        assert told(server, "mia", work(course, HALF_RIGHT, **DONE)) == ""
        address = post(server, "mia", "?agreed=", work(course, HALF_RIGHT, **DONE)).json["address"]
        server.marks("mia")
        assert "shown after the close: 2099-01-01 23:59 UTC+05" in words(server.get(address).text)
        assert "<h2>The function</h2>" in server.get(address).text


def test_times_are_in_the_students_zone_and_an_extension_is_named(course, server, browser):
    page = visit(browser, server, "fay", timezone_id="Asia/Tokyo")
    expect(page.locator(".due")).to_contain_text(
        f"{DUE + timedelta(hours=9):%H:%M} GMT+9 in 3 days"
    )
    course.nbjudge("extend", "doubling", "fay", "--days", "2")
    page.reload()
    expect(page.locator(".due")).to_contain_text("in 5 days extended for you")
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    server.hand_in("fay", work(course))
    page.goto(server.url + server.address("fay", "/1"))
    expect(page.locator(".times")).to_contain_text("GMT+9 (extended for you)")
    expect(page.locator(".task", has_text="Why it works")).to_contain_text("not answered")


def test_a_pdf_a_second_file_and_a_lost_network(course, server, browser):
    page = visit(browser, server, "gleb")
    choose(page, b"%PDF-1.7", "essay.pdf")
    page.get_by_role("button", name="Hand in").click()
    expect(page.get_by_role("alert")).to_contain_text("essay.pdf arrived")
    expect(page.get_by_role("alert")).to_contain_text("Hand in tasks.ipynb.")

    choose(page, work(course, "from helper import double", **DONE))
    choose(page, servers.RIGHT.encode(), "helper.py")
    choose(page, b"", "mistake.txt")
    page.get_by_role("button", name="Remove").last.click()
    expect(page.locator(".picked li")).to_contain_text(["tasks.ipynb", "helper.py"])
    page.context.set_offline(True)
    page.get_by_role("button", name="Hand in").click()
    expect(page.get_by_role("dialog")).to_contain_text("Check the network")
    page.context.set_offline(False)
    page.get_by_role("button", name="Try again").click()
    expect(page.locator("#score")).to_have_text("3 / 8")


def test_a_comment_is_markdown_and_is_shown_on_the_card(course, server):
    server.hand_in("hana", work(course, **DONE))
    comment = "**Why** is `x < 2` a <class 'bool'>?\nSee [this](https://example.org/a)."
    course.comment("hana", "why", comment)
    assert "<strong>Why" not in server.get(server.address("hana")).text
    server.post(f"{server.instructor}/doubling/publish", {"published": "yes"})
    for rest in ("", "/1"):
        page = server.get(server.address("hana", rest)).text
        assert "<strong>Why</strong> is <code>x &lt; 2</code> a &lt;class 'bool'&gt;?<br>" in page
        assert '<a href="https://example.org/a"' in page


def test_a_corrected_statement_is_shown_on_the_card_in_its_language(course, server):
    def russian(statement):
        return notebook(
            cell(f"## Сумма\n{statement}", kind="markdown"),
            cell("### BEGIN SOLUTION\ntotal = 5\n### END SOLUTION", "total", "answer"),
            cell("assert total == 5", "total_test", "test", 1),
        )

    other = Course(course.root, "sum")
    other.author(russian("Сложите два и два."))
    other.nbjudge("release", "sum")
    page = server.get(course.links["ivan"]).text
    assert "Download the assignment" in page and "Скачать задание" in page
    assert 'lang="ru" data-name="sum"' in page and "Задание исправлено" not in page
    other.author(russian("Сложите два и **три**."))
    other.nbjudge("release", "sum")
    page = server.get(course.links["ivan"]).text
    assert "Задание исправлено" in page and "два и <strong>три</strong>" in page
    assert "was corrected" not in page


def test_of_two_notebooks_each_is_named_and_a_missing_one_too(course, server):
    pair = Course(course.root, "pair")
    for name in ("one", "two"):
        answer = cell(f"### BEGIN SOLUTION\n{name} = 5\n### END SOLUTION", "answer", "answer")
        test = cell(f"assert {name} == 5", "check", "test", 1)
        pair.author(notebook(cell("## Five", kind="markdown"), answer, test), f"{name}.ipynb")
    warm.release(pair)
    address = f"{course.links['lev']}/pair"

    def send(rest, **values):
        files = {}
        for name, value in values.items():
            done = answered(pair.read("release", name=f"{name}.ipynb"), answer=f"{name} = {value}")
            files[f"{name}.ipynb"] = json.dumps(done).encode()
        body, headers = servers.multipart(files)
        return server.request("POST", address + rest, body, headers | {"Accept": JSON}).json

    def visible():
        return wait_for(lambda: server.get(address, Accept=JSON).json.get("visible"))

    with configured(course, 'c.NbJudge.marks = "after_close"\nc.NbJudge.close = "2099-01-01"'):
        assert "choose them: one.ipynb, two.ipynb" in server.get(address).text
        said = words(send("/check", two=5)["html"])
        assert "This work lacks one.ipynb" in said and "not answered" not in said
        assert "one: Five wrong" in words(send("/check", one=4, two=5)["html"])
        send("", one=4, two=5)
        assert visible() == {"one/check": "wrong", "two/check": "passed"}
        send("", two=5)
        assert visible() == {"two/check": "passed"}
        page = server.get(f"{address}/2").text
        assert "This work lacks one.ipynb" in page and "<h2>two: Five</h2>" in page


def test_a_browser_without_sec_fetch_site_can_hand_in(course, server):
    assert server.upload("june", work(course), Origin="null").status in (200, 202)


@pytest.mark.skipif(not shutil.which("curl"), reason="curl is not installed")
def test_curl_saves_the_release_under_its_name(course, server, tmp_path):
    address = server.url + server.address("kim", "/release")
    subprocess.run(["curl", "-sSOJ", "--noproxy", "*", address], cwd=tmp_path, check=True)
    assert (tmp_path / "tasks.ipynb").read_bytes() == course.path("release").read_bytes()


def test_too_large_an_upload_shows_which_file_is_large(course, server, browser):
    with configured(course, "c.NbJudge.notebook_mb = 1"):
        page = visit(browser, server, "kim")
    choose(page, work(course))
    choose(page, b"x" * 1_600_000, "data.csv")
    expect(page.locator(".picked")).to_contain_text("data.csv (1.5 MB)")
    expect(page.locator(".trouble")).to_contain_text("1 MB. Remove large files")
    page.click(".picked li:last-child button")
    expect(page.locator(".trouble")).to_be_empty()


def test_after_too_many_requests_the_dialog_offers_to_try_again(course, server, browser):
    page = visit(browser, server, "kim")
    page.route("**/check", lambda route: route.fulfill(status=429, json={"error": "Too many."}))
    choose(page, work(course))
    page.click("form.drop > button")
    expect(page.locator(".go:visible")).to_have_text("Try again")
