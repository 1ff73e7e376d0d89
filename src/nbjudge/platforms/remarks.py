"""What taking work in, or sending marks out, has to tell the grader."""

from collections.abc import Iterable

from msgspec import Struct


class Remarks(Struct):
    notes: list[str] = []
    concerns: list[str] = []  # a person must look at these


def some(names: Iterable[str], most: int = 8) -> str:
    """The first few in order, and how many more there are. A whole class still fits one line."""
    listed = sorted(names)
    more = f" and {len(listed) - most} more" if len(listed) > most else ""
    return ", ".join(listed[:most]) + more
