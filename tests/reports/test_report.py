"""The class report, on a made-up class, in a real browser."""

import shutil

import browsers
import pytest
import warm
from conv_answers import LOSE_MARKS, padding
from courses import RELEASED, Course, inserted, solved, write

from nbjudge.gradebook.concerns import needs_a_person
from nbjudge.model.assignment import Assignment
from nbjudge.model.marks import Standing, Status, Student
from nbjudge.model.notes import note
from nbjudge.model.results import Result
from nbjudge.reports.class_report import MOST_ROWS, histogram, render

NAME = "</script><img src=x onerror='window.ran = 1'>"
UNREAD = {"result": Result(problem=note("The submission holds no files."))}
TURNED = LOSE_MARKS["np.rot90"][1]


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = Course.conv(tmp_path_factory.mktemp("report"))
    crashing = padding(body=f"raise KeyError({NAME!r})")
    works = {
        "s1": solved(edge=f"# my own words\n{TURNED}"),
        "s2": solved(edge=TURNED),
        "s3": solved(edge=TURNED),
        "s4": "",
        "s5": RELEASED,
        "s6": inserted(solved(padding=""), "padding", crashing),
        "s10": solved(),
        "s11": solved() | {"cells": solved()["cells"][:-1]},
    }
    for student, work in works.items():
        course.submit(student, work)
    course.grade("-j", 1, expect=1)
    course.nbjudge("feedback", "conv", expect=None)
    course.query("UPDATE student SET first_name = ? WHERE id = 's6'", NAME)
    course.query("INSERT INTO student (id) VALUES ('s12')")
    assert "Needs a person: 1 of 9" in course.nbjudge("report", "conv", expect=1).text
    return course


@pytest.fixture(scope="module")
def browser():
    with browsers.chromium() as browser:
        yield browser


@pytest.fixture
def page(course, browser):
    page = browsers.tab(browser, viewport=browsers.PHONE)
    page.goto((course.root / "reports/conv.html").as_uri())
    return page


def column(page, number):
    return page.locator(f"#students tbody tr:visible td:nth-child({number})").all_inner_texts()


def test_the_plots_count_only_graded_work(page):
    assert page.locator("#scores .count").all_text_contents() == ["1", "3", "1", "2"]
    first = page.locator("#rates svg").first.locator("title").all_text_contents()
    assert first == ["full marks: 3", "some: 0", "none: 3", "not answered or marked: 1"]


def test_one_mistake_is_one_group_with_its_most_common_answer(page):
    turned, crashed = map(browsers.words, (m.inner_html() for m in page.locator(".mistake").all()))
    assert turned.startswith("3 Вышло −2") and "they also fail edge_function" in turned
    assert "The answer of s2, and of 1 more" in turned and "np.rot90(np.array(" in turned
    assert "my own words" not in turned and "Who: s1, s2, s3" in turned
    assert crashed.startswith("1 KeyError") and "def map_sides" in crashed


def test_what_needs_a_person_is_apart_from_the_repairs(page):
    assert "tasks.ipynb is empty. s4" in browsers.words(page.inner_html("#person"))
    assert "have been restored. s11" in browsers.words(page.inner_html("#repairs"))


def test_numbers_sort_as_numbers_and_no_mark_comes_last(page):
    scores = ["0", "7", "7", "7", "8", "10", "10"]
    page.get_by_role("button", name="Score").click()
    assert column(page, 2) == [*scores, "–", "–"]
    page.get_by_role("button", name="Score").click()
    assert column(page, 2) == [*reversed(scores), "–", "–"]
    page.get_by_role("button", name="Student").click()
    assert column(page, 1) == [NAME, "s1", "s2", "s3", "s4", "s5", "s10", "s11", "s12"]


def opened(browser, folder, standings, **mates):
    assignment = Assignment("made-up", ())
    concerns = needs_a_person(assignment, standings)
    html = render(assignment, standings, concerns, None, lambda id: None, mates)
    page = browsers.tab(browser)
    page.goto(write(folder / "report.html", html).as_uri())
    return page


def test_the_table_is_in_natural_order_and_filtered_by_name_group_and_status(browser, tmp_path):
    students = [("s10", "", "B11"), ("s2", "", "B1"), ("a", "Семёнов Пётр", "B2")]
    standings = [Standing(Student(id, n, group=g), Status.GRADED, 1) for id, n, g in students]
    standings.append(Standing(Student("b", "Семенюк", group="B1"), Status.NOT_GRADED, **UNREAD))
    page = opened(browser, tmp_path, standings)
    assert column(page, 3) == ["s2", "s10", "a", "b"]
    assert page.locator("#group option").all_inner_texts()[1:] == ["B1", "B2", "B11"]
    for typed, found in {
        "петр Семенов": ["a"],
        "b1": ["s2", "b"],
        "Graded": ["s2", "s10", "a"],
    }.items():
        page.fill("#filter", typed)
        assert column(page, 3) == found
    page.fill("#filter", "")
    page.select_option("#group", "B1")
    assert column(page, 3) == ["s2", "b"]
    for status, found in {"graded": ["s2"], "needs a person": ["b"]}.items():
        page.select_option("#status", status)
        assert column(page, 3) == found


def test_an_address_a_team_mate_and_any_apostrophe_are_found_and_counted(browser, tmp_path):
    students = [Student("a", "Made-up O’Brien"), Student("b", "Other", "made-up@example.org")]
    standings = [Standing(each, Status.GRADED, 1) for each in students]
    page = opened(browser, tmp_path, standings, b=[Student("c", "<Mate>", "third@example.org")])
    for typed, found in {
        "o'brien": ["a"],
        "O’Brien": ["a"],
        "up@example": ["b"],
        "<mate>": ["b"],
        "third@": ["b"],
        "zz": [],
    }.items():
        page.fill("#filter", typed)
        assert column(page, 3) == found
        assert page.inner_text("#found") == f"Found {len(found)} of 2"


def test_a_phone_shows_the_whole_score_beside_a_long_name(browser, tmp_path):
    student = Student("made-up-student-0001", "Made-up Maximiliana Featherstonehaugh", group="B11")
    page = opened(browser, tmp_path, [Standing(student, Status.GRADED, 10.75)])
    page.set_viewport_size(browsers.PHONE)
    score, sheet = (page.locator(each).bounding_box() for each in ("td b", ".sheet"))
    assert score["x"] + score["width"] < sheet["x"] + sheet["width"]


def test_going_back_finds_the_filter_and_the_order_as_they_were(page):
    page.select_option("#status", "graded")
    page.get_by_role("button", name="Score").click()
    left = column(page, 1)
    page.locator("#students a", has_text="s10").click()
    page.wait_for_url("**/s10.html")
    page.go_back()
    assert column(page, 1) == left and left[0] == "s5" and len(left) == 7


def test_the_links_outlive_the_pages_that_a_new_mark_removes(course, tmp_path):
    copy = Course(shutil.copytree(course.root, tmp_path / "course", symlinks=True), "conv")
    warm.decide(copy, "s1", "edge_function", points=1)
    assert not copy.path("feedback", "s1", "tasks.html").exists()
    kept = copy.root / "reports/conv.pages/s1.html"
    assert 'id="score"><b>7<' in kept.read_text()
    copy.nbjudge("report", "conv", expect=1)
    assert 'id="score"><b>8<' in kept.read_text()


def test_names_stay_in_view_and_lead_to_the_feedback_pages(course, page):
    name = page.locator("#students a", has_text="s10")
    left = name.bounding_box()["x"]
    assert page.locator(".sheet").evaluate("sheet => (sheet.scrollLeft = 200, sheet.scrollLeft)")
    assert name.bounding_box()["x"] == left
    assert name.evaluate("a => a.href") == (course.root / "reports/conv.pages/s10.html").as_uri()
    assert page.locator("#students a", has_text="s12").get_attribute("href") is None


def test_a_large_class_is_sorted_whole_and_drawn_in_part(browser, tmp_path):
    size = MOST_ROWS + 5
    standings = [Standing(Student(f"s{n}"), Status.GRADED, score=n) for n in range(size)]
    page = opened(browser, tmp_path, standings)
    page.get_by_role("button", name="Score").dblclick()
    assert column(page, 2) == [str(n) for n in range(size - 1, 4, -1)]
    page.get_by_role("button", name="Show all").click()
    assert len(column(page, 2)) == size


def test_names_and_code_are_text_and_the_page_fits_a_phone(page):
    assert NAME in column(page, 1)
    assert page.locator("img").count() == 0 and page.evaluate("window.ran") is None
    assert page.evaluate("document.documentElement.scrollWidth") <= browsers.PHONE["width"]


def test_the_report_is_not_written_over_another_kind_of_file(course):
    before = (course.root / "gradebook.db").read_bytes()
    done = course.nbjudge("report", "conv", "-o", "gradebook.db", expect=2)
    assert "must end in .html" in done.text
    assert (course.root / "gradebook.db").read_bytes() == before


@pytest.mark.parametrize(
    ("scores", "maximum", "counts"),
    [
        ([0, 9.9, 10], 10, {0: 1, 9: 1, 10: 1}),
        ([59, 100, 104], 100, {50: 1, 100: 2}),
        ([0.3, 0.7], 1, {0.3: 1, 0.7: 1}),
        ([-1, 0], 0, {-1: 1, 0: 1}),
        ([], 5, {}),
    ],
)
def test_every_score_falls_in_one_bar(scores, maximum, counts):
    assert {bar.start: bar.count for bar in histogram(scores, maximum) if bar.count} == counts
