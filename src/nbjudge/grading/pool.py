"""Spreads jobs over worker processes. Whichever is free takes the next job."""

import os
import queue
import threading
from collections.abc import Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Protocol, TypeVar

from msgspec.msgpack import Decoder

from nbjudge.grading.worker import Answer, fault
from nbjudge.model import CannotConfine, Graded, Job, Plan
from nbjudge.wire.channel import Broken, Channel
from nbjudge.wire.launch import ONE_THREAD, Process

T = TypeVar("T")
ANSWER = Decoder(Answer)
WAITING_PER_WORKER = 4  # enough that no worker idles while results are being saved


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class Graders(Protocol):
    """Local workers, or a cluster's."""

    size: int

    def submit(self, job: Job) -> "Future[Graded]": ...

    def close(self) -> None: ...


class Worker:
    def __init__(self, plan: Plan) -> None:
        self.process = Process("nbjudge.grading.worker", os.environ | ONE_THREAD)
        self._channel = Channel(self.process.link)
        self._channel.send(plan)

    def grade(self, job: Job) -> Answer:
        self._channel.send(job)
        return self._channel.receive(ANSWER)


class Pool:
    """Workers start when there is a job for them."""

    def __init__(self, plan: Plan, size: int | None = None) -> None:
        self.size = size or cores()
        self._plan = plan
        self._threads = ThreadPoolExecutor(self.size)
        self._idle: queue.SimpleQueue[Worker] = queue.SimpleQueue()
        self._workers: list[Worker] = []
        self._lock = threading.Lock()
        self._closed = False

    def submit(self, job: Job) -> "Future[Graded]":
        return self._threads.submit(self.grade, job)

    def grade(self, job: Job) -> Graded:
        """Safe to call from many threads. A fault of ours gets one more try."""
        graded = self._try(job)
        return self._try(job) if graded.result.problem else graded

    def _try(self, job: Job) -> Graded:
        try:
            worker = self._take()
            answer = worker.grade(job)
        except Broken:
            return fault("a worker process was lost")
        self._idle.put(worker)
        if not answer.graded:
            raise CannotConfine(answer.refusal)
        return answer.graded

    def _take(self) -> Worker:
        try:
            return self._idle.get_nowait()
        except queue.Empty:
            worker = Worker(self._plan)
        with self._lock:
            self._workers.append(worker)
            if self._closed:
                worker.process.dismiss()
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
    graders: Graders, jobs: Iterable[tuple[T, Job | Graded]]
) -> Iterator[tuple[T, Graded]]:
    """Yield results as they come. Only a few jobs are held at a time, however long the class.

    A Graded in place of a job is already settled, and passes straight through.
    """
    done: queue.SimpleQueue[tuple[T, Future[Graded]]] = queue.SimpleQueue()
    running = 0

    def collect() -> tuple[T, Graded]:
        nonlocal running
        running -= 1
        tag, future = done.get()
        return tag, future.result()

    def start(tag: T, job: Job) -> None:
        graders.submit(job).add_done_callback(lambda future: done.put((tag, future)))

    for tag, job in jobs:
        if isinstance(job, Graded):
            yield tag, job
            continue
        start(tag, job)
        running += 1
        while running >= graders.size * WAITING_PER_WORKER or not done.empty():
            yield collect()
    while running:
        yield collect()
