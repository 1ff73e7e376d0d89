"""Which of a student's files is taken for a module."""

import io
import zipfile
from pathlib import PurePosixPath

import pytest

from nbjudge.model.assignment import Assignment, File, Plan
from nbjudge.submission import modules
from nbjudge.submission.files import replaced

STUB = "def forward(x):\n    raise NotImplementedError()\ndef backward(x):\n    pass\n"
ANSWER = STUB.replace("raise NotImplementedError()", "return x")
OTHER = STUB.replace("raise NotImplementedError()", "return -x")
HELPER = "def forward(x): ...\ndef backward(x): ...\ndef check(): ...\n"


def files_of(texts):
    return [File(path, t.encode() if isinstance(t, str) else t) for path, t in texts.items()]


def plan_with(stubs):
    given = files_of(stubs | {"checks.py": HELPER})
    return Plan(Assignment("ps", ()), tuple(given), tuple(stubs), modules=tuple(files_of(stubs)))


def zipped(texts):
    packed = io.BytesIO()
    with zipfile.ZipFile(packed, "w") as archive:
        for path, text in texts.items():
            archive.writestr(path, text)
    return packed.getvalue()


def find(texts, stubs=None):
    plan = plan_with(stubs or {"net/layers.py": STUB})
    found, notes = modules.find(files_of(texts), plan, PurePosixPath())
    flags = [str(item) for item in notes if item.flag]
    return {file.path: file.content.decode() for file in found}, flags


@pytest.mark.parametrize(
    "name",
    [
        *("net/layers.py", "layers.py", "work/net/layers.py", "Layers.PY", "layers (1).py"),
        *("layers(2).py", "layers-1.py", "Копия layers.py", "layers — копия (2).py", "layers 2.py"),
        *("Copy of layers.py", "layers.py.txt", "layers.py (1).txt", "layers.py.py"),
    ],
)
def test_a_module_is_known_by_its_name_however_little_it_holds(name):
    assert find({name: "x = 1"}) == ({"net/layers.py": "x = 1"}, [])


@pytest.mark.parametrize("name", ["ann_hw.py", "layers_final.py", "layers.txt"])
def test_a_module_is_known_by_what_it_defines_even_with_a_syntax_error(name):
    assert find({name: ANSWER + "("}) == ({"net/layers.py": ANSWER + "("}, [])


@pytest.mark.parametrize(
    "texts",
    [
        {"test_layers.py": "def test_forward(): ..."},
        {"layers.txt": "My notes."},
        {"layers.py.html": ANSWER},
        {"checks (1).py": HELPER},
        {"broken.zip": b"PK"},
    ],
)
def test_other_files_are_not_taken_for_a_missing_module(texts):
    found, flags = find(texts)
    assert (found, flags[0].partition(",")[0]) == ({}, "net/layers.py was not handed in")


@pytest.mark.parametrize("untouched", [STUB, "\ufeff" + STUB.replace("\n", " \r\n"), ""])
@pytest.mark.parametrize(
    "answer", [{"layers (1).py": ANSWER}, {"net.zip": zipped({"net/layers.py": ANSWER})}]
)
def test_an_untouched_stub_never_overrides_an_answer(untouched, answer):
    assert find({"net/layers.py": untouched} | answer) == ({"net/layers.py": ANSWER}, [])


def test_a_person_is_asked_about_two_answers_unless_they_are_the_same():
    found, flags = find({"net/layers.py": ANSWER, "layers (1).py": OTHER})
    assert found == {"net/layers.py": ANSWER}
    assert flags == ["net/layers.py was graded, but other answers are in layers (1).py."]
    assert not find({"net/layers.py": ANSWER, "layers (1).py": ANSWER.replace("\n", "\r\n")})[1]


@pytest.mark.parametrize("name", ["net/layers.py", "layers (1).py", "ann.py"])
@pytest.mark.parametrize("line", ["import mine", "from .mine import forward as fast"])
def test_a_helper_that_the_module_imports_is_not_taken_for_it(name, line):
    unfinished = f"{line}\n{ANSWER}    raise NotImplementedError()"
    assert find({name: unfinished, "mine.py": OTHER}) == ({"net/layers.py": unfinished}, [])


def test_of_two_answers_the_one_that_is_named_after_the_module_is_graded():
    found, flags = find({"layers (1).py": ANSWER, "try.py": f"import layers\n{OTHER}"})
    assert (found, len(flags)) == ({"net/layers.py": ANSWER}, 1)


def test_a_given_module_is_flagged_only_if_the_student_has_edited_it():
    plan = plan_with({"layers.py": STUB})
    assert not replaced(files_of({"checks.py": "\ufeff" + HELPER.replace("\n", "\r\n")}), plan)
    assert replaced(files_of({"checks.py": HELPER + "x = 1"}), plan)


def test_modules_of_one_name_are_told_apart_by_folder_or_content_and_never_by_a_guess():
    twins = {"a/model.py": STUB, "b/model.py": STUB}
    by_folder = {"hw.zip": zipped({"hw/a/model.py": ANSWER, "hw/b/model.py": OTHER})}
    assert find(by_folder, twins) == ({"a/model.py": ANSWER, "b/model.py": OTHER}, [])
    assert modules.missing(files_of({"model.py": ANSWER}), plan_with(twins)) == [*twins]
    unlike = twins | {"b/model.py": "class Net: ..."}
    found, _ = find({"model.py": "class Net: pass", "model (1).py": ANSWER}, unlike)
    assert found == {"a/model.py": ANSWER, "b/model.py": "class Net: pass"}
