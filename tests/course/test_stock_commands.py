"""In this course, nbgrader's own commands go through the same engine."""

import json

import pytest
from conv_answers import FULL, LOSE_MARKS, RIGHT, marks_without
from courses import ROOT, Course, inserted, solved, write
from traitlets.utils.importstring import import_item


@pytest.fixture(scope="module")
def course(tmp_path_factory):
    course = Course.conv(tmp_path_factory.mktemp("stock"))
    course.nbgrader("generate_assignment", "conv", "--force")
    escape = f"open({str(course.root / 'escaped')!r}, 'w')"
    lesson = json.loads((ROOT / "release/conv/lesson.ipynb").read_bytes())
    lesson["cells"][1]["source"] = escape
    course.submit("escaping", inserted(solved(), "helpers", escape))
    course.submit("escaping", lesson, "lesson.ipynb")
    wrong = solved(depth=LOSE_MARKS["field 9"][1], edge=f"import os; os._exit(0)\n{RIGHT['edge']}")
    course.submit("damaged", b"\xef\xbb\xbf" + json.dumps(wrong | {"metadata": {}}).encode())
    course.submit("empty", b"")
    course.path("submitted", "link").parent.mkdir(parents=True)
    course.path("submitted", "link").symlink_to(course.path("source"))
    course.submit("renamed", solved(), "tasks (1).ipynb")
    course.submit("renamed", lesson, "lesson.ipynb")
    course.submit("z renamed alone", solved(), "mine.ipynb")
    course.nbgrader("autograde", "conv", expect=1)
    return course


def test_autograde_repairs_confines_and_gives_our_marks(course):
    marks = course.grades()
    assert marks["escaping"] == marks["renamed"] == marks["z renamed alone"] == FULL
    assert marks["damaged"] == marks_without("edge", "values function") | {"depth_reach": 0}
    assert not (course.root / "escaped").exists()


def test_what_cannot_be_read_is_not_graded_and_never_a_zero(course, tmp_path):
    course = course.copy(tmp_path / "course")
    course.nbjudge("export", "conv", "-o", "marks.csv", expect=1)
    lines = (course.root / "marks.csv").read_text("utf-8-sig").replace(";", ",").splitlines()
    for student in ("empty", "link"):
        assert any(line.startswith(f"{student},not graded,,") for line in lines)
    assert not course.path("autograded", "link").exists()
    assert "0 new or changed, 6 unchanged" in course.grade(expect=1).stdout


def test_validate_refuses_a_submission_but_not_the_instructors_own_notebook(course):
    refusal = course.nbgrader("validate", course.path("submitted", "escaping"), expect=None)
    assert "Use `nbjudge grade`" in refusal.text
    assert not (course.root / "escaped").exists()
    assert "Success" in course.nbgrader("validate", course.path("source")).text


def test_without_nbjudge_installed_autograde_stops_and_runs_nothing(tmp_path):
    other = Course.conv(tmp_path)
    config = other.root / "nbgrader_config.py"
    write(config, config.read_text().replace('"nbjudge.', '"uninstalled.'))
    other.submit("student", solved())
    assert "uninstalled" in other.nbgrader("autograde", "conv", expect=1).text
    assert not (other.root / "autograded").exists()


@pytest.mark.parametrize(
    "name",
    [
        "authoring.generate_hook.GenerateExporter",
        "course.autograde_hook.AutogradeExporter",
        "course.autograde_hook.GuardedClient",
        "course.convert.ClearSolutions",
        "course.convert.Stamp",
        "course.exchange_hook.ReleaseFeedback",
        "course.export_hook.Export",
        "course.feedback_hook.FeedbackExporter",
    ],
)
def test_each_name_in_users_settings_stays_where_it_is(name):
    assert isinstance(import_item(f"nbjudge.{name}"), type)
