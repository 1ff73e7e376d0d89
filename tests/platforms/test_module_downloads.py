"""A module stays with its notebook in each platform's download. The students are made up."""

from pathlib import PurePosixPath

import pytest
from lms_files import PLAN, moodle, pack
from msgspec.structs import replace

from nbjudge.course import collect
from nbjudge.model.assignment import File
from nbjudge.submission import files, modules

STUB = File("net/layers.py", b"def forward(): ...")
WITH_MODULE = replace(PLAN, files=(STUB,), editable=(STUB.path,), modules=(STUB,))
BLACKBOARD = "conv_{0}_attempt_2027-03-01-18-05-11_"
SHAPES = {
    "Moodle": (moodle("{0}", "{1}"), moodle("{0}", "{1}", "net/layers.py")),
    "Moodle, flat": [f"{{0}}_{{1}}_assignsubmission_file_{n}" for n in ("a.ipynb", "layers.py")],
    "Canvas": ("{0}_{1}_{1}0_tasks-1.ipynb", "{0}_{1}_{1}1_layers-1.py"),
    "Blackboard": (BLACKBOARD + "tasks.ipynb", BLACKBOARD + "layers.py"),
    "Google Classroom": ("{0} - tasks.ipynb", "{0} - layers.py"),
    "GitHub Classroom": ("conv-{0}/tasks.ipynb", "conv-{0}/net/layers.py"),
    "folders": ("{0}/tasks.ipynb", "{0}/layers.py"),
    "one name": ("{0}.ipynb", "{0}.py"),
    "name first": ("{0}_tasks.ipynb", "{0}_layers (1).py"),
    "name last": ("{0}.ipynb", "layers_{0}.py.txt"),
    "beside a folder": ("{0}/tasks.ipynb", "{0}_layers.py"),
}


def take(desk, texts):
    return collect.take_in(desk.course, WITH_MODULE, pack(desk.folder / "all.zip", texts), None)


@pytest.mark.parametrize("shape", SHAPES)
def test_each_student_has_their_notebook_and_their_module(desk, shape):
    texts = {
        name.format(student, number): f"def forward(): return {student!r}"
        for student, number in (("ann", 41), ("bob", 42))
        for name in SHAPES[shape]
    }
    assert take(desk, texts).concerns == []
    folders = list(desk.root.glob("submitted/*/conv"))
    assert len(folders) == 2
    for folder in folders:
        own = files.collect(folder, WITH_MODULE, ()).files
        [module], _ = modules.find(own, WITH_MODULE, PurePosixPath())
        assert [file.content for file in own] == [module.content] * 2


def test_a_module_that_names_no_student_is_reported_and_makes_no_student(desk):
    said = take(desk, {"ann.ipynb": "a", "bob.ipynb": "b", "layers (1).py": "x = 1"})
    assert said.concerns == ["layers (1).py was left out: its name does not say whose it is."]
    assert desk.notebooks().keys() == desk.students().keys() == {"ann", "bob"}
