"""Each member gets their team's mark, and no one else does. The students are made up."""

import json
import zipfile
from datetime import datetime

import pytest
from courses import Course, answered, cell, notebook, write
from lms_files import cells, moodle, pack, records, worksheet
from warm import hand_in, standings, warm_workers  # noqa: F401

from nbjudge.course import removal
from nbjudge.course.enrolment import enrol

TIME = "Monday, 1 March 2027, 6:05 PM"
# Participant 1 is in the team whose own number is 2.
PEOPLE = [
    (1, "Ann Lee", "ann@example.org", TIME, "Team B"),
    (2, "Bo Yu", "bo@example.org", TIME, "Red Foxes"),
    (3, "Cy Oz", "cy@example.org", TIME, "Red Foxes"),
    (4, "Di Wu", "di@example.org", "-", "Team C"),
]
MEMBERS = {"Ann Lee": "Team B", "Bo Yu": "Red Foxes", "Cy Oz": "Red Foxes"}
DOWNLOAD = {moodle("Red Foxes", 1): "foxes", moodle("Team B", 2): "b"}
CANVAS_GROUPS = [
    "name,canvas_user_id,user_id,login_id,sections,group_name",
    '"Lee, Ann",41,,ann@example.org,A,Red Foxes',
    '"Yu, Bo",42,,bo@example.org,A,Red Foxes',
    '"Oz, Cy",43,,cy@example.org,A,Owls',
]


def take(desk, files, roster, order):
    """What the last step says."""
    if order == "together":
        return desk.take(files, roster)
    steps = [{"files": files}, {"roster": roster}]
    return [desk.take(**step) for step in (steps if order == "download first" else steps[::-1])][-1]


ORDERS = pytest.mark.parametrize("order", ["together", "download first", "roster first"])


@ORDERS
def test_moodles_teams_are_found_by_the_worksheets_groups(desk, order):
    assert not take(desk, DOWNLOAD, desk.worksheet(*PEOPLE), order).concerns
    assert not desk.take(DOWNLOAD, desk.worksheet(*PEOPLE)).concerns
    assert desk.notebooks() == {"Red Foxes": "foxes", "Team B": "b"}
    assert desk.members() == MEMBERS
    assert desk.time("Red Foxes") == datetime(2027, 3, 1, 15, 5)


@ORDERS
def test_a_teams_number_is_never_taken_for_a_participants(desk, order):
    said = take(desk, DOWNLOAD, desk.worksheet(*(person[:4] for person in PEOPLE)), order)
    assert "No one is known to be in Red Foxes, Team B" in said.concerns[0]
    assert set(desk.notebooks()) == {"Red Foxes", "Team B"} and not desk.members()


def test_work_that_was_filed_by_a_teams_number_is_asked_about(desk):
    desk.take({moodle("Ann Lee", 1): "foxes"})
    said = desk.take(DOWNLOAD, desk.worksheet(*PEOPLE))
    assert "The work under Ann Lee may be another team's" in said.concerns[0]


def test_teams_hold_for_one_assignment(desk):
    desk.take(DOWNLOAD, desk.worksheet(*PEOPLE))
    assert "No one is known" in desk.take(DOWNLOAD, assignment="next").concerns[0]
    assert not desk.members("next")


def test_two_teams_of_one_name_get_no_members(desk):
    files = {moodle("Team B", 7): "x", moodle("Team B", 8): "y"}
    assert "No one is known" in desk.take(files, desk.worksheet(*PEOPLE)).concerns[0]
    assert len(desk.notebooks()) == 2 and not desk.members()


def test_blind_marking_is_no_team(desk):
    desk.take({moodle("Participant", n): str(n) for n in (1, 2)})
    assert not desk.take(roster=desk.worksheet(*(p[:3] + ("-",) for p in PEOPLE))).concerns
    assert desk.students()["Participant (2)"].name == "Bo Yu"


@ORDERS
def test_canvas_groups_are_found_by_its_export_of_them(desk, order):
    said = take(desk, {"redfoxes_41_900_tasks.ipynb": ""}, desk.roster(*CANVAS_GROUPS), order)
    [team] = desk.notebooks()
    assert not said.concerns and desk.members() == {"leeann": team, "yubo": team}


def test_a_canvas_group_without_its_roster_is_asked_about(desk):
    assert "teama may be teams" in desk.take({"teama_7_800_tasks.ipynb": ""}).concerns[0]
    gradebook = desk.roster("Student,ID,Section,conv (7)", '"Lee, Ann",41,A,', '"Yu, Bo",42,A,')
    assert "two names" in desk.take({"owls_41_900_tasks.ipynb": ""}, gradebook).concerns[0]
    assert not desk.members()


@pytest.mark.parametrize(
    ("teams", "heading", "authors", "members", "asks"),
    [
        (True, "team", "ac", {"b": "a", "d": "c", "e": "c"}, False),
        (True, "group", "ac", {"b": "a", "d": "c", "e": "c"}, False),
        (None, "team", "ac", {}, True),
        (None, "group", "ac", {}, True),
        (False, "team", "ac", {}, False),
        (True, "section", "ac", {}, False),
        (True, "Группа", "ac", {}, False),
        (None, "group", "abcde", {}, False),
        (True, "team", "abcd", {}, True),
    ],
)
def test_one_members_work_is_shared_only_in_a_team(desk, teams, heading, authors, members, asks):
    desk.configure(teams=teams)
    roster = desk.roster(
        f"student,name,{heading}", "a,a,Owls", "b,b,owls.", "c,c,2", "d,d,2", "e,e,2"
    )
    files = {f"{name}_{ord(name)}_{ord(name)}0_tasks.ipynb": "" for name in authors}
    assert bool(desk.take(files, roster).concerns) == asks
    assert desk.members() == members


HOOK = 'c.ExportApp.plugin_class = "nbjudge.course.export_hook.Export"'
SOURCE = notebook(
    cell("### BEGIN SOLUTION\nx = 1\n### END SOLUTION", "answer", "answer"),
    cell("assert x", "some", "test", 3),
    cell("assert x == 1", "right", "test", 7),
)


def export(course, *options, expect=0):
    return course.nbjudge("export", *options, expect=expect).text


@pytest.fixture(scope="module")
def graded(tmp_path_factory):
    """Without the worksheet."""
    course = Course(tmp_path_factory.mktemp("teams") / "c [1]", "lab", HOOK)
    course.author(SOURCE)
    course.author("y = 1\n", "work.py")
    files = {
        moodle(team, number): answered(SOURCE, answer=f"x = {number}")
        for team, number in (("Red Foxes", 1), ("Team B", 2))
    }
    worksheet(course.root / "sheet.csv", *PEOPLE)
    course.first = course.grade(pack(course.root / "in.zip", files), "-j", "1", expect=1).text
    return course


@pytest.fixture
def course(graded, tmp_path):
    return graded.copy(tmp_path / "c [1]")


def filled(course):
    export(course, "lab", "--fill", "sheet.csv", "-o", "out.csv")
    return [row[5] for row in cells(course.root / "out.csv")[1:]]


def test_teams_get_nothing_sent_without_the_worksheet_and_are_filled_by_it(course):
    assert "Team B may be teams" in course.first
    assert "worksheet first" in export(course, "lab", "-o", "pages.zip", expect=2)
    assert not (course.root / "pages.zip").exists()
    assert filled(course) == ["3", "10", "10", ""]


def test_every_export_gives_each_member_the_teams_mark(course):
    course.grade("--roster", "sheet.csv", "-j", "1")
    course.mark_by_hand("Team B", "right", 2)
    assert filled(course) == ["5", "10", "10", ""]
    expected = {"Ann Lee": "5", "Bo Yu": "10", "Cy Oz": "10", "Di Wu": ""}
    for arguments, column in ((["lab"], "score"), ([], "lab")):
        export(course, *arguments, "-o", "marks.csv")
        rows = records(course.root / "marks.csv", "student")
        assert {id: row[column] for id, row in rows.items()} == expected

    course.nbgrader("export")
    rows = records(course.root / "grades.csv", "student_id")
    assert {id: row["score"].removesuffix(".0") for id, row in rows.items()} == expected

    export(course, "lab", "-o", "pages.zip")
    with zipfile.ZipFile(course.root / "pages.zip") as archive:
        packed = {name.split("_")[1]: archive.read(name) for name in archive.namelist()}
    pages = [course.path("feedback", team, "tasks.html").read_bytes() for team in MEMBERS.values()]
    assert packed == dict(zip("123", pages, strict=True)) and pages[0] != pages[1]


def test_grade_flags_a_file_that_differs_from_the_courses(course):
    course.grade("--roster", "sheet.csv", "-j", "1")
    own = course.submit("Team B", "y = 2\n", "work.py")
    assert "Team B: work.py differs from the course's" in course.grade("-j", "1", expect=1).text
    own.write_text("y = 1\n")
    course.grade("-j", "1")


def test_the_term_has_a_column_an_assignment_and_no_zero_for_ungraded_work(course):
    course.grade("--roster", "sheet.csv", "-j", "1")
    later, draft = Course(course.root, "name"), Course(course.root, "draft")
    later.author(SOURCE)
    draft.author(SOURCE)
    later.submit("Di Wu", SOURCE)
    assert "name: Di Wu" in export(course, "-o", "term.json", expect=1)
    rows = json.loads((course.root / "term.json").read_text("utf-8"))
    assert list(rows[0]) == ["student", "name", "email", "group", "lab", "assignment name"]
    assert [(row["student"], row["lab"], row["assignment name"]) for row in rows[2:]] == [
        ("Cy Oz", 10, None),
        ("Di Wu", None, "not graded"),
    ]


def test_forgetting_the_member_who_handed_in_leaves_the_work_to_the_team(desk):
    desk.take({"ann.ipynb": "ours"}, desk.roster("id,team", "ann,1", "bo,1", "cy,1", "di,1"))
    assert removal.pass_on_team_work(desk.course, ["ann", "bo"]) == [("conv", "cy")]
    removal.forget(desk.course, ["ann", "bo"])
    assert (desk.notebooks(), desk.members()) == ({"cy": "ours"}, {"di": "cy"})


def test_forgetting_a_member_leaves_the_team_work_that_is_not_on_record_yet(desk):
    enrol(desk.course, desk.roster("id,team", "ann,1", "bo,1"))
    write(desk.root / "submitted/ann/conv/tasks.ipynb", "ours")
    removal.pass_on_team_work(desk.course, ["ann"])
    removal.forget(desk.course, ["ann"])
    assert desk.notebooks() == {"bo": "ours"}


@pytest.fixture
def trio(course):
    """Eve has handed in a day late, for Fay and Hal too."""
    course.configure(
        "c.NbJudge.update(teams=True, late_policy='per_day', due_dates={'lab': '2020-01-01'})"
    )
    rows = "".join(f"{id},{id}@example.org,1\n" for id in ("eve", "fay", "hal"))
    course.nbjudge("invite", "--roster", write(course.root / "t.csv", f"id,email,team\n{rows}"))
    hand_in(course, "eve", answered(SOURCE, answer="x = 1"), datetime(2020, 1, 2))
    course.grade(expect=None)
    return course


@pytest.mark.parametrize(("extended", "leaving"), [("fay", "eve"), ("eve", "eve"), ("hal", "hal")])
def test_forgetting_a_member_changes_nothing_for_the_others(trio, extended, leaving):
    trio.nbjudge("extend", "lab", "eve", "--attempts", 1)
    trio.nbjudge("extend", "lab", extended, "--days", 2)
    trio.nbjudge("excuse", "lab", leaving)
    trio.nbjudge("feedback", "lab", expect=None)
    trio.nbjudge("forget", leaving, "--yes")
    found = standings(trio)["fay" if leaving == "eve" else "eve"]
    assert (found.score, found.attempts_left) == (10, 5)
    assert not trio.query("SELECT * FROM nbjudge_excuse")
    assert not trio.query("SELECT * FROM nbjudge_grant WHERE record LIKE '%Excused%'")
    assert not trio.path("feedback", "fay").parent.exists()  # Eve's page has her name


@pytest.mark.parametrize("group", ["", "Default group"])
def test_a_worksheet_gets_the_teams_mark_for_each_member_who_is_not_excused(trio, group):
    trio.nbjudge("excuse", "lab", "fay")
    trio.query("DELETE FROM nbjudge_account WHERE platform = 'moodle'")
    rows = [(n, id, f"{id}@example.org", "-", group) for n, id in enumerate(["eve", "fay", "hal"])]
    worksheet(trio.root / "sheet.csv", *rows)
    said = export(trio, "lab", "--fill", "sheet.csv", "-o", "out.csv", expect=None)
    assert [row[5] for row in cells(trio.root / "out.csv")[1:]] == ["9", "", "9"]
    assert "fay: excused" in said


def test_a_list_of_classes_breaks_up_no_team_and_a_change_of_team_is_told(desk):
    enrol(desk.course, desk.roster("id,team", "ann,1", "bo,1", "cy,2"))
    classes = desk.roster("id,group", "ann,B1", "bo,B2", "cy,B1")
    enrol(desk.course, classes)
    assert not desk.take({"ann.ipynb": "ours"}, classes).concerns
    assert desk.members() == {"bo": "ann"}
    [said] = desk.take(None, desk.roster("id,team", "ann,2", "bo,1", "cy,2")).concerns
    assert "changes the team of bo," in said and desk.members() == {"cy": "ann"}


def test_a_team_is_excused_only_through_its_members(course):
    course.grade("--roster", "sheet.csv", "-j", "1")
    assert "is a team" in course.nbjudge("excuse", "lab", "Red Foxes", expect=2).text
    for member, is_excused in (("Bo Yu", False), ("Cy Oz", True)):
        course.nbjudge("excuse", "lab", member)
        assert standings(course)["Red Foxes"].excused is is_excused


def test_the_formgrader_can_take_back_an_extension_that_a_team_has_through_a_member(trio):
    trio.nbjudge("extend", "lab", "fay", "--days", 2)
    trio.query("UPDATE submitted_assignment SET extension = NULL")
    assert standings(trio)["eve"].score == 9
    trio.grade(expect=None)
    assert standings(trio)["eve"].score == 9
