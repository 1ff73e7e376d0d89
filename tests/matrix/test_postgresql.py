"""A term with the gradebook on a real PostgreSQL server. The students are made up."""

import json
import uuid
import zipfile
from concurrent.futures import ThreadPoolExecutor

import pytest
import sqlalchemy as sql
import warm
from courses import GRADES, ROOT, Course, notebook, write
from nbgrader.api import Gradebook
from problem_set import ANSWER, EVEN, EXACT, SOURCE
from processes import wait_for
from servers import exported
from term import PDF, Term, release_marks
from warm import warm_workers  # noqa: F401

from nbjudge.course import writing
from nbjudge.gradebook.schema import NBGRADER, OURS

TEAMS = {"ann": "Red", "boris": "Red", "Вера": ""}


def connect(url, **options):
    return sql.create_engine(url, poolclass=sql.NullPool, **options).connect()


@pytest.fixture
def url(postgresql):
    name = f"course_{uuid.uuid4().hex}"
    with connect(postgresql.format("postgres"), isolation_level="AUTOCOMMIT") as connection:
        connection.exec_driver_sql(f"CREATE DATABASE {name}")
    return postgresql.format(name)


@pytest.fixture
def course(tmp_path, url):
    settings = f"c.CourseDirectory.db_url = {url!r}\nc.NbJudge.teams = True"
    return Term(tmp_path, settings).start(TEAMS)


@pytest.fixture
def graded(course):
    warm.hand_in(course, "ann", course.work(6, "An essay."), course.now)
    course.grade(expect=1)
    return course


def mark_in_the_formgrader(url, student, points):
    """As its handler does."""
    with Gradebook(url) as gradebook:
        grade = gradebook.find_grade("essay", "tasks", "ps", student)
        grade.manual_score, grade.needs_manual_grade = points, False
        gradebook.db.commit()


def scores(course):
    return [row["score"] for row in exported(course).values()]


def test_a_terms_steps_on_the_server_and_in_the_commands(course, url, tmp_path):
    course.configure("c.NbJudge.close = '2027-03-02 18:00'\nc.NbJudge.weight = 1")
    with course.serve() as server:
        assert server.hand_in("ann", course.work(4, "An essay.")).json["score"] == 2
        assert server.hand_in("boris", PDF).status == 422
        mark_in_the_formgrader(url, "ann", 3)
        course.set_clock(hours=1)
        assert server.hand_in("boris", course.work(6, "An essay.")).json["score"] == 5.4
        release_marks(server)
        assert server.marks("ann").json["counted_score"] == 8.1
        course.set_clock(hours=25)
        assert server.upload("Вера", course.work(6)).status == 403
        course.nbjudge("extend", "ps", "Вера", "--days", 2, "--attempts", 1)
        assert server.hand_in("Вера", course.work(4)).json["attempts_left"] == 5
        warm.decide(course, "Вера", "x_exact", points=1)
        pages = ("", "/ps", "/ps/student?id=ann", "/ps/feedback?id=ann")
        assert {server.get(server.instructor + page).status for page in pages} == {200}
    write(tmp_path / "mail/gleb.ipynb", course.work(6))
    course.grade(tmp_path / "mail", expect=1)
    assert scores(course) == [8.1, 8.1, 6, 3]
    for command in (["feedback", "ps"], ["report", "ps"], ["excuse", "ps", "gleb"]):
        assert course.nbjudge(*command, expect=None).returncode in (0, 1)
    course.nbjudge("forget", "ann", "--yes")
    course.nbjudge("export", "-o", "term.json", expect=None)
    rows = json.loads((tmp_path / "term.json").read_bytes())
    assert [row["total"] for row in rows] == [81, None, 30]
    assert not (tmp_path / "gradebook.db").exists()


def test_a_formgraders_mark_that_is_saved_during_a_regrade_is_kept(graded, url, monkeypatch):
    """It comes between our reading of the rows and our writing of them."""
    mark_in_the_formgrader(url, "ann", 1)
    graded.configure("c.Execute.timeout = 29")
    save_rows, saving = writing.save_rows, []

    def is_waiting():
        with connect(url) as connection:
            return connection.scalar(sql.text("SELECT count(*) FROM pg_locks WHERE NOT granted"))

    def with_a_mark_in_between(connection, assignment, changes):
        if not saving and any(old != new for _, old, new in changes):
            saving.append(formgrader.submit(mark_in_the_formgrader, url, "ann", 3))
            wait_for(lambda: saving[0].done() or is_waiting())
        save_rows(connection, assignment, changes)

    with connect(url) as connection:  # so that the regrade has to write this very row
        connection.execute(sql.text("UPDATE grade SET auto_score = 0.5"))
        connection.commit()
    monkeypatch.setattr(writing, "save_rows", with_a_mark_in_between)
    with ThreadPoolExecutor(1) as formgrader:
        graded.grade()
        saving[0].result()
    assert scores(graded) == [9, 9, None]


def test_an_upload_is_stored_while_the_tables_are_locked(course, url):
    with course.serve("students.HURRY = 0.2") as server:
        assert server.get(course.links["ann"]).status == 200
        with connect(url) as connection:
            connection.exec_driver_sql(f"LOCK TABLE {', '.join(OURS.tables)}")
            assert server.upload("ann", course.work(6)).status == 202
        assert server.marks("boris").json["score"] == 6


def test_a_release_is_undone_by_releasing_the_old_source_again(graded, url):
    mark_in_the_formgrader(url, "ann", 3)
    graded.author(notebook(ANSWER, EVEN, EXACT))
    graded.nbjudge("release", "ps", "--yes")
    graded.grade()
    assert scores(graded) == [6, 6, None]
    graded.author(SOURCE)
    graded.nbjudge("release", "ps")
    graded.grade()
    assert scores(graded) == [9, 9, None]
    with connect(url) as connection:
        query = f"SELECT g.manual_score {GRADES} WHERE c.name = 'essay'"
        assert connection.scalars(sql.text(query)).all() == [3]


def move_into(url, path):
    """Makes the tables that an SQLite gradebook has, with its rows."""
    with connect(f"sqlite:///{path}") as source, connect(url) as target:
        made = sql.inspect(source).get_table_names()
        for metadata in (NBGRADER["student"].metadata, OURS):
            tables = [table for table in metadata.sorted_tables if table.name in made]
            metadata.create_all(target, tables)
            for table in tables:
                if rows := source.execute(table.select()).mappings().all():
                    target.execute(table.insert(), rows)
        target.commit()
    path.unlink()


@pytest.mark.parametrize(("format", "assignment"), [(1, "ps"), (2, "doubling"), (2, "lab")])
def test_an_earlier_format_is_backed_up_and_keeps_its_marks(url, tmp_path, format, assignment):
    with zipfile.ZipFile(ROOT / f"tests/gradebook/format-{format}.zip") as archive:
        archive.extractall(tmp_path)
    move_into(url, tmp_path / "gradebook.db")
    course = Course(tmp_path, assignment, f"c.CourseDirectory.db_url = {url!r}")
    then = json.loads((tmp_path / f"exported/{assignment}.json").read_bytes())
    before = {row["student"]: row["score"] for row in then}
    assert {id: row["score"] for id, row in exported(course).items()} == before
    course.grade(expect=None)
    moved = {id for id, row in exported(course).items() if row["score"] != before[id]}
    assert moved == ({"egor"} if assignment == "lab" else set())  # as on SQLite
    [backup] = tmp_path.glob("gradebook.db.*.backup")
    assert json.loads(backup.read_bytes())["nbjudge_format"] == [{"version": format}]
