"""One submission's files: reading them, storing an upload, and removing a student's."""

import io
import struct
import tracemalloc
import zipfile
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import pytest
import sqlalchemy as sql
from courses import write
from lms_files import PLAN
from msgspec.structs import replace

from nbjudge.course import removal
from nbjudge.gradebook.database import transaction
from nbjudge.gradebook.schema import OURS
from nbjudge.intake import folders
from nbjudge.model.assignment import MB, File, Limits
from nbjudge.model.work import Contents
from nbjudge.submission import files

NOON = datetime(2027, 3, 1, 12)


def packed(entries, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return content.getvalue()


def unzip(content, **limits):
    return files.unzip(Contents([File("a.zip", content)]), Limits(**limits))


@pytest.mark.parametrize("method", [zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA, zipfile.ZIP_DEFLATED])
def test_a_false_size_in_a_students_zip_costs_no_memory(method):
    honest = packed({"tasks.ipynb": bytes(8 * MB)}, method)
    lying = honest.replace(struct.pack("<I", 8 * MB), struct.pack("<I", 100))
    tracemalloc.start()
    try:
        inside = unzip(lying, notebook_mb=1, scratch_mb=1)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < MB and not inside.files
    assert [(n.values["file"], n.flag) for n in inside.notes] == [("a.zip/tasks.ipynb", True)]


def test_a_students_zip_has_the_limits_of_a_download():
    entries = {"../out.py": "", "big.bin": bytes(2 * MB), "__MACOSX/x": "", "ok.py": "ok"}
    inside = unzip(packed({"in.zip": (inner := packed(entries))}), scratch_mb=1)
    assert inside.files == [File("a.zip/in.zip", inner), File("a.zip/in.zip/ok.py", b"ok")]
    assert [n.values["file"][13:] for n in inside.notes] == ["../out.py", "big.bin"]
    assert "more than 3 files" in str(unzip(packed(entries), archive_entries=3).notes[0])


@pytest.mark.parametrize(
    ("theirs", "editable", "flagged"),
    [("x = 2\n", (), True), ("x = 1\n", (), False), ("x = 1\r\n", (), False)]
    + [("x = 2\n", ("work.py",), False)],
)
def test_a_file_that_the_courses_replaces_is_flagged_if_it_differs(
    tmp_path, theirs, editable, flagged
):
    plan = replace(PLAN, files=(File("work.py", b"x = 1\n"),), editable=editable)
    write(tmp_path / "work.py", theirs)
    notes = files.replaced(files.collect(tmp_path, plan, ()).files, plan)
    assert [(n.values["file"], n.flag) for n in notes] == [("work.py", True)] * flagged


def test_uploads_at_once_each_become_an_attempt(desk):
    def store(number):
        time = NOON + timedelta(seconds=number)
        folders.receive(desk.course.layout, "conv", "a [1]", {"t.ipynb": b"%d" % number}, time)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(store, reversed(range(6))))
    desk.settle()
    kept = {name: text for name, text in desk.files("attempts").items() if "ipynb" in name}
    assert kept == {f"a [1]/conv/{n + 1}/t.ipynb": str(n) for n in range(6)}


def test_an_upload_stays_in_its_folder_and_sets_no_time(desk):
    upload = {"../../x.py": b"", "/abs.py": b"", "timestamp.txt": b"2020-01-01 00:00:00 UTC"}
    folders.receive(desk.course.layout, "conv", "ann", upload, NOON)
    desk.settle()
    names = ["_/_/x.py", "abs.py", "timestamp.txt", "uploaded-timestamp.txt"]
    assert sorted(desk.files()) == sorted(f"ann/conv/{name}" for name in names)
    assert desk.time("ann") == NOON


@pytest.mark.parametrize("survived", range(3))
def test_an_interrupted_upload_loses_neither_attempt(desk, killed_after, survived):
    for number, text in enumerate([b"old", b"new"]):
        time = NOON + timedelta(seconds=number)
        folders.receive(desk.course.layout, "conv", "ann", {"t": text}, time)
    with killed_after(survived):
        desk.settle()
    desk.settle()
    assert [desk.files("attempts")[f"ann/conv/{n}/t"] for n in (1, 2)] == ["old", "new"]
    assert desk.files()["ann/conv/t"] == "new"


def test_forget_empties_every_table_that_has_students(desk):
    desk.take({"a[b].ipynb": "", "ab.ipynb": ""})
    desk.take({"a[b].ipynb": "again"})
    removal.everyone(desk.course)  # which loads every module that has a table
    samples = {str: "", datetime: NOON, bytes: b""}
    tables = [table for table in OURS.tables.values() if "student" in table.c]
    with transaction(desk.course) as connection:
        for table in tables:
            row = {c.name: samples.get(c.type.python_type, 1) for c in table.c}
            connection.execute(table.insert().values(row | {"student": "a[b]"}))
    removal.forget(desk.course, ["a[b]"])
    assert removal.everyone(desk.course) == {"ab"}
    with transaction(desk.course) as connection:
        left = {id for table in tables for id in connection.scalars(sql.select(table.c.student))}
    assert left == {"ab"} and len(tables) > 6
    assert [*desk.files("attempts"), *desk.files()] == [
        "ab/conv/1/tasks.ipynb",
        "ab/conv/tasks.ipynb",
    ]


@pytest.mark.parametrize("size", [10, 2 * MB])
def test_a_changed_copy_of_a_course_file_is_flagged_though_its_size_is_equal(tmp_path, size):
    plan = replace(PLAN, files=(File("data.bin", b"a" * size),))
    write(tmp_path / "data.bin", b"a" * size)
    assert not files.collect(tmp_path, plan, ()).files
    write(tmp_path / "data.bin", b"a" * (size - 1) + b"b")
    [flag] = files.replaced(files.collect(tmp_path, plan, ()).files, plan)
    assert flag.values == {"file": "data.bin"}
