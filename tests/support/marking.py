"""A small made-up class that is graded and waits for manual marks. Each test gets its own copy."""

import base64
import contextlib
import functools
import json
import shutil
from datetime import datetime

import browsers
import pytest
import servers
import warm
from courses import Course, find
from playwright.sync_api import expect
from servers import HALF_RIGHT, Server, work

from nbjudge.disk import Layout
from nbjudge.gradebook import calendar
from nbjudge.intake import folders

expect.set_options(timeout=browsers.PATIENCE)
CLASS = ["ann", "boris", "chen", "dana", "emil", "fay", "gleb"]
COMMON, OTHER, ESSAY = "Because 2 divides it.", "It just is.", b"%PDF-1.7 a made-up essay"
WINDOW = {"width": 920, "height": 520}  # a small one is drawn sooner
LATE = datetime(2020, 1, 2)
DOT = (  # a PNG of one pixel
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)

FRUGAL = """
from nbjudge.web import feedback, grading
feedback.PROCESSES, grading.TICK = 1, 3600
grading.Workers.keep_warm = lambda *_: None
"""


@functools.cache
def _graded(folder):
    """Fay has handed in nothing, Emil a PDF, and Gleb pictures that our run cannot draw."""
    rules = "c.NbJudge.due_dates = {'doubling': '2020-01-01 12:00'}"
    course = servers.doubling(folder, CLASS, rules)
    prints = "print(double(4))"
    hostile = f"{browsers.SCRIPTS} and [this](javascript:window.ran=1)"
    shows = f"from IPython.display import HTML\nHTML({browsers.SCRIPTS!r})"
    why = "See ![](graph.png) and ![](lost.png)"
    drawn = json.loads(work(course, why=why, example="open('/content/drive/points.csv')"))
    picture = {"output_type": "display_data", "data": {"image/png": DOT}, "metadata": {}}
    find(drawn, "example")["outputs"] = [picture]
    for student, files in {
        "ann": {"tasks.ipynb": work(course, why=COMMON, example=prints)},
        "boris": {"tasks.ipynb": work(course, why=COMMON, example=prints)},
        "chen": {"tasks.ipynb": work(course, HALF_RIGHT, why=OTHER, example=prints)},
        "dana": {"<img src=x>.ipynb": work(course, why=hostile, example=shows)},
        "emil": {"essay.pdf": ESSAY},
        "gleb": {"tasks.ipynb": json.dumps(drawn).encode(), "graph.png": base64.b64decode(DOT)},
    }.items():
        folders.receive(Layout(course.root), "doubling", student, files, LATE)
    course.grade(expect=1)
    course.grader = servers.staff_link(course, "Made-up Grader")
    return course


@pytest.fixture
def course(tmp_path, tmp_path_factory):
    """It is hidden from students until a test opens it."""
    graded = _graded(tmp_path_factory.getbasetemp() / "graded class")
    shutil.copytree(graded.root, tmp_path / "course", symlinks=True)
    course = Course(tmp_path / "course", "doubling", "c.NbJudge.open = False")
    course.links, course.grader = graded.links, graded.grader
    return course


@pytest.fixture
def server(course):
    """It grades what is uploaded, but does not start workers ahead of that."""
    with Server(course, prepare=FRUGAL) as server:
        yield server


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as browser:
        yield browser


def visitor(browser, address, **options):
    page, errors = browsers.tab(browser, **{"viewport": WINDOW} | options), []
    page.on("pageerror", lambda error: errors.append(error))
    page.home = address
    with contextlib.closing(page):
        yield page
    assert not errors


@pytest.fixture
def first(browser, server):
    """The instructor."""
    yield from visitor(browser, server.url + server.instructor)


@pytest.fixture
def second(browser, server, course):
    yield from visitor(browser, server.url + course.grader)


@pytest.fixture
def ann(browser, server, course):
    course.configure("c.NbJudge.open = True")
    yield from visitor(browser, server.url + course.links["ann"], viewport=browsers.PHONE)


def go(page, rest=""):
    page.goto(f"{page.home}/doubling{rest}")


def fits(page):
    """On a phone."""
    page.set_viewport_size(browsers.PHONE)
    return page.evaluate("document.documentElement.scrollWidth <= innerWidth")


def click(page, name):
    """The first such button, which leads to another page."""
    with page.expect_navigation():
        page.get_by_role("button", name=name).first.click()


def press(page, *keys):
    """The last key leads to another page."""
    for key in keys[:-1]:
        page.keyboard.press(key)
    with page.expect_navigation():
        page.keyboard.press(keys[-1])


def fields(page):
    """What its form would send."""
    return page.evaluate("Object.fromEntries(new FormData(document.querySelector('form')))")


def manual(course, name):
    """Only the marks that have been given."""
    marks = course.grades("manual_score")
    return {id: own[name] for id, own in marks.items() if own[name] is not None}


def hand_in(course, *uploads):
    """Each is a student and their files. The test's own worker grades them."""
    for student, files in uploads:
        folders.receive(Layout(course.root), "doubling", student, files, calendar.now())
    course.grade(expect=None)


def records(course, student):
    rows = course.query("SELECT record FROM nbjudge_decision WHERE student = ?", student)
    return [json.loads(record) for (record,) in rows]


def mark_all(course):
    for student, standing in warm.standings(course).items():
        for mark in (mark for mark in standing.marks if mark.needs_manual):
            warm.decide(course, student, mark.cell, points=0)
