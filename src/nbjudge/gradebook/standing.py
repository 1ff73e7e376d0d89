"""How a mark is worked out. These functions are pure: they read records, and nothing else.

1. Each attempt is marked by its run. A grader's decision replaces the run's mark for the answer
   that it was given for, in whichever attempt that answer stands (`_marks`).
2. A late attempt loses its penalty, by the owner's due date as it is now (`by_attempt`).
3. An upload that was refused, or that repeats the one before it, does not compete (`_numbered`).
4. The attempt that counts is the contender that is known to be worth most (`standing`).
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.gradebook import flags
from nbjudge.gradebook.calendar import Calendar
from nbjudge.model.assignment import Assignment, Cell, Role, Task
from nbjudge.model.marks import Mark, Standing, Status, Student
from nbjudge.model.notes import Kind, Note, note
from nbjudge.model.records import (
    BY_FORMAT_1,
    BY_FORMAT_2,
    BY_NBGRADER,
    Attempt,
    CellKey,
    Decision,
    Folder,
    Records,
    Run,
    Source,
    Turn,
    waits_for_release,
)
from nbjudge.model.results import Result

DIGITS = 6  # sums of tenths must not come out as 2.9999999999999996
NOT_YET = note("The work has not been graded yet: run `nbjudge grade`.")
CHANGED = note("The work, tests or settings have changed since grading: run `nbjudge grade`.")
UNTOUCHED = note("This is the notebook as you downloaded it. Save your answers, then hand it in.")
UNSURE = note("This download has no time, and may be older than the work that was already here.")


class Policy(Struct, frozen=True):
    """The rules of one assignment, as they hold for one owner."""

    assignment: Assignment
    tasks: Sequence[Task]
    tests: str  # see Run
    counts: str  # "latest" or "best"
    attempts: int | None
    calendar: Calendar
    # For a student's late notebook with this score, seconds and days late. None: no penalty.
    penalty: Callable[[str, float, float, int], float | None]


class _Entry(Struct):
    attempt: Attempt
    standing: Standing
    competes: bool


def standing(
    records: Records, student: Student, policy: Policy, folders: Mapping[int, Path] = {}
) -> Standing:
    """By the attempt that counts. Its `history` tells how they would stand by each attempt."""
    entries = list(_numbered(records, student, policy, folders))
    contenders = _contenders(entries, records, policy)
    unknown = [entry for entry in contenders if entry.standing.score is None]
    # Of equals, one on time wins, and then the later. One without a score might be the best.
    counted = (
        unknown[-1]
        if unknown
        else max(reversed(contenders), key=lambda e: _rank(e, policy), default=None)
    )
    counted = counted or _unreadable(entries)
    used = sum(entry.standing.uses_attempt for entry in entries)
    common = {
        "attempts": max((entry.standing.attempt for entry in entries), default=0),
        "attempts_left": None if policy.attempts is None else max(0, policy.attempts - used),
        "conversations": records.conversations(),
    }
    history = tuple(replace(e.standing, counts=e is counted, **common) for e in entries)
    if not counted:
        return replace(_blank(student, policy), history=history, **common)
    found = history[entries.index(counted)]
    passed_over = [_passed_over(entries, e) for e in entries if e is not counted]
    found = flags.with_reasons(found, records, [reason for reason in passed_over if reason])
    rivals = [] if unknown else [history[entries.index(e)] for e in contenders if e is not counted]
    return replace(_with_rival(found, rivals, policy), history=history)


def for_student(
    records: Records,
    student: Student,
    policy: Policy,
    folders: Mapping[int, Path],
    is_released: bool,
) -> Standing:
    """Until the instructor releases them, it is as if no grader had given a mark or a comment."""
    if not is_released:
        shown = tuple(each for each in records.decisions if not waits_for_release(each))
        records = replace(records, decisions=shown)
    return standing(records, student, policy, folders)


# One attempt


def by_attempt(records: Records, attempt: Attempt, student: Student, policy: Policy) -> Standing:
    calendar, run = policy.calendar, records.runs.get(attempt.place)
    late = calendar.is_late(attempt.time, calendar.due)
    late = late or (attempt.called_late and not (attempt.time or calendar.delay))
    blank = replace(
        _blank(student, policy),
        status=Status.NOT_GRADED,
        handed_in=calendar.local(attempt.time),
        late=late,
        place=attempt.place,
        work=attempt.work,
    )
    if not (run and is_current(run, attempt, policy.tests)):
        waiting = replace(blank, result=Result(problem=CHANGED if records.runs else NOT_YET))
        return flags.with_reasons(replace(waiting, waiting=True), records, [])
    decided = decisions_for(records, attempt, policy.assignment)
    marks = _marks(run, decided, policy.assignment)
    comments = {key: decision.comment for key, decision in decided.items() if decision.comment}
    found = replace(blank, marks=marks, decisions=decided, comments=comments, result=run.result)
    found = flags.with_reasons(found, records, [])
    if run.result.problem:  # it stands until a person has marked all of the work by hand
        required = [mark for mark in marks if not mark.bonus] or marks
        if not all(mark.by_hand and not mark.needs_manual for mark in required):
            return found
        marks = tuple(mark if mark.by_hand else replace(mark, needs_manual=False) for mark in marks)
        found = replace(found, marks=marks, result=Result())
    elif any(mark.is_test and mark.points is None for mark in marks):  # a test is newer than it
        return replace(found, result=Result(problem=NOT_YET), waiting=True)
    penalties = _penalties(found, marks, attempt.time, policy)
    score, bonus = _net(marks, penalties)
    is_punished = late and calendar.due and policy.penalty(student.id, 1, 365 * 86_400, 365)
    return replace(
        found,
        status=Status.NEEDS_MANUAL if any(mark.needs_manual for mark in marks) else Status.GRADED,
        score=score,
        bonus=bonus,
        penalty=round(float(sum(lost or 0 for lost in penalties.values())), DIGITS),
        penalties=penalties,
        penalty_unknown=bool(is_punished) and not attempt.time,
        tasks={task.label: _task_points(task, marks) for task in policy.tasks},
    )


def is_current(run: Run, attempt: Attempt, tests: str) -> bool:
    """Archived work cannot be graded again, so its marks stay."""
    return run.tests in ("", tests) or attempt.folder is Folder.ARCHIVED


def answer_of(run: Run | None, notebook: str, cell: Cell) -> str | None:
    """The digest of the answer that a cell's mark is for."""
    results = (each for each in (run.result.notebooks if run else ()) if each.name == notebook)
    return next((each.answers.get(cell.task) for each in results), None)


def decisions_for(
    records: Records, attempt: Attempt, assignment: Assignment
) -> dict[CellKey, Decision]:
    """For each cell, the last decision about this attempt's answer."""
    found: dict[CellKey, Decision] = {}
    if not records.decisions:
        return found
    cells = {(nb.name, cell.name): cell for nb in assignment.notebooks for cell in nb.cells}
    run = records.runs[attempt.place]
    same_work = {each.place for each in records.attempts if each.work == attempt.work}
    for decision in (each for each in records.decisions if isinstance(each, Decision)):
        if not (cell := cells.get(key := (decision.notebook, decision.cell))):
            continue
        answer = answer_of(run, decision.notebook, cell)
        # A newer engine may take digests in another way, so the attempt that was marked is asked.
        marked = decision.answer, answer_of(records.runs.get(decision.place), key[0], cell)
        is_same = decision.place in same_work or (answer is not None and answer in marked)
        if is_same or (run.engine == BY_NBGRADER and not decision.place):
            found[key] = decision
    return found


def _marks(
    run: Run, decided: Mapping[CellKey, Decision], assignment: Assignment
) -> tuple[Mark, ...]:
    results, marks = {each.name: each for each in run.result.notebooks}, []
    for notebook in assignment.notebooks:
        result, scores = results.get(notebook.name), run.scores.get(notebook.name, {})
        for cell in notebook.graded:
            outcome = result.outcomes.get(cell.name) if result else None
            auto = outcome.points if outcome else scores.get(cell.name)
            is_test, maximum = cell.role is Role.TEST, cell.points or 0
            if result and (result.missing or (not is_test and result.answers.get(cell.name) == "")):
                auto = 0
            points, waiting, by_hand = auto, auto is None, False
            decision = decided.get((notebook.name, cell.name))
            if decision and decision.points is not None:
                # A manual mark is above the maximum once the cell's points have been lowered.
                points, by_hand = min(decision.points, maximum), True
                waiting = decision.unconfirmed or decision.points > maximum
            if points is not None:
                points = float(points + ((decision and decision.extra) or 0))
            about = notebook.name, cell.name, cell.task, points, maximum, cell.bonus
            marks.append(Mark(*about, by_hand, waiting, outcome, auto, is_test))
    return tuple(marks)


def _penalties(
    found: Standing, marks: Sequence[Mark], time: datetime | None, policy: Policy
) -> dict[str, float | None]:
    """By notebook, as in nbgrader."""
    calendar = policy.calendar
    if not (time and calendar.due and calendar.is_late(time, calendar.due)):
        return {}
    lateness = (time - calendar.due).total_seconds(), calendar.days_late(time)
    missing = {notebook.name for notebook in found.result.notebooks if notebook.missing}
    names = (nb.name for nb in policy.assignment.notebooks if nb.name not in missing)
    return {n: policy.penalty(found.student.id, _points(marks, n), *lateness) for n in names}


def _net(marks: Sequence[Mark], penalties: Mapping[str, float | None]) -> tuple[float, float]:
    """Score and bonus. A notebook's penalty takes the same share of both."""
    kept = {name: 1 - lost / _points(marks, name) for name, lost in penalties.items() if lost}
    score = bonus = 0.0
    for mark in marks:
        points = (mark.points or 0) * kept.get(mark.notebook, 1)
        score, bonus = (score, bonus + points) if mark.bonus else (score + points, bonus)
    return round(score, DIGITS), round(bonus, DIGITS)


def _points(marks: Sequence[Mark], notebook: str) -> float:
    return sum(mark.points or 0 for mark in marks if mark.notebook == notebook)


def _task_points(task: Task, marks: Sequence[Mark]) -> float | None:
    own = (m.points for m in marks if m.task == task.name and m.notebook == task.notebook)
    known = [points for points in own if points is not None]
    return round(sum(known), DIGITS) if known else None


def _blank(student: Student, policy: Policy) -> Standing:
    calendar = policy.calendar
    return Standing(
        student,
        Status.NOT_SUBMITTED,
        due=calendar.local(calendar.due),
        closes=calendar.local(calendar.closes),
        extended=calendar.delay is not None,
    )


# Choosing among attempts


def _numbered(
    records: Records, student: Student, policy: Policy, folders: Mapping[int, Path]
) -> Iterator[_Entry]:
    """Each attempt with the number that its owner knows it by. What is refused gets none."""
    numbers: dict[str, int] = {}  # by the digest of all the answers
    count, previous = 0, ""
    for attempt in records.in_order():
        found = by_attempt(records, attempt, student, policy)
        # A run that is out of date still tells whether the upload has used an attempt.
        result = run.result if (run := records.runs.get(attempt.place)) else Result()
        is_upload = attempt.source is Source.SERVER
        refusal = attempt.refusal or (UNSURE if attempt.turn is Turn.UNSURE else None)
        if refusal := refusal or (UNTOUCHED if is_upload and result.untouched else None):
            kept = {name: getattr(found, name) for name in ("handed_in", "place", "work")}
            found = replace(_blank(student, policy), status=Status.NOT_GRADED, **kept)
            found = replace(found, result=Result(problem=refusal))
        kind = result.problem.kind if result.problem else None
        same_as = numbers.get(result.content, 0) if is_upload and not refusal else 0
        is_new = not (refusal or same_as or (kind is Kind.REMARK and found.score is None))
        count += is_new
        found = replace(
            found,
            attempt=same_as or count,
            same_as=same_as,
            uses_attempt=is_new and kind is not Kind.FAULT,
            folder=folders.get(attempt.place),
        )
        competes = not (refusal or (same_as and result.content == previous))
        yield _Entry(attempt, found, competes)
        if result.content and not refusal:
            numbers.setdefault(previous := result.content, found.attempt)


def _contenders(entries: Sequence[_Entry], records: Records, policy: Policy) -> list[_Entry]:
    """Under "best", all. Under "latest", the last one on time and the late ones after it."""
    usable = [entry for entry in entries if entry.competes and not _is_ungradable(entry)]
    last_run = records.runs.get(usable[-1].attempt.place) if usable else None
    if last_run and last_run.engine in (BY_NBGRADER, BY_FORMAT_1):
        return usable[-1:]
    if policy.counts == "best":
        return usable
    on_time = [at for at, entry in enumerate(usable) if not _is_or_was_late(entry, policy)]
    found = usable[on_time[-1] if on_time else 0 :]
    if last_run and last_run.engine == BY_FORMAT_2:  # of the late ones, only the last
        return [e for e in found if e is found[-1] or not _is_or_was_late(e, policy)]
    return found


def _is_or_was_late(entry: _Entry, policy: Policy) -> bool:
    """Its owner was promised that it would not lower their mark, and an extension keeps that."""
    attempt = entry.attempt
    was_late = attempt.called_late and not attempt.time
    return entry.standing.late or was_late or policy.calendar.is_late(attempt.time, attempt.due)


def _is_ungradable(entry: _Entry) -> bool:
    """By its own doing: it cannot be read, or it ran past the server's limit for one attempt."""
    problem = entry.standing.result.problem
    return (
        bool(problem and problem.kind in (Kind.REMARK, Kind.LIMIT)) and not entry.standing.waiting
    )


def _rank(entry: _Entry, policy: Policy) -> tuple[float, bool]:
    return entry.standing.worth, not _is_or_was_late(entry, policy)


def _unreadable(entries: Sequence[_Entry]) -> _Entry | None:
    """Where nothing could be graded: the one that a person has begun to mark, or else the last."""
    competing = [entry for entry in reversed(entries) if entry.competes]
    return max(competing, key=lambda entry: bool(entry.standing.decisions), default=None)


def _passed_over(entries: Sequence[_Entry], entry: _Entry) -> Note | None:
    """With the place in its text, a flag that is cleared for one attempt returns for the next."""
    place, cause = entry.attempt.place, entry.standing.result.problem
    placed = (each.attempt.work for each in entries if each.attempt.turn is not Turn.UNSURE)
    if entry.attempt.turn is Turn.UNSURE and entry.attempt.work not in placed:
        return note(f"The files in attempts/ under {place} do not count. {cause}", flag=True)
    if entry is entries[-1] and entry.competes and _is_ungradable(entry):
        text = f"Attempt {place} cannot be graded, so an earlier one counts. {{cause}}"
        return note(text, cause=cause, flag=True)
    return None


def _with_rival(found: Standing, others: Sequence[Standing], policy: Policy) -> Standing:
    """The contender that could win by most, once a person has marked it or looked at its flag."""

    def at_most(each: Standing) -> float:
        has_flag = any(flag != flags.BY_GRADER for flag in each.flags)
        marks = [
            replace(mark, points=max(mark.maximum, mark.points or 0))
            if mark.needs_manual or (has_flag and mark.is_test and not mark.by_hand)
            else mark
            for mark in each.marks
        ]
        time = each.handed_in and each.handed_in.astimezone(UTC).replace(tzinfo=None)
        return round(sum(_net(marks, _penalties(each, marks, time, policy))), DIGITS)

    rival = max(reversed(others), key=at_most, default=None)
    if not rival or at_most(rival) <= found.worth:
        return found
    waits = rival.status is Status.NEEDS_MANUAL
    if found.status is Status.NEEDS_MANUAL and at_most(found) >= at_most(rival):
        return found  # its own marks come first
    return replace(
        found,
        rival=rival,
        status=Status.NEEDS_MANUAL if waits else found.status,
        flags=(*found.flags, *(flag for flag in rival.flags if flag not in found.flags)),
    )
