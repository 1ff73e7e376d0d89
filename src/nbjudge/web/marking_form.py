"""Saves the form of the marking page: the rubric first, and then the answer's mark."""

from msgspec import Struct

from nbjudge.course.writing import writing
from nbjudge.gradebook.database import reading
from nbjudge.gradebook.rubrics import Rubric, load_rubric
from nbjudge.model.marks import Standing
from nbjudge.model.records import Marking
from nbjudge.web import rubric_form
from nbjudge.web.questions import Answer, Given, Question
from nbjudge.web.replies import Refusal
from nbjudge.web.rubric import Marker, users
from nbjudge.web.staff import Conflict, Visit


class Saved(Struct, frozen=True):
    items: tuple[int, ...]  # those that are ticked, with a new one
    marked_again: int | None  # the answers that a change to the rubric reached; None: no change
    is_stale: bool  # the answer's mark had already changed since the page was opened


def ticked(visit: Visit) -> tuple[int, ...]:
    return tuple(int(id) for id in map(str, visit.form.getlist("item")) if id.isdecimal())


def rubric_of(question: Question) -> Rubric:
    with reading(question.edition.course) as connection:
        return load_rubric(connection, question.key)


def save(
    visit: Visit, question: Question, answers: list[Answer], standings: list[Standing]
) -> Saved:
    """All or nothing. `answers` are the one on the page, and the equal ones to mark with it."""
    edition, maximum = visit.edition, question.cell.points or 0
    old = rubric_of(question)
    new, added = rubric_form.edited(visit, old, maximum)
    items = (*ticked(visit), *([added.id] if added else []))
    using = users(question, old, standings) if new != old else {}
    reached = {
        id for item, ids in using.items() if new.changes_to([item], old.version) for id in ids
    }
    if new != old:  # work that waits to be graded again does not show its marks
        reached |= {s.student.id for s in standings if any(each.waiting for each in s.history)}
    owners = reached.union(answer.student for answer in answers)
    with writing(edition.course, edition.plan, owners) as book:
        marker = Marker(book, question, visit.staff.name)
        if marker.rubric not in (old, new) and marker.rubric.items != new.items:
            raise Conflict("Another grader has just changed the rubric. Look, and save again.")
        attempts = [marker.attempt(answer) for answer in answers]
        now = question.given(attempts[0])
        # A copy that has a mark or comment of its own keeps it.
        alike = [each for each in attempts if question.given(each).stamp == now.stamp]
        marking = _marking(visit, new, items, maximum) if visit.text("action") == "save" else None
        is_repeated = marking is not None and (now.points, now.comment, now.waiting) == (
            new.points(marking, maximum),
            new.comment(marking),
            False,
        )
        if marking and not is_repeated:
            _refuse_if_changed(visit, old, now)
        count = marker.change_rubric(new, sorted(reached)) if marker.rubric == old != new else None
        if marking and not (is_repeated and now.marking == marking):
            for attempt in alike:
                marker.mark(attempt, marking)
    visit.decided.update(owners)
    return Saved(items, count, now.stamp != visit.text("seen"))


def _marking(visit: Visit, rubric: Rubric, ids: tuple[int, ...], maximum: float) -> Marking:
    points, items = visit.number("points"), tuple(item.id for item in rubric.applied(ids))
    if points is None and not ids:
        raise Refusal(
            400, "There is no mark yet. Choose a rubric item, or press P and type the points."
        )
    if points is None:  # where all its items have just been removed, it has the rubric's start
        return Marking(items or ids, 0, visit.text("remark"))
    if not 0 <= points <= maximum:
        raise Refusal(400, f"The points must be from 0 to {maximum:g}.")
    return Marking(items, points - rubric.total(items, maximum), visit.text("remark"), typed=True)


def _refuse_if_changed(visit: Visit, rubric: Rubric, now: Given) -> None:
    """The mark that is saved must be the one that was on the screen."""
    causes = []
    if changes := rubric.changes_to(ticked(visit), int(visit.number("version") or 0)):
        causes.append(
            f"An item that you applied has been changed by {changes[-1].grader}, so your mark was "
            "not saved. Check the sum, and save again."
        )
    if now.stamp != visit.text("seen"):
        if now.points is None or now.waiting:
            causes.append("This answer's mark or comment has changed, so nothing was saved.")
        else:
            who = "You have" if now.grader == visit.staff.name else "Another grader has"
            causes.append(
                f"{who} given this answer {now.points:g} since this page was opened, so nothing "
                "was saved. Save again to replace that mark, or skip."
            )
    if causes:
        raise Conflict(" ".join(causes))
