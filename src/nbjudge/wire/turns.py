"""Lets several threads use a link on which only one may speak at a time."""

import threading


class Turns:
    """A thread may send a request only while this side has control and no other thread asks.

    Requests nest, so a thread may reply only after all later requests have been answered.
    """

    def __init__(self, is_free: bool) -> None:
        self.level = 0  # how many of the other side's requests are being answered
        self._is_free = is_free
        self._lock = threading.Lock()
        self._changed = threading.Condition(self._lock)
        self._waiting: dict[int, int | None] = {}  # the level that each thread needs, oldest first

    def take(self, level: int | None = None) -> None:
        """Wait for the turn. A thread that is about to reply gives the `level` of its request."""
        with self._lock:
            if self._waiting or not self._is_free or level not in (None, self.level):
                self._wait(level)
            self._is_free = False

    def _wait(self, level: int | None) -> None:
        thread = threading.get_ident()
        self._waiting[thread] = level
        try:
            self._changed.wait_for(lambda: self._is_free and self._next() == thread)
        finally:
            del self._waiting[thread]
            self._changed.notify_all()

    def _next(self) -> int | None:
        return next((t for t, level in self._waiting.items() if level in (None, self.level)), None)

    def give(self) -> None:
        with self._lock:
            self._is_free = True
            if self._waiting:
                self._changed.notify_all()
