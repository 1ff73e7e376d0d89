"""Runs `nbjudge serve` on loopback, with a small made-up course, and talks to it."""

import contextlib
import csv
import functools
import http.client
import json
import multiprocessing
import os
import re
import sys
from multiprocessing import forkserver
from types import SimpleNamespace
from urllib.parse import urlencode, urlsplit

import psutil
import warm
from courses import Course, answered, cell, notebook, write
from processes import wait_for

HIDDEN_INPUT, HIDDEN_FILE, MODEL_ANSWER, SCHEME = "31337", "held-out", "one shift", "a legend"
SOURCE = notebook(
    cell("# Doubling", kind="markdown"),
    cell("## The function\nWrite `double(x)`.", kind="markdown"),
    cell(
        "def double(x):\n    ### BEGIN SOLUTION\n    return x << 1\n    ### END SOLUTION",
        "double",
        "answer",
    ),
    cell(
        "import os\nassert double(int(os.getenv('TWO', 2))) == 4, 'Twice two is four.'",
        "small",
        "test",
        1,
    ),
    cell(
        f"assert double(0) == 0\n### BEGIN HIDDEN TESTS\nassert double({HIDDEN_INPUT}) == 62674\n"
        "assert open('hidden/data.txt').read()\n### END HIDDEN TESTS",
        "large",
        "test",
        2,
    ),
    cell("## Why it works\nExplain why $2x$ is always even.", kind="markdown"),
    cell(f"It is {MODEL_ANSWER} to the left.", "why", "manual", 3, "markdown"),
    cell("## An example\nPrint what your function gives.", kind="markdown"),
    cell("print(double(21))", "example", "manual", 1),
    cell(
        "## A picture\nDraw it, if you like.\n\n"
        f"=== BEGIN MARK SCHEME ===\nOne point for {SCHEME}.\n=== END MARK SCHEME ===",
        "picture",
        "task",
        1,
        "markdown",
    ),
)
RIGHT = "def double(x):\n    return 2 * x"
HALF_RIGHT = "def double(x):\n    return x * x"  # passes the small test alone


@functools.cache
def _forks():
    """A server's start then costs no imports."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["preloaded"])
    with contextlib.chdir(os.path.dirname(__file__)):  # it looks for that module there
        forkserver.ensure_running()
    return context


def doubling(root, students, settings=""):
    """Released and open, with a link for each student in `links`."""
    course = Course(root, "doubling", f"c.NbJudge.open = True\n{settings}")
    course.author(SOURCE)
    course.author(HIDDEN_FILE, "hidden/data.txt")
    warm.release(course)
    rows = "".join(f"{id},Made-up {id.title()},{id}@example.org\n" for id in students)
    course.nbjudge("invite", "--roster", write(root / "roster.csv", f"student,name,email\n{rows}"))
    course.links = links_in(root / "links.csv")
    return course


def links_in(path):
    """Their paths, by student."""
    rows = csv.DictReader(path.read_text("utf-8-sig").splitlines())
    return {row["student"]: urlsplit(row["link"]).path for row in rows}


def staff_link(course, name, role="--grader"):
    return urlsplit(course.nbjudge("invite", role, name).stdout.strip()).path


def work(course, double=RIGHT, **answers):
    return json.dumps(answered(course.read("release"), double=double, **answers)).encode()


def exported(course):
    """By student."""
    course.nbjudge("export", course.assignment, "-o", "marks.json", expect=None)
    return {row["student"]: row for row in json.loads((course.root / "marks.json").read_bytes())}


@contextlib.contextmanager
def configured(course, lines):
    """With these settings only inside the block."""
    config = course.root / "nbgrader_config.py"
    before = config.read_text()
    course.configure(lines)
    try:
        yield
    finally:
        config.write_text(before)


def multipart(files):
    """The body and its headers."""
    head = b'--cut\r\nContent-Disposition: form-data; name="file"; filename="%s"\r\n\r\n'
    parts = [head % name.encode() + content + b"\r\n" for name, content in files.items()]
    return b"".join(parts) + b"--cut--\r\n", {"Content-Type": "multipart/form-data; boundary=cut"}


def _serve(root, arguments, log, prepare):
    from nbjudge import cli

    os.chdir(root)
    with open(log, "w") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    exec(prepare, {})
    sys.argv = ["nbjudge", "serve", "--port", "0", "-j", "1", *map(str, arguments)]
    cli.main()


class Server:
    """`prepare` is code for its process, to shorten a limit that a test must not wait for."""

    def __init__(self, course, *arguments, prepare=""):
        self.course, self.log = course, write(course.root / "server.log", "")
        self.process = _forks().Process(
            target=_serve, args=(course.root, arguments, self.log, prepare)
        )
        self.process.start()
        wait_for(lambda: "Listening" in self.log.read_text() or not self.process.is_alive())
        assert self.process.is_alive(), self.log.read_text()
        self.url = re.search(r"Listening on (\S+)\.", self.log.read_text())[1]
        self.instructor = "".join(re.findall(r"(?:/\w+)?/g/\w+", self.log.read_text()))

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.join()
        assert "Traceback" not in self.log.read_text(), self.log.read_text()

    def kill(self):
        """With its workers, as when the machine goes down."""
        family = psutil.Process(self.process.pid).children(recursive=True)
        self.process.kill()
        self.process.join()
        for member in family:
            with contextlib.suppress(psutil.NoSuchProcess):
                member.kill()

    def cpu_seconds(self):
        """With its workers'."""
        process, seconds = psutil.Process(self.process.pid), 0
        for member in (process, *process.children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                seconds += sum(member.cpu_times()[:4])
        return seconds

    def connect(self):
        return http.client.HTTPConnection(urlsplit(self.url).netloc, timeout=120)

    def request(self, method, path, body=None, headers=None):
        with contextlib.closing(self.connect()) as connection:
            connection.request(method, path, body, headers or {})
            reply = connection.getresponse()
            content = reply.read()
        return SimpleNamespace(
            status=reply.status,
            headers=reply.headers,
            content=content,
            text=content.decode(errors="replace"),
            json=json.loads(content) if "json" in reply.headers.get_content_type() else None,
        )

    def get(self, path, **headers):
        return self.request("GET", path, headers=headers)

    def post(self, path, fields, **headers):
        headers["Content-Type"] = "application/x-www-form-urlencoded"
        return self.request("POST", path, urlencode(fields, doseq=True), headers)

    def address(self, student, rest=""):
        return f"{self.course.links[student]}/{self.course.assignment}{rest}"

    def upload(self, student, content, name="tasks.ipynb", **headers):
        body, own = multipart({name: content})
        headers |= own | {"Accept": "application/json"}
        return self.request("POST", self.address(student), body, headers)

    def marks(self, student, rest=""):
        """The JSON about their latest upload, once it has stopped waiting."""

        def settled():
            reply = self.get(self.address(student, rest), Accept="application/json")
            return reply.status not in (202, 429) and reply

        return wait_for(settled)

    def hand_in(self, student, content, name="tasks.ipynb"):
        reply = self.upload(student, content, name)
        if reply.status == 202:
            return self.marks(student, "/" + reply.headers["Location"].rpartition("/")[2])
        return reply
