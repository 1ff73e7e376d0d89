"""Decides which job gets a worker, so that a short job never waits for long ones.

The long lane takes the oldest job, and lets it run to its end. While that lane is full, the quick
lane gives the newest job a short slice of time. A job that needs more starts again later.
So the number of workers, and with it the memory, stays the same however many jobs wait.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from itertools import count

from msgspec import Struct

SLICES = 2  # for one job


class _Waiting(Struct, eq=False):
    ticket: int
    slices: int  # that it has had
    is_slice: "asyncio.Future[bool]"


class Lanes:
    def __init__(self, cores: int) -> None:
        self._long, self._quick = cores, max(min(2, cores), cores // 2)  # free places
        self.size = self._long + self._quick
        self._has_repeat = False  # a second slice is longer, so only one runs at a time
        self._waiting: list[_Waiting] = []
        self._tickets = count()

    def ticket(self) -> int:
        """A job keeps its place in the queue from one slice to the next."""
        return next(self._tickets)

    @contextlib.asynccontextmanager
    async def place(self, ticket: int, slices: int) -> AsyncIterator[bool]:
        """Waits for a worker. The value tells whether this is only a slice."""
        job = _Waiting(ticket, slices, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        try:
            self._admit()
            yield await asyncio.shield(job.is_slice)
        finally:
            if not job.is_slice.done():
                self._waiting.remove(job)
            elif job.is_slice.result():
                self._quick += 1
                self._has_repeat &= not slices
            else:
                self._long += 1
            self._admit()

    def _admit(self) -> None:
        while self._long and self._waiting:
            self._long -= 1
            self._start(min(self._waiting, key=lambda job: job.ticket), is_slice=False)
        while self._quick and self._waiting:
            job = min(self._waiting, key=lambda job: (job.slices, -job.ticket))
            if job.slices >= SLICES or (job.slices and self._has_repeat):
                return
            self._quick -= 1
            self._has_repeat |= bool(job.slices)
            self._start(job, is_slice=True)

    def _start(self, job: _Waiting, is_slice: bool) -> None:
        self._waiting.remove(job)
        job.is_slice.set_result(is_slice)
