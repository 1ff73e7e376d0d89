"""Keeps a pool of warm workers for each assignment in use."""

import asyncio
import time
from concurrent.futures import Future

from nbjudge.course import preflight, reference
from nbjudge.engine.jobs import reference_job
from nbjudge.engine.pool import Pool
from nbjudge.errors import CannotRun
from nbjudge.model.assignment import Plan
from nbjudge.model.notes import Kind
from nbjudge.model.results import Graded
from nbjudge.model.work import Contents
from nbjudge.web.site import Edition

MOST_WARM = 3  # pools; each worker holds the assignment's libraries in memory
SHORTEST_SLICE, LONGER = 0.2, 8  # seconds; and how many times longer each further slice is
RETRY_SECONDS = 30
SHORTEST_JOB, LONGEST_JOB = 60, 900  # seconds; the bounds of the deadline for one hand-in


def job_seconds(plan: Plan) -> float:
    """Time for every cell to reach its own limit, in both runs."""
    cells = sum(cell.type == "code" for nb in plan.assignment.notebooks for cell in nb.cells)
    return min(SHORTEST_JOB + 2 * cells * (plan.limits.seconds or LONGEST_JOB), LONGEST_JOB)


class WarmPool:
    def __init__(self, edition: Edition, size: int) -> None:
        self.plan, self.course = edition.plan, edition.course
        self._slice = SHORTEST_SLICE  # seconds in which an ordinary job ends
        self.used_at = self.started_at = time.monotonic()
        self.running: set[Future[Graded]] = set()
        self._pool = Pool(self.plan, size)
        self.ready = asyncio.create_task(asyncio.to_thread(self._warm, edition, size))

    def _warm(self, edition: Edition, size: int) -> str:
        """Why nothing can be graded, if so. Marks are wrong where the reference loses points."""
        try:
            preflight.check_settings(edition.course, self.plan)
            if faults := reference.check(edition.course, self.plan, self._pool, True).faults:
                return f"The reference answers fall short: {' '.join(faults)}"
            job = reference_job(self.plan)
            for future in [self._pool.submit(job) for _ in range(size)]:
                future.result()
            started = time.monotonic()
            self._pool.grade(job)
            self._slice = max(self._slice, 3 * (time.monotonic() - started))
        except (CannotRun, OSError) as error:
            return str(error)
        return ""

    @property
    def trouble(self) -> str:
        done = self.ready.done() and not self.ready.cancelled()
        return str(self.ready.exception() or self.ready.result()) if done else ""

    async def grade(self, contents: Contents, slices: int | None) -> Graded | None:
        """With `slices`, the job gets only its next slice. None if that is too short."""
        seconds = whole = job_seconds(self.plan)
        if slices is not None:
            seconds = min(whole, self._slice * LONGER**slices)
        future = self._pool.submit(contents, seconds)
        self.used_at = time.monotonic()
        self.running.add(future)
        future.add_done_callback(self.running.discard)
        graded = await asyncio.shield(asyncio.wrap_future(future))
        problem = graded.result.problem
        return None if seconds < whole and problem and problem.kind is Kind.LIMIT else graded

    def close(self) -> None:
        self._pool.close()


class Workers:
    def __init__(self, size: int) -> None:
        self._size = size
        self._pools: dict[str, WarmPool] = {}
        self._retired: list[WarmPool] = []

    def find(self, edition: Edition) -> WarmPool | None:
        pool = self._pools.get(edition.name)
        if pool is None or pool.plan is not edition.plan:
            return None
        may_be_mended = (
            pool.course is not edition.course or time.monotonic() - pool.started_at > RETRY_SECONDS
        )
        return None if pool.trouble and may_be_mended else pool

    def start(self, edition: Edition) -> WarmPool:
        if pool := self.find(edition):
            return pool
        if old := self._pools.get(edition.name):
            self._retired.append(old)
        pool = self._pools[edition.name] = WarmPool(edition, self._size)
        return pool

    def keep_warm(self, edition: Edition) -> None:
        if edition.name in self._pools or len(self._pools) < MOST_WARM:
            self.start(edition)

    def troubles(self) -> dict[str, str]:
        return {name: pool.trouble for name, pool in list(self._pools.items()) if pool.trouble}

    async def tidy(self) -> None:
        """Ends the pools of earlier releases, and those least used, once they are idle."""
        now = time.monotonic()
        by_use = sorted(self._pools, key=lambda name: -self._pools[name].used_at)
        for name in by_use[MOST_WARM:]:
            if now - self._pools[name].used_at > SHORTEST_JOB:
                self._retired.append(self._pools.pop(name))
        for pool in list(self._retired):
            if pool.ready.done() and not pool.running:
                await asyncio.to_thread(pool.close)
                self._retired.remove(pool)

    def close(self) -> None:
        for pool in (*self._pools.values(), *self._retired):
            pool.close()
