"""A student asks about a mark, and a grader replies."""

import browsers
import marking
import servers
import warm
from courses import write
from marking import click, fits, go, manual
from playwright.sync_api import expect
from servers import HALF_RIGHT, RIGHT, work

browser, course, server = marking.browser, marking.course, marking.server
ann, second = marking.ann, marking.second
warm_workers = warm.warm_workers
OPEN = "c.NbJudge.open = True\n"


def ask(server, student, task="double", text="Why so?", place=1):
    return server.post(server.address(student, f"/{place}/queries"), {"task": task, "text": text})


def reply(server, student, text, number=0):
    address = f"{server.instructor}/doubling/marks?id={student}"
    return server.post(address, {f"reply:{number}": text, f"shown-reply:{number}": ""})


def shown(server, student):
    """All that they can read about their first attempt."""
    pages = (server.get(server.address(student, rest)) for rest in ("", "/1", "/1/queries"))
    return browsers.words(" ".join(page.text for page in pages))


def test_a_student_asks_and_sees_the_reply_with_the_new_mark(course, server, ann, second):
    server.post(f"{server.instructor}/doubling/publish", {"published": "yes"})
    go(ann, "/1")
    ann.get_by_role("link", name="Ask about a mark").click()
    ann.select_option("[name=task]", "why")
    ann.fill("[name=text]", browsers.SCRIPTS)
    click(ann, "Send")
    assert "waits for a reply" in ann.inner_text("main") and fits(ann)
    assert ann.locator("option[value=why]").count() == 0

    go(second)
    assert "A query about “Why it works”" in second.inner_text("#person")
    second.get_by_role("link", name="Reply").click()
    expect(second.locator(".asked")).to_contain_text(marking.COMMON)
    assert browsers.SCRIPTS in second.inner_text("#query") and fits(second)
    second.fill("[name='reply:0']", "You are <b>right</b>.")
    second.fill("[name='points:tasks/why']", "2")
    click(second, "Reply and save")
    assert "A query" not in second.inner_text("#concerns") and manual(course, "why") == {"ann": 2}

    ann.goto(ann.home)
    ann.get_by_role("link", name="The grader's reply").click()
    expect(ann.locator(".reply")).to_have_text("You are <b>right</b>.")
    assert "2 / 3" in ann.inner_text("option[value=why]") and "Made-up Grader" not in ann.content()
    assert ann.evaluate("window.ran") is None and second.evaluate("window.ran") is None


def test_a_reply_waits_only_for_its_own_tasks_hidden_mark(course, server):
    course.configure(OPEN)
    warm.decide(course, "chen", "why", points=1)
    assert [ask(server, "chen", task).status for task in ("double", "why")] == [303, 303]
    before = shown(server, "chen")
    assert reply(server, "chen", "One point is fair.", 1).status == 303
    assert shown(server, "chen") == before
    assert ask(server, "chen", "why", "And now?").status == 409
    assert [reply(server, "chen", "It is a square.").status for _ in range(2)] == [303, 303]
    late = reply(server, "chen", "A second opinion.")
    assert late.status == 409 and "A second opinion." in late.text
    warm.decide(course, "chen", "small", points=0)
    assert "It is a square." in shown(server, "chen") and "is fair" not in shown(server, "chen")
    server.post(f"{server.instructor}/doubling/publish", {"published": "yes"})
    assert "One point is fair." in shown(server, "chen")
    assert "Why so?" not in shown(server, "ann")

    course.nbjudge("forget", "chen", "--yes")
    assert b"Why so?" not in (course.root / "gradebook.db").read_bytes()


def test_a_task_has_one_open_query_and_a_refused_one_keeps_its_text(course, server):
    course.configure(OPEN)
    assert [ask(server, "ann").status for _ in range(2)] == [303, 303]
    for status, task, text in [
        (409, "double", "Again?"),
        (400, "no", "So?"),
        (400, "why", "x" * 1001),
    ]:
        refused = ask(server, "ann", task, text)
        assert refused.status == status and text in refused.text
    assert ask(server, "ann", "why", " ").status == 400
    assert (ask(server, "fay").status, ask(server, "emil").status) == (404, 403)
    assert len(marking.records(course, "ann")) == 1
    course.nbjudge("excuse", "doubling", "ann")  # she is still owed a reply
    assert "A query about" in course.nbjudge("export", "doubling", "-o", "a.csv", expect=1).text

    reply(server, "ann", "It is right.")
    course.configure("c.NbJudge.queries = False")
    assert ask(server, "ann", text="Thanks!").status == 403
    assert "It is right." in shown(server, "ann")
    assert "Ask about" not in server.get(server.address("boris", "/1")).text

    course.configure("c.NbJudge.update(queries=True, marks='after_close', close='2099-01-01')")
    assert ask(server, "ann", text="And now?").status == 404
    assert "It is right." not in shown(server, "ann")


def test_a_teams_query_stays_with_the_team_and_with_its_attempt(course, server):
    roster = write(
        course.root / "teams.csv", "student,name,team\nfay,Made-up Fay,1\nhal,Made-up Hal,1"
    )
    course.configure(OPEN + "c.NbJudge.teams = True")
    course.nbjudge("invite", "--roster", roster, expect=None)
    course.links = servers.links_in(course.root / "links.csv")
    address = f"{server.instructor}/doubling"
    course.nbjudge("extend", "doubling", "hal", "--days", 2)
    before = browsers.words(server.get(f"{address}/student?id=fay").text)
    assert "In a team with Made-up Hal" in before
    assert "Made-up Hal: Extended until 2020-01-03 12:00 UTC. the command line" in before
    server.post(f"{address}/marks?id=fay", {"take-back": "yes"})
    assert not warm.standings(course)["hal"].extended

    first, second = ({"tasks.ipynb": work(course, code)} for code in (HALF_RIGHT, RIGHT))
    marking.hand_in(course, ("fay", first), ("hal", second))
    assert "Made-up Fay with Made-up Hal" in browsers.words(server.get(address).text)
    assert ask(server, "fay").status == 303
    assert ask(server, "hal", text="Me too.", place=2).status == 409
    course.nbjudge("forget", "fay", "--yes")
    [owner] = [id for id, each in warm.standings(course).items() if each.open_queries]
    course.configure("")  # so that the server reads the class again at once
    page = server.get(f"{server.instructor}/doubling/student?id={owner}&upload=1").text
    assert "return x * x" in browsers.words(page) and "Why so?" in page
    assert reply(server, owner, "It is a square.").status == 303
    assert "It is a square." in shown(server, "hal")
