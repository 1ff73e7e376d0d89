"""Turns a rubric's items into manual marks and comments."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from datetime import datetime

from msgspec.structs import replace

from nbjudge.course import decisions
from nbjudge.course.writing import OpenBook
from nbjudge.gradebook import rubrics
from nbjudge.gradebook.rubrics import Rubric
from nbjudge.gradebook.standing import decisions_for
from nbjudge.model.marks import Standing
from nbjudge.model.records import Cause, Decision, Marking
from nbjudge.web.questions import Answer, Given, Question


def marking_of(given: Given, rubric: Rubric, maximum: float) -> Marking:
    """A mark that was given or overridden elsewhere, as in the formgrader, has no items."""
    stored = given.marking
    if stored is None or rubric.points(stored, maximum) != given.points:
        return Marking(adjustment=given.points or 0, remark=given.comment)
    if rubric.comment(stored) == given.comment:
        return stored
    texts = {item.text for item in rubric.applied(stored.items)}
    own = [line for line in given.comment.split("\n") if line not in texts]
    return replace(stored, remark="\n".join(own).strip())


def users(
    question: Question, rubric: Rubric, standings: Iterable[Standing]
) -> dict[int, list[str]]:
    """For each item, the owner of each answer whose mark comes from it."""
    key, maximum, found = question.key[1:], question.cell.points or 0, defaultdict(list)
    for standing in standings:
        for decision in {each.decisions.get(key) for each in standing.history}:
            marking = decision.marking if decision else None
            if decision and marking and rubric.points(marking, maximum) == decision.points:
                for item in marking.items:
                    found[item].append(standing.student.id)
    return found


class Marker:
    """One grader's changes to one question, within one transaction."""

    def __init__(self, book: OpenBook, question: Question, grader: str) -> None:
        self._book, self._question, self._grader = book, question, grader
        self._maximum = question.cell.points or 0
        self.rubric = rubrics.load_rubric(book.connection, question.key)

    def attempt(self, answer: Answer) -> Standing:
        """The one that holds the answer, as it stands now."""
        return decisions.attempt_with(self._book, answer.student, answer.attempt.work)

    def mark(self, attempt: Standing, marking: Marking, cause: Cause = Cause.ENTERED) -> None:
        points, comment = self.rubric.points(marking, self._maximum), self.rubric.comment(marking)
        values = {"points": points, "comment": comment, "marking": marking, "cause": cause}
        decisions.enter(self._book, attempt, self._question.key[1:], self._grader, **values)

    def change_rubric(self, new: Rubric, owners: Iterable[str]) -> int:
        """Each of their answers that has a changed item is marked again. Returns how many."""
        old, self.rubric, count = self.rubric, new, 0
        rubrics.save_rubric(self._book.connection, self._question.key, new)
        for owner in owners:
            history = self._attempts(owner)
            answers = {self._question.given(each): each for each in history}
            count += sum(self._mark_again(attempt, old) for attempt in answers.values())
        return count

    def catch_up(self, owner: str, restored: Decision, replaced: datetime) -> None:
        """A mark that an undo has brought back gets the changes to its items that it missed."""
        own = self._attempts(owner)
        if attempt := next((a for a in own if restored in a.decisions.values()), None):
            self._mark_again(attempt, self.rubric.as_of(replaced))

    def _mark_again(self, attempt: Standing, old: Rubric) -> bool:
        given = self._question.given(attempt)
        marking = marking_of(given, old, self._maximum)
        if given.waiting or not self.rubric.changes_to(marking.items, old.version):
            return False
        self.mark(attempt, self._carried_over(marking, old), Cause.RUBRIC)
        return True

    def _attempts(self, owner: str) -> Iterator[Standing]:
        """One that waits to be graded again has the decisions that it will have afterwards."""
        records = self._book.dossier(owner).records
        stored = {attempt.place: attempt for attempt in records.attempts}
        for attempt in self._book.standing(owner).history:
            if attempt.waiting and (run := records.runs.get(attempt.place)):
                found = decisions_for(records, stored[attempt.place], self._book.assignment)
                confirmed = {key: each for key, each in found.items() if not each.unconfirmed}
                attempt = replace(attempt, decisions=confirmed, result=run.result)
            yield attempt

    def _carried_over(self, marking: Marking, old: Rubric) -> Marking:
        """Typed points move with the items' sum, unless they are full marks or zero, or the sum
        now starts from the other end."""
        points = old.points(marking, self._maximum)
        stays = points in (0, self._maximum) or old.from_full != self.rubric.from_full
        if not (stays and (marking.typed or marking.adjustment)):
            return marking
        return replace(marking, adjustment=points - self.rubric.total(marking.items, self._maximum))
