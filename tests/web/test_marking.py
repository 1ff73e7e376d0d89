"""Marking by question, in a browser."""

import base64
import html
import re
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urljoin

import browsers
import marking
import servers
import warm
from marking import COMMON, OTHER, click, fields, fits, go, manual, press
from playwright.sync_api import expect
from processes import wait_for
from servers import exported, work

from nbjudge.gradebook.rubrics import Item, Rubric

browser, course, server = marking.browser, marking.course, marking.server
first, second = marking.first, marking.second
warm_workers = warm.warm_workers


def question(page, name="why", words=""):
    """Opens the answer with these words. The others are skipped without being drawn."""
    address = f"{page.home}/doubling/mark?notebook=tasks&cell={name}"
    for _ in marking.CLASS:
        text = page.request.get(address).text()
        if words in browsers.words(text.partition('id="answer"')[2].partition("</section>")[0]):
            action = re.search(r'method="post" action="(.*?)"', text)[1]
            return page.goto(urljoin(address, html.unescape(action)))
        address = urljoin(address, html.unescape(re.search(r'id="skip" href="(.*?)"', text)[1]))
    raise AssertionError(f"No answer has {words!r}.")


def add_item(page, text, points):
    page.keyboard.press("n")
    page.keyboard.type(text)
    page.keyboard.press("Tab")
    page.keyboard.type(str(points))
    press(page, "Enter")


def edit(page, name, value):
    page.locator("#editor").evaluate("fold => fold.open = true")
    page.fill(f"[name={name}]", value)


def told(page):
    return " ".join(page.get_by_role("status").all_inner_texts())


def test_two_graders_mark_with_one_rubric_and_see_no_names(course, first, second):
    question(first, words=COMMON)
    question(second, words=OTHER)
    for page in (first, second):
        assert not any(f"Made-up {id.title()}" in page.content() for id in marking.CLASS)
        assert not any(f"={id}" in page.content() for id in marking.CLASS)
        assert page.locator("#statement math").count()
        assert servers.MODEL_ANSWER in page.inner_text("#scheme")
    add_item(first, "No proof", -1)
    expect(first.locator("#points")).to_have_attribute("placeholder", "2")
    press(first, "Enter")
    add_item(second, "Too short", "-0,5")
    press(second, "1", "Enter")
    assert manual(course, "why") == {"ann": 2, "boris": 2, "chen": 1.5}

    course.mark_by_hand("boris", "why", 0.25)  # no longer by the rubric
    first.reload()
    edit(first, "text-0", "It needs a proof")
    edit(first, "points-0", "-2")
    click(first, "Save the rubric")
    assert "marked 2 answers again" in told(first) and fits(first)
    assert manual(course, "why") == {"ann": 1, "boris": 0.25, "chen": 0.5}
    assert "It needs a proof" in exported(course)["ann"]["comments"]


def test_no_button_drops_what_is_typed(course, first):
    question(first, words=OTHER)
    first.fill("#remark", "Say more.")
    first.fill("#new-text", "No proof")
    first.fill("[name=new-points]", "-l")
    click(first, "Add")
    assert "not a number" in told(first)
    typed = {"remark": "Say more.", "new-text": "No proof", "new-points": "-l"}
    assert fields(first).items() >= typed.items()
    press(first, "ArrowRight")
    assert fields(first)["remark"] == ""
    press(first, "ArrowLeft")
    assert fields(first).items() >= typed.items()

    first.fill("[name=new-points]", "-1")
    click(first, "Add")
    assert (fields(first)["remark"], fields(first)["new-text"]) == ("Say more.", "")
    edit(first, "points-0", "-2")
    first.fill("#new-text", "Neat")
    first.fill("[name=new-points]", "0.5")
    expect(first.locator("#points")).to_have_attribute("placeholder", "1.5")
    with first.expect_navigation():
        first.click("[value=save]")
    assert "saved with 1.5 / 3" in told(first) and "The rubric is saved" in told(first)
    assert exported(course)["chen"]["comments"] == "why: No proof\nNeat\nSay more."


def test_removing_an_item_says_how_many_have_it_and_can_be_undone(course, first):
    question(first, words=COMMON)
    add_item(first, "No proof", -1)
    press(first, "Enter")
    first.get_by_text("Change the rubric").click()
    first.get_by_label("2 answers have it").check()
    click(first, "Save the rubric")
    assert "marked 2 answers again" in told(first)
    assert manual(course, "why") == {"ann": 3, "boris": 3}
    click(first, "Undo")
    assert manual(course, "why") == {"ann": 2, "boris": 2}
    assert exported(course)["ann"]["comments"] == "why: No proof"
    assert "Removed “No proof”, −1" in first.text_content("#changes")
    go(first, "/student?id=ann")
    assert first.inner_text("#history").count("by a change to the rubric") == 2


def test_undoing_the_first_item_leaves_the_later_ones_counting_down():
    first, later, now = Item(0, "No proof", -1), Item(1, "Too short", -0.5), marking.LATE
    rubric = Rubric().changed_to([first], True, "", now).changed_to([first, later], True, "", now)
    assert rubric.without(rubric.changes[0], "", now).total([later.id], 3) == 2.5


def test_the_keys_do_what_they_say_and_lead_back_to_any_marked_answer(course, first):
    question(first, words=COMMON)
    add_item(first, "Correct", 0)
    press(first, "Enter")
    question(first, words=OTHER)
    add_item(first, "No proof", "−1")
    expect(first.locator("#points")).to_have_attribute("placeholder", "2")
    press(first, "f", "Enter")
    assert exported(course)["chen"]["comments"] == ""
    question(first, words="See")
    press(first, "p", "1", "Enter")
    assert manual(course, "why") == {"ann": 3, "boris": 3, "chen": 3, "gleb": 1}

    for words in ("See", OTHER, COMMON):
        press(first, "ArrowLeft")
        assert words in first.inner_text("#answer")
    first.click("#progress")
    expect(first.locator(".listed b")).to_have_text(["1 / 3", "3 / 3", "3 / 3"])
    assert fits(first)
    first.get_by_role("link", name=OTHER).click()
    expect(first.locator("#answer")).to_contain_text("marked by the instructor")


def test_a_form_that_comes_twice_is_saved_once(course, server, first):
    question(first, words=OTHER)
    form = fields(first) | {"action": "save", "new-text": "No proof", "new-points": "-1"}
    address = first.get_attribute("#marking", "action")
    replies = [server.post(address, form) for _ in range(2)]
    assert [reply.status for reply in replies] == [303, 303]
    assert len(marking.records(course, "chen")) == 1
    first.goto(server.url + replies[1].headers["Location"])
    assert "saved with 2 / 3" in told(first) and first.locator(".choice").count() == 1


def test_a_grader_is_told_of_a_colleagues_change_before_saving(course, first, second):
    question(first, words=OTHER)
    add_item(first, "No proof", -1)
    question(second, words=COMMON)
    edit(second, "points-0", "-2")
    click(second, "Save the rubric")
    press(first, "Enter")
    assert "changed by Made-up Grader" in told(first) and not manual(course, "why")
    expect(first.locator("#points")).to_have_attribute("placeholder", "1")
    course.mark_by_hand("chen", "why", 0.5)
    press(first, "Enter")
    assert "Another grader has given this answer 0.5" in told(first)
    press(first, "Enter")
    assert manual(course, "why") == {"chen": 1}

    edit(first, "points-0", "-3")
    click(first, "Save the rubric")
    edit(second, "points-0", "-0.5")
    click(second, "Save the rubric")
    assert "has just changed an item" in told(second) and fields(second)["points-0"] == "-0.5"


def test_a_grader_sees_what_was_handed_in_where_our_run_could_not_draw_it(course, first):
    drawn = "pictures => pictures.filter(picture => picture.naturalWidth).length"
    question(first, "example", "points.csv")
    assert "Error" in first.inner_text("#answer")
    assert "file that they handed in" in first.inner_text(".handed-in")
    assert first.locator(".handed-in img").evaluate_all(drawn) == 1
    question(first, words="See")
    assert first.locator("#answer img").evaluate_all(drawn) == 1
    assert "graph.png, as they handed it in" in first.inner_text("#answer")
    assert "lost.png is not among" in first.inner_text("#answer")
    with first.expect_download() as download:
        first.get_by_role("link", name="graph.png").click()
    assert download.value.path().read_bytes() == base64.b64decode(marking.DOT)

    question(first, words="could not be run")
    expect(first.locator("#progress")).to_have_text("0 of 6 marked")
    with first.expect_download() as download:
        first.get_by_role("link", name="essay.pdf").click()
    assert download.value.path().read_bytes() == marking.ESSAY
    press(first, "f", "Enter")
    assert manual(course, "why") == {"emil": 3}


def test_equal_code_with_other_output_is_marked_apart(course, first):
    question(first, "example", "16")
    assert "× " not in first.inner_text("#answer")
    press(first, "Enter")
    assert "There is no mark yet" in told(first)
    press(first, "0", "Enter")
    assert manual(course, "example") == {"chen": 0}

    question(first, "picture", "× ")  # where no answer was found, each notebook may hold one
    assert "No answer was found" in first.inner_text("#answer")
    press(first, "f", "Enter")
    assert len(manual(course, "picture")) == 1


def test_later_answers_come_with_what_is_known_of_them(course, first):
    """An equal answer has its mark filled in, unless another file lies beside it."""
    warm.decide(course, "chen", "why", points=1, comment="Too short.")
    files = {"tasks.ipynb": work(course, why=OTHER, example="1"), "proof.txt": b"A made-up proof."}
    marking.hand_in(course, ("fay", {"tasks.ipynb": work(course, why=OTHER)}), ("boris", files))
    question(first, words="proof.txt")
    assert "An equal answer" not in first.inner_text("#marking")
    press(first, "f", "Enter")
    question(first, words=OTHER)
    assert "An equal answer was marked like this" in first.inner_text("#marking")
    press(first, "Enter")
    assert manual(course, "why") == {"chen": 1, "fay": 1, "boris": 3}

    marking.hand_in(course, ("chen", {"tasks.ipynb": work(course, why="It is a sum of twos.")}))
    question(first, words="sum of twos")
    expect(first.locator("#earlier")).to_contain_text("got 1 / 3 from Made-up Grader. Too short.")


def test_a_change_to_the_rubric_reaches_work_that_waits_to_be_graded_again(course, server, first):
    question(first, words=COMMON)
    add_item(first, "No proof", -1)
    press(first, "Enter")
    stale = "UPDATE nbjudge_run SET record = json_set(record, '$.tests', 'old') WHERE student = ?"
    course.query(stale, "ann")
    course.configure("")  # so that the server reads the class again at once
    question(first, words=OTHER)
    edit(first, "points-0", "-2")
    click(first, "Save the rubric")
    course.grade(expect=None)
    assert manual(course, "why") == {"ann": 1, "boris": 1}


def test_an_undo_brings_a_mark_back_with_its_items_as_they_are_now(course, server, first):
    question(first, words=COMMON)
    add_item(first, "No proof", -1)
    press(first, "Enter")
    warm.decide(course, "ann", "why", points=3)
    question(first, words=OTHER)
    edit(first, "points-0", "-2")
    click(first, "Save the rubric")
    assert manual(course, "why") == {"ann": 3, "boris": 1}
    go(first, "/student?id=ann")
    click(first, "Undo")
    assert manual(course, "why") == {"ann": 1, "boris": 1}
    click(first, "Undo")  # of the rubric's change, for her alone
    assert manual(course, "why") == {"ann": 2, "boris": 1}


def test_a_mark_cannot_slip_past_a_change_to_the_rubric_at_the_same_moment(course, browser):
    # The change waits, just before it is written, until the mark is saved or 0.5 s have passed.
    slow = """
import pathlib, threading
from nbjudge.web import marking_form
def save(visit, *rest, real=marking_form.save, saved=threading.Event()):
    if visit.text("points-0") == "-2":
        pathlib.Path("changing").touch()
        saved.wait(0.5)
    found = real(visit, *rest)
    if visit.text("action") == "save":
        saved.set()
    return found
marking_form.save = save
"""
    with servers.Server(course, prepare=marking.FRUGAL + slow) as server:
        page = browsers.tab(browser)
        page.home = server.url + server.instructor
        question(page, words=OTHER)
        add_item(page, "No proof", -1)
        address, form = page.url.removeprefix(server.url), fields(page)
        page.close()
        with ThreadPoolExecutor() as pool:
            pool.submit(server.post, address, form | {"points-0": "-2", "action": "edit"})
            wait_for((course.root / "changing").exists)
            reply = server.post(address, form | {"action": "save"})
    assert "has been changed by" in reply.text and not manual(course, "why")
