"""From a download and a roster to submitted/. Nothing is graded here, so any text is a notebook."""

import os
import stat
import unicodedata
import zipfile
from datetime import UTC, datetime
from pathlib import Path, PureWindowsPath

import pytest
from courses import write
from hypothesis import given, settings
from hypothesis import strategies as st
from lms_files import PLAN, moodle, pack, sheet

from nbjudge.bridge import rows
from nbjudge.errors import CannotRun
from nbjudge.gradebook.database import transaction
from nbjudge.model.assignment import MB
from nbjudge.platforms import downloads
from nbjudge.platforms.identity import CANVAS, FILE, MOODLE, Claim, KnownNames, Matcher
from nbjudge.platforms.names import safe_id
from nbjudge.platforms.parcels import Context
from nbjudge.platforms.remarks import Remarks
from nbjudge.submission.archives import Member

QUICK = settings(max_examples=150, derandomize=True, deadline=None, database=None)
MARCH_1, MARCH_2 = "Monday, 1 March 2027, 6:05 PM", "Tuesday, 2 March 2027, 6:05 PM"


LAYOUTS = [
    ("Moodle", "{0}_1{1}_assignsubmission_file/tasks.ipynb"),
    ("Moodle", "{0}_1{1}_assignsubmission_file_/tasks.ipynb"),
    ("Moodle", "{0}_1{1}_assignsubmission_file_tasks.ipynb"),
    ("Canvas", "{0}_1{1}_90{1}_tasks.ipynb"),
    ("Canvas", "{0}_LATE_1{1}_90{1}_tasks-2.ipynb"),
    ("Blackboard", "Lab_1_{0}_attempt_2027-03-01-18-05-11_tasks.ipynb"),
    ("Brightspace", "4{1}-77 - {0} - Mar 1, 2027 605 PM - tasks.ipynb"),
    ("Brightspace", "4{1}-77 - {0} - 1 March 2027 1805/tasks.ipynb"),
    ("Microsoft Teams", "Submitted files/{0}/Lab 1/Version 1/tasks.ipynb"),
    ("Microsoft Teams", "Отправленные файлы/{0}/Свёртка/Версия 1/tasks.ipynb"),
    ("GitHub Classroom", "lab-1-{0}/tasks.ipynb"),
    ("GitHub Classroom", "filters-submissions/filters-{0}/tasks.ipynb"),
    ("Google Classroom", "{0} - tasks.ipynb"),
    ("Brightspace", "4{1}-77 - {0} - 1 mars 2027 18 h 05 - tasks.ipynb"),
    ("plain files and folders", "{0}.ipynb"),
    ("plain files and folders", "conv-submissions/{0}.ipynb"),
    ("plain files and folders", "conv-monday/{0}/tasks.ipynb"),
    ("plain files and folders", "{0}/tasks.ipynb"),
    ("plain files and folders", "{0}/conv/tasks.ipynb"),
    ("nbgrader's exchange", "{0}+conv+2027-03-01 10:00:00.0 UTC+x/tasks.ipynb"),
]


@pytest.mark.parametrize(("layout", "shape"), LAYOUTS)
@pytest.mark.parametrize(("wrapper", "zipped"), [("", True), ("Class 7/", True), ("", False)])
def test_each_layout_is_recognised(desk, layout, shape, wrapper, zipped):
    names = ["ann", "алёна"]
    files = {
        unicodedata.normalize("NFD", wrapper + shape.format(name, number)): name
        for number, name in enumerate(names)
    }
    files |= {"__MACOSX/._ann.ipynb": "", f"{wrapper}.ipynb_checkpoints/a.ipynb": ""}
    for name, content in files.items():
        write(desk.folder / "unpacked" / name, content)
    said = desk.take(files if zipped else desk.folder / "unpacked")
    assert not said.concerns and said.notes[0] == f"The download's layout: {layout}."
    assert desk.notebooks() == {name: name for name in names}


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        (["ann/tasks.ipynb", "ann/data/a.npy"], ["ann/conv/tasks.ipynb", "ann/conv/data/a.npy"]),
        (["ann/conv/tasks.ipynb", "ann/next/tasks.ipynb"], ["ann/conv/tasks.ipynb"]),
        (["class/ann/tasks.ipynb", "README.md"], ["ann/conv/tasks.ipynb"]),
        (["ann.zip", "b.b.pdf"], ["ann/conv/ann.zip", "b.b/conv/b.b.pdf"]),
        (["Иванов Иван [1].ipynb"], ["Иванов Иван [1]/conv/tasks.ipynb"]),
        (["a_27_3_x.ipynb", "b_27_3_x.ipynb"], [f"{s}_27_3_x/conv/tasks.ipynb" for s in "ab"]),
        (["a_1_5_d-1.csv", "a_1_6_d-2.csv"], ["a/conv/d-1.csv", "a/conv/d-2.csv"]),
        (["a_1_text.html", "anon_Ab3dE_7_t.py"], ["a/conv/text.html", "anon_Ab3dE/conv/t.py"]),
        (["a_1_5_helper-0f8fad5b-d9cb-469f-a165-70867728950e.py"], ["a/conv/helper.py"]),
        (["a_1_5_d-0f8fad5b-d9cb-469f-a165-70867728950e.tar.gz"], ["a/conv/d.tar.gz"]),
        (["van-dijk/t.py", "van-berg/t.py"], ["van-dijk/conv/t.py", "van-berg/conv/t.py"]),
        (["s27-1/t.py", "s27-2/t.py"], ["s27-1/conv/t.py", "s27-2/conv/t.py"]),
        (["a/" + moodle("Bo", 1), "b/t.py"], ["a/conv/" + moodle("Bo", 1), "b/conv/t.py"]),
        (["a#%/t.py", "b?*/t.py"], ["a#%/conv/t.py", "b__/conv/t.py"]),
        ([moodle("Ann", 1, "timestamp.txt")], ["Ann/conv/uploaded-timestamp.txt"]),
        (["a/t.py", "a/t.py", "b.py"], ["a/conv/t.py", "a/conv/t (2).py", "b/conv/b.py"]),
    ],
)
def test_files_keep_their_owners_and_names(desk, names, expected):
    desk.take([(name, "work") for name in names])
    assert sorted(desk.files()) == sorted(expected)


def test_names_packed_by_russian_windows_are_read(desk):
    path = pack(desk.folder / "a.zip", {"XXXXXX.ipynb": "work"})
    path.write_bytes(path.read_bytes().replace(b"XXXXXX", "Ёлкина".encode("cp866")))
    desk.take(path)
    assert list(desk.files()) == ["Ёлкина/conv/tasks.ipynb"]


def test_what_is_refused_is_named_and_the_rest_is_taken(desk):
    link = zipfile.ZipInfo("link.ipynb")
    link.external_attr = (stat.S_IFLNK | 0o777) << 16
    bad = {"../out.ipynb": "", "/top.ipynb": "", "bomb.ipynb": b"0" * 3 * MB, "tasks.ipynb": ""}
    bad |= {"crowd/big.bin": b"0" * 3 * MB, f"long/{'x' * 300}": "", "torn.ipynb": "intact"}
    path = pack(desk.folder / "a.zip", [*bad.items(), (link, "../x"), ("ann.ipynb", "work")])
    checksum = zipfile.crc32(b"intact").to_bytes(4, "little")
    path.write_bytes(path.read_bytes().replace(checksum, b"1234"))
    concerns = desk.take(path, notebook_mb=1, archive_mb=2).concerns
    assert sorted(line.split()[0] for line in concerns) == sorted([*bad, "link.ipynb"])
    assert desk.files() == {"ann/conv/tasks.ipynb": "work"}
    assert not list(desk.folder.rglob("out.ipynb"))


def test_links_and_pipes_in_a_folder_are_refused_and_replace_nothing(desk):
    desk.take({"bob.ipynb": "work"})
    folder = write(desk.folder / "in/ann.ipynb", "work").parent
    (folder / "bob.ipynb").symlink_to(desk.root / "source/conv/tasks.ipynb")
    (folder / "cy").symlink_to(desk.root / "source/conv")
    os.mkfifo(folder / "di.ipynb")
    assert len(desk.take(folder).concerns) == 3
    assert desk.files() == {"ann/conv/tasks.ipynb": "work", "bob/conv/tasks.ipynb": "work"}


def test_an_archive_of_too_many_files_or_no_archive_is_refused_whole(desk):
    [concern] = desk.take({f"{n}.ipynb": "" for n in range(4)}, archive_entries=3).concerns
    assert "0.zip was refused" in concern
    with pytest.raises(CannotRun, match="not a whole zip"):
        desk.take(write(desk.folder / "page.zip", "<html>"))
    assert not desk.files()


def test_a_new_attempt_replaces_the_old_one_whole_and_loses_its_time(desk):
    first = {moodle("Ann", 1): "first", moodle("Ann", 1, "old.py"): ""}
    desk.take(first, desk.worksheet((1, "Ann", "", MARCH_1)))
    assert desk.time("Ann") == datetime(2027, 3, 1, 15, 5)
    for _ in range(2):
        assert not desk.take({moodle("Ann", 1): "second"}).concerns
        assert desk.files() == {"Ann/conv/tasks.ipynb": "second"}
        assert {str(Path(name).parent) for name in desk.files("attempts")} == {
            "Ann/conv/1",
            "Ann/conv/2",
        }
    assert "earlier attempt" in desk.take(first).concerns[0]
    assert (
        "earlier attempt" in desk.take(roster=desk.worksheet((1, "Ann", "", MARCH_1))).concerns[0]
    )
    assert desk.files() == {"Ann/conv/tasks.ipynb": "second"}


@pytest.mark.parametrize("sign", ["canvas id", "zip date", "worksheet", "timestamp"])
def test_an_older_download_is_kept_but_does_not_count(desk, sign):
    def take(day, text):
        if sign == "canvas id":
            return desk.take({f"ann_1_{day}_tasks.ipynb": text})
        if sign == "timestamp":
            stamp = f"2027-03-0{day} 10:00:00 UTC"
            return desk.take({"ann/conv/tasks.ipynb": text, "ann/conv/timestamp.txt": stamp})
        if sign == "zip date":
            return desk.take({moodle("ann", 1): text}, dated=(2027, 3, day, 0, 0, 0))
        roster = desk.worksheet((1, "ann", "", [MARCH_1, MARCH_2][day - 1]))
        return desk.take({moodle("ann", 1): text}, roster)

    take(2, "new")
    for _ in range(2):
        assert "earlier attempt" in take(1, "old").concerns[0]
        assert desk.files()["ann/conv/tasks.ipynb"] == "new"
        assert [t for name, t in sorted(desk.files("attempts").items()) if "tasks" in name] == [
            "new",
            "old",
        ]
    times = {"worksheet": datetime(2027, 3, 2, 15, 5), "timestamp": datetime(2027, 3, 2, 10)}
    assert desk.time("ann") == times.get(sign)


def test_attempts_in_one_download_are_not_mixed(desk):
    names = ["a_1_100_tasks.ipynb", "a_1_101_x.py", "a_1_500_y.py", "a_1_501_tasks-1.ipynb"]
    for _ in range(2):
        desk.take({name: name[4:7] for name in names})
        assert desk.files() == {"a/conv/tasks.ipynb": "501", "a/conv/y.py": "500"}
        assert desk.files("attempts") == {
            "a/conv/1/tasks.ipynb": "100",
            "a/conv/1/x.py": "101",
            "a/conv/2/tasks.ipynb": "501",
            "a/conv/2/y.py": "500",
        }


@pytest.mark.parametrize("survived", range(4))
def test_an_interrupted_import_is_finished_by_the_next_run(desk, killed_after, survived):
    desk.take({"a.ipynb": "old", "b.ipynb": "old"})
    with killed_after(survived):
        desk.take({"a.ipynb": "new", "b.ipynb": "new"})
    desk.take({"a.ipynb": "new", "b.ipynb": "new"})
    assert desk.files() == {f"{s}/conv/tasks.ipynb": "new" for s in "ab"}
    places = {1: "old", 2: "new"}
    assert desk.files("attempts") == {
        f"{s}/conv/{n}/tasks.ipynb": places[n] for s in "ab" for n in places
    }


def test_namesakes_stay_apart_until_worksheets_say_who_is_who(desk):
    first = {moodle("Jo Li", 1): "x1", moodle("Jo Li", 2): "y1", moodle("Al", 3): "z1"}
    second = {moodle("Jo Li", 8): "y2", moodle("Al", 9): "z2"}
    assert not desk.take(first).concerns
    for _ in range(2):
        assert "may be the same person" in desk.take(second, assignment="next").concerns[0]
    desk.take(roster=desk.worksheet((1, "Jo Li", "x@e.org", "-"), (2, "Jo Li", "y@e.org", "-")))
    roster = desk.worksheet((7, "Jo Li", "x@e.org", "-"), (8, "Jo Li", "Y@e.org", "-"))
    assert not desk.take(roster=roster, assignment="next").concerns
    assert not desk.take(second, assignment="next").concerns
    assert set(desk.students()) == {"Jo Li (1)", "Jo Li (2)", "Al"}
    assert desk.files() == {
        "Jo Li (1)/conv/tasks.ipynb": "x1",
        "Jo Li (2)/conv/tasks.ipynb": "y1",
        "Jo Li (2)/next/tasks.ipynb": "y2",
        "Al/conv/tasks.ipynb": "z1",
        "Al/next/tasks.ipynb": "z2",
    }


@pytest.mark.parametrize("later", [False, True])
def test_a_class_list_finds_files_by_name_or_address(desk, later):
    rows = [
        ["Иванова Алёна Ильинична", "", "А-1", "01.03.2027 18:05"],
        ["Петров Пётр", "pp@e.org", "А-2", ""],
        ["Сидоров Семён", "", "А-2", ""],
    ]
    roster = sheet(desk.folder / "r.csv", "ФИО,Почта,Группа,Время сдачи", rows, ";", "cp1251")
    said = desk.take({"Алена Иванова.ipynb": "", "pp.ipynb": ""}, None if later else roster)
    [concern] = (desk.take(roster=roster) if later else said).concerns
    assert "only half match" in concern
    assert not desk.take(roster=roster).concerns
    groups = {id: student.group for id, student in desk.students().items()}
    assert groups == {"Алена Иванова": "А-1", "pp": "А-2", "Сидоров Семён": "А-2"}
    assert desk.time("Алена Иванова") == datetime(2027, 3, 1, 15, 5)


def test_a_class_lists_ids_name_the_students_of_a_platform(desk):
    roster = sheet(desk.folder / "r.csv", "student,name", [["s1", "Ann Lee"], ["s2", "Bo Yu"]])
    desk.take({"leeann_5_6_tasks.ipynb": ""}, roster)
    assert list(desk.files()) == ["s1/conv/tasks.ipynb"]


def test_plain_ids_that_are_only_alike_are_different_students(desk):
    with transaction(desk.course) as connection:
        rows.add_students(connection, ["ann-right", "s-1-2"])
    assert not desk.take({"ann-partly-right.ipynb": "", "s-2-1.ipynb": ""}).concerns
    assert len(desk.students()) == 4
    assert "different students" in desk.take({"b.ipynb": "", "b (1).ipynb": ""}).concerns[0]


@pytest.mark.parametrize("name", ["Иванов И.И.", "Aux", "com1.x", "ann "])
@pytest.mark.parametrize("shape", ["{}/tasks.ipynb", moodle("{}", 1)])
def test_a_name_that_windows_cannot_hold_is_one_student(desk, name, shape):
    for text in ("first", "second"):
        roster = desk.roster("student", name)
        assert not desk.take({shape.format(name): text}, roster).concerns
    [id] = desk.students()
    assert desk.notebooks() == {id: "second"}
    assert id == id.rstrip(". ") and not PureWindowsPath(id).is_reserved()


def test_an_id_in_another_case_is_the_same_student_or_is_flagged(desk):
    desk.take(roster=desk.roster("student", "ABC12", "XYZ34"))
    assert not desk.take({"abc12.ipynb": "work"}).concerns
    assert desk.notebooks() == {"ABC12": "work"}
    write(desk.root / "submitted/xyz34/conv/tasks.ipynb", "as `nbgrader collect` leaves it")
    assert "XYZ34 and xyz34 were taken as different" in desk.take().concerns[0]


def test_a_roster_finds_collected_work_under_an_id_in_another_case(desk):
    write(desk.root / "submitted/abc12/conv/tasks.ipynb", "work")
    assert not desk.take(roster=desk.roster("student", "ABC12")).concerns
    assert set(desk.students()) == {"abc12"}


def test_work_that_only_a_name_links_to_an_earlier_download_is_flagged(desk):
    desk.take({moodle("Jo Li", 1): "x"})
    [concern] = desk.take({moodle("Jo Li", 8): "y"}, assignment="next").concerns
    assert "Only their names link Jo Li" in concern


def test_a_name_that_does_not_fit_the_roster_is_graded_and_asked_about(desk):
    roster = desk.roster("student,name", "s1,Ann Lee", "s2,Jo Li", "s3,Jo Li")
    said = desk.take({"s1.ipynb": "", "s7.ipynb": "", "Jo Li.ipynb": ""}, roster)
    assert "Jo Li is kept apart from s2 and s3" in said.concerns[0]
    assert "Not on the roster, and graded as they are named: Jo Li, s7" in said.concerns[1]
    assert "s8" in desk.take({"s1.ipynb": "", "s8.ipynb": ""}).concerns[0]


PIECES = ["ann", "conv", "tasks.ipynb", "a_1_2_t.py", "a_LATE_1_3_t-1.py", moodle("A", 1, "")[:-1]]
PIECES += ["A_1_assignsubmission_file_..", "a_1_4_..", "a_1_5_."]
PIECES += ["L_a_attempt_2027-03-01-18-05-11_..", "1-2 - A - Mar 1, 2027 605 PM", "hw1-a", "hw1-b"]
PIECES += ["A - tasks.ipynb", "b.ipynb", "a+conv+2027-03-01 1", "Version 1"]
PARTS = st.sampled_from(PIECES) | st.text("aё_1.+ -", min_size=1).filter(lambda s: s.strip("."))


@QUICK
@given(st.lists(st.lists(PARTS, min_size=1, max_size=4).map(tuple), max_size=6, unique=True))
def test_every_file_is_given_to_one_student_or_named(paths):
    said, members = Remarks(), [Member("/".join(parts), parts, 0, open) for parts in paths]
    _, parcels = downloads.read(members, Context(PLAN, ["conv"], KnownNames({}, {}), UTC, said))
    taken = [member.path for parcel in parcels for member in parcel.files.values()]
    assert len(taken) == len(set(taken))
    told = " ".join(said.notes + said.concerns)
    for member in members:
        named = [
            member.path,
            f"{member.parts[0]}/ was left out",
            "Left out as",
            "Nothing was taken",
        ]
        assert member.path in taken or any(text in told for text in named)
    assert not any(".." in Path(name).parts for parcel in parcels for name in parcel.files)


@QUICK
@given(st.sampled_from([FILE, MOODLE, CANVAS]), st.lists(st.text() | st.text("aA./"), unique=True))
def test_any_names_become_different_folders(platform, names):
    claims = [Claim(platform, n if platform == FILE else str(i), n) for i, n in enumerate(names)]
    ids = Matcher({}, {}, Remarks()).match(claims).values()
    assert len({id.casefold() for id in ids}) == len(names)
    for id in ids:
        assert Path(id).name == id and id[0] != "." and len(id) <= 128 and len(id.encode()) <= 255
        assert len(id) > 50 or safe_id(id) == id
