"""What a student is told before they use an attempt, so that they can still stop."""

import math
from collections.abc import Iterator
from datetime import datetime

from msgspec import Struct

from nbjudge.language import number
from nbjudge.model.assignment import Role
from nbjudge.model.notes import Note, note
from nbjudge.model.results import NotebookResult, Outcome, Result, Verdict
from nbjudge.reports.explanation import explain
from nbjudge.web.attempts import StudentAttempts
from nbjudge.web.rehearsals import Rehearsal
from nbjudge.web.site import Edition

ALL = ("last", "late")
MARGIN = 30  # seconds that a check leaves a student before the deadline or the close
_BLANK = Outcome(Verdict.NOT_ANSWERED, 0)


class Failure(Struct, frozen=True):
    task: str  # its title
    test: str
    verdict: Verdict
    paragraphs: list[str]
    line: str


def about_attempt(history: StudentAttempts, moment: datetime) -> dict[str, list[Note]]:
    """By name. A browser sends back the names of those that the student has seen."""
    cautions = {}
    if history.left == 1:
        cautions["last"] = [note("This is your last attempt.")]
    if history.calendar.is_late(moment, history.calendar.due):
        cautions["late"] = [note("The deadline has passed."), *_cost(history, moment)]
    elif cautions and history.uploads and history.edition.settings.counts == "latest":
        cautions["last"].append(note("It will count, even if an earlier one was better."))
    return cautions


def _cost(history: StudentAttempts, moment: datetime) -> Iterator[Note]:
    """Asked of the policy itself, which may be a plug-in, for a notebook with full marks."""
    edition, due = history.edition, history.calendar.due
    assert due
    maximum = edition.assignment.maximum
    lateness = (moment - due).total_seconds(), history.calendar.days_late(moment)
    penalty = history.penalty(history.owner, maximum, *lateness)
    if not penalty:
        yield note("The work will be marked as late, but no points are taken off for that.")
    elif penalty >= maximum:
        yield note("Work that is handed in now gets no points.")
    else:
        points, full = (number(value, edition.language) for value in (penalty, maximum))
        yield note(
            "That costs up to {points} of the {maximum} points.", points=points, maximum=full
        )
        if edition.assignment.bonus:
            yield note("The bonus is reduced too.")
    if any(upload.uses_attempt and not upload.late for upload in history.uploads):
        yield note("It cannot lower the mark that you earned on time.")


def seconds_to_spare(history: StudentAttempts, moment: datetime) -> float:
    """For a check. Waiting for it must not make the work late, or miss the close."""
    dates = history.calendar
    ends = (dates.due and dates.due + dates.grace, dates.closes)
    left = ((end - moment).total_seconds() for end in ends if end and end >= moment)
    return min(left, default=math.inf) - MARGIN


def about_missing(result: Result) -> Note | None:
    """A student may think that notebooks can be handed in one at a time."""
    if not (names := [f"{each.name}.ipynb" for each in result.notebooks if each.missing]):
        return None
    return note(
        "This work lacks {files}, so those tasks get no points in this attempt. Hand in all the "
        "notebooks together.",
        files=", ".join(names),
    )


def failures(edition: Edition, rehearsal: Rehearsal) -> Iterator[Failure]:
    """For each task, its first visible test that fails, or that it has no answer."""
    results = {result.name: result for result in rehearsal.result.notebooks}
    for notebook in edition.assignment.notebooks:
        result = results.get(notebook.name, NotebookResult(notebook.name))
        if result.missing:
            continue
        titles, told = edition.outlines[notebook.name], set[str]()
        for cell in notebook.graded:
            if (notebook.name, cell.name) in rehearsal.telling:
                outcome = result.outcomes.get(cell.name, _BLANK)
            elif cell.role is Role.ANSWER and not result.answers.get(cell.name):
                outcome = _BLANK
            else:
                continue
            is_blank = outcome.verdict is Verdict.NOT_ANSWERED
            if outcome.verdict is Verdict.PASSED or cell.task in told or (is_blank and cell.bonus):
                continue
            told.add(cell.task)
            test = "" if is_blank else titles.tests[cell.name]
            said = explain(outcome, notebook.language)
            task = edition.task_title(notebook.name, cell.task)
            yield Failure(task, test, outcome.verdict, said, outcome.line)
