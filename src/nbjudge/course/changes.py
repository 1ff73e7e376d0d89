"""What graders have changed in one owner's marks, and how a change is undone."""

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.course.writing import OpenBook
from nbjudge.errors import CannotRun
from nbjudge.gradebook import calendar
from nbjudge.model.records import Cause, Decision, Records


class Change(Struct, frozen=True):
    number: int  # its place among the owner's records
    before: Decision  # a blank one, if this is the first about its answer
    after: Decision
    is_in_force: bool  # no later decision has replaced it


def changes(records: Records) -> list[Change]:
    """Oldest first."""
    found: list[Change] = []
    for number, after in enumerate(records.decisions):
        if not isinstance(after, Decision):
            continue
        before = Decision(after.notebook, after.cell, after.answer, after.place)
        for at, earlier in enumerate(found):
            if earlier.is_in_force and earlier.after.is_for_same_answer(after):
                before, found[at] = earlier.after, replace(earlier, is_in_force=False)
        found.append(Change(number, before, after, True))
    return found


def undo(book: OpenBook, owner: str, number: int, grader: str) -> Change | None:
    """Puts back what that change replaced. The undo is one more record, so it can be undone.
    Returns the undo, or None if there was nothing to do."""
    known = changes(book.dossier(owner).records)
    if not (change := next((each for each in known if each.number == number), None)):
        raise CannotRun("There is no such change.")
    now = [each.after for each in known if each.after.is_for_same_answer(change.after)][-1]
    if _entered(now) == _entered(change.before):
        return None
    if not change.is_in_force:
        raise CannotRun(f"That mark has since been changed by {now.grader}, so it was not undone.")
    book.decide(owner, replace(change.before, grader=grader, time=calendar.now(), cause=Cause.UNDO))
    return changes(book.dossier(owner).records)[-1]


def _entered(decision: Decision) -> object:
    return decision.points, decision.extra, decision.comment, decision.marking, decision.unconfirmed
