"""Opens the gradebook, for reading or for one transaction, and locks the course."""

import contextlib
import functools
import os
import socket
import sys
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any

import filelock
import msgspec
import nbgrader
import sqlalchemy as sql
from nbgrader import api

from nbjudge.disk import write_atomically
from nbjudge.errors import CannotRun
from nbjudge.gradebook import teams
from nbjudge.gradebook.schema import FORMAT, NBGRADER, OURS, SUBMISSION, VERSION
from nbjudge.settings import Course

BACKUP = "gradebook.db.{}.backup"  # with its time
BUSY_SECONDS = 60
WRITERS_LOCK = 0x6E626A75  # any number that other programs on the database do not use
IN_MEMORY = ("sqlite://", None)


@contextlib.contextmanager
def transaction(course: Course) -> Iterator[sql.Connection]:
    """All or nothing, and one writer at a time. The gradebook is made if there is none."""
    if not _exists(course):
        _refuse_if_lost(course)
    with _connected(course.coursedir.db_url, course.database_file) as connection:
        # Otherwise a mark that is saved between our read and our write would be lost.
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN IMMEDIATE")
        elif connection.dialect.name == "postgresql":
            connection.execute(sql.select(sql.func.pg_advisory_xact_lock(WRITERS_LOCK)))
        tables = _checked_tables(connection, course)
        if not tables:
            _create_nbgrader_tables(connection)
        locked_version = sql.select(VERSION.c.version).with_for_update()
        version = connection.scalar(locked_version) if VERSION.name in tables else None
        if version and version < FORMAT:
            back_up(connection, course)
        if not tables.issuperset(OURS.tables):
            OURS.create_all(connection)
        if version != FORMAT:
            teams.keep_guesses(connection)
            connection.execute(VERSION.delete())
            connection.execute(VERSION.insert().values(version=FORMAT))
        yield connection
        connection.commit()


@contextlib.contextmanager
def reading(course: Course) -> Iterator[sql.Connection]:
    """Sees one state of the gradebook, and never writes. A table that it lacks reads as empty."""
    where = (course.coursedir.db_url, course.database_file) if _exists(course) else IN_MEMORY
    with _connected(*where) as connection:
        if connection.dialect.name == "sqlite":
            connection.exec_driver_sql("BEGIN")
        else:
            connection.execution_options(isolation_level="REPEATABLE READ")
        tables = _checked_tables(connection, course)
        wanted = OURS.tables if tables else {**NBGRADER, **OURS.tables}
        for name in wanted.keys() - tables:
            columns = (sql.Column(column.name, column.type) for column in wanted[name].c)
            sql.Table(name, sql.MetaData(), *columns, prefixes=["TEMPORARY"]).create(connection)
        yield connection


@contextlib.contextmanager
def _connected(url: str, file: Path | None) -> Iterator[sql.Connection]:
    try:
        with _engine(url, file).connect() as connection:
            yield connection
    except sql.exc.DBAPIError as error:
        advice = " Run `nbgrader db upgrade`." if "no such" in str(error.orig) else ""
        cause = " ".join(str(error.orig).split()).rstrip(".")
        raise CannotRun(
            f"The gradebook cannot be used: {cause}. It is as it was before this step.{advice}"
        ) from error


@functools.lru_cache(maxsize=8)  # an engine keeps its compiled statements
def _engine(url: str, file: Path | None) -> sql.Engine:
    options = {"timeout": BUSY_SECONDS, "isolation_level": None} if url.startswith("sqlite") else {}
    try:
        if file and os.name == "posix":  # on Windows an open file cannot be renamed
            return _keeping(sql.create_engine(url, connect_args=options, max_overflow=-1), file)
        return sql.create_engine(url, connect_args=options, poolclass=sql.NullPool)
    except ImportError as error:
        raise CannotRun(
            f"c.CourseDirectory.db_url needs the database driver {error.name or error}, which is "
            "not installed. Install it where nbjudge is."
        ) from None
    except sql.exc.ArgumentError as error:
        raise CannotRun(f"c.CourseDirectory.db_url cannot be used: {error}.") from None


def _keeping(engine: sql.Engine, file: Path) -> sql.Engine:
    """SQLite parses all its tables for each new connection, so the engine keeps them: in this
    process only, and until someone puts a backup in the file's place."""

    @sql.event.listens_for(engine, "checkout")
    def check(connection: object, record: Any, proxy: object) -> None:
        now = (os.getpid(), file.stat().st_ino if file.exists() else None)
        if record.info.setdefault("opened", now) != now:
            raise sql.exc.DisconnectionError

    return engine


def _exists(course: Course) -> bool:
    return course.database_file is None or course.database_file.exists()


def _checked_tables(connection: sql.Connection, course: Course) -> set[str]:
    tables = set(sql.inspect(connection).get_table_names())
    if VERSION.name in tables:
        if (connection.scalar(sql.select(VERSION.c.version)) or 0) > FORMAT:
            raise CannotRun("The gradebook was written by a newer nbjudge. Upgrade this one.")
    elif not (SUBMISSION.name in tables and connection.scalar(sql.select(SUBMISSION.c.id))):
        _refuse_if_lost(course)  # any command of nbgrader's puts an empty one in its place
    return tables


def _refuse_if_lost(course: Course) -> None:
    """A new gradebook would give marks that look final, without what graders had entered."""
    layout = course.layout
    graded = (layout.students(layout.autograded, name) for name in course.assignments())
    if any(graded):
        raise CannotRun(
            f"The gradebook ({course.database_file or 'c.CourseDirectory.db_url'}) is missing or "
            f"empty, but {layout.autograded}/ holds graded work. Put the gradebook back. To start "
            f"again, without its manual marks, comments and extensions, move {layout.autograded}/ "
            "away."
        )


def _create_nbgrader_tables(connection: sql.Connection) -> None:
    """nbgrader's Gradebook() does this by running `alembic`, which need not be on PATH."""
    from alembic.migration import MigrationContext
    from alembic.script import ScriptDirectory

    api.Base.metadata.create_all(connection)
    scripts = ScriptDirectory(Path(nbgrader.__file__).parent / "alembic")
    MigrationContext.configure(connection).stamp(scripts, "head")


def back_up(connection: sql.Connection, course: Course) -> Path:
    """A copy of an SQLite gradebook; any other kind is dumped as JSON."""
    path = course.layout.root / BACKUP.format(f"{datetime.now():%Y%m%d-%H%M%S}")
    if connection.dialect.name == "sqlite":
        content = connection.connection.driver_connection.serialize()  # type: ignore[union-attr]
    else:
        made = sql.inspect(connection).get_table_names()
        tables = (t for name, t in {**NBGRADER, **OURS.tables}.items() if name in made)
        rows = {t.name: [row._asdict() for row in connection.execute(t.select())] for t in tables}
        content = msgspec.json.encode(rows)
    write_atomically(path, content, 0o600)
    return path


def backups(course: Course) -> list[Path]:
    return sorted(course.layout.root.glob(BACKUP.format("*")))


@contextlib.contextmanager
def locked(course: Course, wait: float = 0) -> Iterator[None]:
    """One command at a time changes a course. The system frees the lock when its holder dies."""
    lock = filelock.FileLock(course.layout.root / ".nbjudge.lock")
    sign = course.layout.root / ".nbjudge.lock.holder"
    try:
        lock.acquire(timeout=wait)
    except filelock.Timeout:
        holder = "another process"
        with contextlib.suppress(OSError):
            holder = sign.read_text("utf-8") or holder
        raise CannotRun(f"The course is locked by {holder}. Try again when it ends.") from None
    try:
        command = " ".join([Path(sys.argv[0]).name, *sys.argv[1:]])
        where = f"process {os.getpid()} on {socket.gethostname()}"
        sign.write_text(
            f"`{command}` ({where}, since {datetime.now():%H:%M:%S})", "utf-8", "replace"
        )
        yield
    finally:
        sign.unlink(missing_ok=True)
        lock.release()
