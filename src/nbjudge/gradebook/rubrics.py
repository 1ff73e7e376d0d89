"""Each question's rubric."""

from collections.abc import Collection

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


class Rubric(Struct, frozen=True):
    items: tuple[Item, ...] = ()
    from_full: bool = False  # items count down from full marks, and not up from zero
    version: int = 0  # rises with each change, and so gives a new item an id never used before

    def applied(self, ids: Collection[int]) -> list[Item]:
        return [item for item in self.items if item.id in ids]

    def total(self, ids: Collection[int], maximum: float) -> float:
        items = self.applied(ids)
        return sum(item.points for item in items) + (maximum if items and self.from_full else 0)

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
