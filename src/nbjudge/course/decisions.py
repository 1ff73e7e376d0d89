"""What a grader decides: marks, comments, flags, extensions and who is excused."""

from collections.abc import Collection
from datetime import datetime

import sqlalchemy as sql
from msgspec.structs import replace

from nbjudge.course.writing import OpenBook
from nbjudge.errors import CannotRun
from nbjudge.gradebook import calendar, flags, store
from nbjudge.gradebook.standing import answer_of
from nbjudge.gradebook.store import Grant
from nbjudge.gradebook.students import load_students
from nbjudge.model.assignment import Cell, Role
from nbjudge.model.marks import Standing
from nbjudge.model.records import Cause, CellKey, Decision, Extension, Review

COMMAND_LINE = "the command line"  # in place of a grader's name


def attempt_with(book: OpenBook, owner: str, work: str) -> Standing:
    """The attempt that a grader's page showed, whichever counts by now."""
    for each in reversed(book.standing(owner).history):
        if each.work == work and each.marks:
            return each
    raise CannotRun("That work has been replaced, or waits to be graded again. Nothing was saved.")


def enter(book: OpenBook, attempt: Standing, key: CellKey, grader: str, **values: object) -> None:
    """Changes these fields of the decision about one answer. `points=None` takes a mark back."""
    cell, owner = _cell(book, key), attempt.student.id
    if "points" in values:
        points, values["unconfirmed"] = values["points"], False
        if cell.points is None:
            raise CannotRun(f"{cell.name} has no points.")
        if isinstance(points, int | float) and not 0 <= points <= cell.points:
            raise CannotRun(f"A mark for {cell.name} must be from 0 to {cell.points:g}.")
    if values.get("comment") and cell.role not in (Role.ANSWER, Role.TASK):
        raise CannotRun(f"{cell.name} is not an answer, and only an answer takes a comment.")
    answer = answer_of(book.dossier(owner).known.runs[attempt.place], key[0], cell)
    decision = attempt.decisions.get(key) or Decision(*key, answer)
    about = {"answer": answer, "place": attempt.place, "grader": grader, "time": calendar.now()}
    book.decide(owner, replace(decision, **about, **{"cause": Cause.ENTERED} | values))


def set_flag(book: OpenBook, owner: str, raised: bool, grader: str) -> None:
    """Clearing it deals with all the reasons that the owner's standing shows."""
    found, runs = book.standing(owner), book.dossier(owner).known.runs
    if not found.history:
        raise CannotRun(f"{owner} has no work for {book.name}.")
    for attempt in (found, *filter(None, [found.rival])):
        engine = runs[attempt.place].engine if attempt.place in runs else ""
        for name in (notebook.name for notebook in book.assignment.notebooks):
            reasons = () if raised else attempt.raised.get(name, ())
            texts = tuple(reason.text for reason in reasons if reason != flags.BY_GRADER)
            review = Review(name, raised, attempt.place, texts, engine, grader, calendar.now())
            book.decide(owner, review)


def extend(
    book: OpenBook, student: str, until: datetime | None, days: float | None, grader: str
) -> None:
    """Until a time in UTC, or by some days. The student need not have handed in. Given the id that
    a team's work is filed under, it replaces the extensions of the team's members."""
    if (end := book.calendar.due or book.calendar.closes) is None:
        raise CannotRun(f"{book.name} has no due date to extend. Set one in c.NbJudge.due_dates.")
    if until and until < end:
        raise CannotRun(f"That is before the due date, {book.calendar.shown(end)}.")
    dates = book.calendar.extended([Extension(until, days)])
    text = "The extension was taken back."
    if dates.delay:
        text = f"Extended until {dates.shown(dates.due or dates.closes)}."
    _grant(book, student, text, grader, until=until, days=days or None)


def allow_attempts(book: OpenBook, student: str, more: int, grader: str) -> None:
    """Beyond the assignment's limit, and in place of any that they were given before."""
    if book.settings.attempts is None:
        raise CannotRun(f"{book.name} has no limit on attempts.")
    _grant(book, student, f"Extra attempts were set to {more}.", grader, attempts=more)


def _grant(book: OpenBook, student: str, text: str, grader: str, **values: object) -> None:
    before = dict(book.extensions)
    for id in (student, *before.keys() & book.members(student)):
        book.extend(id, replace(before.get(id, Extension()), **values))
    if any(now != before.get(id, Extension()) for id, now in book.extensions.items()):
        store.add_grant(book.connection, book.name, student, Grant(text, grader, calendar.now()))


def excuse(
    connection: sql.Connection, name: str, ids: Collection[str], excused: bool, grader: str
) -> None:
    """Leaves the assignment out of their totals, or counts it again."""
    if unknown := sorted(set(ids) - load_students(connection, ids).keys()):
        raise CannotRun(f"The gradebook has no student {unknown[0]!r}, so nothing was changed.")
    before = store.load_excused(connection, name)
    text = "Excused from this assignment." if excused else "The excuse was taken back."
    for id in set(ids) - before if excused else set(ids) & before:
        store.set_excused(connection, name, id, excused)
        store.add_grant(connection, name, id, Grant(text, grader, calendar.now()))


def _cell(book: OpenBook, key: CellKey) -> Cell:
    cells = (cell for nb in book.assignment.notebooks if nb.name == key[0] for cell in nb.cells)
    if found := next((cell for cell in cells if key[1] and cell.name == key[1]), None):
        return found
    raise CannotRun(f"{book.name} has no cell {key[1]} in {key[0]}.")
