"""Turns a rubric's items into manual marks and comments."""

from collections.abc import Iterable

from msgspec.structs import replace

from nbjudge.course import decisions
from nbjudge.course.writing import OpenBook
from nbjudge.gradebook import rubrics
from nbjudge.gradebook.rubrics import Rubric
from nbjudge.model.marks import Standing
from nbjudge.model.records import Marking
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


class Marker:
    """One grader's changes to one question, within one transaction."""

    def __init__(self, book: OpenBook, question: Question, grader: str) -> None:
        self._book, self._question, self._grader = book, question, grader
        self._maximum = question.cell.points or 0
        self.rubric = rubrics.load_rubric(book.connection, question.key)

    def attempt(self, answer: Answer) -> Standing:
        """The one that holds the answer, as it stands now."""
        return decisions.attempt_with(self._book, answer.student, answer.attempt.work)

    def mark(self, attempt: Standing, marking: Marking) -> None:
        points, comment = self.rubric.points(marking, self._maximum), self.rubric.comment(marking)
        values = {"points": points, "comment": comment, "marking": marking}
        decisions.enter(self._book, attempt, self._question.key[1:], self._grader, **values)

    def change_rubric(self, new: Rubric, owners: Iterable[str] = ()) -> list[str]:
        """Each of their answers that has a changed item is marked anew. Returns whose they are."""
        old, maximum, marked = self.rubric, self._maximum, []
        changed = {i.id for i in old.items if i not in new.items or old.from_full != new.from_full}
        self.rubric = replace(new, version=old.version + 1)
        rubrics.save_rubric(self._book.connection, self._question.key, self.rubric)
        for owner in owners:
            history = self._book.standing(owner).history
            for given, attempt in {self._question.given(each): each for each in history}.items():
                marking = marking_of(given, old, maximum)
                if changed.intersection(marking.items) and not given.waiting:
                    kept = tuple(item.id for item in new.applied(marking.items))
                    start = maximum if new.from_full and not kept else 0
                    adjustment = marking.adjustment + start
                    self.mark(attempt, replace(marking, items=kept, adjustment=adjustment))
                    marked.append(owner)
        return list(dict.fromkeys(marked))
