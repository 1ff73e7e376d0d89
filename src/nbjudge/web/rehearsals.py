"""Runs a student's files from the top before they use an attempt, with the released tests alone.

A rehearsal has workers of its own, which are never given a hidden test or an unreleased file. So
whatever a rehearsal shows, the student could have found on their own computer.
"""

import asyncio
import time
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.engine.jobs import reference_job
from nbjudge.engine.pool import Pool
from nbjudge.errors import CannotRun
from nbjudge.model.assignment import File, Plan
from nbjudge.model.results import Result, Verdict
from nbjudge.model.work import Contents
from nbjudge.notebook import syntax
from nbjudge.web.grading import TICK
from nbjudge.web.site import log
from nbjudge.web.workers import MOST_WARM, job_seconds

PATIENCE = 10  # seconds for which a rehearsal waits for its turn
LONGEST = 120  # seconds that it may then take
IDLE = 1800  # seconds after which unused workers are ended


class Rehearsal(Struct, frozen=True):
    result: Result
    telling: frozenset[tuple[str, str]]  # the tests whose failure is the student's, by notebook


def as_released(plan: Plan) -> Plan:
    notebooks = tuple(
        replace(notebook, cells=tuple(replace(c, source=c.released) for c in notebook.cells))
        for notebook in plan.assignment.notebooks
    )
    return replace(
        plan,
        assignment=replace(plan.assignment, notebooks=notebooks),
        files=tuple(file for file in plan.files if file.path not in plan.unreleased),
        unreleased=(),
        hidden=(),
    )


class _Workers:
    def __init__(self, plan: Plan, size: int) -> None:
        self.plan, self.used_at, self.users = plan, time.monotonic(), 0
        self._released = as_released(plan)
        self.pool = Pool(self._released, size)
        self.telling = asyncio.create_task(asyncio.to_thread(self._passed_by_reference))

    def _passed_by_reference(self) -> frozenset[tuple[str, str]]:
        """A test that needs an unreleased file fails here for everyone, so it tells nothing."""
        results = self.pool.grade(reference_job(self._released)).result.notebooks
        return frozenset(
            (notebook.name, cell.name)
            for notebook, result in zip(self._released.assignment.notebooks, results, strict=False)
            for cell in notebook.graded
            if (outcome := result.outcomes.get(cell.name)) and outcome.verdict is Verdict.PASSED
            if syntax.statements(cell.released)
        )


class Rehearsals:
    def __init__(self, size: int) -> None:
        self._size = size
        self._places = asyncio.Semaphore(size)
        self._workers: list[_Workers] = []

    async def run(self, plan: Plan, files: Mapping[str, bytes]) -> Rehearsal | None:
        """None if it cannot be run just now. A hand-in never depends on it."""
        try:
            await asyncio.wait_for(self._places.acquire(), PATIENCE)
        except TimeoutError:
            return None
        workers = next((each for each in self._workers if each.plan is plan), None)
        if workers is None:
            self._workers.append(workers := _Workers(plan, self._size))
        workers.users, workers.used_at = workers.users + 1, time.monotonic()
        try:
            telling = await asyncio.shield(workers.telling)
            contents = Contents([File(name, content) for name, content in files.items()])
            job = workers.pool.submit(contents, min(job_seconds(plan), LONGEST))
            return Rehearsal((await asyncio.wrap_future(job)).result, telling)
        except (CannotRun, OSError) as error:
            log.error(f"The checks before a hand-in of {plan.assignment.name} failed. {error}")
            workers.used_at -= IDLE  # so new workers try again
            return None
        finally:
            workers.users -= 1
            self._places.release()

    async def watch(self) -> None:
        while True:
            await asyncio.sleep(TICK)
            await self._tidy()

    async def _tidy(self) -> None:
        """Ends the workers that are idle and least used."""
        by_use = sorted(self._workers, key=lambda each: -each.used_at)
        for rank, each in enumerate(by_use):
            is_stale = rank >= MOST_WARM or time.monotonic() - each.used_at > IDLE
            if is_stale and not each.users:
                self._workers.remove(each)
                await asyncio.to_thread(each.pool.close)

    def close(self) -> None:
        for each in self._workers:
            each.pool.close()
