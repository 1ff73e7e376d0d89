"""One notebook's process: it answers the supervisor's requests until it is killed."""

import contextlib
import copy
import os
import random
import signal
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import numpy.random  # NumPy would load it lazily, in every child

from nbjudge.runner.shell import ZMQInteractiveShell
from nbjudge.runner.streams import Input
from nbjudge.wire import plain
from nbjudge.wire.channel import Channel
from nbjudge.wire.messages import (
    REQUEST,
    Begin,
    Call,
    Fetch,
    Keep,
    Ran,
    Ready,
    Reply,
    Request,
    Returned,
    Run,
    Values,
)

UNSET: Any = object()


class Session:
    """Made before the fork, so that a child only has to `serve`."""

    def __init__(self, shell: ZMQInteractiveShell) -> None:
        self.shell = shell
        self.names: dict[str, Any] = shell.user_ns
        self._input = Input()
        self._views: dict[int | None, dict[str, Any]] = {}
        self._protected: dict[str, Any] = {}
        self._displaced: dict[str, Any] = {}
        self._fetched: tuple[str, ...] = ()
        self._sent = b""
        self._busy = False
        signal.signal(signal.SIGINT, self._interrupt)

    def open(self) -> None:
        """Take over the standard streams."""
        self._input.open()
        self.shell.outputs.open()
        self.shell.outputs.install()

    def serve(self, channel: Channel) -> None:
        self.channel = channel
        pid = os.getpid()
        channel.send(Ready(pid))
        while True:
            reply = self.answer(channel.receive(REQUEST))
            if os.getpid() != pid:
                return  # the cell forked, and this is the copy
            if reply:
                channel.send(reply)

    def answer(self, request: Request) -> Reply | None:
        match request:
            case Run():
                return self.run(request)
            case Call():
                return self._call(request)
            case Fetch():
                self._overlay(request)
                self._fetched = request.names
                self._sent = self._values()
                return Values(self._sent, changed=bool(self._displaced))
            case Keep():
                copies = {name: _copy(self.names[name]) for name in self._present(request.names)}
                self._views[request.view] = self.names | copies
                return Values()
            case Begin():
                random.seed(request.seed)
                np.random.seed(request.seed)
                self.shell.student_files = frozenset(map(os.path.abspath, request.student_files))
        return None

    def run(self, request: Run) -> Ran:
        with self._interruptible():
            ran = self.shell.run(request.label, request.source, request.student)
        self._protected |= {name: self.names[name] for name in self._present(request.protect)}
        return ran

    @contextlib.contextmanager
    def _interruptible(self) -> Iterator[None]:
        self._busy = True
        try:
            yield
        finally:
            self._busy = False

    def _interrupt(self, *_: object) -> None:
        if self._busy:  # an interrupt that comes too late must not hit the next request
            self._busy = False
            raise KeyboardInterrupt

    def _present(self, names: Iterable[str]) -> list[str]:
        return [name for name in names if name in self.names]

    def _overlay(self, request: Fetch) -> None:
        self._assign(self._displaced)
        restored = {name: self._protected.get(name, UNSET) for name in request.restore}
        wanted = self._views.get(request.view, {}) | restored
        changes = {k: v for k, v in wanted.items() if self.names.get(k, UNSET) is not v}
        self._displaced = {name: self.names.get(name, UNSET) for name in changes}
        self._assign(changes)

    def _assign(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if value is UNSET:
                self.names.pop(name, None)
            else:
                self.names[name] = value

    def _values(self) -> bytes:
        """Each fetched name's own encoded value, or None for a function."""
        values = {name: self.names[name] for name in self._present(self._fetched)}
        return plain.encode({k: None if callable(v) else _encode(v) for k, v in values.items()})

    def _call(self, request: Call) -> Returned:
        args, keywords = plain.decode(request.arguments)
        outputs = self.shell.outputs
        outputs.stdout.attach()
        outputs.install()
        outputs.stdout.take()  # what a thread printed in the meantime is not this call's
        if request.stdin:
            self._input.supply(request.stdin)
        failure = None
        try:
            with self._interruptible():
                value = self.names[request.name](*args, **keywords)
        except BaseException as error:
            failure, value = self.shell.explain(error), error.args
        if sys.stdout is not outputs.stdout.stream:
            with contextlib.suppress(Exception):
                sys.stdout.flush()  # they wrapped our buffer in a stream of their own
        given = [*args, *keywords.values()]
        after, names = _encode((args, keywords)), self._values()
        changed, self._sent = names != self._sent, names
        return Returned(
            value=_encode(value),
            failure=failure,
            argument=next((i for i, argument in enumerate(given) if argument is value), None),
            arguments=after if after != request.arguments else b"",
            names=names if changed else b"",
            stdout=outputs.stdout.take(),
            stderr=outputs.stderr.take(),
            unread=self._input.unread() if request.stdin else 0,
        )


def _encode(value: object) -> bytes:
    try:
        return plain.encode(value)
    except plain.NotPlain:
        return plain.TOO_LARGE


def _copy(value: Any) -> Any:
    """A later cell may change a container in place."""
    if isinstance(value, list | dict | set | np.ndarray):
        with contextlib.suppress(Exception):
            return copy.deepcopy(value)
    return value
