"""The same work is the same however it is packed, and changed work never is."""

import io
import json
import zipfile

import pytest
from courses import answered, cell, notebook
from msgspec.structs import replace

from nbjudge.model.assignment import Assignment, File, Plan
from nbjudge.model.work import Contents
from nbjudge.notebook import template
from nbjudge.submission.recognise import prepare

BLANK = notebook(cell("v = None", "v", "answer"), cell("assert v == 5", "v_test", "test", 1))
STUB = File("net/layers.py", b"def double(x):\n    raise NotImplementedError()\n")
GIVEN = {"net/__init__.py": b"", "net/given.py": b"OFFSET = 10\n"}
PLAN = Plan(
    Assignment("ps", (template.describe("tasks", BLANK, {}, {"v": "v = 5"}),)),
    (STUB, *(File(*each) for each in GIVEN.items())),
    (STUB.path,),
    modules=(STUB,),
)
CACHE = {"__pycache__/own.cpython-312.pyc": b"compiled"}


def tasks(answer):
    return json.dumps(answered(BLANK, v=answer)).encode()


WORK = {
    "tasks.ipynb": tasks("from own import v"),
    STUB.path: b"def double(x):\n    return 2 * x\n",
    "own.py": b"v = 5",
}


def packed(files, folder=""):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for path, data in files.items():
            archive.writestr(zipfile.ZipInfo(folder + path), data)
    return content.getvalue()


def loose(files):
    return prepare(Contents([File(p.rpartition("/")[2], data) for p, data in files.items()]), PLAN)


def in_zip(files, folder=""):
    return loose({"ps.zip": packed(files, folder)})


def test_the_same_work_is_one_attempt_by_every_route():
    routes = loose(WORK), loose(WORK | GIVEN), in_zip(WORK), in_zip(WORK | GIVEN | CACHE, "ps/")
    assert len({each.content() for each in routes}) == 1


def test_a_copy_of_a_module_that_the_notebook_imports_changes_the_work():
    work = WORK | {"tasks.ipynb": tasks("from layers import double")}
    assert in_zip(work).content() != in_zip(work | {"layers.py": work[STUB.path]}).content()


@pytest.mark.parametrize("route", [loose, in_zip])
def test_a_zip_of_data_reaches_the_notebook_and_a_changed_one_is_new_work(route):
    first, second = (WORK | {"data.zip": packed({"x.csv": data})} for data in ("4", "5"))
    assert File("data.zip", second["data.zip"]) in route(second).job.files
    assert route(first).content() != route(second).content()


@pytest.mark.parametrize("route", [loose, in_zip])
def test_the_notebook_with_the_right_name_wins_over_an_old_copy(route):
    [work] = route(WORK | {"tasks_old.ipynb": tasks("v = 4")}).job.works
    assert work.entries[0].source == "from own import v"


def test_a_backup_in_a_folder_does_not_part_the_notebook_from_its_files():
    found = in_zip(WORK | {"versions/tasks.ipynb": WORK["tasks.ipynb"]})
    assert File("own.py", WORK["own.py"]) in found.job.files


def test_the_download_is_untouched_as_loose_files_and_after_it_was_run():
    release = {"tasks.ipynb": tasks("v = None"), STUB.path: STUB.content} | GIVEN
    assert loose(release).is_untouched(PLAN) and in_zip(release | CACHE).is_untouched(PLAN)


@pytest.mark.parametrize("folder", ["", "net/", "ps/net/"])
def test_a_helper_that_is_zipped_with_a_module_lies_beside_it(folder):
    net = packed({"layers.py": WORK[STUB.path], "fast.py": b"K = 2"}, folder)
    found = loose({"tasks.ipynb": WORK["tasks.ipynb"], "net.zip": net})
    assert File("net/fast.py", b"K = 2") in found.job.files


def test_a_loose_notebook_gets_the_files_of_the_zip_with_its_modules_but_loose_ones_win():
    files = {"tasks.ipynb": tasks("v = 5"), "ps.zip": packed(WORK | {"x.csv": b"old"}, "ps/")}
    found = loose(files | {"x.csv": b"new"})
    assert {File("own.py", WORK["own.py"]), File("x.csv", b"new")} <= set(found.job.files)
    assert found.job.works[0].entries[0].source == "v = 5"


def test_a_loose_file_that_students_may_change_goes_back_into_its_folder():
    plan = replace(PLAN, editable=(STUB.path, "net/given.py"))
    files = WORK | {"given.py": b"OFFSET = 1"}

    def graded(files):
        job = prepare(Contents([File(p.rpartition("/")[2], b) for p, b in files.items()]), plan).job
        return {file.path: file.content for file in plan.files_with(job.files)}["net/given.py"]

    assert graded(files) == b"OFFSET = 1"
    assert graded({"ps.zip": packed(files)}) == GIVEN["net/given.py"]  # a zip keeps its folders


def test_nothing_is_said_of_the_zip_that_a_desk_makes():
    found = in_zip(WORK)
    assert not found.notes and not found.job.works[0].notes
