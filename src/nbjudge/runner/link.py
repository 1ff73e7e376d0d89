"""The student's end of the link. When a test uses a handle, this uses the real object."""

import builtins
import contextlib
import copy
import importlib
import os
import sys
import threading
import warnings
from typing import Any

import numpy as np

from nbjudge.errors import CannotCross
from nbjudge.model.assignment import MB
from nbjudge.runner.shell import ZMQInteractiveShell
from nbjudge.runner.streams import Input
from nbjudge.runner.values import StudentValues, origin
from nbjudge.wire import generators
from nbjudge.wire.iterators import Batches
from nbjudge.wire.messages import Failure
from nbjudge.wire.peer import (
    PACKET,
    RAISE,
    REFUSE,
    RETURN,
    UNSET,
    Interrupts,
    Packet,
    Peer,
    WatchedNames,
)
from nbjudge.wire.values import Payload

SPARE_BYTES = 4 * MB  # for each test: see Values.spare_bytes, which is 0 in the judge


class JudgeLink(Peer):
    values: StudentValues

    def __init__(self, shell: ZMQInteractiveShell, stdin: Input, interrupts: Interrupts) -> None:
        super().__init__(StudentValues(self), interrupts, speaks_first=False)
        self._shell = shell
        self._stdin = stdin
        self._watched = WatchedNames(shell.user_ns)
        self._patched: dict[tuple[Any, str], Any] = {}  # the originals of what the test has patched
        self._batches = Batches()
        self._has_input = self._has_ended = False
        # The generators' state as the judge last heard it. None if the test does not share them.
        self._random: bytes | None = None
        self._pid = 0

    def serve(self) -> None:
        """Answer one request."""
        self._pid = os.getpid()
        packet, box = self.receive()
        if packet.action == "begin":
            self.interrupts.pending = False  # a late interrupt was meant for the previous test
            self._shell.loop.enter()
        self.answer(packet.action, box)

    def can_be_asked(self) -> bool:
        """The main thread may ask only while it answers a request. Other threads can wait."""
        may_wait = self.turns.level > 0 or threading.current_thread() is not threading.main_thread()
        return may_wait and os.getpid() == self._pid and not self.values.is_busy

    def ask(self, action: str, *arguments: Any) -> Any:
        if not self.can_be_asked():
            raise CannotCross("a test's function can be called only while the test waits")
        packet, value = self.request(action, arguments)
        if packet.action == RAISE:
            raise value
        return value

    def describe(self, error: BaseException) -> Failure:
        return self._shell.explain(error)

    def send(self, action: str, box: list[Any], failure: Failure | None = None) -> None:
        if os.getpid() != self._pid:
            os._exit(0)  # the answer forked, and this is the copy
        outputs, is_reply = self._shell.outputs, action in (RETURN, RAISE)
        if sys.stdout is not outputs.stdout.stream:
            with contextlib.suppress(Exception):
                sys.stdout.flush()  # they wrapped our buffer in a stream of their own
        try:
            if is_reply and self.values.has_changed_a_pickle():
                raise CannotCross("the answer changed an object that cannot be sent back")
            box.append((box.pop(), self._watched.changes()))
            packet = Packet(action, self.values.payload(box), failure=failure)
        except CannotCross as error:
            packet = Packet(REFUSE, Payload(str(error)))
        packet.stdout, packet.stderr = outputs.stdout.take(), outputs.stderr.take()
        if self.values.folders:
            packet.stdout = packet.stdout.replace(*self.values.folders)
        if self._has_input and is_reply and not self.turns.level:
            packet.unread, self._has_input = self._stdin.unread(), False
        if self._has_ended:
            packet.outputs, self._has_ended = tuple(outputs.items), False
        if self._random is not None and (state := generators.save()) != self._random:
            packet.random = self._random = state
        if self.files:
            packet.files = self.files.changes()
        self.channel.send(packet)

    def receive(self) -> tuple[Packet, list[Any]]:
        packet = self.channel.receive(PACKET)
        try:
            (value, changes), copies = self.values.open(packet.payload)
        except CannotCross as error:
            self.channel.send(Packet(REFUSE, Payload(str(error))))
            return self.receive()  # nothing more comes: both sides are started again
        packet.payload = Payload()
        for name, *given in (*changes, *copies):
            if "." in name:
                self._patch(name, *given)
            else:
                self._watched.apply(name, *given)
        if packet.random:
            generators.restore(packet.random)
            self._random = packet.random if self._random is not None else None
        if packet.stdin:
            self._stdin.supply(packet.stdin)
            self._has_input = True
        if self.files:
            self.files.apply(packet.files)
        return packet, [value]

    def _patch(self, path: str, value: Any = UNSET) -> None:
        module, _, name = path.rpartition(".")
        key = importlib.import_module(module), name
        original = self._patched.setdefault(key, getattr(*key))
        setattr(*key, original if value is UNSET else value)

    def perform(self, action: str, *arguments: Any) -> Any:
        if action.startswith("__"):
            return self._operate(action, *arguments)
        return getattr(self, f"_{action}")(*arguments)

    def _operate(self, method: str, target: Any, arguments: Any, keywords: Any = ()) -> Any:
        if method == "__call__":
            return target(*arguments, **dict(keywords))
        if method == "__array__":
            return np.asarray(target)
        if method in ("__copy__", "__deepcopy__"):
            return getattr(copy, method.strip("_"))(target)
        if method in ("__getattr__", "__setattr__", "__delattr__"):
            return getattr(builtins, method.strip("_"))(target, *arguments)
        if not hasattr(type(target), method):
            raise TypeError(f"'{type(target).__name__}' object does not support {method}")
        return getattr(type(target), method)(target, *arguments)

    def _call_in_modes(self, errors: Any, tracks_gradients: bool, *call: Any) -> Any:
        """Return the value and the warnings. The judge applies the test's filters to those."""
        torch = sys.modules.get("torch")
        with (
            warnings.catch_warnings(record=True, action="always") as caught,
            np.errstate(**dict(errors)),
            torch.set_grad_enabled(tracks_gradients) if torch else contextlib.nullcontext(),
        ):
            value = self._operate("__call__", *call)
        return value, tuple((each.category, str(each.message)) for each in caught[:100])

    def _begin(
        self, wanted: Any, imports: Any, random: bool, subclasses: bool, classes: Any
    ) -> Any:
        """Start a test. The `wanted` names are sent with the reply, and again when they change."""
        outputs, names = self._shell.outputs, self._shell.user_ns
        outputs.stdout.attach()
        outputs.install()
        outputs.clear()  # what a thread printed in the meantime is not this test's
        self._watched = WatchedNames(names)
        self._watched.seen = dict.fromkeys(wanted, UNSET)
        self._random = b"" if random else None
        self.values.keeps_subclasses, self.values.spare_bytes = subclasses, SPARE_BYTES
        self.values.agree_on(classes)
        return tuple(origin(names[name]) if name in names else None for name in imports)

    def _end(self) -> None:
        for key, original in self._patched.items():
            setattr(*key, original)
        self._patched.clear()
        self._shell.events.trigger("post_execute")  # shows and closes the figures
        self._watched, self._has_ended = WatchedNames(self._shell.user_ns), True

    def _next(self, iterator: Any, most: int) -> Any:
        return self._batches.take(iterator, most)

    def _module(self, name: str) -> Any:
        return importlib.import_module(name)

    def _data(self, value: Any) -> Any:
        return self.values.as_data(value)
