"""A server that is killed, whose course changes under it, or that is told to listen in the open."""

import contextlib
import http.client
import io
import itertools
import random
import re
import shutil
import ssl
import subprocess
import threading
import time
import urllib.request
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime

import pytest
import servers
import warm
from courses import answered, cell, find, notebook, text
from processes import wait_for
from servers import RIGHT, Server, exported, work
from warm import standings

from nbjudge.course.writing import settle

KILLS, STUDENTS = 20, ["ann", "boris", "chen"]
NO_GRADING = """
from nbjudge.web import feedback, grading
feedback.PROCESSES = 1
grading.RUSH = -1
grading.Workers.keep_warm = lambda *_: None
"""
# Only the job that hangs gets the short deadline, since any other may meet a busy machine.
SHORT_DEADLINES = """
import os
from nbjudge.notebook import markup
from nbjudge.web import feedback, workers
feedback.PROCESSES, feedback.CPU_SECONDS = 1, 0.5
render = markup.render_markdown
def endless(text, *more):
    while "Wordy" in text: pass
    return render(text, *more)
markup.render_markdown = endless
usual = workers.job_seconds
workers.job_seconds = lambda plan: 1 if os.path.exists("hurry") else usual(plan)
"""


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return servers.doubling(tmp_path_factory.mktemp("web"), STUDENTS, "c.NbJudge.attempts = 1000")


@pytest.fixture
def course(released, tmp_path):
    copy = type(released)(shutil.copytree(released.root, tmp_path / "course"), "doubling")
    copy.links = released.links
    return copy


def slowly(condition):
    """For one that is costly to check."""
    return wait_for(lambda: time.sleep(0.5) or condition())


def test_no_kill_loses_an_acknowledged_hand_in_and_a_restart_grades_them(course):
    chance, serial = random.Random(0), itertools.count()
    sent, acknowledged, cut_short = set(), {id: [] for id in STUDENTS}, []

    def upload_until_killed(server, student, answered_once):
        while True:
            sent.add(content := work(course, f"{RIGHT}  # {next(serial)}"))
            try:
                reply = server.upload(student, content)
            except (OSError, http.client.HTTPException) as error:
                return cut_short.append(not isinstance(error, ConnectionRefusedError))
            if reply.status in (200, 202):
                acknowledged[student].append(content)
                answered_once.set()
            elif reply.status == 429:
                time.sleep(0.5)  # or a slow machine would be kept busy with refusals

    # Starting workers twenty times is costly, so only the last round grades.
    at_once = "from nbjudge.web import students\nstudents.PATIENCE = 0\n"
    for round in range(KILLS):
        server = Server(course, prepare=at_once + NO_GRADING * (round < KILLS - 1))
        answered_once = threading.Event()
        with ThreadPoolExecutor(len(STUDENTS)) as threads:
            running = [
                threads.submit(upload_until_killed, server, s, answered_once) for s in STUDENTS
            ]
            assert answered_once.wait(90)
            if round == KILLS - 1:
                wait_for(course.results)
            time.sleep(chance.uniform(0, 0.02))
            server.kill()
        assert [future.exception() for future in running] == [None] * len(STUDENTS)
    assert sum(cut_short) >= KILLS

    with Server(course):
        slowly(lambda: {row["score"] for row in exported(course).values()} == {3})
    for student, contents in acknowledged.items():
        folders = [attempt.folder for attempt in standings(course)[student].history]
        kept = [(folder / "tasks.ipynb").read_bytes() for folder in folders]
        assert set(kept) <= sent and len(set(kept)) == len(kept)
        assert [content for content in kept if content in contents] == contents
        assert all((folder / "timestamp.txt").exists() for folder in folders)


def test_a_kill_while_submitted_is_replaced_adds_no_attempt(course, monkeypatch):
    def killed_half_way(path):
        if path.exists():
            (path / "timestamp.txt").unlink()
            raise KeyboardInterrupt

    for day in (1, 2, 3):
        warm.hand_in(course, "ann", work(course, f"{RIGHT}  # {day}"), datetime(2020, 1, day))
        with monkeypatch.context() as patch, contextlib.suppress(KeyboardInterrupt):
            if day == 2:
                patch.setattr("nbjudge.intake.folders.remove", killed_half_way)
            settle(*warm.opened(course), ["ann"])
    times = [attempt.handed_in for attempt in standings(course)["ann"].history]
    assert [time and time.day for time in times] == [1, 2, 3]


def test_a_release_takes_effect_and_jobs_and_pages_have_deadlines(course):
    with Server(course, prepare=SHORT_DEADLINES) as server:
        assert server.hand_in("ann", work(course)).json["score"] == 3
        source = course.read("source")
        stricter = text(find(source, "large")).replace("62674", "62674\nassert double(2.0) == 4")
        shift = "def double(x):\n    return x << 1"
        assert server.hand_in("boris", work(course, shift)).json["score"] == 3
        reference = text(find(source, "double")).replace("x << 1", "x + x")
        course.author(answered(source, large=stricter, double=reference))
        assert server.marks("boris").json["score"] == 3
        warm.release(course)
        assert [server.marks(id).json["score"] for id in ("ann", "boris")] == [3, 1]

        (course.root / "hurry").touch()
        hung = server.hand_in("chen", work(course, "import time\ntime.sleep(3600)")).json
        assert (hung["status"], hung["score"], hung["attempt"]) == ("not graded", None, 1)
        assert "more than 1 s in all" in hung["error"]
        assert ">counts<" not in server.get(server.address("chen", "/1")).text
        (course.root / "hurry").unlink()

        server.hand_in("ann", work(course, why="Wordy"))
        page = server.get(server.address("ann", "/2")).text
        assert 'id="score"' in page and "Wordy" not in page


def test_work_waits_while_the_reference_misses_points(course):
    course.configure("c.NbJudge.environment = {'TWO': '3'}")
    with Server(course) as server:
        assert server.upload("ann", work(course)).status == 202
        said = "but wait. The reference answers fall short"
        slowly(lambda: said in server.get(server.instructor).text)
        assert exported(course)["ann"]["score"] is None
        course.configure("c.NbJudge.environment = {}")
        assert server.marks("ann").json["score"] == 3


def test_beyond_loopback_it_refuses_to_listen_without_tls(course):
    assert "needs TLS" in course.nbjudge("serve", "--host", "0.0.0.0", expect=2).text
    course.configure("c.NbJudge.url = 'http://course.example.org'")
    assert "without TLS" in course.nbjudge("serve", expect=2).text


def test_with_a_certificate_it_speaks_tls_under_the_path_of_its_url(course):
    key, certificate = course.root / "key.pem", course.root / "certificate.pem"
    making = "openssl req -x509 -newkey ed25519 -nodes -subj /CN=made-up -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([*making.split(), *files], check=True, capture_output=True)
    course.configure("c.NbJudge.url = 'https://course.example.org/python'")
    with Server(course, "--certificate", certificate, "--key", key, prepare=NO_GRADING) as server:
        trusting = urllib.request.HTTPSHandler(
            context=ssl.create_default_context(cafile=certificate)
        )
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}), trusting)
        with opener.open(f"{server.url}/python{course.links['ann']}") as reply:
            assert f'action="/python{course.links["ann"]}/doubling?' in reply.read().decode()
            assert reply.headers["Strict-Transport-Security"]
        assert "https://course.example.org/python/g/" in server.log.read_text()


def test_a_students_pages_are_in_the_notebooks_language(course):
    course.configure("c.NbJudge.assignments = {'doubling': {'open': False}}")
    essay = type(course)(course.root, "сочинение #1")
    essay.author(
        notebook(cell("# Почему?", kind="markdown"), cell("Так.", "e", "manual", 1, "markdown"))
    )
    essay.author("1,2", "data/table.csv")
    warm.release(essay)
    with Server(course, prepare=NO_GRADING) as server:
        page = server.get(course.links["ann"]).text
        assert '<html lang="ru">' in page and "Осталось попыток" in page
        download = server.get(re.search(r'href="([^"]+/release)"', page)[1]).content
        names = {
            name.partition("/")[2] for name in zipfile.ZipFile(io.BytesIO(download)).namelist()
        }
        assert names == {"tasks.ipynb", "data/table.csv"}


def test_the_instructors_link_stays_out_of_the_journal(course):
    journal = "import os\nos.environ['JOURNAL_STREAM'] = '{0[2]}:{0[1]}'.format(os.fstat(1))"
    with Server(course, prepare=journal + NO_GRADING) as server:
        assert not server.instructor and "invite --instructor" in server.log.read_text()


def test_a_bug_gets_a_page_and_a_traceback_in_the_log(course):
    bug = "from nbjudge.web import students\nstudents._overview = lambda *_: {}['zebra']"
    with Server(course, prepare=bug + NO_GRADING) as server:
        reply = server.get(course.links["ann"])
        assert reply.status == 500 and "went wrong on the server" in reply.text
        assert "zebra" not in reply.text and reply.headers["Referrer-Policy"] == "no-referrer"
        wait_for(lambda: "KeyError: 'zebra'" in server.log.read_text())
        server.log.write_text("")
