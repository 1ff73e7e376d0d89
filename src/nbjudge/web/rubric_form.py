"""Reads what a grader has typed into a rubric, whichever button they then pressed."""

from collections.abc import Iterator

from nbjudge.gradebook import calendar
from nbjudge.gradebook.rubrics import Item, Rubric
from nbjudge.web.replies import Refusal
from nbjudge.web.staff import SHOWN, Conflict, Visit


def edited(visit: Visit, rubric: Rubric, maximum: float) -> tuple[Rubric, Item | None]:
    """The rubric as the form would have it, and the new item. A form that comes twice changes
    nothing the second time."""
    grader, now = visit.staff.name, calendar.now()
    _refuse_if_removed(visit, rubric)
    undone = [change for change in rubric.changes if str(change.version) == visit.text("undo")]
    base = rubric.without(undone[0], grader, now) if undone else rubric
    items = list(_items(visit, rubric, base, maximum))
    from_full = visit.text("from") == "full" if visit.is_typed("from") else base.from_full
    new = _new_item(visit, rubric.version, maximum)
    if new and (same := [i for i in items if (i.text, i.points) == (new.text, new.points)]):
        new = same[0]
    elif new:
        # The first item that is worth anything tells which way the rubric counts.
        if new.points and not any(item.points for item in items) and not visit.is_typed("from"):
            from_full = new.points < 0
        items.append(new)
    return rubric.changed_to(items, from_full, grader, now), new


def _refuse_if_removed(visit: Visit, rubric: Rubric) -> None:
    """The page that comes back has no field for such an item, so the notice holds the text."""
    ids = {str(item.id) for item in rubric.items}
    for id in (name.removeprefix("text-") for name in visit.form if name.startswith("text-")):
        is_typed = visit.is_typed(f"text-{id}") or visit.is_typed(f"points-{id}")
        if is_typed and id not in ids and not visit.text(f"remove-{id}"):
            raise Conflict(
                "Another grader has just removed an item that you changed, so nothing was saved. "
                f"Yours was “{visit.text(f'text-{id}')}”, {visit.text(f'points-{id}')}."
            )


def _items(visit: Visit, stored: Rubric, base: Rubric, maximum: float) -> Iterator[Item]:
    now = {item.id: item for item in stored.items}
    for item in (item for item in base.items if not visit.text(f"remove-{item.id}")):
        text, points, current = item.text, item.points, now.get(item.id, item)
        if visit.is_typed(name := f"text-{item.id}"):
            text = _line(visit, name) or text
            _refuse_if_changed(visit, name, current, current.text, text, visit.text(SHOWN + name))
        if visit.is_typed(name := f"points-{item.id}"):
            points, shown = _points(visit, name, maximum), visit.number(SHOWN + name)
            _refuse_if_changed(visit, name, current, current.points, points, shown)
        yield Item(item.id, text, points)


def _refuse_if_changed(
    visit: Visit, name: str, item: Item, now: object, typed: object, shown: object
) -> None:
    if SHOWN + name in visit.form and now not in (typed, shown):
        raise Conflict(
            f"Another grader has just changed an item to “{item.text}”, {item.points:g}, so "
            "nothing was saved. Save again to replace theirs."
        )


def _new_item(visit: Visit, id: int, maximum: float) -> Item | None:
    text = _line(visit, "new-text")
    if not (text or visit.text("new-points") or visit.text("action") == "add"):
        return None
    if not text:
        raise Refusal(400, "Give the new item a text, which students will read.")
    return Item(id, text, _points(visit, "new-points", maximum))


def _line(visit: Visit, name: str) -> str:
    return " ".join(visit.text(name).split())


def _points(visit: Visit, name: str, maximum: float) -> float:
    points = visit.number(name)
    if points is None or abs(points) > maximum:
        raise Refusal(400, f"Give the item's points, from −{maximum:g} to {maximum:g}.")
    return points
