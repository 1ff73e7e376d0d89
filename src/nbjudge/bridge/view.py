"""nbgrader's rows have room for one attempt. They show the attempt that counts, or one that may
count once a grader has marked it.

We remember what we wrote there, so that whatever differs is known to come from the formgrader.
"""

from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct
from msgspec.structs import asdict, replace
from nbgrader.api import new_uuid

from nbjudge.bridge.rows import CommentRow, GradeRow, NotebookRow, Rows, SubmissionRow
from nbjudge.gradebook.flags import BY_GRADER
from nbjudge.model.assignment import Assignment, Cell, Role
from nbjudge.model.marks import Standing
from nbjudge.model.records import CellKey, Decision, Digests, Records, Review

FORMGRADER = "the formgrader"  # which does not say who used it


class Entered(Struct, frozen=True, array_like=True):
    """What a person can enter in one cell's rows."""

    points: float | None = None
    extra: float | None = None
    comment: str = ""
    unconfirmed: bool = False


class View(Struct, frozen=True, omit_defaults=True):
    place: int = 0  # of the attempt that the rows and autograded/ show; 0 if that is not known
    answers: Digests = {}  # that attempt's
    entered: dict[str, Entered] = {}  # by the ids of a cell's rows, where anything is
    flags: dict[str, tuple[str, ...]] = {}  # the reasons' texts, by flagged notebook
    extension: float | None = None  # in seconds
    counted: int = 0  # the place of the attempt that counted then
    signature: str = ""  # of submitted/; see Arrivals


def _cells(assignment: Assignment) -> Iterator[tuple[CellKey, Cell]]:
    return (((nb.name, c.name), c) for nb in assignment.notebooks for c in nb.cells if c.task)


def _entered(rows: Rows, key: CellKey) -> tuple[str, Entered]:
    grade, comment = rows.grades.get(key, GradeRow()), rows.comments.get(key, CommentRow())
    is_unconfirmed = grade.manual_score is not None and grade.needs_manual_grade
    text = comment.manual_comment or ""
    return grade.id + comment.id, Entered(
        grade.manual_score, grade.extra_credit, text, is_unconfirmed
    )


def decided_there(
    rows: Rows, view: View, records: Records, assignment: Assignment, now: datetime
) -> Iterator[Decision | Review]:
    """What graders have changed in the formgrader since we wrote the rows."""
    if not rows.submission:
        return
    for key, cell in _cells(assignment):
        id, entered = _entered(rows, key)
        if entered != view.entered.get(id, Entered()):
            answer = view.answers.get(key[0], {}).get(cell.task)
            earlier = (d for d in reversed(records.decisions) if isinstance(d, Decision))
            same = (d for d in earlier if (d.notebook, d.cell, d.answer) == (*key, answer))
            marking = next((decision.marking for decision in same), None)
            decision = Decision(*key, answer, view.place, grader=FORMGRADER, time=now)
            yield replace(decision, marking=marking, **asdict(entered))
    run = records.runs.get(view.place)
    for name, row in rows.notebooks.items():
        if row.flagged != (name in view.flags):
            cleared = tuple(text for text in view.flags.get(name, ()) if text != BY_GRADER.text)
            engine = run.engine if run else ""
            yield Review(name, row.flagged, view.place, cleared, engine, FORMGRADER, now)


def showing(
    rows: Rows, view: View, shown: Standing, answers: Digests, assignment: Assignment
) -> Rows:
    """The rows for this attempt. A row whose answer has changed gets a new id, so that a page of
    the formgrader that still shows the old answer cannot save a mark for the new one."""
    marks = {(mark.notebook, mark.cell): mark for mark in shown.marks}
    grades, comments = dict(rows.grades), dict(rows.comments)
    for key, cell in _cells(assignment):
        before, answer = (each.get(key[0], {}).get(cell.task) for each in (view.answers, answers))
        is_other = view.place not in (0, shown.place) and (answer is None or before != answer)
        decision = shown.decisions.get(key) or Decision(*key, answer)
        if mark := marks.get(key):
            id = "" if is_other else grades.get(key, GradeRow()).id
            values = mark.auto, decision.points, decision.extra, mark.needs_manual
            grades[key] = GradeRow(id or new_uuid(), *values)
        if cell.role in (Role.ANSWER, Role.TASK):
            old = comments.get(key, CommentRow())
            said = ("No response." if answer == "" else None) if answers else old.auto_comment
            id = "" if is_other else old.id
            comments[key] = CommentRow(id or new_uuid(), said, decision.comment or None)
    notebooks = {
        name: NotebookRow(
            rows.notebooks.get(name, NotebookRow()).id,
            name in shown.raised,
            shown.penalties.get(name),
        )
        for name in (notebook.name for notebook in assignment.notebooks)
    }
    submission = rows.submission or SubmissionRow()
    return Rows(submission, rows.notebooks | notebooks, grades, comments)


def remembered(view: View, rows: Rows, assignment: Assignment) -> View:
    """With what these rows hold of graders' entries and of an extension."""
    entered = dict(_entered(rows, key) for key, _ in _cells(assignment))
    extension = rows.submission.extension if rows.submission else None
    flagged = (name for name, row in rows.notebooks.items() if row.flagged)
    return replace(
        view,
        entered={id: each for id, each in entered.items() if each != Entered()},
        flags={name: view.flags.get(name, ()) for name in flagged},
        extension=extension.total_seconds() if extension else None,
    )
