"""An iterator's items cross one at a time, as they are asked for, so that it stays lazy.

That is too slow for a long iterator. So items cross in batches once many have been read with no
other request in between. For example, after 8,000 items the next batch has 1,000.
"""

import sys
from collections import deque
from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

ONE_BY_ONE = 1000  # this many items cross one at a time
BATCH_DIVISOR = 8
LARGEST_BATCH = 10_000
_IMMUTABLE = frozenset({type(None), bool, int, float, complex, str, bytes, np.float64, np.int64})
_ONLY_OURS = 4  # references that `take` and `_may_change` themselves hold to an item


class Reader:
    """Fetches the items, on the side that reads the iterator."""

    def __init__(self) -> None:
        self.ahead: deque[Any] = deque()
        self._taken = self._requests = 0

    def fetch(self, ask: Callable[[int], Any], requests: int) -> Any:
        """Return the next item. Call this only when `ahead` is empty.

        `requests` is `Peer.other_requests`. If it has changed, we go back to single items.
        """
        if requests != self._requests:
            self._taken, self._requests = 0, requests
        items = ask(1 if self._taken < ONE_BY_ONE else self._taken // BATCH_DIVISOR)
        self._taken += len(items)
        self.ahead.extend(items)
        return self.ahead.popleft()


class Batches:
    """Takes the items, on the side that owns the iterator."""

    def __init__(self) -> None:
        # An error that ended a batch. It is raised at the next request, after the items before it.
        self._errors: dict[int, tuple[Iterator[Any], Exception]] = {}

    def take(self, iterator: Iterator[Any], most: int) -> tuple[Any, ...]:
        if id(iterator) in self._errors:
            raise self._errors.pop(id(iterator))[1]
        if most <= 1:
            return (next(iterator),)
        items: list[Any] = []
        try:
            for item in islice(iterator, min(most, LARGEST_BATCH)):
                items += [item]
                if type(item) not in _IMMUTABLE and _may_change(item):
                    break
        except Exception as error:
            self._errors[id(iterator)] = iterator, error
        return tuple(items) or self.take(iterator, 1)


def _may_change(item: Any) -> bool:
    """Whether the iterator could still change this item, so that the batch must end here.

    For example, a generator may yield the same list again and again, and change it in between.
    """
    is_new = type(item) in (list, dict, set) and sys.getrefcount(item) == _ONLY_OURS
    if not (is_new or isinstance(item, tuple)):
        return True
    return not _IMMUTABLE.issuperset(map(type, item.values() if type(item) is dict else item))
