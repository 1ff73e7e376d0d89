"""The gradebook and autograded/ as records: what may be missing, and what is never written."""

import os
import shutil
import sqlite3
from contextlib import chdir, closing

import pytest
from courses import Course, write
from nbgrader.apps import NbGraderAPI
from nbgrader.coursedir import CourseDirectory
from problem_set import DUE, problem_set, work
from traitlets.config import Config
from warm import opened, release, standings, warm_workers  # noqa: F401

from nbjudge.course.exchange_hook import ReleaseFeedback
from nbjudge.intake import folders


@pytest.fixture
def course(tmp_path):
    course = problem_set(tmp_path / "course", DUE)
    course.submit("ann", work(6))
    course.submit("ann", "2027-03-01 19:00:00 UTC", "timestamp.txt")
    course.grade()
    return course


def test_reading_marks_never_writes_nor_waits_for_a_writer(course):
    course.mark_by_hand("ann", "essay", 4)
    course.configure("c.NbJudge.due_dates = {'ps': '2027-02-27'}")
    database = course.root / "gradebook.db"
    before = database.read_bytes()
    with closing(sqlite3.connect(database)) as writer:
        writer.execute("BEGIN IMMEDIATE")
        assert standings(course)["ann"].score == 8
    for command in (["export", "ps", "-o", "marks.csv"], ["report", "ps"]):
        course.nbjudge(*command)
    assert database.read_bytes() == before


def test_marks_from_stock_nbgrader_outlast_their_folders(course):
    for table in ("attempt", "run", "view"):
        course.query(f"DELETE FROM nbjudge_{table}")
    shutil.rmtree(course.root / "attempts")
    assert standings(course)["ann"].score == 5.4
    shutil.rmtree(course.root / "autograded")  # as nbgrader leaves a submission that it failed on
    assert standings(course)["ann"].status == "not graded"
    shutil.rmtree(course.root / "submitted")
    assert standings(course)["ann"].score == 5.4


def test_a_deleted_gradebook_is_not_remade_in_silence(course):
    database = course.root / "gradebook.db"
    database.unlink()
    for command in (["grade", "ps"], ["export", "ps", "-o", "marks.csv"], ["release"]):
        assert "Put the gradebook back" in course.nbjudge(*command, expect=2).stderr
    assert not database.exists()
    database.touch()
    assert "Put the gradebook back" in course.grade(expect=2).stderr
    shutil.move(course.root / "autograded", course.root / "old")
    course.grade()


def test_a_limit_for_one_assignment_leaves_the_marks_of_the_others(course):
    Course(course.root, "other").author(work(6))
    course.configure("c.NbJudge.assignments = {'other': {'timeout': 90, 'memory_mb': 99}}")
    assert standings(course)["ann"].score == 5.4
    limits = opened(Course(course.root, "other"))[1].limits
    assert (limits.seconds, limits.memory_mb) == (90, 99)
    course.configure("c.NbJudge.assignments = {'ps': {'timeout': 90}}")
    assert standings(course)["ann"].status == "not graded"


def test_an_unchanged_folder_is_not_read_again_but_any_edit_is_seen(course, monkeypatch):
    monkeypatch.setattr(folders, "CLOCK_STEP_NS", 0)
    course.grade()
    with monkeypatch.context() as patch:
        patch.delattr(folders, "work_of")
        assert "1 unchanged" in course.grade().stdout
    path = course.path("submitted", "ann")
    about = path.stat()
    write(path, work(4))
    os.utime(path, ns=(about.st_atime_ns, about.st_mtime_ns))
    assert path.stat().st_size == about.st_size
    assert "ann: 5.4 -> 1.8" in course.grade().stdout


def test_the_instructors_files_are_stored_once_and_hidden_ones_not_at_all(tmp_path):
    course = problem_set(tmp_path)
    for name in ("table.csv", "data/a.csv", "pictures/b.png", "hidden/answers.csv"):
        course.author(name, name)
    for student in ("ann", "boris"):
        course.submit(student, work(6))
    course.submit("boris", "his own", "data/mine.csv")
    course.grade()
    moved = shutil.move(tmp_path / "autograded", tmp_path / "moved")
    for name in ("table.csv", "data/a.csv", "pictures/b.png"):
        ann, boris = (moved / student / "ps" / name for student in ("ann", "boris"))
        assert ann.read_text() == name and ann.samefile(boris)
    assert (moved / "boris/ps/data/mine.csv").exists()
    assert not (moved / "ann/ps/data/mine.csv").exists()
    assert not list(moved.rglob("answers.csv"))


def test_autograde_keeps_to_a_course_and_student_whose_names_look_like_patterns(tmp_path):
    root = tmp_path / "a?b [1] %41 #*"
    course = problem_set(root)
    for student, x in (("a[1]", 6), ("a1", 4)):
        course.submit(student, work(x), "tasks (1).ipynb")
    course.submit("pdf", b"%PDF-1.7", "tasks.pdf")
    config = Config()
    config.Autograde.exporter_class = "nbjudge.course.autograde_hook.AutogradeExporter"
    with chdir(root):
        formgrader = NbGraderAPI(CourseDirectory(root=str(root)), config=config)
        graded, refused = (formgrader.autograde("ps", student) for student in ("a[1]", "pdf"))
    assert graded["success"] and not refused["success"]
    assert "tasks.pdf" in refused["log"] and "`nbjudge grade ps`" in refused["log"]
    assert course.grades() == {"a[1]": {"x_even": 2, "x_exact": 4, "essay": 0}}
    assert list(tmp_path.iterdir()) == [root]

    (root / "gradebook.db").rename(tmp_path / "a")  # where the URL used to lead
    assert f"Move {tmp_path / 'a'} to" in course.grade(expect=2).stderr


def test_release_feedback_sends_no_page_that_a_formgraders_mark_has_outdated(course, tmp_path):
    course.submit("ann", "secret", "submission_secret.txt")
    course.nbjudge("feedback", "ps", "--reveal", expect=None)
    (tmp_path / "exchange").mkdir()

    def sent():
        config = Config(opened(course)[0].config)
        config.Exchange.root = str(tmp_path / "exchange")
        coursedir = CourseDirectory(root=str(course.root), course_id="c", assignment_id="ps")
        ReleaseFeedback(coursedir=coursedir, config=config).start()
        [page] = tmp_path.glob("exchange/c/feedback/*.html")
        return page.read_bytes()

    page = course.path("feedback", "ann", "tasks.html")
    revealed = page.read_bytes()
    assert sent() == revealed
    course.mark_by_hand("ann", "essay", 4)
    afresh = sent()
    course.nbjudge("feedback", "ps")
    assert afresh == page.read_bytes() != revealed
