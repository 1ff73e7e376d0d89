"""The link between the judge and a student's process. They speak strictly in turn.

Requests can nest. For example, the judge asks for `apply(f)`, and the student's process asks for
`f(3)` before it replies. `judge/link.py` and `runner/link.py` are the two ends.
"""

import socket
import threading
from collections.abc import Iterable
from typing import Any

from msgspec import Struct
from msgspec.msgpack import Decoder

from nbjudge.wire.channel import Channel
from nbjudge.wire.messages import LARGEST_REPLY, Failure, Output
from nbjudge.wire.shared_files import SharedFiles
from nbjudge.wire.turns import Turns
from nbjudge.wire.values import Payload, Values

RETURN, RAISE, REFUSE = "return", "raise", "refuse"
UNSET: Any = object()
# Changes to a namespace: (name, value) if the name was set, and (name,) if it was deleted.
Changes = tuple[tuple[Any, ...], ...]
# Binary operators need care, because their second operand may be the test's expected value.
ARITHMETIC = "add sub mul matmul truediv floordiv mod divmod pow lshift rshift and xor or"
COMPARISONS = "eq ne lt le gt ge contains"
BINARY = {f"__{side}{name}__" for name in ARITHMETIC.split() for side in ("", "r", "i")}
BINARY |= {f"__{name}__" for name in COMPARISONS.split()}
OTHERS = """call repr str bytes format hash bool len iter next reversed dir array fspath getitem
    setitem delitem enter exit neg pos abs invert int float complex index round trunc floor ceil"""
OPERATORS = BINARY | {f"__{name}__" for name in OTHERS.split()}
# An answer may read these of any function that the test passes.
DESCRIPTIONS = ("__doc__", "__module__", "__qualname__")


class Packet(Struct, array_like=True):
    """A request or a reply, with all else that has changed on the sender's side."""

    action: str
    payload: Payload
    random: bytes = b""  # the state of the global generators
    files: dict[str, bytes | bool] = {}  # see SharedFiles
    stdin: str = ""
    # From the student's side:
    unread: int = 0  # how many characters of `stdin` the answer did not read
    stdout: str = ""
    stderr: str = ""
    outputs: tuple[Output, ...] = ()
    failure: Failure | None = None


PACKET = Decoder(Packet)


class Interrupts:
    """Delays KeyboardInterrupt while the two sides talk, because it would put them out of step."""

    def __init__(self) -> None:
        self.allowed = self.pending = False
        self._thread = threading.get_ident()

    def handle(self, *_: object) -> None:
        self.pending = True
        self.allow(self.allowed)

    def allow(self, allowed: bool) -> bool:
        """Return the previous setting. Only the main thread is ever interrupted."""
        if threading.get_ident() != self._thread:
            return False
        before, self.allowed = self.allowed, allowed
        if allowed and self.pending:
            self.allowed = self.pending = False
            raise KeyboardInterrupt
        return before


class Peer:
    """What both ends of the link have in common."""

    def __init__(self, values: Values, interrupts: Interrupts, speaks_first: bool) -> None:
        self.values = values
        self.turns = Turns(is_free=speaks_first)
        self.other_requests = 0  # counts both sides' requests, except those for an iterator's items
        self.interrupts = interrupts
        self.files: SharedFiles | None = None

    def connect(self, link: socket.socket) -> None:
        self.channel = Channel(link, LARGEST_REPLY)

    def send(self, action: str, box: list[Any], failure: Failure | None = None) -> None:
        """`box` is a list that holds only the value. See `Values.payload` for the reason."""
        raise NotImplementedError

    def receive(self) -> tuple[Packet, list[Any]]:
        raise NotImplementedError

    def perform(self, action: str, *arguments: Any) -> Any:
        raise NotImplementedError

    def describe(self, error: BaseException) -> Failure | None:
        return None

    def request(self, action: str, arguments: tuple[Any, ...]) -> tuple[Packet, Any]:
        """Wait for this thread's turn, and converse with no interrupt."""
        self.turns.take()
        allowed = self.interrupts.allow(False)
        try:
            return self.converse(action, arguments)
        finally:
            self.turns.give()
            self.interrupts.allow(allowed)

    def converse(self, action: str, arguments: tuple[Any, ...]) -> tuple[Packet, Any]:
        """Send a request, and answer the other side's requests until the reply comes.

        The calling thread must have taken the turn.
        """
        self.other_requests += action != "next"
        self.send(action, [arguments])
        while True:
            packet, box = self.receive()
            if packet.action in (RETURN, RAISE):
                return packet, box.pop()
            self.answer(packet.action, box)

    def answer(self, action: str, box: list[Any]) -> None:
        self.other_requests += action != "next"
        level = self.turns.level = self.turns.level + 1
        self.turns.give()
        try:
            try:
                self.interrupts.allow(True)
                box.append(self.perform(action, *box.pop()))
            finally:
                self.interrupts.allow(False)
                self.turns.take(level)
                self.turns.level -= 1
        except BaseException as error:
            self.send(RAISE, [error], self.describe(error))
        else:
            self.send(RETURN, box)


class WatchedNames:
    """Finds which of some names have been set or deleted since the other side was last told."""

    def __init__(self, names: dict[str, Any], watched: Iterable[str] = ()) -> None:
        self._names = names
        self.seen = {name: names.get(name, UNSET) for name in watched}

    def changes(self) -> Changes:
        found = []
        for name, seen in self.seen.items():
            if (value := self._names.get(name, UNSET)) is not seen:
                self.seen[name] = value
                found.append((name,) if value is UNSET else (name, value))
        return tuple(found)

    def apply(self, name: str, value: Any = UNSET) -> None:
        if value is UNSET:
            self._names.pop(name, None)
        else:
            self._names[name] = value
        if name in self.seen:
            self.seen[name] = value
