"""What `init` and `new` write works as it is, and overwrites nothing."""

import json
import re

import nbformat
import pytest
from authored import plan_of
from courses import ROOT, Course, find, run, text, write
from traitlets.config.loader import PyFileConfigLoader

from nbjudge.authoring import scaffold
from nbjudge.cli.start import Example
from nbjudge.errors import CannotRun
from nbjudge.language import catalogue


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    folder = tmp_path_factory.mktemp("start")
    run(folder, "nbjudge", "init", "My course")
    run(folder / "My course", "nbjudge", "new", "hw", "--language", "ru")
    return folder / "My course"


def test_a_new_course_has_the_settings_of_this_one(root):
    ours, new = (PyFileConfigLoader(scaffold.CONFIG, str(at)).load_config() for at in (ROOT, root))
    assert new.CourseDirectory.pop("course_id") == "My-course"
    del ours.CourseDirectory["course_id"], ours.Execute["timeout"], new.Execute["timeout"]
    del ours["NbJudge"]
    assert new == ours


def test_a_new_course_keeps_students_work_out_of_git(root):
    ours, new = (
        (at / ".gitignore").read_text().split("\n\n")[0].split("\n") for at in (ROOT, root)
    )
    assert {
        line.replace("autograded/*", "autograded/") for line in ours if not line.startswith("!")
    } == set(new)


def test_the_usual_examples_pass_the_audit(root):
    assert re.search(r"hw: 0 of [1-9]", run(root, "nbjudge", "audit", "hw").stdout)


def test_the_starter_is_an_assignment_with_no_helper_that_it_does_not_use(root):
    course = Course(root, "starter")
    assert plan_of(course).assignment.maximum == 2
    defined = re.findall(r"^def (\w+)", text(find(course.read("source"), "helpers")), re.M)
    assert {"checking", "same", "beside"} <= set(defined)
    assert {"require", "choice", "tell", "run_program"}.isdisjoint(defined)


def test_every_text_has_both_languages():
    english = scaffold.assignment_files("hw", "en", list(Example))[scaffold.NOTEBOOK]
    assert not re.search("[а-я]", english)
    nbformat.validate(json.loads(english))
    templates = "".join(path.read_text("utf-8") for path in scaffold.TEMPLATES.glob("*.toml"))
    assert set(re.findall(r'_\("(.*?)"\)', templates)) <= catalogue("ru").keys()


def test_init_keeps_what_is_there_and_says_what_the_settings_lack(tmp_path):
    kept = [write(tmp_path / name, "# mine") for name in (scaffold.CONFIG, "README.md")]
    told = run(tmp_path, "nbjudge", "init", ".", expect=1).text
    assert [path.read_text() for path in kept] == ["# mine"] * 2
    assert "c.Autograde.exporter_class" in told
    assert (tmp_path / "source/starter/tasks.ipynb").exists()


def test_new_refuses_a_taken_name_and_a_folder_that_is_no_course(root, tmp_path):
    before = (root / "source/hw/tasks.ipynb").read_bytes()
    assert "already holds" in run(root, "nbjudge", "new", "hw", expect=2).text
    assert (root / "source/hw/tasks.ipynb").read_bytes() == before
    assert "nbjudge init" in run(tmp_path, "nbjudge", "new", "hw", expect=2).text
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", ["../hw", "a/b", "a+b", "", ".hidden"])
def test_a_name_that_nbgrader_cannot_use_is_refused(name):
    with pytest.raises(CannotRun, match="cannot name an assignment"):
        scaffold.assignment_files(name, "en", [])
