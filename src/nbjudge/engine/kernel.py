"""The supervisor: it sends a cell to a notebook's process, and watches it until it replies."""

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
GRACE = 0.5  # seconds that an interrupted cell gets to stop, as the Meter counts them
ABANDONED = threading.Event()  # set when the process that started this worker has ended
CRASH = Halt(Verdict.ERROR, note("The code ended Python itself, by a crash or an exit."))


class Execution(Struct, frozen=True):
    """How one cell went."""

    ran: Ran = Ran()
    halt: Halt | None = None
    fatal: bool = False  # the run must start again in new processes
    seconds: float = 0  # as the Meter counts them

    @property
    def shows_figure(self) -> bool:
        """Whether the cell displayed a figure, even one that was not drawn."""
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
        """No limit applies here, because only the reference is observed."""
        self.child.channel.post(request)
        observed = self.child.channel.receive(REPLY)
        assert isinstance(observed, Observed)
        return observed

    def run(
        self, request: Run | RunTest, seconds: float | None, student: "Kernel | None" = None
    ) -> Execution:
        """For a test in the judge, `student` is the other process. The limits cover both."""
        kernels = [student, self] if student else [self]
        usages = [Usage(kernel.child.pid, kernel._side.scratch) for kernel in kernels]
        effort = request.access.effort if isinstance(request, RunTest) else 0
        meter = Meter(usages, self._limits, seconds, effort)
        ran, halt = self._wait(request, meter, kernels)
        self._budget.left -= meter.spent
        # Check once more, so that the next cell is not blamed for this one's memory or files.
        breach = meter.inspect() if ran and meter.wall else None
        if ran and ran.failure and ran.failure.kind == "MemoryError":
            breach = out_of_memory(self._limits)  # its variables may still hold the memory
        if ran and not (breach or ran.crossing.broken):
            return Execution(ran, halt, seconds=meter.spent)
        halt = halt or breach
        if not halt and (not ran or ran.crossing.ended):
            was_killed = (self if not ran else kernels[0]).close() == SIGKILLED
            halt = Halt(CRASH.verdict, CRASH.cause, by_machine=was_killed)
        return Execution(ran or Ran(), halt, fatal=True, seconds=seconds or 0)

    def _wait(
        self, request: Run | RunTest, meter: Meter, kernels: list["Kernel"]
    ) -> tuple[Ran | None, Halt | None]:
        """When time runs out, interrupt before killing, as nbgrader does. An interrupted cell keeps
        what it has defined so far."""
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
                raise RuntimeError("the process that started this worker has ended")
            if meter.spent > self._budget.left:
                raise OverBudget
            if halt and (meter.spent > last_chance or now > deadline):
                return None, halt
            if not halt and (halt := meter.overtime()):
                if sys.platform == "win32":
                    return None, halt
                last_chance, deadline = meter.spent + GRACE, now + 60 * GRACE
                for kernel in kernels if meter.judge_is_late else kernels[:1]:
                    os.killpg(kernel.child.pid, signal.SIGINT)
