"""Each question's rubric."""

from collections.abc import Collection, Iterable
from datetime import datetime

import msgspec
import sqlalchemy as sql
from msgspec import Struct

from nbjudge.gradebook.schema import RUBRIC, put
from nbjudge.model.records import Marking

Key = tuple[str, str, str]  # of a question: its assignment, notebook and cell


class Item(Struct, frozen=True):
    id: int
    text: str
    points: float


class Change(Struct, frozen=True):
    """What one grader did to a rubric at one time."""

    version: int  # the one that it led to
    grader: str
    time: datetime
    before: tuple[Item, ...]  # only the items that it changed or removed
    after: tuple[Item, ...]  # only those that it changed or added
    from_full: bool | None = None  # None if it left that as it was

    @property
    def pairs(self) -> dict[int, tuple[Item | None, Item | None]]:
        """Each item before and after, by its id."""
        old, new = ({item.id: item for item in items} for items in (self.before, self.after))
        return {id: (old.get(id), new.get(id)) for id in sorted(old | new)}


class Rubric(Struct, frozen=True):
    """An answer keeps the id of an item that is removed, and so has it again after an undo."""

    items: tuple[Item, ...] = ()
    from_full: bool = False  # items count down from full marks, and not up from zero
    version: int = 0  # rises with each change, and so gives a new item an id never used before
    changes: tuple[Change, ...] = ()  # oldest first

    def changed_to(
        self, items: Iterable[Item], from_full: bool, grader: str, time: datetime
    ) -> "Rubric":
        """The next version, or this one if nothing differs."""
        items = tuple(sorted(items, key=lambda item: item.id))
        before = tuple(item for item in self.items if item not in items)
        after = tuple(item for item in items if item not in self.items)
        turned = None if from_full == self.from_full else from_full
        if not (before or after) and turned is None:
            return self
        change = Change(self.version + 1, grader, time, before, after, turned)
        return Rubric(items, from_full, change.version, (*self.changes, change))

    def without(self, change: Change, grader: str, time: datetime) -> "Rubric":
        """Undoes that change, and keeps later changes to other items."""
        kept = [item for item in self.items if item.id not in change.pairs]
        # The first item sets the way of counting, and the later ones rely on it.
        is_relied_on = change.after and not change.before and any(item.points for item in kept)
        stays = change.from_full is None or is_relied_on
        from_full = self.from_full if stays else not change.from_full
        return self.changed_to((*kept, *change.before), from_full, grader, time)

    def as_of(self, time: datetime) -> "Rubric":
        found = self
        while found.changes and (last := found.changes[-1]).time > time:
            kept = (item for item in found.items if item.id not in last.pairs)
            items = tuple(sorted((*kept, *last.before), key=lambda item: item.id))
            from_full = found.from_full if last.from_full is None else not last.from_full
            found = Rubric(items, from_full, last.version - 1, found.changes[:-1])
        return found

    def changes_to(self, ids: Collection[int], since: int) -> list[Change]:
        """Those after that version that matter to an answer with these items."""
        return [
            change
            for change in self.changes
            if change.version > since
            if change.pairs.keys() & ids or (ids and change.from_full is not None)
        ]

    def applied(self, ids: Collection[int]) -> list[Item]:
        return [item for item in self.items if item.id in ids]

    def total(self, ids: Collection[int], maximum: float) -> float:
        start = maximum if ids and self.from_full else 0
        return start + sum(item.points for item in self.applied(ids))

    def points(self, marking: Marking, maximum: float) -> float:
        total = self.total(marking.items, maximum) + marking.adjustment
        return round(min(max(total, 0), maximum), 6)

    def comment(self, marking: Marking) -> str:
        lines = [item.text for item in self.applied(marking.items)]
        return "\n".join(filter(None, [*lines, marking.remark]))


def _where(key: Key) -> dict[str, str]:
    return dict(zip(("assignment", "notebook", "cell"), key, strict=True))


def load_rubric(connection: sql.Connection, key: Key) -> Rubric:
    text = connection.scalar(sql.select(RUBRIC.c.rubric).filter_by(**_where(key)))
    return msgspec.json.decode(text, type=Rubric) if text else Rubric()


def save_rubric(connection: sql.Connection, key: Key, rubric: Rubric) -> None:
    put(connection, RUBRIC, [_where(key) | {"rubric": msgspec.json.encode(rubric).decode()}])
