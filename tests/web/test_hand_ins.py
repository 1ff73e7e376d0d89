"""Students hand in to a real server, and its guards hold."""

import contextlib
import re
import sqlite3
from concurrent.futures import ThreadPoolExecutor

import pytest
import servers
from servers import HALF_RIGHT, RIGHT, Server, configured, exported, work
from warm import opened

from nbjudge.course.book import load_standings
from nbjudge.gradebook.database import locked
from nbjudge.settings import Course

SETTINGS = "c.NbJudge.attempts = 3\nc.NbJudge.notebook_mb = 1\nc.Execute.timeout = 60"
SHORT_LIMITS = """
from nbjudge.web import students, uploads
uploads.SILENCE = 1
students.HURRY = 60
"""
JSON = {"Accept": "application/json"}


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    return servers.doubling(tmp_path_factory.mktemp("web"), [f"s{n}" for n in range(40)], SETTINGS)


@pytest.fixture(scope="module")
def server(course):
    with Server(course, prepare=SHORT_LIMITS) as server:
        yield server


@pytest.fixture(scope="module")
def newcomers(course):
    return iter(course.links)


@pytest.fixture
def student(newcomers):
    return next(newcomers)


def attempts(course, student):
    [standing] = load_standings(*opened(course), [student])
    return len(standing.history)


def test_a_hand_in_gets_its_marks_and_the_export_agrees(course, server, student):
    reply = server.hand_in(student, work(course, HALF_RIGHT), "tasks (1).ipynb").json
    told = [reply[name] for name in ("status", "score", "bonus", "attempt", "tasks")]
    tasks = {"double": 1, "why": 0, "example": 0, "picture": None}
    assert told == ["needs manual marks", 1, 0, 1, tasks]
    assert server.hand_in(student, work(course)).json["score"] == 3
    assert server.marks(student, "/1").json["counts"] is False
    assert exported(course)[student]["score"] == 3
    assert "1 unchanged" in course.grade("-j", 1, expect=1).text


def test_unreadable_or_unchanged_work_uses_no_attempt(course, server, student):
    assert server.hand_in(student, work(course)).json["attempts_left"] == 2
    assert server.hand_in(student, work(course), "copy.ipynb").json["attempts_left"] == 2
    refused = server.hand_in(student, b"%PDF-1.7")
    assert refused.status == 422 and "is a PDF" in refused.json["error"]
    assert exported(course)[student]["score"] == refused.json["counted_score"] == 3
    assert "same_as" not in server.hand_in(student, b"%PDF-1.7").json
    assert server.hand_in(student, work(course)).json["attempts_left"] == 2
    assert server.hand_in(student, work(course, HALF_RIGHT)).json["attempt"] == 2


def test_uploads_at_the_same_moment_get_no_more_than_the_attempts(course, server, student):
    versions = [work(course, f"{RIGHT}  # {n}") for n in range(6)]
    with ThreadPoolExecutor(6) as threads:
        replies = list(threads.map(lambda content: server.upload(student, content), versions))
    refused = [reply.json["error"] for reply in replies if reply.status == 403]
    assert refused == ["You have used all your attempts: 3."] * 3
    assert attempts(course, student) == 3


def test_a_late_attempt_never_lowers_a_mark_and_an_extension_counts(course, server, newcomers):
    early, late = next(newcomers), next(newcomers)
    server.hand_in(early, work(course))
    stamp = course.path("submitted", early, "timestamp.txt")
    stamp.write_text("2020-01-01 10:00:00.000000 UTC")
    rules = "c.NbJudge.due_dates = {'doubling': '2020-01-02'}\nc.NbJudge.late_policy = 'zero'"
    with configured(course, rules):
        second = server.hand_in(early, work(course, HALF_RIGHT)).json
        assert (second["score"], second["counts"], second["counted_score"]) == (0, False, 3)
        assert server.hand_in(late, work(course)).json["penalty"] == 3
        course.nbjudge("extend", "doubling", late, "2099-01-01", expect=None)
        assert server.marks(late).json["score"] == 3
        assert [exported(course)[id]["score"] for id in (early, late)] == [3, 3]


def test_the_best_attempt_counts_where_the_course_says_so(course, server, student):
    with configured(course, "c.NbJudge.assignments = {'doubling': {'counts': 'best'}}"):
        server.hand_in(student, work(course))
        second = server.hand_in(student, work(course, HALF_RIGHT)).json
        assert (second["score"], second["counted_score"]) == (1, 3)
        assert exported(course)[student]["score"] == 3


def test_a_hand_in_is_graded_while_a_command_holds_the_lock(course, server, student):
    with contextlib.chdir(course.root), locked(Course.here()):
        assert server.hand_in(student, work(course)).json["score"] == 3


def test_a_hand_in_is_acknowledged_while_the_gradebook_is_busy(course, server, student):
    with contextlib.closing(sqlite3.connect(course.root / "gradebook.db")) as database:
        database.execute("BEGIN IMMEDIATE")
        reply = server.upload(student, work(course))
        assert (reply.status, reply.json) == (202, {"status": "waiting", "attempt": 1})
        assert "Your work is saved" in server.get(server.address(student, "/1")).text
    assert server.marks(student).json["score"] == 3


def test_nothing_hidden_reaches_a_student(course, server, student):
    spy = (
        "seen = []\ndef double(x):\n    seen.append(x)\n    print(x)\n"
        "    if x > 9:\n        raise ValueError(x)\n    return 2 * x"
    )
    assert server.hand_in(student, work(course, spy, example="print(seen)")).json["score"] == 1
    course.mark_by_hand(student, "why", 2.75)
    course.comment(student, "why", "Not yet for their eyes")
    paths = [course.links[student], *(server.address(student, p) for p in ("", "/1", "/release"))]
    shown = "".join(server.get(path, **kind).text for path in paths for kind in ({}, JSON))
    assert "ValueError" in shown and "Twice two" in shown
    secrets = (servers.HIDDEN_INPUT, servers.HIDDEN_FILE, servers.MODEL_ANSWER, servers.SCHEME)
    for secret in (*secrets, "hidden/data", "their eyes", "3.75", ">2.75", "x << 1"):
        assert secret not in shown
    graders = server.get(f"{server.instructor}/doubling/notebook?id={student}").text
    assert servers.HIDDEN_INPUT in graders


def test_a_link_reaches_only_its_own_work(course, server, newcomers):
    owner, other = next(newcomers), next(newcomers)
    server.hand_in(owner, work(course, f"{RIGHT}  # my own idea"))
    assert "my own idea" in server.get(server.address(owner, "/1")).text
    secret = course.links[other].rpartition("/")[2]
    pages = ["", "/doubling", f"/doubling/student?id={owner}", f"/doubling/feedback?id={owner}"]
    closed = [
        *(f"/g/{secret}{page}" for page in pages),
        *(server.address(other, p) for p in (f"/1?id={owner}", "/0", "/student", "/../../../g")),
        f"{course.links[other]}/..%2Fsource%2Fdoubling/release",
        f"{course.links[other]}/../release",
        server.instructor.replace("/g/", "/s/"),
        "/s/" + "0" * 32,
        "/",
    ]
    assert {path: server.get(path).status for path in closed} == dict.fromkeys(closed, 404)
    assert server.post(f"/g/{secret}/doubling/publish", {"published": "yes"}).status == 404


def test_a_closed_assignment_is_not_there(course, server, student):
    with configured(course, "c.NbJudge.open = False"):
        assert "oubling" not in server.get(course.links[student]).text
        assert server.get(server.address(student, "/release")).status == 404
        assert server.upload(student, work(course)).status == 404
    assert "Doubling" in server.get(course.links[student]).text


def test_a_mistake_in_the_settings_loses_no_hand_in(course, server, student):
    with configured(course, "c.NbJudge.atempts = ("):
        assert server.hand_in(student, work(course)).json["score"] == 3
        assert "The earlier settings still hold" in server.get(server.instructor).text


def test_secrets_are_hashed_and_stay_out_of_logs_and_referrers(course, server, student):
    grader = servers.staff_link(course, "Made-up Grader")
    replies = [server.get(path) for path in (grader, course.links[student], "/s/unknown")]
    assert [reply.headers["Referrer-Policy"] for reply in replies] == ["no-referrer"] * 3
    assert all("frame-ancestors 'none'" in r.headers["Content-Security-Policy"] for r in replies)
    kept = (course.root / "gradebook.db").read_bytes() + server.log.read_bytes()
    assert not [link for link in (grader, *course.links.values()) if link[3:].encode() in kept]
    assert (course.root / "links.csv").stat().st_mode & 0o077 == 0


def test_a_link_ends_when_it_is_reissued_or_its_student_forgotten(course, server, newcomers):
    lost, gone = next(newcomers), next(newcomers)
    old_grader = servers.staff_link(course, "Made-up Grader")
    new_grader = servers.staff_link(course, "Made-up Grader")
    course.nbjudge("invite", "--reissue", lost)
    now = servers.links_in(course.root / "links.csv")
    assert [id for id, link in course.links.items() if now[id] != link] == [lost]
    course.nbjudge("forget", gone, "--yes")
    ended, working = (old_grader, course.links[lost], now[gone]), (new_grader, now[lost])
    assert [server.get(link).status for link in (*ended, *working)] == [404, 404, 404, 200, 200]


def test_invite_spares_links_already_sent_and_other_files(course):
    done = course.nbjudge("invite", "-o", "other.csv")
    assert "0 new links" in done.text and "Their links still work" in done.text
    assert "would be lost" in course.nbjudge("invite", "-o", "roster.csv", expect=2).text
    assert "no student 'nobody'" in course.nbjudge("invite", "--reissue", "nobody", expect=2).text


@pytest.mark.parametrize(
    "headers",
    [
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Origin": "https://example.org"},
        {"Origin": "null", "Sec-Fetch-Site": "cross-site"},
    ],
)
def test_a_request_from_another_site_is_refused(course, server, headers):
    assert server.upload("s39", work(course), **headers).status == 403
    publish = f"{server.instructor}/doubling/publish"
    assert server.post(publish, {"published": "yes"}, **headers).status == 403
    assert attempts(course, "s39") == 0 and not course.query("SELECT * FROM nbjudge_published")


def test_only_the_instructor_releases_marks(course, server):
    grader = servers.staff_link(course, "Made-up Grader")
    assert server.post(f"{grader}/doubling/publish", {"published": "yes"}).status == 403
    instructor = servers.staff_link(course, "Made-up Instructor", "--instructor")
    assert server.post(f"{instructor}/doubling/publish", {"published": "no"}).status == 303


def test_a_bad_upload_is_refused_with_its_cause(course, server, student):
    address, (body, headers) = server.address(student), servers.multipart({"a": b"x" * 1_100_000})
    many = servers.multipart({f"{n}.py": b"" for n in range(21)})[0]
    cases = [
        (413, "limit of 1 MB", b"", headers | {"Content-Length": str(1 << 40)}),
        (413, "limit of 1 MB", iter([body]), headers),  # in chunks, with no stated length
        (400, "more than 20 files", many, headers),
        (400, "Rename", servers.multipart({"ы" * 200: b""})[0], headers),
        (400, "Rename", servers.multipart({"a\0.ipynb": b""})[0], headers),
        (400, "Rename", servers.multipart({"a/x.py": b"", "b/x.py": b""})[0], headers),
        (400, "damaged", b"not a form", headers),
        (400, "No file", b"{}", {"Content-Type": "application/json"}),
        (408, "broke off", body[:100], headers | {"Content-Length": "200"}),
    ]
    for status, cause, content, sent in cases:
        reply = server.request("POST", address, content, sent | JSON)
        assert (reply.status, cause in reply.json["error"]) == (status, True), reply.text
    assert attempts(course, student) == 0


@pytest.mark.parametrize("name", ["../../../../evil.ipynb", "timestamp.txt"])
def test_a_files_name_decides_neither_its_place_nor_its_time(course, server, student, name):
    assert server.hand_in(student, work(course), name).json["score"] == 3
    assert len(list(course.path("submitted", student, "").iterdir())) == 2
    assert exported(course)[student]["handed_in"] != "unknown"


def test_a_flood_is_slowed_and_others_are_not(course, server, newcomers):
    flooder, other = next(newcomers), next(newcomers)
    empty = (server.request("POST", server.address(flooder), b"", JSON) for _ in range(40))
    assert int(next(r for r in empty if r.status == 429).headers["Retry-After"]) > 0
    pages = (server.get(server.address(flooder, "/9")) for _ in range(400))
    assert any(reply.status == 429 for reply in pages)
    assert server.hand_in(other, work(course)).json["score"] == 3


def test_a_graders_form_is_limited_and_checked(course, server, student):
    server.hand_in(student, work(course))
    page = server.get(f"{server.instructor}/doubling/student?id={student}").text
    address = f"{server.instructor}/doubling/marks?id={student}"
    form = {"work": re.search(r'name="work" value="(\w+)"', page)[1]}
    for points, status in {
        "nan": 400,
        "two": 400,
        "4": 409,
        "-1": 409,
        "1,5": 303,
        "2": 409,
    }.items():
        assert server.post(address, form | {"points:tasks/why": points}).status == status
    assert server.post(address, {"work": "other", "points:tasks/example": 1}).status == 409
    assert server.request("POST", address, b"", {"Content-Length": str(1 << 30)}).status == 413
    marks = course.grades("manual_score")[student]
    assert (marks["why"], marks["example"]) == (1.5, None)


def test_a_second_server_is_refused(course, server):
    with pytest.raises(AssertionError, match="Another `nbjudge serve`"):
        Server(course)


def test_hanging_work_holds_up_no_one_else(course, server, newcomers):
    """Two would fill the two places of `-j 1`. They are still running when the test ends."""
    hanging, other = ["s37", "s38"], next(newcomers)
    with ThreadPoolExecutor(2) as threads:
        forever = work(course, "import time\ntime.sleep(3600)")
        replies = list(threads.map(lambda id: server.upload(id, forever), hanging))
    assert server.hand_in(other, work(course)).json["score"] == 3
    replies += [server.get(server.address(id), **JSON) for id in hanging]
    assert [reply.status for reply in replies] == [202] * 4
