"""What is particular to each platform's download. The students are made up."""

from datetime import datetime

import pytest
from lms_files import moodle

from nbjudge.errors import CannotRun

BLACKBOARD = "Lab 1_{}_attempt_2027-03-{}-18-05-00"
BRIGHTSPACE = "{}-77 - {} - Mar {}, 2027 {}"
METADATA = """
submission_11:
  :submitters:
  - :name: Ann Lee
    :sid: 007
    :email: ann@example.org
  - :name: Bo Yu
    :sid:
    :email: bo@example.org
  :created_at: 2027-03-01 07:05:00.000000000 -08:00
  :results: !ruby/hash:Results
    score: 1.0
"""


@pytest.mark.parametrize(
    ("old", "new"),
    [
        [BLACKBOARD.format("ann", day) + "_" for day in ("09", "10")],
        [BRIGHTSPACE.format(4, "ann", *at) + " - " for at in ((9, "1159 PM"), (10, "605 PM"))],
        [BRIGHTSPACE.format(4, "ann", *at) + "/" for at in ((10, "1230 AM"), (10, "605 PM"))],
        [f"Submitted files/ann/Lab/Version {number}/" for number in (9, 10)],
    ],
)
def test_attempts_belong_to_one_student_and_the_latest_is_taken(desk, old, new):
    first = {f"{old}tasks.ipynb": "old", f"{old}old.py": ""}
    for _ in range(2):
        assert not desk.take({f"{new}tasks.ipynb": "new", **first}).concerns
        assert desk.notebooks() == {"ann": "new"} and "ann/conv/old.py" not in desk.files()
        assert [t for name, t in sorted(desk.files("attempts").items()) if "tasks" in name] == [
            "old",
            "new",
        ]
    assert desk.time("ann") == (None if "Version" in new else datetime(2027, 3, 10, 15, 5))
    assert "earlier attempt" in desk.take(first).concerns[0]


def test_blackboards_receipt_says_where_the_login_starts_and_is_no_work(desk):
    head = BLACKBOARD.format("a_lee", "01")
    said = desk.take({f"{head}.txt": "Name: Ann Lee (a_lee)\r\n", f"{head}_tasks.ipynb": "work"})
    assert not said.concerns and desk.students()["a_lee"].name == "Ann Lee"
    assert sorted(desk.files()) == ["a_lee/conv/tasks.ipynb", "a_lee/conv/timestamp.txt"]


@pytest.mark.parametrize(
    ("name", "roster"),
    [
        (BLACKBOARD.format("a-lee", "01") + "_tasks.ipynb", "Student ID,Username\ns1,a-lee"),
        ("conv-A-Lee/tasks.ipynb", "identifier,github_username,github_id,name\ns1,a-lee,5,"),
    ],
)
def test_a_rosters_login_finds_its_student(desk, name, roster):
    assert not desk.take({name: "work"}, desk.roster(roster)).concerns
    assert desk.notebooks() == {"s1": "work"}


def test_brightspaces_namesakes_stay_apart_and_its_index_is_no_student(desk):
    files = {BRIGHTSPACE.format(n, "Jo Li", 1, "605 PM") + "/tasks.ipynb": str(n) for n in (4, 5)}
    assert not desk.take(files | {"index.html": ""}).concerns
    assert desk.notebooks() == {"Jo Li (4)": "4", "Jo Li (5)": "5"}


def test_of_several_assignments_in_teams_the_grader_names_one(desk):
    files = {f"Submitted files/Ann/Lab {n}/Version 1/tasks.ipynb": str(n) for n in (1, 2)}
    files["Working files/Ann/Lab 2/tasks.ipynb"] = "draft"
    assert "holds Lab 1, Lab 2. Say which is conv with --title" in desk.take(files).concerns[0]
    assert not desk.files()
    assert not desk.take(files, title="lab 2").concerns
    assert desk.files() == {"Ann/conv/tasks.ipynb": "2"}


def test_a_shared_prefix_is_cut_only_when_something_shows_it_to_be_a_title(desk):
    files = {"filters-ann-lee/tasks.ipynb": "a", "filters-ann-yu/tasks.ipynb": "b"}
    assert "--title" in " ".join(desk.take(files, assignment="next").notes)
    desk.take(files, title="Filters")
    assert desk.notebooks() == {"ann-lee": "a", "ann-yu": "b"}


@pytest.mark.parametrize("named", ["Ann Lee - tasks.ipynb", "Ann Lee.ipynb"])
def test_a_file_with_no_ones_name_is_asked_about(desk, named):
    nameless = ["Copy of tasks.ipynb", "tasks(1).ipynb", "tasks - Copy.ipynb", "Untitled3.ipynb"]
    concerns = desk.take(dict.fromkeys([named, *nameless], "work")).concerns
    assert concerns == [f"{n} was left out: its name does not say whose it is." for n in nameless]
    assert desk.notebooks() == {"Ann Lee": "work"}


def test_gradescopes_metadata_gives_the_authors_and_the_time(desk):
    files = {f"export/submission_{number}/tasks.ipynb": str(number) for number in (11, 12)}
    assert "only submission_metadata.yml says whose" in desk.take(files).concerns[0]
    assert not desk.files()
    said = desk.take(files | {"export/submission_metadata.yml": METADATA})
    assert said.notes[0] == "The download's layout: Gradescope."
    assert [concern.split()[0] for concern in said.concerns] == ["export/submission_12/tasks.ipynb"]
    assert desk.notebooks() == {"007": "11"} and desk.members() == {"bo@example.org": "007"}
    assert desk.time("007") == datetime(2027, 3, 1, 15, 5)
    with pytest.raises(CannotRun, match=r"submission_metadata\.yml cannot be read"):
        desk.take(files | {"export/submission_metadata.yml": METADATA[:40] + ": ["})


@pytest.mark.parametrize("shape", ["{}/{}.ipynb", "{}/{}/tasks.ipynb"])
def test_folders_of_groups_are_asked_about_until_a_roster_names_their_students(desk, shape):
    groups = {"ivanov": "g1", "petrov": "g1", "orlov": "g2", "popov": "g2", "kim": "g3"}
    files = {shape.format(group, name): name for name, group in groups.items()}
    assert [concern[:3] for concern in desk.take(files).concerns] == ["g1/", "g2/", "g3/"]
    assert not desk.files() and not desk.students()
    assert not desk.take(files, desk.roster("student", *groups)).concerns
    assert desk.notebooks() == {name: name for name in groups}


def test_a_lone_folder_of_several_works_is_asked_about_unless_others_are_students(desk):
    files = dict.fromkeys(["g1/ivanov.ipynb", "g1/petrov.ipynb"], "")
    assert "g1/ was graded as one student" in desk.take(files | {"kim.ipynb": ""}).concerns[0]
    files = dict.fromkeys(["ann/hw.ipynb", "ann/old.ipynb", "bo/tasks.ipynb"], "")
    assert not desk.take(files).concerns and desk.students().keys() > {"ann", "bo"}


def test_a_time_that_cannot_be_read_is_asked_about(desk):
    files = {f"4-77 - Ann - {day} Brumaire 2027 1805/tasks.ipynb": str(day) for day in (1, 2)}
    assert "Check that their latest attempt" in desk.take(files).concerns[0]
    assert list(desk.students()) == ["Ann"]


def test_students_own_drafts_make_no_group(desk):
    files = {f"{s}/{name}.ipynb": "" for s in ("ann", "bo") for name in ("draft", "final")}
    assert not desk.take(files).concerns
    assert set(desk.students()) == {"ann", "bo"}


@pytest.mark.parametrize(
    ("names", "question"),
    [
        (["Group A/ivanov.ipynb", "Group B/petrov.ipynb"], "may be teams"),
        ([f"hw1-submissions/hw1-team-{x}/tasks.ipynb" for x in "ab"], "may be teams"),
        (["bo.ipynb", "bo_v2.ipynb"], "bo and bo_v2 were taken as different"),
        (["bo - Copy.ipynb", "bo final.ipynb", "cy.ipynb"], "were taken as different"),
    ],
)
def test_a_name_that_may_be_no_new_person_is_asked_about(desk, names, question):
    [concern] = desk.take(dict.fromkeys(names, "work")).concerns
    assert question in concern


@pytest.mark.parametrize("together", [True, False])
def test_another_assignments_worksheet_sets_no_time(desk, together):
    download = {moodle("Ann Lee", 11): "work"}
    other = desk.worksheet((1, "Ann Lee", "ann@example.org", "1 March 2027, 6:05 PM"))
    if not together:
        desk.take(download)
    with pytest.raises(CannotRun, match="another assignment's"):
        desk.take(download if together else None, other)
    assert not desk.time("Ann Lee")
    # One group's worksheet has none of the numbers of another group's work.
    desk.take(download)
    assert not desk.take(roster=desk.worksheet((12, "Bo Yu", "bo@example.org", "-"))).concerns


def test_a_new_attempt_without_its_worksheet_does_not_pass_for_on_time_in_silence(desk):
    desk.course.settings.due_dates = {"conv": "2027-03-02"}
    sheet = desk.worksheet((1, "Ann Lee", "ann@example.org", "1 March 2027, 6:05 PM"))
    assert not desk.take({moodle("Ann Lee", 1): "first"}, sheet).concerns
    [concern] = desk.take({moodle("Ann Lee", 1): "second"}).concerns
    assert "Ann Lee have no hand-in time" in concern


@pytest.mark.parametrize("lines", [["name,email", "Ann Lee,{}"], ["id,email", "s1,{}"]])
def test_work_named_with_an_address_is_that_students(desk, lines):
    roster = desk.roster(*(line.format("A.Lee@example.org") for line in lines))
    assert not desk.take({"a.lee@example.org.ipynb": "work"}, roster).concerns
    assert desk.students().keys() == desk.notebooks().keys()


def test_a_students_number_before_their_name_in_brightspace_is_not_the_name(desk):
    said = desk.take({"12-34 - N0123 - Ann Lee- Mar 1, 2027 605 PM - tasks.ipynb": "work"})
    assert not said.concerns and desk.notebooks() == {"Ann Lee": "work"}
    assert desk.time("Ann Lee") == datetime(2027, 3, 1, 15, 5)


@pytest.mark.parametrize("title", ["", "cs-101-conv"])
def test_folders_that_start_with_the_class_and_the_assignment_go_to_their_logins(desk, title):
    files = {f"cs-101-conv-{login}/tasks.ipynb": login for login in ("a-lee", "boris")}
    assert not desk.take(files, title=title).concerns
    assert desk.notebooks() == {"a-lee": "a-lee", "boris": "boris"}
