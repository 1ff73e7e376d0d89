"""Drafts, and what the address of a desk opens. All the students are made up."""

import json
import zipfile

import pytest
import servers
import warm
from browsers import SCRIPTS, chromium
from courses import Course, answered, cell, find, notebook, write
from desks import Desk, computer, expect
from processes import wait_for
from with_modules import LOSS, RIGHT_LAYERS, RIGHT_LOSS, layers

ROSTER = (
    "student,team\nann,Red\nboris,Red\nchen,Blue\ndana,Blue\nemil,\nfay,\ngleb,\nhana,\nivan,\n"
)
SETTINGS = """
c.NbJudge.assignments = {"ps": {"open": True, "browser": True, "teams": True, "attempts": 2}}
c.NbJudge.notebook_mb = 1
"""
ANSWER = cell("### BEGIN SOLUTION\nanswer = 42\n### END SOLUTION", "answer", "answer")


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    more = [cell("Name $x$.", "statement", "locked", kind="markdown"), ANSWER]
    more.append(cell("assert answer == 42", "answer_test", "test", 1))
    course = layers(tmp_path_factory.mktemp("course"), SETTINGS, more)
    course.author("import turtle", "drawing.py")
    course.author("kept back", "hidden/answers.txt")
    warm.release(course)
    course.nbjudge("invite", "--roster", write(course.root / "class.csv", ROSTER))
    course.links = servers.links_in(course.root / "links.csv")
    return course


@pytest.fixture(scope="module")
def server(course):
    with servers.Server(course) as server:
        yield server


def desk_of(server, student):
    return server.get(server.address(student, "/browser")).headers["Location"]


def save(server, desk, path, content, tag=""):
    headers = {"Draft-Tag": tag, "Accept": "application/json"}
    return server.request("PUT", f"{desk}/drafts/{path}", content, headers)


def test_the_instructor_is_told_what_the_browser_lacks(server):
    wait_for(lambda: "does not have: turtle (in drawing.py)" in server.log.read_text())


def test_a_desks_address_opens_nothing_else(course, server):
    desk, secret = desk_of(server, "emil"), course.links["emil"].rpartition("/")[2]
    key = desk.split("/")[-2]
    page = server.get(desk)
    assert page.status == 200 and secret not in page.text + desk
    files = json.loads(page.text.split('application/json">')[1].split("</")[0])["files"]
    assert (
        server.get(files["loss.py"]).content == course.path("release", name="loss.py").read_bytes()
    )
    desk_of(server, "fay")
    for path in (
        files["loss.py"].replace("loss.py", "hidden/answers.txt"),
        desk.replace("/emil/", "/fay/"),
        desk.replace(key, secret),
        f"/s/{key}",
        f"{desk}/browser",
        server.instructor.replace("/g/", "/s/") + "/ps/browser",
    ):
        assert server.get(path).status == 404, path
    # Because this header differs, a browser keeps the two kinds of window apart.
    for path, isolated in ((desk, True), (course.links["emil"], False), (server.instructor, False)):
        headers = server.get(path).headers
        assert headers["Cross-Origin-Opener-Policy"] == "same-origin"
        assert ("Cross-Origin-Embedder-Policy" in headers) == isolated
    course.nbjudge("invite", "--reissue", "emil")
    assert server.get(desk).status == 404


def test_a_draft_uses_no_attempt_and_is_forgotten_with_its_student(course, server):
    desk = desk_of(server, "gleb")
    tag = save(server, desk, "notes/a.html", SCRIPTS).headers["Draft-Tag"]
    assert save(server, desk, "notes/a.html", "unseen").status == 409
    assert save(server, desk, "notes/a.html", "gleb's words", tag).status == 204
    assert (
        server.request("DELETE", f"{desk}/drafts/notes/a.html", None, {"Draft-Tag": tag}).status
        == 409
    )
    saved = server.get(f"{desk}/drafts/notes/a.html")
    assert saved.text == "gleb's words" and "attachment" in saved.headers["Content-Disposition"]
    assert server.get(f"{desk_of(server, 'fay')}/drafts").json == {}
    assert server.marks("gleb").json["attempts_left"] == 2
    course.nbjudge("forget", "gleb", "--yes")
    assert not (course.root / "attempts/gleb").exists() and server.get(desk).status == 404


def test_drafts_have_limits(server):
    desk = desk_of(server, "hana")
    assert save(server, desk, "a", b"x" * 600_000).status == 204
    assert "at most 1 MB" in save(server, desk, "b", b"x" * 600_000).json["error"]
    for name in ("%2E%2E/x", ".key", "a/b", "x%00", "c//d", "x" * 300):
        assert save(server, desk, name, "x").status == 400, name
    assert any(save(server, desk, "a", "x").status == 429 for _ in range(1000))
    assert server.get(f"{desk}/drafts").json.keys() == {"a"}


def test_a_team_shares_its_draft_and_keeps_it_when_a_member_is_forgotten(course, server):
    chen, dana = desk_of(server, "chen"), desk_of(server, "dana")
    tag = save(server, chen, "loss.py", "first").headers["Draft-Tag"]
    assert save(server, dana, "loss.py", "unseen").status == 409
    assert save(server, dana, "loss.py", "second", tag).status == 204
    assert server.get(f"{chen}/drafts/loss.py").text == "second"
    course.nbjudge("forget", "dana", "--yes")
    assert server.get(f"{desk_of(server, 'chen')}/drafts/loss.py").text == "first"


def test_a_newcomer_to_a_team_replaces_none_of_its_work(course, server):
    def invite(rows):
        course.nbjudge(
            "invite", "--roster", write(course.root / "more.csv", f"student,team\n{rows}")
        )
        course.links = servers.links_in(course.root / "links.csv")

    def drafts(student):
        desk = desk_of(server, student)
        paths = server.get(f"{desk}/drafts").json
        return {path: server.get(f"{desk}/drafts/{path}").text for path in paths}

    invite("june,Green\nkim,Green\nlev,Grey\n")
    june, kim, lev = (desk_of(server, student) for student in ("june", "kim", "lev"))
    tag = save(server, june, "net/layers.py", "begun").headers["Draft-Tag"]
    save(server, kim, "net/layers.py", "Green's", tag)
    save(server, kim, "loss.py", "alike")
    for path, text in {"net/layers.py": "Lev's", "loss.py": "alike", "notes": "own"}.items():
        save(server, lev, path, text)
    invite("june,Green\nkim,Green\nlev,Green\n")
    joined = {
        "net/layers.py": "Green's",
        "net/layers-copy1.py": "Lev's",
        "loss.py": "alike",
        "notes": "own",
    }
    assert [drafts(student) for student in ("june", "lev", "kim")] == [joined] * 3
    pages = (server.get(desk_of(server, student)).text for student in ("june", "lev", "lev"))
    assert ["kept as net/layers-copy1.py" in page for page in pages] == [False, True, False]


@pytest.mark.slow
def test_team_mates_work_together_and_lose_nothing(course, server):
    # Ann's draft is from an earlier release, and holds an output that claims to be trusted.
    draft = answered(course.read("release"), answer="answer = 0", statement="An old statement.")
    shown = {"text/html": SCRIPTS, "application/javascript": "top.ran = 1"}
    find(draft, "answer")["outputs"] = [
        {"output_type": "display_data", "data": shown, "metadata": {}}
    ]
    find(draft, "answer")["metadata"]["trusted"] = True
    address = desk_of(server, "ann")
    tag = save(server, address, "tasks.ipynb", json.dumps(draft)).headers["Draft-Tag"]

    def stored(path):
        return find(json.loads(server.get(f"{address}/drafts/{path}").content), "answer")["source"]

    with chromium() as browser, computer(browser, python=False) as context:
        desk = Desk.at(context, server.url + server.address("boris", "/browser"))
        page = desk.page
        assert desk.sources()["answer"] == "answer = 0"
        assert desk.sources()["statement"] == "Name $x$."
        expect(desk.shown.locator("mjx-container")).to_be_visible()
        assert desk.outputs() == [] and not any(f.evaluate("window.ran") for f in page.frames)

        context.set_offline(True)
        desk.type("answer", "answer = 42")
        desk.wait_until("offline")
        save(server, address, "tasks.ipynb", json.dumps(answered(draft, answer="answer = 1")), tag)
        context.set_offline(False)
        page.click("#conflict [value=mine]")
        desk.wait_until("saved")
        assert (stored("tasks.ipynb"), stored("tasks-copy1.ipynb")) == ("answer = 42", "answer = 1")

        # What Ann saves in the modules is handed in too.
        save(server, address, "net/layers.py", RIGHT_LAYERS)
        save(server, address, "loss.py", RIGHT_LOSS)
        page.click("#hand-in")
        expect(page.frame_locator("#feedback iframe").locator("#score")).to_have_text("5 / 5")
        assert server.marks("ann").json["attempts_left"] == 1

        desk.menu("again")
        page.click("#start-again .main")
        wait_for(lambda: page.wait_for_timeout(50) or "NotImplemented" in stored("tasks.ipynb"))
        assert stored("tasks-copy2.ipynb") == "answer = 42"
        expect(desk.shown.locator(".jp-Cell.jp-mod-active")).to_contain_text("NotImplemented")
        page.click("#hand-in")
        expect(page.locator(".caution.last")).to_contain_text("This is your last attempt.")

        page.click(".hand-in .back")
        course.nbjudge("invite", "--reissue", "boris")
        desk.type("answer", "answer = 43")
        desk.wait_until("refused")
        expect(page.locator("#notice")).to_contain_text("This address no longer works")
        page.click("#hand-in")
        expect(page.locator(".hand-in .told")).to_contain_text("Nothing was handed in")


@pytest.mark.slow
def test_a_second_release_reaches_a_desk_that_is_open(tmp_path):
    def author(statement, *more):
        """Its cells have no ids, so the release makes them from their places and texts."""
        test = cell("assert answer == 42", "answer_test", "test", 1)
        course.author(notebook(cell(statement, kind="markdown"), ANSWER, test, *more))

    editable = 'c.Autograde.exclude_overwriting = {"ps": ["limits.py"]}'
    course = Course(tmp_path, "ps", f"{SETTINGS}\n{editable}")
    author("An old statement.", cell("assert answer", "dropped", "test", 1))
    course.author("MOST = 0\n", "limits.py")
    course.author(b"old,1\r\nold,2\r\n", "table.csv")
    warm.release(course)
    course.nbjudge("invite", "--roster", write(tmp_path / "class.csv", "student\nann\n"))
    course.links = servers.links_in(tmp_path / "links.csv")
    with (
        servers.Server(course) as server,
        chromium() as browser,
        computer(browser, python=False) as context,
    ):
        address = desk_of(server, "ann")
        save(server, address, "limits.py", "MOST = 42\n")
        desk = Desk.at(context, server.url + address)
        page = desk.page
        desk.open_file("table.csv")
        desk.open("tasks.ipynb")
        desk.type("answer", "answer = 7")
        desk.wait_until("saved")
        # To look at a file is not to change it, whatever ends its lines.
        assert server.get(f"{address}/drafts").json.keys() == {"limits.py", "tasks.ipynb"}

        author("A new statement.")
        course.author(LOSS, "loss.py")
        course.nbjudge("release", "ps", expect=None)
        page.click("#hand-in")
        expect(page.locator(".told")).to_contain_text("lacks loss.py")
        expect(page.locator("#notice")).to_contain_text("Reload the page")
        page.click(".hand-in .back")
        desk.type("answer", mine := "from limits import MOST as answer")
        desk.reload()  # at once, before the draft is saved
        assert [*desk.sources().values()] == ["A new statement.", mine, "assert answer == 42"]
        with zipfile.ZipFile(desk.download().path()) as archive:  # as it is handed in
            assert sorted(archive.namelist()) == ["limits.py", "loss.py", "tasks.ipynb"]
        with page.expect_response("**/facts") as facts:
            page.click("#hand-in")
        version = json.loads(page.text_content("#settings"))["version"]
        assert facts.value.headers["release-version"] == version


def test_after_the_close_a_desk_still_saves_but_takes_no_work(course, server):
    desk = desk_of(server, "ivan")
    config = course.root / "nbgrader_config.py"
    before = config.read_text()
    try:
        course.configure('c.NbJudge.close = "2020-01-01"')
        assert 'no-more">The assignment is closed' in server.get(f"{desk}/facts").text
        assert save(server, desk, "loss.py", "late thoughts").status == 204
        body, headers = servers.multipart({"tasks.ipynb": course.path("release").read_bytes()})
        for path in (f"{desk}/check", f"{desk}?agreed=last,late"):
            assert server.request("POST", path, body, headers).status == 403
        course.configure('c.NbJudge.assignments["ps"]["browser"] = False')
        assert (
            server.get(desk).status == server.get(server.address("ivan", "/browser")).status == 404
        )
    finally:
        config.write_text(before)
