"""Sends jobs to a Dask cluster. Its workers need no shared disk.

A Dask worker has threads, so it is not safe to fork. It hands each job to a local pool of our own
worker processes, as `grade` does on one machine.
"""

import logging
import platform
import threading
import uuid
from concurrent.futures import Future
from pathlib import Path
from typing import Any

from msgspec.msgpack import decode, encode

from nbjudge.engine.orders import ORDER, RESPONSE, Order, Response, fault
from nbjudge.engine.pool import Pool, Workers
from nbjudge.engine.versions import versions
from nbjudge.errors import CannotRun
from nbjudge.model.assignment import Plan

CONNECT_SECONDS = 10
WORKER_SECONDS = 600  # a batch scheduler may take minutes to start a worker
IDLE_SECONDS = 30


class Cluster(Workers):
    def __init__(self, plan: Plan, address: str) -> None:
        try:
            import distributed
        except ImportError:
            raise CannotRun(
                "--cluster needs Dask: install nbjudge with its `cluster` extra."
            ) from None
        logging.getLogger("distributed").setLevel(logging.CRITICAL)
        try:
            self._client: Any = distributed.Client(
                address, timeout=CONNECT_SECONDS, set_as_default=False
            )
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            raise CannotRun(
                f"The Dask scheduler at {address} cannot be reached: {error}"
            ) from error
        self._running: dict[Any, Future[Response]] = {}
        self._closed = threading.Event()
        self._run = uuid.uuid4().hex
        # A task, not scattered data, so that it can be made again when its worker is lost.
        setup = encode((plan, versions(plan.imports)))
        self._setup = self._client.submit(bytes, setup, key=f"nbjudge-plan-{self._run}")
        self.size = 1
        threading.Thread(target=self._follow_workers, daemon=True).start()

    def _follow_workers(self) -> None:
        """Keep `size` in step with the cluster, and give up if it has no worker for too long."""
        alone = 0
        while not self._closed.is_set():
            try:
                threads = sum(self._client.nthreads().values())
            except Exception:  # if the scheduler is lost, `_finish` reports it
                threads = 0
            self.size = max(1, 2 * threads)  # more jobs in flight, to cover the round trips
            alone = 0 if threads else alone + 1
            if alone > WORKER_SECONDS:
                self._client.cancel(list(self._running))
            self._closed.wait(1)

    def send(self, order: Order) -> "Future[Response]":
        remote = self._client.submit(
            grade_remotely, self._run, self._setup, encode(order), pure=False
        )
        self._running[remote] = local = Future[Response]()
        remote.add_done_callback(self._finish)
        return local

    def _finish(self, remote: Any) -> None:
        local = self._running[remote]
        try:
            if remote.cancelled():
                raise CannotRun("The cluster has gone. What was graded is saved: run grade again.")
            local.set_result(RESPONSE.decode(remote.result()))
        except CannotRun as error:
            local.set_exception(error)
        except (ImportError, AttributeError) as error:
            local.set_exception(CannotRun(f"A Dask worker lacks this version of nbjudge: {error}"))
        except BaseException as error:
            local.set_result(Response(fault(repr(error))))
        del self._running[remote]
        remote.release()

    def close(self) -> None:
        self._closed.set()
        self._client.close()


class _Lease:
    """The pool of one `grade` command on one Dask worker.

    It closes itself when idle, because that command may have died.
    """

    def __init__(self, run: str, setup: bytes) -> None:
        plan, expected = decode(setup, type=tuple[Plan, dict[str, str]])
        found = versions(plan.imports)
        differences = [
            f"{name} is {found.get(name, 'missing')}, not {version}"
            for name, version in expected.items()
            if found.get(name) != version
        ]
        differences += [
            f"{f} is missing" for f in plan.data_folders.values() if not Path(f).exists()
        ]
        if differences:
            raise CannotRun(f"The worker on {platform.node()} refuses: {'; '.join(differences)}.")
        self.run = run
        self.pool = Pool(plan, 1)  # each of Dask's threads gets a worker, whatever the size
        self.users = self.jobs = 0
        self._close_if_idle(-1)

    def _close_if_idle(self, jobs: int) -> None:
        with _lock:
            if self.users or self.jobs != jobs:
                timer = threading.Timer(IDLE_SECONDS, self._close_if_idle, [self.jobs])
                timer.daemon = True
                timer.start()
                return
            del _leases[self.run]
        self.pool.close()


_leases: dict[str, _Lease] = {}
_lock = threading.RLock()


def grade_remotely(run: str, setup: bytes, order: bytes) -> bytes:
    with _lock:
        lease = _leases[run] = _leases.get(run) or _Lease(run, setup)
        lease.users += 1
        lease.jobs += 1
    try:
        return encode(lease.pool.carry_out(ORDER.decode(order)))
    finally:
        with _lock:
            lease.users -= 1
