"""nbgrader's rows about one owner's work. They are read in one go, and only changes are written."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import Any

import sqlalchemy as sql
from msgspec import Struct
from msgspec.structs import asdict
from nbgrader.api import new_uuid

from nbjudge.gradebook import cells
from nbjudge.gradebook.schema import (
    COMMENT,
    GRADE,
    STUDENT,
    SUBMISSION,
    SUBMITTED,
    insert,
    update,
)
from nbjudge.model.records import CellKey


# The next four are rows of nbgrader's, with its names for the columns. A new row has no id.
class SubmissionRow(Struct, frozen=True, gc=False):
    id: str = ""
    timestamp: datetime | None = None  # of the last attempt, which is what the formgrader expects
    extension: timedelta | None = None


class NotebookRow(Struct, frozen=True, gc=False):
    id: str = ""
    flagged: bool = False
    late_submission_penalty: float | None = None


class GradeRow(Struct, frozen=True, gc=False):
    id: str = ""
    auto_score: float | None = None
    manual_score: float | None = None
    extra_credit: float | None = None
    needs_manual_grade: bool = True


class CommentRow(Struct, frozen=True, gc=False):
    id: str = ""
    auto_comment: str | None = None
    manual_comment: str | None = None


class Rows(Struct, frozen=True):
    submission: SubmissionRow | None = None  # without one, nbgrader shows no score
    notebooks: dict[str, NotebookRow] = {}
    grades: dict[CellKey, GradeRow] = {}
    comments: dict[CellKey, CommentRow] = {}

    @property
    def has_entries(self) -> bool:
        marked = any(g.manual_score is not None or g.extra_credit for g in self.grades.values())
        return marked or any(comment.manual_comment for comment in self.comments.values())


def load_rows(
    connection: sql.Connection, assignment: str, students: Collection[str] | None, lock: bool
) -> dict[str, Rows]:
    """Of the given students, or of everyone, who have any. With `lock`, the formgrader's next save
    waits until the transaction has ended, so that we do not write over it."""
    theirs = SUBMISSION.c.assignment_id == cells.assignment_id(connection, assignment)
    if students is not None:
        theirs &= SUBMISSION.c.student_id.in_(students)
    notebooks = {id: name for name, id in cells.notebook_ids(connection, assignment).items()}
    names = {row.id: (row.notebook, row.name) for row in cells.cell_rows(connection, assignment)}

    def rows(table: sql.Table, kind: type[Struct], *keys: str, where: Any) -> Sequence[Any]:
        columns = (table.c[name] for name in (*keys, *kind.__struct_fields__))
        query = sql.select(*columns).where(where)
        return connection.execute(query.with_for_update() if lock else query).all()

    submissions, owners = {}, {}
    for student, *values in rows(SUBMISSION, SubmissionRow, "student_id", where=theirs):
        submissions[student], owners[values[0]] = SubmissionRow(*values), student
    if not submissions:
        return {}

    # nbgrader indexes each of its tables only by a pair of columns, so the queries name both.
    submission_ids = sql.select(SUBMISSION.c.id).where(theirs)
    among = SUBMITTED.c.notebook_id.in_(notebooks) & SUBMITTED.c.assignment_id.in_(submission_ids)
    submitted_ids = sql.select(SUBMITTED.c.id).where(among)
    own: dict[sql.Table, dict[str, dict[Any, Any]]] = defaultdict(lambda: defaultdict(dict))
    found = rows(SUBMITTED, NotebookRow, "assignment_id", "notebook_id", where=among)
    for submission, notebook, *values in found:
        owners[values[0]] = student = owners[submission]
        own[SUBMITTED][student][notebooks[notebook]] = NotebookRow(*values)
    for table, kind in ((GRADE, GradeRow), (COMMENT, CommentRow)):
        where = table.c.cell_id.in_(names) & table.c.notebook_id.in_(submitted_ids)
        by_student = own[table]
        for notebook, cell, *values in rows(table, kind, "notebook_id", "cell_id", where=where):
            by_student[owners[notebook]][names[cell]] = kind(*values)

    return {
        student: Rows(submission, *(own[table][student] for table in (SUBMITTED, GRADE, COMMENT)))
        for student, submission in submissions.items()
    }


def save_rows(
    connection: sql.Connection, assignment: str, changes: Sequence[tuple[str, Rows, Rows]]
) -> None:
    """Each change is a student, their rows as loaded in this transaction, and as they are to be."""
    if not (changes := [(id, old, new) for id, old, new in changes if old != new]):
        return
    parent = cells.assignment_id(connection, assignment)
    notebooks = cells.notebook_ids(connection, assignment)
    cell_rows = [
        (table, row.id, (row.notebook, row.name))
        for row in cells.cell_rows(connection, assignment)
        for table in cells.tables_of(row.type)
    ]
    new: dict[sql.Table, list[dict[str, Any]]] = defaultdict(list)
    changed: dict[sql.Table, dict[str, dict[str, Any]]] = defaultdict(dict)

    def write(table: sql.Table, before: Any, row: Any, **keys: Any) -> str:
        if before is None:
            new[table].append(asdict(row) | keys | {"id": row.id or new_uuid()})
            return str(new[table][-1]["id"])
        if row != before:
            changed[table][before.id] = asdict(row) | {"id": row.id or before.id}
        return str(before.id)

    # The formgrader fails on a submission that lacks a row for any notebook or cell.
    for student, old, wanted in changes:
        keys = {"assignment_id": parent, "student_id": student}
        submission = write(SUBMISSION, old.submission, wanted.submission, **keys)
        ids = {}
        for name, id in notebooks.items():
            keys = {"assignment_id": submission, "notebook_id": id}
            notebook = wanted.notebooks.get(name, NotebookRow())
            ids[name] = write(SUBMITTED, old.notebooks.get(name), notebook, **keys)
        for table, id, key in cell_rows:
            keys = {"cell_id": id, "notebook_id": ids[key[0]]}
            if table is GRADE:
                write(table, old.grades.get(key), wanted.grades.get(key, GradeRow()), **keys)
            else:
                write(table, old.comments.get(key), wanted.comments.get(key, CommentRow()), **keys)

    add_students(connection, [row["student_id"] for row in new[SUBMISSION]])
    for table in (SUBMISSION, SUBMITTED, GRADE, COMMENT):
        insert(connection, table, new[table])
        update(connection, table, changed[table])


def add_students(connection: sql.Connection, ids: Sequence[str]) -> None:
    known = set(connection.scalars(sql.select(STUDENT.c.id).where(STUDENT.c.id.in_(ids))))
    insert(connection, STUDENT, [{"id": id} for id in ids if id not in known])
