"""A made-up course that a released version stored opens with the same marks.

`format-1.zip` was written by db95cf6. It holds manual marks, a comment, an extension, a roster and
two attempts. `format-2.zip` was written by 6af8db7. It adds attempts made on the server, links,
teams, a rubric and released marks. `exported/` has the marks as each version gave them.
"""

import html
import json
import re
import sqlite3
import zipfile
from contextlib import closing
from pathlib import Path

import pytest
from courses import Course, run
from processes import wait_for
from servers import Server, exported, links_in
from warm import standings, warm_workers  # noqa: F401

from nbjudge.intake import folders
from nbjudge.model.notes import Kind

ASSIGNMENTS = [(1, "ps"), (1, "conv"), (2, "doubling"), (2, "lab")]
RAISED = "egor", "lab"  # under format 2, his second late attempt lowered the mark of his first
# The real command, which dies without warning just before its nth step on the disk or commit.
KILLED = """import os, sys, itertools, pathlib, sqlalchemy
sys.argv[0], sys.modules["rfc3987_syntax"], steps = "nbjudge", None, itertools.count(1)
def dying(real):
    return lambda *given: os._exit(9) if next(steps) == {} else real(*given)
pathlib.Path.rename = dying(pathlib.Path.rename)
sqlalchemy.Connection.commit = dying(sqlalchemy.Connection.commit)
from nbjudge import cli
cli.main()"""


@pytest.fixture
def stored(tmp_path, monkeypatch):
    monkeypatch.setattr(folders, "CLOCK_STEP_NS", 0)  # its files are old, as in a real course

    def unpack(format, assignment):
        with zipfile.ZipFile(Path(__file__).with_name(f"format-{format}.zip")) as archive:
            archive.extractall(tmp_path)
        return Course(tmp_path, assignment)

    return unpack


def is_as_exported(course, *name, but=None):
    then = json.loads((course.root / f"exported/{''.join(name) or 'term'}.json").read_bytes())
    course.nbjudge("export", *name, "-o", "now.json", expect=None)
    now = json.loads((course.root / "now.json").read_bytes())
    for row, old in zip(now, then, strict=True):
        if (old["student"], *name) == but:
            assert row["score"] > old["score"]
        else:
            assert {key: row[key] for key in old} == old
    return True


@pytest.mark.parametrize(("format", "assignment"), ASSIGNMENTS)
def test_it_keeps_its_marks_before_and_after_a_regrade(stored, tmp_path, format, assignment):
    course = stored(format, assignment)
    database = (tmp_path / "gradebook.db").read_bytes()
    assert is_as_exported(course, assignment)
    assert (tmp_path / "gradebook.db").read_bytes() == database
    assert " 0 unchanged" in course.grade(expect=None).stdout  # the engine is another
    assert is_as_exported(course, assignment, but=RAISED)
    assert not course.query("SELECT * FROM nbjudge_result WHERE assignment = ?", assignment)
    [backup] = tmp_path.glob("gradebook.db.*.backup")
    with closing(sqlite3.connect(backup)) as copy:
        assert copy.execute("SELECT * FROM nbjudge_format").fetchall() == [(format,)]


def test_a_migration_that_is_killed_at_any_step_loses_nothing(stored, tmp_path):
    course = stored(2, "lab")
    for step in (1, 2, 3, 2):  # each run goes on from what the last has left
        command = (
            "python",
            "-c",
            KILLED.format(step),
            "extend",
            "lab",
            "egor",
            "ann",
            "--attempts=1",
        )
        run(tmp_path, *command, expect=None)
        assert is_as_exported(course, "lab")
    assert is_as_exported(course)
    course.grade(expect=None)
    assert is_as_exported(course, "lab", but=RAISED)
    assert [len(standings(course)[id].history) for id in ("ann", "egor")] == [1, 2]
    assert not list(tmp_path.glob("attempts/*/lab/.graded"))


def test_old_links_show_the_same_marks_and_the_rubric_still_applies(stored, tmp_path):
    course = stored(2, "doubling")
    course.links = links_in(tmp_path / "links.csv")
    then = json.loads((tmp_path / "exported/students.json").read_bytes())
    grader = (tmp_path / "exported/grader.txt").read_text()
    with Server(course) as server:
        wait_for(
            lambda: len(course.results()) == 6 and "needs" in exported(course)["fay"]["status"]
        )
        for student, old in then.items():
            now = server.get(course.links[student], Accept="application/json").json["doubling"]
            told = ("status", "score", "tasks", "attempt")
            assert [now[key] for key in told] == [old[key] for key in told], student
        assert "Well put." in server.get(server.address("ann", "/2")).text
        place = f"{grader}/doubling/mark?notebook=tasks&cell=why"
        action = re.search(r'id="marking" method="post" action="(.*?)"', server.get(place).text)[1]
        items = {"text-0": "Names it", "points-0": 1, "text-1": "Too short", "points-1": 0.5}
        server.post(html.unescape(action), {"action": "edit", "version": 2, **items})
    assert [exported(course)[id]["score"] for id in ("ann", "boris")] == [5, 4.5]


def test_format_1_tells_our_faults_from_unreadable_work_and_sees_changed_work(stored):
    course = stored(1, "ps")
    assert standings(course)["gleb"].unreadable
    text = "Grading failed through no fault of the student: {reason}"
    fault = json.dumps({"problem": {"text": text, "values": {"reason": "a hidden test"}}})
    course.query("UPDATE nbjudge_result SET result = ? WHERE student = 'gleb'", fault)
    course.submit("boris", "new", "notes.txt")
    found = standings(course)
    assert found["gleb"].result.problem.kind is Kind.FAULT
    assert (found["boris"].waiting, found["vera"].waiting) == (True, False)


def test_a_flag_cleared_under_format_1_stays_cleared(stored):
    course = stored(1, "ps")
    [(result,)] = course.query("SELECT result FROM nbjudge_result WHERE student = 'boris'")
    flagged = json.loads(result) | {"notes": [{"text": "Two answers.", "flag": True}]}
    course.query(
        "UPDATE nbjudge_result SET result = ? WHERE student = 'boris'", json.dumps(flagged)
    )
    assert "Two answers." in map(str, standings(course)["boris"].notes)
    assert not standings(course)["boris"].flagged
    course.query("UPDATE submitted_notebook SET flagged = 1")
    assert [str(flag) for flag in standings(course)["boris"].flags] == ["Two answers."]


def test_a_mark_must_be_confirmed_if_the_regrade_finds_another_answer_in_the_same_files(stored):
    course = stored(2, "doubling")
    course.query(  # as if format 2 had taken her written answer from another notebook
        "UPDATE nbjudge_result SET result = replace(result, ?1, ?2),"
        " answers = replace(answers, ?1, ?2) WHERE student = 'ann'",
        "dc1586d384398f1a",
        "0123456789abcdef",
    )
    assert exported(course)["ann"]["status"] == "graded"
    course.grade(expect=1)
    ann = exported(course)["ann"]
    assert (ann["status"], ann["score"]) == ("needs manual marks", 6)
    assert (ann["notes"], "Well put." in ann["comments"]) == ("To be marked by hand: why.", True)
    assert exported(course)["boris"]["status"] == "graded"


def test_forget_names_the_backup_that_still_holds_the_student(stored, tmp_path):
    told = stored(2, "lab").nbjudge("forget", "egor", "--yes").text
    [backup] = tmp_path.glob("gradebook.db.*.backup")
    assert backup.name in told
