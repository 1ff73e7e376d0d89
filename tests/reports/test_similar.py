"""Similar work, in made-up classes."""

import json
import random
import re
import shutil
import time
import zipfile
from pathlib import Path

import pytest
import warm
from browsers import PHONE, SCRIPTS, chromium, tab, words
from copied_work import (
    CLASS,
    commented,
    copy_of,
    course_in,
    hidden,
    padded,
    renamed,
    reordered,
    work,
)
from courses import Course, inserted, write
from processes import wait_for
from servers import Server, links_in, staff_link
from with_modules import hand_in, layers

from nbjudge.reports.similar.authors import Author
from nbjudge.reports.similar.fingerprints import Fingerprinter
from nbjudge.reports.similar.ranking import rank

FOUR = {id: CLASS[id] for id in ("ann", "bob", "cid")} | {"zed": copy_of(CLASS["cid"])}


def ranked(works, given=None):
    ids, fingerprinter = list(works), Fingerprinter(given or {})
    authors = [Author(id, id, folder=Path(id)) for id in ids]
    matches, _ = rank(authors, [fingerprinter.of(parts) for parts in works.values()])
    return [{ids[match.first], ids[match.second]} for match in matches]


def others(count):
    return {f"s{n}": {"merge": f"def merge(intervals):\n    return {n}"} for n in range(count)}


@pytest.mark.parametrize("disguise", [renamed, commented, padded, reordered, hidden])
def test_disguised_copies_rank_above_every_independent_pair(disguise):
    copies = {f"copy of {id}": copy_of(answers, disguise) for id, answers in CLASS.items()}
    first = ranked(CLASS | copies)[: len(CLASS)]
    assert all({id, f"copy of {id}"} in first for id in CLASS)


def test_a_line_added_before_every_statement_hides_nothing():
    copy = copy_of(CLASS["ann"], lambda code: padded(renamed(code), share=1))
    assert ranked(CLASS | {"zed": copy})[0] == {"ann", "zed"}


@pytest.mark.parametrize(
    ("code", "disguised"),
    [
        ("x = f(a, b)\nreturn x + g(x)", "x = f(a, b)\ntmp = 5\nprint(tmp)\nreturn x + g(x)"),
        ("x = f(a, b)\nreturn x + g(x)", "x = f(a, b)\ny = []; len(y); y\nreturn x + g(x)"),
        ("return [f(a, .5), 1e-3, b]", "return [\n f(a, 0.50,),\n 0.001,\n b,\n]"),
    ],
)
def test_lines_that_only_use_each_other_and_formatting_change_no_fingerprint(code, disguised):
    first, second = (Fingerprinter({}).of({"task": each}).tolist() for each in (code, disguised))
    assert first and first == second


def test_a_ring_of_five_is_found_in_a_class_of_200():
    ring = {f"ring{n}": copy_of(CLASS["dee"], hidden if n % 2 else renamed) for n in range(5)}
    found = ranked(others(195) | ring)
    assert len(found) == 10
    assert set().union(*found) == set(ring)


@pytest.mark.parametrize(("alike", "rest"), [(4, 0), (30, 0), (30, 970)])
def test_what_many_wrote_makes_no_suspects(alike, rest):
    assert ranked({f"alike{n}": CLASS["ann"] for n in range(alike)} | others(rest)) == []


def test_a_copy_is_found_where_each_single_line_is_common():
    lines = [f"total += cost({a}) * total {sign} 1" for a in "123" for sign in "+-*/"]
    works = {f"s{n}": {"sum": "\n".join(random.Random(n).sample(lines, 12))} for n in range(300)}
    assert ranked(works | {"zed": copy_of(works["s7"])})[0] == {"s7", "zed"}


def test_one_long_copied_answer_is_listed_among_much_other_code():
    def filler(id):
        return {"more": "\n".join(f"x += table.{id}{n}[{n}] * 2" for n in range(100))}

    works = {id: filler(id) | CLASS[id] for id in ("cid", "bob")}
    works["bob"]["top_words"] = hidden(CLASS["cid"]["top_words"])
    assert ranked(works | others(2)) == [{"cid", "bob"}]


def test_given_code_is_ignored_though_only_two_have_kept_it():
    given = {"helpers": "\n".join(CLASS["cid"].values())}
    works = {"ann": given, "bob": copy_of(given, renamed), **others(4)}
    assert ranked(works) == [{"ann", "bob"}]
    assert ranked(works, given) == []


def test_the_words_of_a_query_are_compared():
    query = "SELECT {0}, count(*) AS n FROM {1} JOIN {2} ON {1}.id = {2}.{1}_id WHERE {0} > 5 "
    query += "GROUP BY {0} HAVING n > 2 AND max({2}.{0}) < 9 ORDER BY n DESC, {0} LIMIT 10"
    first, second = query.format("year", "film", "role"), query.format("age", "actor", "prize")
    texts = {"ann": first, "bob": second, "zed": first.lower().replace(" join", "\njoin")}
    works = {id: {"query": f'rows = run("""{text}""")'} for id, text in texts.items()}
    assert ranked(works) == [{"ann", "zed"}]


def test_code_with_a_syntax_error_is_compared():
    broken = copy_of(CLASS["cid"], lambda code: f"{code}\n    return ('")
    assert ranked(FOUR | {"zed": broken}) == [{"cid", "zed"}]


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    return course_in(tmp_path_factory.mktemp("similar"), "c.NbJudge.open = True")


@pytest.fixture
def course(released, tmp_path):
    return Course(shutil.copytree(released.root, tmp_path / "course"), "ps")


def submit(course, works):
    for id, answers in works.items():
        course.submit(id, work(course, answers))


def pairs(course, *options):
    course.nbjudge("similar", "ps", "-o", "pairs.json", *options)
    return [pair["students"] for pair in json.loads((course.root / "pairs.json").read_bytes())]


def test_a_pair_among_four_is_found_before_grading_and_nothing_is_stored(course):
    submit(course, FOUR)
    course.submit("lost", "not a notebook")
    before = (course.root / "gradebook.db").read_bytes()
    said = course.nbjudge("similar", "ps").stdout
    assert "cid, zed" in said and "not proof" in said and "left out: lost." in said
    assert pairs(course) == [["cid", "zed"]]
    assert (course.root / "gradebook.db").read_bytes() == before


def test_the_page_marks_shared_code_and_keeps_it_as_text(course):
    submit(course, FOUR)
    own_cell = "\n".join(FOUR["zed"].values()) + f"\n# {SCRIPTS}"
    course.submit("zed", inserted(course.read("release"), "merge", own_cell))
    course.nbjudge("similar", "ps")
    page = (course.root / "reports/ps-similar.html").read_text("utf-8")
    marked = " ".join(re.findall("<mark>(.*?)</mark>", page))
    assert "while i &lt; len(items) - 1:" in marked and "my_" in marked
    assert "# step" not in marked and "unused" not in marked and "def merge" not in marked
    assert "<script" not in page and SCRIPTS in words(page) and "not proof" in page


@pytest.mark.parametrize(("teams", "expected"), [(True, []), (False, [["cid", "zed"]])])
def test_team_mates_are_no_pair_where_they_work_together(course, teams, expected):
    course.configure(f"c.NbJudge.assignments = {{'ps': {{'teams': {teams}}}}}")
    roster = write(course.root / "roster.csv", "student,team\nann,A\nbob,B\ncid,C\nzed,C\n")
    course.nbjudge("invite", "--roster", roster)
    submit(course, FOUR)
    assert pairs(course) == expected


def test_modules_are_compared(tmp_path):
    course = layers(tmp_path)
    warm.release(course)
    for id, answers in FOUR.items():
        hand_in(course, id, {"net/layers.py": "\n".join(answers.values())})
    assert pairs(course) == [["cid", "zed"]]


@pytest.mark.parametrize(
    ("path", "is_zip"),
    [
        ("{}/ps/tasks.ipynb", False),
        ("submitted/{}/ps/tasks.ipynb", False),
        ("submitted/{}/old-name/old.ipynb", False),
        ("{}.ipynb", False),
        ("course/submitted/{}/ps/tasks.ipynb", True),
        ("Made-up {0}_{1}_assignsubmission_file_/tasks.ipynb", True),
        ("{0}_{1}_77{1}_tasks.ipynb", True),
    ],
)
def test_earlier_work_is_read_as_people_keep_it(course, tmp_path, path, is_zip):
    submit(course, {id: FOUR[id] for id in ("ann", "bob", "zed")})
    earlier = {"cid": CLASS["cid"], "dee": CLASS["dee"], "eve": copy_of(CLASS["dee"])}
    for number, (id, answers) in enumerate(earlier.items(), 1001):
        write(tmp_path / "old" / path.format(id, number), work(course, answers))
    if "submitted" in path:
        root = tmp_path / "old" / path.partition("submitted")[0]
        write(root / "source/ps/tasks.ipynb", work(course, CLASS["ann"]))
    old = shutil.make_archive(tmp_path / "old", "zip", tmp_path / "old") if is_zip else "../old"
    [[student, source]] = pairs(course, "--against", old)
    assert student == "zed" and source.startswith("old") and "cid" in source


def test_earlier_work_may_be_one_zip_for_each_student_or_a_file_without_a_name(course, tmp_path):
    submit(course, {id: CLASS[id] for id in ("ann", "bob", "cid")})
    write(tmp_path / "old/tasks.ipynb", work(course, CLASS["ann"]))
    write(tmp_path / "old/cut.ipynb", "{")
    with zipfile.ZipFile(tmp_path / "old/uma.zip", "w") as archive:
        archive.writestr("work/solution.py", "\n".join(CLASS["bob"].values()))
    assert sorted(pairs(course, "--against", "../old")) == [
        ["ann", "old/tasks.ipynb"],
        ["bob", "old/uma"],
    ]
    assert "left out: cut.ipynb" in course.nbjudge("similar", "ps", "--against", "../old").stdout


def test_bad_input_is_named(course, tmp_path):
    assert "Nothing is handed in" in course.nbjudge("similar", "ps", expect=2).text
    submit(course, {"ann": {}, "bob": {}})
    assert pairs(course) == []
    (tmp_path / "empty").mkdir()
    for options, cause in [
        (["-o", "pairs.csv"], "must end in .html or .json"),
        (["--against", "../absent"], "no file or folder"),
        (["--against", "../empty"], "holds no notebook"),
        (["--against", "."], "this class's own work"),
    ]:
        assert cause in course.nbjudge("similar", "ps", *options, expect=2).text


def test_graders_see_a_copy_that_came_through_the_server_and_students_do_not(course):
    submit(course, {id: FOUR[id] for id in ("ann", "bob", "cid")})
    course.nbjudge("invite", "--roster", write(course.root / "roster.csv", "student\nzed\n"))
    course.links = links_in(course.root / "links.csv")
    address = f"{staff_link(course, 'Made-up Grader')}/ps/similar"
    # As in a large class, no view waits for the comparison.
    with Server(course, prepare="import nbjudge.web.similar as s; s.SMALL_CLASS = 0") as server:

        def settled():
            time.sleep(0.2)  # asking takes CPU time from the comparison
            return "being compared" not in (page := server.get(address).text) and words(page)

        assert "The class is being compared" in server.get(address).text
        assert "No pair shares enough" in wait_for(settled)
        server.hand_in("zed", json.dumps(work(course, FOUR["zed"])).encode())
        assert "cid and zed" in wait_for(settled)
        with chromium() as browser:
            page = tab(browser, viewport=PHONE)
            page.goto(server.url + address.removesuffix("/similar"))
            page.get_by_role("link", name="Similar work").click()
            page.locator("a[href*='first=cid']").first.click()
            assert page.locator("mark", has_text="while").first.inner_text()
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
        assert server.get(f"{address}?first=ann&second=bob").status == 404
        assert server.get(server.address("zed", "/similar")).status == 404
        assert server.get(address.replace("/g/", "/g/0")).status == 404
    assert pairs(course) == [["cid", "zed"]]
