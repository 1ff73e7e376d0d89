"""An iterator's items cross one at a time, as they are asked for, so that it stays lazy.

That is too slow for a long one. So once many items have been taken with no other request in
between, a share of that number is fetched ahead.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

EXACT = 1000  # items, before any is fetched ahead
SHARE = 8
LARGEST_BATCH = 10_000
_FIXED = frozenset({type(None), bool, int, float, complex, str, bytes, np.float64, np.int64})
_ONLY_OURS = 4  # references to a new item: the batch's, two variables', and getrefcount's own


class Reader:
    """On the side that reads the iterator."""

    def __init__(self) -> None:
        self.ahead: deque[Any] = deque()
        self._taken = self._requests = 0

    def fetch(self, ask: Callable[[int], Any], requests: int) -> Any:
        """The next item, if none is `ahead`. `requests` counts those of all other kinds."""
        if requests != self._requests:
            self._taken, self._requests = 0, requests
        items = ask(1 if self._taken < EXACT else self._taken // SHARE)
        self._taken += len(items)
        self.ahead.extend(items)
        return self.ahead.popleft()


class Batches:
    """On the side that has the iterator."""

    def __init__(self) -> None:
        self._errors: dict[int, tuple[Iterator[Any], Exception]] = {}  # met while fetching ahead

    def take(self, iterator: Iterator[Any], most: int) -> tuple[Any, ...]:
        if id(iterator) in self._errors:
            raise self._errors.pop(id(iterator))[1]
        if most <= 1:
            return (next(iterator),)
        items: list[Any] = []
        try:
            for item in islice(iterator, min(most, LARGEST_BATCH)):
                items += [item]
                if type(item) not in _FIXED and _may_change(item):
                    break
        except Exception as error:
            self._errors[id(iterator)] = iterator, error
        return tuple(items) or self.take(iterator, 1)


def _may_change(item: Any) -> bool:
    """An iterator may give one list again and again, and change it in between."""
    is_new = type(item) in (list, dict, set) and sys.getrefcount(item) == _ONLY_OURS
    if not (is_new or isinstance(item, tuple)):
        return True
    return not _FIXED.issuperset(map(type, item.values() if type(item) is dict else item))
