"""Decides whose work is graded next. There is no queue to lose: the disk says what waits."""

import asyncio
import contextlib
from collections import defaultdict
from collections.abc import AsyncIterator

from nbjudge.course import grade
from nbjudge.course.book import owners_of, read
from nbjudge.course.grade import Whose
from nbjudge.course.writing import settle
from nbjudge.errors import CannotRun
from nbjudge.intake import folders
from nbjudge.model.results import Graded
from nbjudge.model.work import Contents
from nbjudge.web.lanes import Lanes
from nbjudge.web.site import Edition, Site, log
from nbjudge.web.workers import Workers

TICK = 1.0  # seconds between looks at the course
RETRY_SECONDS = 5
SWEEP_SECONDS = 5
RUSH = 8  # uploads at once, past which they get the cores and grading waits
WRITERS = 3  # uploads being checked and stored
SWEEP = 8  # students whose old work is asked for at a time, ahead of any new upload


class Grading:
    """Each student has one job at a time."""

    def __init__(self, site: Site, jobs: int) -> None:
        self._site = site
        self._lanes = Lanes(jobs)
        self.workers = Workers(self._lanes.size)
        self._turns: dict[str, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._tasks: dict[tuple[str, str], asyncio.Task[None]] = {}
        self._asked: set[tuple[str, str]] = set()
        self._to_retry: set[tuple[str, str]] = set()
        self._sweeps: dict[str, tuple[Edition, asyncio.Task[None]]] = {}
        self._unsaved: dict[Edition, list[tuple[Whose, Graded]]] = defaultdict(list)
        self._disk = asyncio.Semaphore(WRITERS)
        self._saving = asyncio.Lock()
        self._slow: set[tuple[str, str]] = set()  # jobs that have outlasted a slice
        self._arriving = 0
        self._logged = ""

    @property
    def is_crowded(self) -> bool:
        return len(self._tasks) - len(self._slow) + self._arriving > 2 * RUSH

    @property
    def pause(self) -> int:
        """Seconds before a waiting student asks again, so that asking does not slow grading."""
        return 2 + len(self._tasks) // 40

    @contextlib.asynccontextmanager
    async def arriving(self) -> AsyncIterator[None]:
        """Around the storing of an upload."""
        self._arriving += 1
        try:
            async with self._disk:
                yield
        finally:
            self._arriving -= 1

    def ask(self, name: str, student: str, retry: bool = False) -> "asyncio.Task[None]":
        """The task ends when none of their attempts waits. `retry`: also where we once failed."""
        key = name, student
        if retry:
            self._to_retry.add(key)
        self._asked.add(key)
        if key not in self._tasks:
            self._tasks[key] = asyncio.create_task(self._catch_up(name, student))
        return self._tasks[key]

    async def _catch_up(self, name: str, student: str) -> None:
        key = name, student
        try:
            while key in self._asked:
                self._asked.discard(key)
                try:
                    async with self._turns[student]:
                        again = await self._grade_one(name, student)
                except Exception as error:  # a full disk, say: the work is safe, and only waits
                    self._report(error)
                    await asyncio.sleep(RETRY_SECONDS)
                    again = True
                if again:
                    self._asked.add(key)
        finally:
            del self._tasks[key]
            self._to_retry.discard(key)
            self._slow.discard(key)

    async def _grade_one(self, name: str, student: str) -> bool:
        """Whether more of their work may wait."""
        while self._arriving > RUSH:
            await asyncio.sleep(0.1)
        key, ticket, slices = (name, student), self._lanes.ticket(), 0
        retry = key in self._to_retry
        while True:
            async with self._lanes.place(ticket, slices) as is_slice:
                edition, waiting = await asyncio.to_thread(self._pending, *key, retry)
                if not waiting:
                    return False
                whose, pool, graded = waiting[0], self.workers.start(edition), None
                if is_ready := pool.ready.done() and not pool.trouble:
                    self._to_retry.discard(key)
                    graded = await pool.grade(waiting[1], slices if is_slice else None)
                del waiting  # hundreds may wait, so they hold no files
            if graded:
                await self._save(edition, whose, graded)
                return True
            if is_ready:
                self._slow.add(key)
                slices += 1
            elif trouble := await asyncio.shield(pool.ready):
                raise CannotRun(f"{name} cannot be graded, so its hand-ins wait. {trouble}")

    def _pending(
        self, name: str, student: str, retry: bool
    ) -> tuple[Edition, tuple[Whose, Contents] | None]:
        edition = self._site.edition(name)
        return edition, grade.pending(edition.course, edition.plan, student, retry)

    async def _save(self, edition: Edition, whose: Whose, graded: Graded) -> None:
        """Whoever comes first saves all that has gathered, in one transaction."""
        self._unsaved[edition].append((whose, graded))
        async with self._saving:
            if batch := self._unsaved.pop(edition, None):
                await asyncio.to_thread(self._store, edition, batch)

    def _store(self, edition: Edition, batch: list[tuple[Whose, Graded]]) -> None:
        now = self._site.edition(edition.name)
        if now.plan is edition.plan:  # or else the work is still pending, for the new tests
            book = grade.store(now.course, now.plan, batch)
            now.standings.changed(
                id for owner in book.owners for id in (owner, *book.members(owner))
            )

    async def watch(self) -> None:
        """At the start, and after each release or change of settings, grade what waits."""
        while True:
            try:
                names = await asyncio.to_thread(self._site.open)
                for name in reversed(names):  # the last by name are likeliest to be in use
                    await self._look_at(name)
                await self.workers.tidy()
            except Exception as error:
                self._report(error)
            await asyncio.sleep(TICK)

    async def _look_at(self, name: str) -> None:
        try:
            edition = await asyncio.to_thread(self._site.edition, name)
        except CannotRun as error:
            self._report(error)
            return
        if not edition.assignment.notebooks:
            return
        swept, sweep = self._sweeps.get(name, (None, None))
        if failure := sweep and sweep.done() and sweep.exception():
            self._report(failure)
        if swept is not edition or failure:
            if sweep:
                sweep.cancel()
            self._sweeps[name] = edition, asyncio.create_task(self._sweep(edition))
        self.workers.keep_warm(edition)
        await asyncio.to_thread(_empty_inbox, edition)

    async def _sweep(self, edition: Edition) -> None:
        name = edition.name
        owners = sorted((await asyncio.to_thread(owners_of, edition.course, name))[1])
        for start in range(0, len(owners), SWEEP):
            waiting = await asyncio.to_thread(_waiting, edition, owners[start : start + SWEEP])
            tasks = {self.ask(name, owner, retry=True) for owner in waiting}
            if tasks:  # slow work holds up no one here either
                await asyncio.wait(tasks, timeout=SWEEP_SECONDS)

    def _report(self, error: BaseException) -> None:
        """Once, however many students meet it."""
        if str(error) != self._logged:
            self._logged = str(error)
            log.error(error, exc_info=None if isinstance(error, CannotRun | OSError) else error)

    def stop(self) -> None:
        """Jobs are cancelled first, so that a worker's end is not stored as a result."""
        sweeps = [sweep for _, sweep in self._sweeps.values()]
        for task in (*self._tasks.values(), *sweeps):
            task.cancel()
        self.workers.close()


def _waiting(edition: Edition, owners: list[str]) -> list[str]:
    book = read(edition.course, edition.plan, owners)
    return [owner for owner in book.owners if grade.to_grade(book, owner, retry=True)]


def _empty_inbox(edition: Edition) -> None:
    """Storing a run does it too, but an upload may have to wait long for its run."""
    senders = {student for student, _ in folders.uploads(edition.course.layout, edition.name)}
    settle(edition.course, edition.plan, senders)
