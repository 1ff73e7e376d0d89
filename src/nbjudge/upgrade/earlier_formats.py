"""Formats 1 and 2 kept one result in a row, and the rest in a JSON history."""

import hashlib
from collections.abc import Collection, Iterator
from datetime import datetime
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec
import sqlalchemy as sql
from msgspec import Struct
from msgspec.structs import replace

from nbjudge.bridge.rows import Rows
from nbjudge.bridge.view import View, decided_there, remembered
from nbjudge.disk import Layout
from nbjudge.gradebook import fingerprints
from nbjudge.gradebook.flags import BY_GRADER
from nbjudge.gradebook.schema import OLD_HISTORY, OLD_MARKING, OLD_RESULT
from nbjudge.gradebook.standing import answer_of, decisions_for
from nbjudge.gradebook.store import rows_of
from nbjudge.intake import folders
from nbjudge.intake.arrivals import Arrivals
from nbjudge.model.assignment import Assignment, File, Plan
from nbjudge.model.notes import Kind, Note
from nbjudge.model.records import (
    BY_FORMAT_1,
    BY_FORMAT_2,
    Attempt,
    Decision,
    Digests,
    Folder,
    Marking,
    Records,
    Review,
    Run,
)
from nbjudge.model.results import Result
from nbjudge.submission.files import SECRET, collect, replaced_paths

COPY = ".graded"  # in attempts/: the last attempt, in case `nbgrader collect` overwrote it
# In format 1 the causes of "not graded" had no kind, and were told apart by their text.
KINDS = {
    "Grading failed through no fault of the student: {reason}": Kind.FAULT,
    "The student is not in the gradebook, and create_student is off.": Kind.FAULT,
    "Test {test} ended with a number above its {maximum} points. A test's final value is its "
    "partial credit, so the test needs mending.": Kind.CREDIT,
}


class _History(Struct, frozen=True):
    """Attempts are known by the fingerprint of their work."""

    tests: str = ""
    engine: str = ""  # empty in format 1
    time: datetime | None = None
    others: dict[str, Run] = {}
    decisions: dict[str, dict[str, Any]] = {}  # on answers since replaced, by notebook/cell/digest
    cleared: dict[str, list[str]] = {}  # each as "notebook: reason"
    flagged: list[str] = []  # the notebooks whose flag a grader has raised
    passed_over: Note | None = None
    called_late: list[str] = []
    copied: tuple[str, datetime | None] | None = None


class EarlierFormats:
    """One assignment's old rows. `owners` limits them to those of a few."""

    def __init__(
        self, connection: sql.Connection, layout: Layout, plan: Plan, owners: Collection[str] | None
    ) -> None:
        self._layout, self._plan, self._name = layout, plan, plan.assignment.name
        self.results = {r.student: r for r in rows_of(connection, OLD_RESULT, self._name, owners)}
        self._histories: dict[str, _History] = {}
        self._markings: dict[tuple[str, ...], str] = {}
        if self.results:
            for row in rows_of(connection, OLD_HISTORY, self._name, owners):
                self._histories[row.student] = msgspec.json.decode(row.history, type=_History)
            for row in rows_of(connection, OLD_MARKING, self._name, owners):
                self._markings[row.student, row.notebook, row.cell] = row.marking

    def copies(self, owner: str, arrivals: Arrivals) -> list[Path]:
        """The copy of an attempt that `nbgrader collect --update` has overwritten."""
        copied, copy = self._histories.get(owner, _History()).copied, arrivals.home / COPY
        time, now = copied and copied[1], folders.time_of(arrivals.submitted) if copied else None
        if not (time and now and time < now and copy.is_dir()):
            return []
        if time in map(folders.time_of, arrivals.folders.values()):
            return []
        pair = copy, arrivals.submitted
        seen = {(folders.work_of(f, self._layout), folders.small_file(f, SECRET)) for f in pair}
        # If both hold the same, then only the time of one attempt was corrected.
        return [copy] if len(seen) > 1 else []

    def upgraded(self, owner: str, rows: Rows, arrivals: Arrivals) -> tuple[Records, View]:
        row, history = self.results[owner], self._histories.get(owner, _History())
        result = msgspec.json.decode(row.result, type=Result)
        counted = Run(history.tests, BY_FORMAT_2, result)
        if not history.engine:
            if problem := result.problem:
                kind = KINDS.get(problem.text, Kind.REMARK)
                result = replace(result, problem=replace(problem, kind=kind))
            counted = Run(fingerprints.of_tests(self._plan), BY_FORMAT_1, result)
        time = history.time or (rows.submission.timestamp if rows.submission else None)
        if not arrivals.attempts:
            arrivals.add(None, row.fingerprint, time, folder=Folder.ARCHIVED)
        last = arrivals.latest
        if last and not last.time and rows.submission:
            arrivals.change(last, time=rows.submission.timestamp)
        works = {place: self._work(arrivals, place, counted, row) for place in arrivals.attempts}
        for place in (place for place, work in works.items() if work in history.called_late):
            arrivals.change(arrivals.attempts[place], called_late=True)
        others = {work: replace(run, engine=BY_FORMAT_2) for work, run in history.others.items()}
        by_work = others | {row.fingerprint: counted}
        runs = {place: by_work[work] for place, work in works.items() if work in by_work}
        places = {work: place for place, work in works.items()}
        place = places.get(row.fingerprint, 0)
        records = Records(owner, (), runs, tuple(_earlier_decisions(history, places)))
        answers = msgspec.json.decode(row.answers, type=Digests)
        view = View(place, answers, flags=self._flags(rows, history, row.fingerprint, result))
        if not history.engine and result.problem:  # any manual marks are for an earlier attempt
            view = replace(view, place=0)
        found = decided_there(rows, view, records, self._plan.assignment, datetime.min)
        decisions = tuple(self._with_marking(owner, each) for each in found)
        own = tuple(Review(name, True) for name in history.flagged if rows.notebooks[name].flagged)
        records = replace(records, decisions=records.decisions + own + decisions)
        view = replace(view, place=place, counted=place)
        return records, replace(remembered(view, rows, self._plan.assignment), extension=None)

    def _work(self, arrivals: Arrivals, place: int, counted: Run, row: "sql.Row[Any]") -> str:
        """The fingerprint that the old format gave this attempt."""
        if not (folder := arrivals.folders.get(place)):
            return arrivals.attempts[place].work
        contents = collect(folder, self._plan, self._layout.ignore)
        if counted.engine != BY_FORMAT_1:
            left_out = [item.values.get("file", "") for item in contents.notes]
            return _hashed(repr(left_out).encode(), contents.files)[:32]
        if folder != arrivals.submitted:
            return ""
        notes = (
            f"Note(text={n.text!r}, values={n.values!r}, flag={n.flag!r})" for n in contents.notes
        )
        start, replaced = (
            self._format_1 + f"[{', '.join(notes)}]".encode(),
            replaced_paths(self._plan),
        )
        own = [file for file in contents.files if file.path not in replaced]
        return row.fingerprint if counted.result.problem else _hashed(start, own)

    @cached_property
    def _format_1(self) -> bytes:
        """Its one fingerprint covered the work and the tests together."""
        plan = self._plan
        cells = [
            (nb.name, bool(nb.isolated), c.name, c.role, c.source, c.points, c.defines)
            for nb in plan.assignment.notebooks
            for c in nb.cells
            if c.type == "code" or c.points is not None
        ]
        parts = (cells, fingerprints.file_digests(plan.files), *fingerprints.settings(plan))
        return hashlib.sha256(msgspec.json.encode(parts, order="sorted")).digest()

    def _flags(
        self, rows: Rows, history: _History, work: str, result: Result
    ) -> dict[str, tuple[str, ...]]:
        """As the old format last raised them."""
        found = {}
        for name in (notebook.name for notebook in self._plan.assignment.notebooks):
            own = (item for each in result.notebooks if each.name == name for item in each.notes)
            reasons = [item for item in (*result.notes, *own) if item.flag]
            reasons += [item for item in (result.problem, history.passed_over) if item]
            cleared = history.cleared.get(work, [])
            texts = [item.text for item in reasons if f"{name}: {item.text}" not in cleared]
            if rows.submission and (texts := texts + [BY_GRADER.text] * (name in history.flagged)):
                found[name] = tuple(texts)
        return found

    def _with_marking(self, owner: str, decision: Decision | Review) -> Decision | Review:
        decision = replace(decision, grader="", time=None)
        if not isinstance(decision, Decision):
            return decision
        if not (text := self._markings.get((owner, decision.notebook, decision.cell))):
            return decision
        marking, grader = (
            msgspec.json.decode(text, type=Marking),
            msgspec.json.decode(text)["grader"],
        )
        return replace(decision, marking=marking, grader=grader)

    def forget(self, connection: sql.Connection, owners: Collection[str]) -> None:
        """Once their records are stored."""
        if done := self.results.keys() & owners:
            for table in (OLD_RESULT, OLD_HISTORY, OLD_MARKING):
                theirs = table.delete().filter_by(assignment=self._name)
                connection.execute(theirs.where(table.c.student.in_(done)))


def to_confirm(
    records: Records, attempt: Attempt, run: Run, assignment: Assignment
) -> Iterator[Decision]:
    """The manual marks for answers that format 2 found in this attempt, and the new run does not.
    For example, it took another notebook from the student's zip."""
    old = records.runs.get(attempt.place)
    if not (old and old.engine == BY_FORMAT_2 and old.tests == run.tests):
        return
    cells = {(nb.name, cell.name): cell for nb in assignment.notebooks for cell in nb.cells}
    for key, decision in decisions_for(records, attempt, assignment).items():
        then, now = (answer_of(each, key[0], cells[key]) for each in (old, run))
        if decision.points is not None and None not in (then, now) and then != now:
            yield replace(decision, answer=now, place=attempt.place, unconfirmed=True)


def _earlier_decisions(history: _History, places: dict[str, int]) -> Iterator[Decision | Review]:
    for key, entered in history.decisions.items():
        notebook, cell, answer = key.split("/")
        values = entered.get("manual_score"), entered.get("extra_credit")
        comment = entered.get("manual_comment") or ""
        yield Decision(notebook, cell, answer, places.get(answer, 0), *values, comment)
    for work, reasons in history.cleared.items():
        for name in dict.fromkeys(reason.partition(": ")[0] for reason in reasons):
            texts = tuple(r.partition(": ")[2] for r in reasons if r.startswith(f"{name}: "))
            yield Review(
                name,
                False,
                places.get(work, 0),
                texts,
                BY_FORMAT_2 if history.engine else BY_FORMAT_1,
            )


def _hashed(start: bytes, files: list[File]) -> str:
    digest = hashlib.sha256(start)
    for file in files:
        digest.update(f"\0{file.path}\0{len(file.content)}\0".encode())
        digest.update(file.content)
    return digest.hexdigest()
