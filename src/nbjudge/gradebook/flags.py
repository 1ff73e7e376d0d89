"""A notebook has one flag. It stands both for our reasons to look and for a grader's own.

A reason that a grader has cleared returns only for other work. A grader's own flag stays until a
grader clears it.
"""

from collections.abc import Sequence

from msgspec.structs import replace

from nbjudge.model.marks import Standing
from nbjudge.model.notes import Note, note
from nbjudge.model.records import Records, Review

BY_GRADER = note("A grader has flagged this work.", flag=True)


def with_reasons(found: Standing, records: Records, more: Sequence[Note]) -> Standing:
    """With the flags that are up: for the result's notes, for `more`, and the graders' own."""
    run = None if found.waiting else records.runs.get(found.place)
    result = run.result if run else None
    reviews = [each for each in records.decisions if isinstance(each, Review)]
    has_notes = result and (result.notes or any(each.notes for each in result.notebooks))
    if not (has_notes or reviews or more or (result and result.problem)):
        return found
    same_work = {attempt.place for attempt in records.attempts if attempt.work == found.work}
    names = [*(mark.notebook for mark in found.marks), *(review.notebook for review in reviews)]
    raised: dict[str, tuple[Note, ...]] = {}
    for name in dict.fromkeys(names):
        reasons = [*more]
        if result:
            own = (item for each in result.notebooks if each.name == name for item in each.notes)
            reasons += [item for item in (*result.notes, *own) if item.flag]
            reasons += [result.problem] if result.problem else []
        reviewed = [review for review in reviews if review.notebook == name]
        for review in (review for review in reviewed if review.place in same_work):
            # Another version of nbjudge may put the same reasons in other words.
            is_reworded = (
                run and review.engine != run.engine and len(reasons) <= len(review.cleared)
            )
            reasons = [] if is_reworded else [r for r in reasons if r.text not in review.cleared]
        if reasons := reasons + [BY_GRADER] * (bool(reviewed) and reviewed[-1].raised):
            raised[name] = tuple(reasons)
    listed: list[Note] = []
    for reason in (reason for reasons in raised.values() for reason in reasons):
        if reason not in listed and not (result and reason == result.problem):
            listed.append(reason)

    def reviewed_notes(notes: tuple[Note, ...]) -> tuple[Note, ...]:
        """What a grader has dealt with is only a remark now."""
        return tuple(item if item in listed else replace(item, flag=False) for item in notes)

    shown = found.result
    notebooks = tuple(replace(nb, notes=reviewed_notes(nb.notes)) for nb in shown.notebooks)
    shown = replace(shown, notebooks=notebooks, notes=reviewed_notes(shown.notes))
    return replace(found, flags=tuple(listed), raised=raised, result=shown)
