"""A notebook's process, seen from outside: it is given a cell, and watched until it replies."""

import os
import signal
import sys
import threading
import time

from msgspec import Struct

from nbjudge.engine.meter import TICK, Budget, Halt, Meter, Usage, out_of_memory
from nbjudge.engine.servers import Child, Side
from nbjudge.errors import Broken, OverBudget
from nbjudge.model.assignment import Limits
from nbjudge.model.notes import note
from nbjudge.model.results import Verdict
from nbjudge.wire.messages import REPLY, Begin, Observe, Observed, Ran, Run, RunTest

SIGKILLED = -9
GRACE = 0.5  # seconds of its own time that an interrupted cell has to stop
ABANDONED = threading.Event()  # the grader has gone, so no result is worth waiting for
CRASH = Halt(Verdict.ERROR, note("The code ended Python itself, by a crash or an exit."))


class Execution(Struct, frozen=True):
    """How one cell went."""

    ran: Ran = Ran()
    halt: Halt | None = None
    fatal: bool = False  # the processes cannot go on
    seconds: float = 0  # as charged

    @property
    def shows_figure(self) -> bool:
        """Drawn or not."""
        return any(o.data.get("text/plain", "").startswith("<Figure") for o in self.ran.outputs)


class Kernel:
    def __init__(
        self, child: Child, side: Side, limits: Limits, begin: Begin, budget: Budget
    ) -> None:
        self.child = child
        self._budget = budget
        self._side = side
        self._limits = limits
        self._exit_code: int | None = None
        child.channel.send(begin)
        child.channel.link.settimeout(TICK)

    def close(self) -> int:
        if self._exit_code is None:
            self._exit_code = self.child.stop()
        return self._exit_code

    def observe(self, request: Observe) -> Observed:
        """Only the reference is observed, so there is no limit."""
        self.child.channel.post(request)
        observed = self.child.channel.receive(REPLY)
        assert isinstance(observed, Observed)
        return observed

    def run(
        self, request: Run | RunTest, seconds: float | None, student: "Kernel | None" = None
    ) -> Execution:
        """In the judge, a test's limits are shared with the `student` whose code it calls."""
        kernels = [student, self] if student else [self]
        usages = [Usage(kernel.child.pid, kernel._side.scratch) for kernel in kernels]
        effort = request.access.effort if isinstance(request, RunTest) else 0
        meter = Meter(usages, self._limits, seconds, effort)
        ran, halt = self._wait(request, meter, kernels)
        self._budget.left -= meter.spent
        # What a slow cell left behind must be charged to it, not to the next one.
        breach = meter.inspect() if ran and meter.wall else None
        if ran and ran.failure and ran.failure.kind == "MemoryError":
            breach = out_of_memory(self._limits)  # its names still hold the memory
        if ran and not (breach or ran.crossing.broken):
            return Execution(ran, halt, seconds=meter.spent)
        halt = halt or breach
        if not halt and (not ran or ran.crossing.ended):
            is_shot = (self if not ran else kernels[0]).close() == SIGKILLED
            halt = Halt(CRASH.verdict, CRASH.cause, by_machine=is_shot)
        return Execution(ran or Ran(), halt, fatal=True, seconds=seconds or 0)

    def _wait(
        self, request: Run | RunTest, meter: Meter, kernels: list["Kernel"]
    ) -> tuple[Ran | None, Halt | None]:
        """Interrupt first, as nbgrader does, so that what the cell has defined so far stays."""
        channel, halt = self.child.channel, None
        channel.post(request)
        before = time.monotonic()
        last_chance = deadline = 0.0
        while True:
            try:
                reply = channel.advance(REPLY)
            except Broken:
                return None, halt
            now = time.monotonic()
            breach, before = meter.wait(now - before), now
            if breach or reply is not None:
                return (reply if isinstance(reply, Ran) and not breach else None), halt or breach
            if ABANDONED.is_set():
                raise RuntimeError("the grader has gone")
            if meter.spent > self._budget.left:
                raise OverBudget
            if halt and (meter.spent > last_chance or now > deadline):
                return None, halt
            if not halt and (halt := meter.overtime()):
                if sys.platform == "win32":
                    return None, halt
                last_chance, deadline = meter.spent + GRACE, now + 60 * GRACE
                for kernel in kernels if meter.is_judges_doing else kernels[:1]:
                    os.killpg(kernel.child.pid, signal.SIGINT)
