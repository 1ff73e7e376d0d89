"""Spreads jobs over worker processes. Whichever is free takes the next job."""

import abc
import contextlib
import math
import os
import queue
import sys
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

import psutil

from nbjudge.engine.orders import RESPONSE, Brief, Order, Response, fault, over_budget
from nbjudge.errors import Broken, CannotConfine, CannotRun
from nbjudge.model.assignment import Plan
from nbjudge.model.notes import Kind
from nbjudge.model.results import Graded
from nbjudge.model.work import Contents, Job
from nbjudge.wire.channel import Channel
from nbjudge.wire.launch import ONE_THREAD, Process

T = TypeVar("T")
SPARE_SECONDS = 2
MOST_EARLY = 4  # early workers are wasted if there is nothing to grade
WAITING_PER_WORKER = 4  # enough that no worker idles while results are being saved


def cores() -> list[int]:
    if sys.platform == "linux":
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


class Workers(abc.ABC):
    """Local workers, or a cluster's."""

    size: int
    is_local = False
    surveys = b""  # learned from the reference; at the first job, if not set before

    @abc.abstractmethod
    def send(self, order: Order) -> "Future[Response]": ...

    @abc.abstractmethod
    def close(self) -> None: ...

    def learn(self) -> bytes:
        answer = self.send(Order()).result()
        if answer.graded:
            raise CannotRun(
                f"The reference answers could not be run. {answer.graded.result.problem}"
            )
        return answer.surveys

    def submit(self, job: Job | Contents, seconds: float = math.inf) -> "Future[Graded]":
        self.surveys = self.surveys or self.learn()
        return self.run(Order(job, self.surveys, seconds))

    def run(self, order: Order) -> "Future[Graded]":
        graded = Future[Graded]()

        def finish(answer: "Future[Response]") -> None:
            try:
                graded.set_result(answer.result().graded or fault("no result"))
            except BaseException as error:
                graded.set_exception(error)

        self.send(order).add_done_callback(finish)
        return graded

    def grade(self, job: Job | Contents) -> Graded:
        return self.submit(job).result()


class Worker:
    """A worker process. It starts loading at once, and needs the plan only before an order."""

    def __init__(self) -> None:
        self.process = Process("nbjudge.engine.worker", os.environ | ONE_THREAD)
        self.channel = Channel(self.process.link)

    def carry_out(self, order: Order) -> Response | None:
        """Return None if the worker itself takes too long, as it may on a very odd file."""
        self.channel.link.settimeout(1)
        self.channel.post(order)
        most = None
        while (answer := self.channel.advance(RESPONSE)) is None:
            with contextlib.suppress(psutil.Error):
                used = sum(psutil.Process(self.process.popen.pid).cpu_times()[:2])
                if used > (most := most or used + order.seconds + SPARE_SECONDS):
                    break
        return answer


@contextlib.contextmanager
def early_workers(size: int | None) -> Iterator[list[Worker]]:
    """Workers that warm up on the other cores while the caller imports nbgrader."""
    workers = [Worker() for _ in range(min(size or len(cores()), MOST_EARLY))]
    try:
        yield workers
    finally:
        for worker in workers:
            worker.process.dismiss()
        for worker in workers:
            worker.process.close()


class Pool(Workers):
    """Local workers. It takes over those in the list `early`, and starts more when needed."""

    is_local = True

    def __init__(self, plan: Plan, size: int | None = None, early: list[Worker] | None = None):
        self.size = size or len(cores())
        self.plan = plan
        self._early = early or []
        self._threads = ThreadPoolExecutor(self.size)
        self._idle: list[Worker] = []  # the most recently used is last, and is taken first
        self._workers: list[Worker] = []
        self._lock = threading.Lock()
        self._closed = False

    def send(self, order: Order) -> "Future[Response]":
        return self._threads.submit(self.carry_out, order)

    def carry_out(self, order: Order) -> Response:
        """Safe to call from many threads. If our own code fails, the order is tried once more."""
        answer = self._try(order)
        problem = answer.graded and answer.graded.result.problem
        return self._try(order) if problem and problem.kind is Kind.FAULT else answer

    def _try(self, order: Order) -> Response:
        try:
            worker = self._take()
            answer = worker.carry_out(order)
        except Broken:
            return Response(fault("a worker process was lost"))
        if answer is None:
            worker.process.popen.kill()  # its servers then end the notebook, and clean up
            worker.process.close()
            return Response(over_budget(order))
        self._idle.append(worker)
        if answer.refusal:
            raise CannotConfine(answer.refusal)
        return answer

    def _take(self) -> Worker:
        with self._lock:
            # Send the plan to all early workers now, so that they load the course's libraries while
            # the first one runs the reference.
            while self._early or not self._idle:
                self._idle.append(self._enlist(self._early.pop() if self._early else Worker()))
            return self._idle.pop()

    def _enlist(self, worker: Worker) -> Worker:
        # A worker and its processes mostly take turns, so they are fastest on one core's cache.
        is_pinned = self.size == len(cores()) and self.plan.confined
        free = cores()[len(self._workers) :] if is_pinned else []
        self._workers.append(worker)
        if self._closed:
            worker.process.dismiss()
        worker.channel.send(Brief(self.plan, free[0] if free else None))
        return worker

    def close(self) -> None:
        self._threads.shutdown(wait=False, cancel_futures=True)
        with self._lock:
            self._closed = True
            for worker in self._workers:
                worker.process.dismiss()
        self._threads.shutdown()
        for worker in self._workers:
            worker.process.close()


def grade_all(
    workers: Workers, jobs: Iterable[tuple[T, Job | Contents | Graded]]
) -> Iterator[tuple[T, Graded]]:
    """Yield results as they come. Only a few jobs are held at a time, however large the class.

    A Graded in place of a job is yielded unchanged.
    """
    done: queue.SimpleQueue[tuple[T, Future[Graded]]] = queue.SimpleQueue()
    running = 0

    def collect() -> tuple[T, Graded]:
        nonlocal running
        running -= 1
        tag, future = done.get()
        return tag, future.result()

    def start(tag: T, job: Job | Contents) -> None:
        workers.submit(job).add_done_callback(lambda future: done.put((tag, future)))

    for tag, job in jobs:
        if isinstance(job, Graded):
            yield tag, job
            continue
        start(tag, job)
        running += 1
        while running >= workers.size * WAITING_PER_WORKER or not done.empty():
            yield collect()
    while running:
        yield collect()
