"""From a platform's download to files ready for upload, by the real commands."""

import json
import zipfile
from datetime import datetime

import openpyxl
import pytest
from courses import RELEASED, Course, find, solved, text, write
from lms_files import MOODLE_RU, cells, moodle, pack, records, sheet, worksheet
from warm import warm_workers  # noqa: F401

DEADLINE = """
c.NbJudge.timezone = "Europe/Moscow"
c.NbJudge.due_dates = {"conv": "2027-03-01 23:59"}
c.NbJudge.late_policy = "per_day"
c.NbJudge.late_share_per_day = 0.25
"""
NO_BONUS = solved(program=text(find(RELEASED, "program")))
FORMULA = "=Ким, Ян"
WORKSHEET = [
    [f"Участник{id}", name, f"{id}@example.org", "", "А-1", "", "10,00", "Да", time, "-", "а, б"]
    for id, name, time in [
        (11, "Иван Иванов", "понедельник, 1 марта 2027, 23:30"),
        (12, "Иван Иванов", "вторник, 2 марта 2027, 00:30"),
        (13, "Алёна Ёлкина", "понедельник, 1 марта 2027, 10:00"),
        (14, "Пётр Петров", "-"),
        (15, FORMULA, "-"),
    ]
]


def export(course, name, *options, expect=1):
    return course.nbjudge("export", "conv", "-o", name, *options, expect=expect)


@pytest.fixture(scope="module")
def graded_russian(tmp_path_factory):
    course = Course.conv(tmp_path_factory.mktemp("moodle"), DEADLINE)
    files = {
        moodle("Иван Иванов", 11): solved(),
        moodle("Иван Иванов", 12, "Копия tasks.ipynb"): NO_BONUS,
        moodle("Алёна Ёлкина", 13, "работа.pdf"): "%PDF-1.7",
        moodle(FORMULA, 15): RELEASED,
    }
    pack(course.root / "in.zip", files)
    sheet(course.root / "ведомость.csv", MOODLE_RU, WORKSHEET)
    course.first = course.grade("in.zip", "--roster", "ведомость.csv", "-j", "1", expect=1).text
    return course


@pytest.fixture
def russian(graded_russian, tmp_path):
    return graded_russian.copy(tmp_path / "course")


def test_the_same_download_again_changes_nothing(russian):
    assert "Алёна Ёлкина: not graded" in russian.first and "работа.pdf" in russian.first
    assert "4 unchanged" in russian.grade("in.zip", "-j", "1", expect=1).text
    assert not list(russian.root.glob("attempts/*/conv/2"))


def test_moodles_worksheet_comes_back_with_marks_and_nothing_else_changed(russian):
    export(russian, "out.csv", "--fill", "ведомость.csv")
    headings, *rows = cells(russian.root / "out.csv")
    assert headings == MOODLE_RU.split(",")
    assert [row[5] for row in rows] == ["10", "7,5", "", "", "0"]
    assert rows[4][1] == f"'{FORMULA}"
    assert [[r[0], *r[2:5], *r[6:]] for r in rows] == [[r[0], *r[2:5], *r[6:]] for r in WORKSHEET]


def test_a_graders_comment_goes_into_moodles_empty_feedback_cell(russian):
    russian.comment("Иван Иванов (11)", "edge", "a < b\nNo proof")
    sheet(russian.root / "blank.csv", MOODLE_RU, [[*row[:-1], ""] for row in WORKSHEET])
    export(russian, "out.csv", "--fill", "blank.csv")
    assert [row[-1] for row in cells(russian.root / "out.csv")[1:3]] == [
        "<p>edge: a &lt; b<br>No proof</p>",
        "",
    ]


def test_another_assignments_worksheet_is_refused(russian):
    worksheet(russian.root / "other.csv", (91, "Иван Иванов", "11@example.org", "-"))
    assert "another assignment" in export(russian, "no.csv", "--fill", "other.csv", expect=2).text
    assert not (russian.root / "no.csv").exists()


def test_moodles_zip_never_holds_pages_that_were_revealed(russian):
    russian.nbjudge("feedback", "conv", "--reveal", expect=1)
    page = russian.path("feedback", "Иван Иванов (12)", "tasks.html")
    revealed = page.read_bytes()
    export(russian, "out.zip")
    with zipfile.ZipFile(russian.root / "out.zip") as archive:
        packed = {name.split("_")[1]: archive.read(name) for name in archive.namelist()}
        assert "Иван Иванов_12_assignsubmission_file_/tasks.html" in archive.namelist()
    assert set(packed) == {"11", "12", "13", "15"}
    assert packed["12"] == page.read_bytes() != revealed


def test_the_table_tells_each_status_apart(russian):
    export(russian, "marks.csv", "--semicolon")
    assert cells(russian.root / "marks.csv", ";")[0][:4] == ["student", "status", "score", "bonus"]
    rows = records(russian.root / "marks.csv", "student", ";")
    assert {id: (r["status"], r["score"], r["handed_in"]) for id, r in rows.items()} == {
        "Иван Иванов (11)": ("graded", "10", "2027-03-01 23:30:00+03:00"),
        "Иван Иванов (12)": ("graded", "7,5", "2027-03-02 00:30:00+03:00"),
        "Алёна Ёлкина": ("not graded", "", "2027-03-01 10:00:00+03:00"),
        "Пётр Петров": ("not submitted", "", ""),
        f"'{FORMULA}": ("graded", "0", "unknown"),
    }


def test_the_workbook_holds_numbers_dates_and_no_formula(russian):
    export(russian, "marks.xlsx")
    page = openpyxl.load_workbook(russian.root / "marks.xlsx").active
    headings, *rows = page.values
    late = dict(zip(headings, next(r for r in rows if r[0] == "Иван Иванов (12)"), strict=True))
    assert (late["score"], late["penalty"], late["edge"], late["group"]) == (7.5, 2.5, 3, "А-1")
    assert late["handed_in"] == datetime(2027, 3, 2, 0, 30)
    assert (page["A2"].value, page["A2"].data_type) == (FORMULA, "s")


def test_the_term_keeps_the_bonus_apart(russian):
    russian.nbjudge("export", "-o", "term.csv", expect=1)
    rows = records(russian.root / "term.csv", "student")
    assert {id: (row["conv"], row["conv bonus"]) for id, row in rows.items()} == {
        "Иван Иванов (11)": ("10", "4"),
        "Иван Иванов (12)": ("7.5", "0"),
        "Алёна Ёлкина": ("not graded", ""),
        "Пётр Петров": ("", ""),
        f"'{FORMULA}": ("0", "0"),
    }


def test_nbgraders_export_gives_the_same_marks(russian):
    russian.nbgrader("export")
    rows = records(russian.root / "grades.csv", "student_id")
    columns = ("raw_score", "late_submission_penalty", "score", "max_score", "bonus")
    assert {id: [row[column] for column in columns] for id, row in rows.items()} == {
        "Иван Иванов (11)": ["14.0", "0.0", "14.0", "14.0", "4.0"],
        "Иван Иванов (12)": ["10.0", "2.5", "7.5", "14.0", "0.0"],
        "Алёна Ёлкина": ["", "", "", "14.0", ""],
        "Пётр Петров": ["", "", "", "14.0", ""],
        f"'{FORMULA}": ["0.0", "0.0", "0.0", "14.0", "0.0"],
    }


@pytest.fixture(scope="module")
def graded_canvas(tmp_path_factory):
    course = Course.conv(tmp_path_factory.mktemp("canvas"), DEADLINE)
    files = {"leeann_41_900_tasks-1.ipynb": solved(), "yubo_LATE_42_901_tasks.ipynb": NO_BONUS}
    course.first = course.grade(pack(course.root / "in.zip", files), "-j", "1", expect=1).text
    return course


@pytest.fixture
def canvas(graded_canvas, tmp_path):
    return graded_canvas.copy(tmp_path / "course")


def test_canvas_gets_a_late_mark_only_once_its_time_is_known(canvas):
    assert "yubo: " in canvas.first and "as late" in canvas.first and "Repairs" not in canvas.first
    rows = [
        ["    Points Possible", "", "", "20.00", "10.00"],
        ["Lee, Ann", "41", "A", "17.50", ""],
        ["Yu, Bo", "42", "A", "", ""],
        ["Oz, Cy", "43", "B", "3.00", ""],
    ]
    sheet(canvas.root / "book.csv", "Student,ID,Section,Essay (70),conv (71)", rows)
    export(canvas, "out.csv", "--fill", "book.csv")
    assert [row[4] for row in cells(canvas.root / "out.csv")[2:]] == ["10", "", ""]

    write(canvas.root / "times.csv", "name,handed_in\nBo Yu,2027-03-03 09:00\n")
    canvas.grade("--roster", "times.csv", "-j", "1")
    canvas.nbjudge("feedback", "conv")
    export(canvas, "out.csv", "--fill", "book.csv", expect=0)
    rows[1][4], rows[2][4] = "10", "5"
    assert cells(canvas.root / "out.csv")[1:] == rows

    hand_in_again(canvas)
    export(canvas, "marks.json", expect=0)
    marks = json.loads((canvas.root / "marks.json").read_text("utf-8"))
    assert [(m["score"], m["bonus"], m["handed_in"]) for m in marks] == [(10, 4, "unknown")] * 2


def hand_in_again(canvas):
    canvas.grade(pack(canvas.root / "in.zip", {"yubo_42_990_tasks-1.ipynb": solved()}), "-j", "1")


def test_canvas_gets_pages_named_for_each_students_latest_file(canvas):
    hand_in_again(canvas)
    export(canvas, "pages.zip", expect=0)
    with zipfile.ZipFile(canvas.root / "pages.zip") as archive:
        pages = {name: archive.read(name) for name in archive.namelist()}
    assert pages == {
        f"{id}_{numbers}_feedback-tasks.html": canvas.path(
            "feedback", id, "tasks.html"
        ).read_bytes()
        for id, numbers in (("leeann", "41_900"), ("yubo", "42_990"))
    }


def test_forget_asks_first_and_then_leaves_no_row_or_file(canvas):
    hand_in_again(canvas)
    canvas.nbjudge("feedback", "conv")
    assert "'yubo'?" in canvas.nbjudge("forget", "leeann", "yub", "--yes", expect=2).text
    canvas.nbjudge("forget", "yubo", input="n\n", expect=2)
    assert set(canvas.grades()) == {"leeann", "yubo"}
    canvas.nbjudge("forget", "yubo", input="y\n")
    assert not list(canvas.root.glob("*/yubo"))
    assert b"yubo" not in (canvas.root / "gradebook.db").read_bytes()
    assert canvas.query("SELECT count(*) FROM grade") == [(len(canvas.grades()["leeann"]),)]
    assert canvas.path("submitted", "leeann").exists()
