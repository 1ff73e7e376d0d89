"""The judge's side of the link. It trusts nothing, and gives away no expected value."""

import builtins
import contextlib
import io
import os
import sys
import traceback
import warnings
from collections.abc import Callable, Collection, Mapping
from typing import Any, NoReturn

import numpy as np

from nbjudge.errors import Broken, CannotCross
from nbjudge.judge import handles
from nbjudge.judge.values import JudgeValues
from nbjudge.runner.shell import ZMQInteractiveShell
from nbjudge.wire import generators
from nbjudge.wire.iterators import Reader
from nbjudge.wire.messages import Crossing, Examine, Failure, Output
from nbjudge.wire.peer import (
    ARITHMETIC,
    BINARY,
    PACKET,
    RAISE,
    REFUSE,
    Interrupts,
    Packet,
    Peer,
    Watched,
)

MOST_PACKETS = 200_000  # in one test; the reference may use a quarter
PACKET_SECONDS, BYTE_SECONDS = 50e-6, 5e-9  # on an ordinary machine
# Entries of Access.needs, besides ".method" and "__operator__ at lines".
SUBCLASSES = "subclasses of data"
ANY_OPERATOR = "any operator between handles"
# A class may write either operator of a pair for the same line of a test.
SAME_USE = {"__ne__": "__eq__"} | {f"__i{name}__": f"__{name}__" for name in ARITHMETIC.split()}
NAMESPACES = ("__globals__", "__builtins__", "f_globals")  # a test changes a module through these


def _modes() -> tuple[Any, ...]:
    torch = sys.modules.get("torch")
    filters = id(warnings.filters), len(warnings.filters)
    return tuple(np.geterr().items()), not torch or torch.is_grad_enabled(), filters


class StudentLink(Peer):
    values: JudgeValues

    def __init__(
        self, shell: ZMQInteractiveShell, interrupts: Interrupts, packages: Collection[str]
    ) -> None:
        super().__init__(JudgeValues(self, packages), interrupts, speaks_first=True)
        self.learned: set[str] | None = None  # in the reference's run, all is allowed and noted
        self.depth = 0  # of the requests that are waiting for a reply
        self.on_begin: list[Callable[[], None]] = []
        self.before_request: list[Callable[[], None]] = []
        # A test may patch these for the student's code too. Any other patch needs their process.
        self.patchable: dict[str, Any] = {"builtins.input": input, "builtins.print": builtins.print}
        self.raised: tuple[BaseException, Failure] | None = None  # the last from the student's side
        self._shell = shell
        self._names = shell.user_ns
        self._named: set[int] = set()  # ids of the classes that tests have fetched by name
        self._test: Examine | None = None
        self._refusal, self._broken, self._ended = "", False, False

    @property
    def effort(self) -> float:
        """The seconds that crossing has cost this test. It is counted, so all machines agree."""
        looking = 2 * self.values.effort  # both sides look over what they both hold
        return self.packets * PACKET_SECONDS + self.channel.traffic * BYTE_SECONDS + looking

    # One test

    def begin(self, test: Examine) -> None:
        """Fetch the names that the test wants."""
        for step in self.on_begin:
            step()
        access = test.access
        self._test, self._pid = test, os.getpid()
        self._refusal, self.packets, self.depth = "", 0, 0
        self._outputs: tuple[Output, ...] = ()
        self.channel.traffic = self.values.effort = 0
        self._is_visible, self._revealed = test.is_visible, False
        self._has_input = self._relayed = False
        for name in (*access.theirs, *access.wanted):
            self._names.pop(name, None)
        self._wanted = Watched(self._names, set(access.wanted) - access.imports.keys())
        self._shared, self._shown = (Watched(self._names, n) for n in (access.shared, test.shown))
        self._usual_modes = _modes()
        self._patches: dict[str, Any] = dict(self.patchable)
        self._own_random = generators.save() if access.random else b""
        self._random = self._own_random
        subclasses = self.learned is not None or SUBCLASSES in access.needs
        classes = (*self.values.classes.in_cells, *test.classes)
        wanted, imports = tuple(self._wanted.seen), tuple(access.imports)
        found = self.ask("begin", wanted, imports, access.random, subclasses, classes)
        self._import(access.imports, found)

    def _import(self, imports: dict[str, str], found: Any) -> None:
        """Where an answer's `import` gives the test its tools, the judge uses its own."""
        if type(found) is not tuple or len(found) != len(imports):
            self.refuse("a damaged reply")
        for (name, source), theirs in zip(imports.items(), found, strict=True):
            if type(theirs) is str and theirs == source:
                module, _, attribute = source.partition(":")
                __import__(module)
                library = sys.modules[module]
                self._names[name] = getattr(library, attribute) if attribute else library

    def hide(self) -> None:
        """The visible part has ended. Later answers may use what it has defined so far."""
        if self._shown.seen:
            self._shown.seen = {n: object() for n in self._shown.seen if n in self._names}
            self.ask("data", None)
            self._shown.seen = {}
        self._is_visible = False

    def end(self) -> tuple[Crossing, tuple[Output, ...]]:
        """Also returns what the student's code has displayed."""
        try:
            self.hide()
            self.ask("end")
        except BaseException:
            self._broken = True
        if self._own_random:  # the student's code has had a say in the shared state
            generators.restore(self._own_random)
        for name, value in self._wanted.seen.items():
            if self._names.get(name) is value:
                self._names.pop(name, None)
        self._test = self.raised = None
        self._wanted.seen = self._shared.seen = {}
        facts = self._broken, self._ended, self._relayed, self._revealed
        return Crossing(self._refusal, *facts), self._outputs

    # What handles ask for

    def can_be_asked(self) -> bool:
        return self._test is not None and not (self.values.is_busy or self._broken)

    def refuse(self, reason: str) -> NoReturn:
        """The test earns nothing now, even if it catches this."""
        self._refusal = self._refusal or reason
        raise CannotCross(reason)

    def allows(self, use: str) -> bool:
        return self.learned is not None or bool(self._test and use in self._test.access.needs)

    def is_needed(self, use: str) -> bool:
        """As `allows`, but the reference's run notes the use."""
        if self.learned is not None:
            self.learned.add(use)
        return self.allows(use)

    def next_item(self, target: Any, reader: Reader) -> Any:
        def ask(most: int) -> Any:
            if type(items := self.ask("next", target, most)) is not tuple or not items:
                self.refuse("a damaged reply")
            return items

        return reader.fetch(ask, self.other_requests)

    def attribute(self, target: Any, name: str) -> Any:
        if name in NAMESPACES and sys._getframe(2).f_globals.get("__name__") != "inspect":
            self.refuse(f"it reaches into a module through {name}")
        if name in NAMESPACES or not self.can_be_asked():
            raise AttributeError(name)
        value = self.ask("__getattr__", target, (name,))
        if not (handles.is_handle(value) and callable(value)) or self.is_needed(f".{name}"):
            return value

        def without_arguments(*arguments: Any, **keywords: Any) -> Any:
            if arguments or keywords:
                self.refuse(f"the answer's own `{name}` would be given the test's values")
            return value()

        return without_arguments

    def operate(self, target: Any, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        if type(target) is not handles.HandleClass:
            known = handles.about(type(target))
            is_inherited = method in known.inherited
            is_data = known.claim and any(map(self.values.is_data, known.claim.__mro__))
            by_identity = self.values.is_busy or (is_inherited and not is_data)
            if method == "__hash__" and by_identity:
                return self.values.hashes[id(target)]
            if method == "__ne__" and is_inherited and not is_data:  # as `object` does it
                is_equal = self.operate(target, "__eq__", *arguments)
                return is_equal if is_equal is NotImplemented else not is_equal
            if method in BINARY and (by_identity or is_inherited and "__i" not in method):
                return self._operate_here(target, method, arguments, by_identity)
            if method in BINARY and not self._may_operate(method, arguments):
                return self._operate_on_contents(target, method, arguments)
        if method == "__array__":
            arguments, keywords = (), {}
        if method == "__call__" and (modes := _modes()) != self._usual_modes:
            return self._call_in_modes(modes, target, arguments, tuple(keywords.items()))
        return self.ask(method, target, arguments, tuple(keywords.items()))

    def _call_in_modes(self, modes: tuple[Any, ...], *call: Any) -> Any:
        """The test has changed what becomes of warnings, of an overflow, or of gradients."""
        value, caught = self.ask("call_in_modes", *modes[:2], *call)
        with contextlib.redirect_stderr(io.StringIO()):  # showing theirs must not fail the test
            for category, text in caught:
                warnings.warn_explicit(str(text), category, "the answer", 0)
        return value

    def _operate_here(self, target: Any, method: str, arguments: Any, by_identity: bool) -> Any:
        """An operator that the student has not written needs nothing of theirs but the data."""
        if by_identity:
            is_same = method in ("__eq__", "__ne__") and target is arguments[0]
            return method == "__eq__" if is_same else NotImplemented
        data = self.ask("data", target)
        if handles.is_handle(data):
            self.refuse("a value cannot be compared in the judge")
        return getattr(data, method)(*arguments)

    def _operate_on_contents(self, target: Any, method: str, arguments: Any) -> Any:
        """The student's operator must not see the test's value, but their object may say what it
        holds. If their operator would answer otherwise, the plain run shows it."""
        offers = handles.about(type(target)).operators
        contents: Any = None
        if issubclass(type(target), Mapping):
            contents = {key: target[key] for key in target}
        elif "__array__" in offers:
            contents = np.asarray(target)
        elif method == "__contains__" and "__iter__" in offers:
            contents = list(target)
        elif "__float__" in offers:
            contents = float(target)
        if not hasattr(contents, method) or contents is None:
            self.refuse(f"the answer's own `{method}` would be given the test's values")
        return getattr(contents, method)(*arguments)

    def _may_operate(self, method: str, arguments: tuple[Any, ...]) -> bool:
        """Only on a line where the reference's object was asked for the same."""
        stack = traceback.walk_stack(sys._getframe())
        lines = [line for frame, line in stack if frame.f_code.co_filename in self._shell.authors]
        is_between_handles = all(map(handles.is_handle, arguments))
        if is_between_handles and self._test and ANY_OPERATOR in self._test.access.needs:
            return True
        method = SAME_USE.get(method, method)
        return self.is_needed(f"{method} at {lines[:1] + lines[-1:]} {is_between_handles}")

    def ask(self, action: str, *arguments: Any) -> Any:
        if not self.can_be_asked():
            raise CannotCross("the student's process cannot be asked now")
        if self._pid != os.getpid():
            self.refuse("it calls the answer from another process")
        for step in self.before_request:
            step()
        self.turns.take()
        allowed = self.interrupts.allow(False)
        try:
            packet, value = self._ask_in_turn(action, arguments)
        finally:
            self.turns.give()
            self.interrupts.allow(allowed)
        if packet.action != RAISE:
            return value
        if not (issubclass(type(value), BaseException) and packet.failure):
            self.refuse("a damaged reply")
        self.raised = value, packet.failure
        raise value

    def _ask_in_turn(self, action: str, arguments: tuple[Any, ...]) -> tuple[Packet, Any]:
        if not self.can_be_asked():  # the test may have ended while this thread waited
            raise CannotCross("the student's process cannot be asked now")
        stdin, start, self._stdin = sys.stdin, None, ""
        if action == "__call__" and not self.depth and not stdin.closed:
            start = stdin.tell() if stdin.seekable() else None
            self._stdin = stdin.read()
        text = self._stdin
        self._has_input |= bool(text)
        self.depth += 1
        try:
            packet, value = self.converse(action, arguments)
        except (Broken, CannotCross, RecursionError) as error:
            self._ended |= isinstance(error, Broken) and not self._broken
            self._broken = True
            self.refuse(str(error))
        finally:
            self.depth -= 1
        if start is not None and 0 < packet.unread <= len(text):
            stdin.seek(start)
            stdin.read(len(text) - packet.unread)
        return packet, value

    # Packets

    def perform(self, action: str, *arguments: Any) -> Any:
        return self.values.lending.perform(action, *arguments)

    def send(self, action: str, box: list[Any], failure: Failure | None = None) -> None:
        if self._broken:
            raise Broken("the two sides are out of step")
        shared = self._shared.changes() + self._changed_patches()
        # A name that the test has taken over is no longer the student's to change.
        for name, *_ in self._wanted.changes():
            if name not in self._shared.seen:
                del self._wanted.seen[name]
        box.append((box.pop(), shared))
        payload = self.values.payload(box, self.values.loose(), self._shown.changes())
        packet = Packet(action, payload, stdin=self._stdin)
        self._stdin = ""
        if self._random and (state := generators.save()) != self._random:
            packet.random = self._random = state
        if self.files:
            packet.files = self.files.changes()
        has_news = shared or payload.objects or packet.random or packet.files
        self._revealed |= not self._is_visible and (
            action not in ("begin", "end") or bool(has_news)
        )
        self.channel.send(packet)

    def _changed_patches(self) -> tuple[tuple[Any, ...], ...]:
        found = []
        for path, usual in self.patchable.items():
            module, _, name = path.rpartition(".")
            value = getattr(sys.modules[module], name)
            if name == "input" and self._has_input:  # they read the same text for themselves
                value = usual
            if value is not self._patches[path]:
                self._patches[path] = value
                found.append((path,) if value is usual else (path, value))
        return tuple(found)

    def receive(self) -> tuple[Packet, list[Any]]:
        self.packets += 1
        if self.packets > MOST_PACKETS // (1 if self.learned is None else 4):
            raise CannotCross("it makes too many calls between the test and the answer")
        packet = self.channel.receive(PACKET)
        self._show(packet)
        if packet.action == REFUSE:
            raise CannotCross(f"{packet.payload.value!s:.200}")
        try:
            (value, changes), _ = self.values.open(packet.payload)
            for name, *given in changes:
                for watched in (self._wanted, self._shared) if name in self._wanted.seen else ():
                    watched.apply(name, *given)
            if packet.random and self._random:
                generators.restore(packet.random)
                self._random = generators.save()
            if self.files:
                self.files.apply(packet.files)
        except Exception as error:
            raise CannotCross(f"{error!s:.200}") from None
        self._look_over_classes()
        return packet, [value]

    def _look_over_classes(self) -> None:
        """A handle may pass for data only if a test names its class, or the reference's did."""
        self._named.update(
            id(v) for v in self._wanted.seen.values() if type(v) is handles.HandleClass
        )
        while self.values.arrived:
            kind = self.values.arrived.pop()
            known, bases = handles.about(kind), type.__getattribute__(kind, "__mro__")
            real = [base for base in (*bases, known.claim) if type(base) is not handles.HandleClass]
            passes_for_data = any(
                self.values.is_data(b) for base in real if base for b in base.__mro__
            )
            if passes_for_data and id(kind) not in self._named and not self.is_needed(SUBCLASSES):
                raise CannotCross("an object passes for data, but is not data")

    def _show(self, packet: Packet) -> None:
        self._outputs += packet.outputs
        if packet.stdout:
            sys.stdout.write(packet.stdout)
        # The student's warnings are shown to the grader, but do not count as the test's own.
        self._relayed |= bool(packet.stderr)
        errors = self._shell.outputs.stderr.stream
        if packet.stderr and sys.stderr is not errors:
            sys.stderr.write(packet.stderr)
        elif packet.stderr:
            errors.flush()
            errors.buffer.write(packet.stderr.encode())
