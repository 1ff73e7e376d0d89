"""The walk-through's commands work as they are written, and the manual's links lead somewhere."""

import csv
import json
import re
import shlex

import pytest
from browsers import PATIENCE, chromium, tab
from courses import ROOT, Course, answered, run, write
from playwright.sync_api import expect
from servers import Server, links_in

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```")


def blocks(language):
    found = FENCE.findall((ROOT / "docs/walkthrough.md").read_text("utf-8"))
    return [text for kind, text in found if kind == language]


def test_the_walkthrough_leads_from_an_empty_folder_to_the_marks(tmp_path):
    commands = iter("".join(blocks("sh")).splitlines())

    def run_until(folder, last):
        for line in iter(commands.__next__, last):
            run(folder, *shlex.split(line))

    answer, test, settings = blocks("python")
    run_until(tmp_path, "cd algebra")
    course = Course(tmp_path / "algebra", "week1")
    run_until(course.root, "nbjudge audit week1")
    renamed = json.dumps(course.read("source")).replace('"spread', '"middle')
    course.author(answered(json.loads(renamed), middle=answer, middle_function=test))
    course.nbjudge("audit", "week1")
    course.configure(settings)
    write(course.root / "class.csv", *blocks("csv"))
    run_until(course.root, "nbjudge serve")

    links = links_in(course.root / "links.csv")
    solved = re.sub(r" *### .*\n", "", answer)
    work = answered(course.read("release"), middle=solved, explanation="It moves both ends.")
    with Server(course) as server, chromium() as browser:
        ann, instructor = tab(browser), tab(browser)
        ann.goto(server.url + links["ann"])
        expect(ann.get_by_role("link", name="Open in the browser")).to_be_visible()
        ann.set_input_files("[type=file]", write(tmp_path / "tasks.ipynb", json.dumps(work)))
        ann.get_by_role("button", name="Hand in", exact=True).click()
        expect(ann.locator("#score")).to_have_text("2 / 3", timeout=PATIENCE)

        instructor.goto(server.url + server.instructor)
        instructor.get_by_role("link", name="week1").click()
        class_page = instructor.url
        instructor.get_by_role("link", name="Mark", exact=True).click()
        instructor.wait_for_load_state()
        instructor.keyboard.press("f")
        with instructor.expect_navigation():
            instructor.keyboard.press("Enter")
        instructor.goto(class_page)
        instructor.get_by_role("button", name="Release them").click()
        instructor.get_by_role("button", name="Hide them").wait_for()
        ann.reload()
        expect(ann.locator("#score")).to_have_text("3 / 3", timeout=PATIENCE)

    run_until(course.root, None)
    with (course.root / "marks.csv").open(encoding="utf-8-sig") as file:
        marks = {row["student"]: (row["status"], row["score"]) for row in csv.DictReader(file)}
    assert marks == {"ann": ("graded", "3"), "boris": ("not submitted", "")}
    assert not course.query("SELECT * FROM student")


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.*)", FENCE.sub("", page.read_text("utf-8")))
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_each_link_leads_to_a_page_and_a_heading(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", page.read_text("utf-8")))
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []
