"""A worker process: it receives a plan, then answers each order with its result."""

import contextlib
import gc
import math
import os
import sys
import traceback
from collections.abc import Iterator

import psutil
from msgspec.msgpack import Decoder, encode

from nbjudge.engine.autograder import Autograder
from nbjudge.engine.kernel import ABANDONED
from nbjudge.engine.orders import ORDER, SURVEYS, Brief, Order, Response, fault, over_budget
from nbjudge.engine.servers import start_launcher
from nbjudge.errors import Broken, CannotConfine, OverBudget
from nbjudge.model.assignment import MB
from nbjudge.model.notes import note
from nbjudge.model.results import Graded, Result
from nbjudge.model.work import Contents
from nbjudge.submission.recognise import prepare
from nbjudge.wire.channel import Channel
from nbjudge.wire.launch import Process, connect, when_orphaned


class OrderHandler:
    def __init__(self, brief: Brief, launcher: Process) -> None:
        self._brief = brief
        self._autograder: Autograder | None = Autograder(brief.plan, launcher=launcher)
        self._surveys = b""

    def answer(self, order: Order) -> Response:
        try:
            return self._carry_out(order)
        except OverBudget:
            return Response(over_budget(order))
        except CannotConfine as error:
            answer = Response(refusal=error.args[0])
        except Exception as error:
            answer = Response(fault(traceback.format_exception_only(error)[-1].strip()))
        self.close()  # its servers are in an unknown state
        return answer

    def _carry_out(self, order: Order) -> Response:
        autograder = self._autograder = self._autograder or Autograder(self._brief.plan)
        if order.job is None:
            return Response(surveys=encode(autograder.learn()))
        if order.surveys != self._surveys or not autograder.surveys:
            autograder.surveys, self._surveys = SURVEYS.decode(order.surveys), order.surveys
        if not (isinstance(order.job, Contents) and order.seconds < math.inf):
            return Response(autograder.grade(order.job, order.seconds))
        # For the web server, even reading the uploaded files has a memory limit.
        limit = self._brief.plan.limits.memory_mb
        try:
            with _memory_limit(limit * MB):
                submission = prepare(order.job, self._brief.plan)
        except MemoryError:
            problem = note("Reading the files took more than {limit} MB of memory.", limit=limit)
            return Response(Graded(Result(problem=problem)))
        return Response(autograder.grade(submission, order.seconds))

    def close(self) -> None:
        autograder, self._autograder = self._autograder, None
        if autograder:
            autograder.close()


@contextlib.contextmanager
def _memory_limit(room: int) -> Iterator[None]:
    if sys.platform != "linux":
        yield
        return
    import resource

    before = resource.getrlimit(resource.RLIMIT_DATA)
    limit = psutil.Process().memory_info().data + room
    if before[0] == resource.RLIM_INFINITY or limit < before[0]:
        resource.setrlimit(resource.RLIMIT_DATA, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_DATA, before)


def main() -> None:
    channel = Channel(connect())
    launcher = start_launcher()
    when_orphaned(ABANDONED.set)
    with contextlib.suppress(Broken), contextlib.closing(launcher):
        brief = channel.receive(Decoder(Brief))
        if brief.core is not None and sys.platform == "linux":
            for pid in (0, launcher.popen.pid):
                os.sched_setaffinity(pid, {brief.core})
        with contextlib.closing(OrderHandler(brief, launcher)) as handler:
            gc.freeze()
            while True:
                channel.send(handler.answer(channel.receive(ORDER)))
    os._exit(0)


if __name__ == "__main__":
    main()
