"""The judge's end of the link. It sends a test's requests, and checks every reply."""

import builtins
import os
import sys
from collections.abc import Callable, Collection
from typing import Any, NoReturn

from nbjudge.errors import Broken, CannotCross
from nbjudge.judge import handles
from nbjudge.judge.operations import DAMAGED, Operations
from nbjudge.judge.values import JudgeValues
from nbjudge.model.survey import SUBCLASSES
from nbjudge.runner.shell import ZMQInteractiveShell
from nbjudge.wire import generators
from nbjudge.wire.messages import Crossing, Failure, Output, RunTest
from nbjudge.wire.peer import PACKET, RAISE, REFUSE, Interrupts, Packet, Peer, WatchedNames

MOST_PACKETS = 200_000  # in one test; the reference may use a quarter
PACKET_SECONDS, BYTE_SECONDS = 50e-6, 5e-9  # on an ordinary machine


class StudentLink(Peer):
    values: JudgeValues

    def __init__(
        self, shell: ZMQInteractiveShell, interrupts: Interrupts, packages: Collection[str]
    ) -> None:
        super().__init__(JudgeValues(self, packages), interrupts, speaks_first=True)
        # Only in the reference's run, where every use is allowed: the uses seen so far.
        self.learned: set[str] | None = None
        self.depth = 0  # how many requests are waiting for a reply
        self.on_begin: list[Callable[[], None]] = []
        self.before_request: list[Callable[[], None]] = []
        # If a test patches one of these, the student's side gets the patch too. Any other patch
        # makes the test unprotected.
        self.patchable: dict[str, Any] = {"builtins.input": input, "builtins.print": builtins.print}
        # The last exception that came from the student's side.
        self.raised: tuple[BaseException, Failure] | None = None
        self.operations = Operations(self, shell)
        self._shell = shell
        self._names = shell.user_ns
        self._named: set[int] = set()  # ids of the classes that tests have fetched by name
        self._test: RunTest | None = None
        self._refusal, self._broken, self._ended = "", False, False

    @property
    def effort(self) -> float:
        """The seconds that crossing has cost this test, from counts, so that all machines agree."""
        looking = 2 * self.values.effort  # both sides check the mirrored values for changes
        return self.packets * PACKET_SECONDS + self.channel.traffic * BYTE_SECONDS + looking

    # One test

    def begin(self, test: RunTest) -> None:
        """Start a test, and fetch the student's names that it reads."""
        for step in self.on_begin:
            step()
        access = test.access
        self._test, self._pid = test, os.getpid()
        self._refusal, self.packets, self.depth = "", 0, 0
        self._outputs: tuple[Output, ...] = ()
        self.channel.traffic = self.values.effort = 0
        self._is_visible, self._sent_hidden_data = test.is_visible, False
        self._has_input = self._student_wrote_stderr = False
        for name in (*access.theirs, *access.wanted):
            self._names.pop(name, None)
        self._wanted = WatchedNames(self._names, set(access.wanted) - access.imports.keys())
        self._shared = WatchedNames(self._names, access.shared)
        self._shown = WatchedNames(self._names, test.shown)
        self.operations.begin_test()
        self._patches: dict[str, Any] = dict(self.patchable)
        self._own_random = generators.save() if access.random else b""
        self._random = self._own_random
        subclasses = self.learned is not None or SUBCLASSES in access.needs
        classes = (*self.values.classes.in_cells, *test.classes)
        wanted, imports = tuple(self._wanted.seen), tuple(access.imports)
        found = self.ask("begin", wanted, imports, access.random, subclasses, classes)
        self._import(access.imports, found)

    def _import(self, imports: dict[str, str], found: Any) -> None:
        """A test may use a name that an answer imported, such as `np`. If the student imported the
        same thing as the reference, the judge imports its own copy."""
        if type(found) is not tuple or len(found) != len(imports):
            self.refuse(DAMAGED)
        for (name, source), theirs in zip(imports.items(), found, strict=True):
            if type(theirs) is str and theirs == source:
                module, _, attribute = source.partition(":")
                __import__(module)
                library = sys.modules[module]
                self._names[name] = getattr(library, attribute) if attribute else library

    def end_visible_part(self) -> None:
        """The visible part has ended. Later answers may use what it has defined so far."""
        if self._shown.seen:
            self._shown.seen = {n: object() for n in self._shown.seen if n in self._names}
            self.ask("data", None)
            self._shown.seen = {}
        self._is_visible = False

    def end(self) -> tuple[Crossing, tuple[Output, ...]]:
        """Finish the test. Return what happened on the link, and what the answers displayed."""
        try:
            self.end_visible_part()
            self.ask("end")
        except BaseException:
            self._broken = True
        if self._own_random:  # the student's code could have chosen the generators' state
            generators.restore(self._own_random)
        for name, value in self._wanted.seen.items():
            if self._names.get(name) is value:
                self._names.pop(name, None)
        self._test = self.raised = None
        self._wanted.seen = self._shared.seen = {}
        facts = self._broken, self._ended, self._student_wrote_stderr, self._sent_hidden_data
        return Crossing(self._refusal, *facts), self._outputs

    # Requests

    def can_be_asked(self) -> bool:
        return self._test is not None and not (self.values.is_busy or self._broken)

    def refuse(self, reason: str) -> NoReturn:
        """Raise CannotCross. The test earns nothing, even if it catches the exception."""
        self._refusal = self._refusal or reason
        raise CannotCross(reason)

    def reference_needed(self, use: str) -> bool:
        return bool(self._test and use in self._test.access.needs)

    def allows(self, use: str) -> bool:
        return self.learned is not None or self.reference_needed(use)

    def is_needed(self, use: str) -> bool:
        """Like `allows`, but in the reference's run it also records the use."""
        if self.learned is not None:
            self.learned.add(use)
        return self.allows(use)

    def ask(self, action: str, *arguments: Any) -> Any:
        if not self.can_be_asked():
            raise CannotCross("the student's process cannot be asked now")
        if self._pid != os.getpid():
            self.refuse("it calls the answer from another process")
        for step in self.before_request:
            step()
        packet, value = self.request(action, arguments)
        if packet.action != RAISE:
            return value
        if not (issubclass(type(value), BaseException) and packet.failure):
            self.refuse(DAMAGED)
        self.raised = value, packet.failure
        raise value

    def converse(self, action: str, arguments: tuple[Any, ...]) -> tuple[Packet, Any]:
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
            packet, value = super().converse(action, arguments)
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
        # Once the test has set a name itself, the student's code may no longer change it.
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
        self._sent_hidden_data |= not self._is_visible and (
            action not in ("begin", "end") or bool(has_news)
        )
        self.channel.send(packet)

    def _changed_patches(self) -> tuple[tuple[Any, ...], ...]:
        found = []
        for path, usual in self.patchable.items():
            module, _, name = path.rpartition(".")
            value = getattr(sys.modules[module], name)
            # The student's side has its own copy of the input.
            if name == "input" and self._has_input:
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
        self._check_new_classes()
        return packet, [value]

    def _check_new_classes(self) -> None:
        """Refuse a handle that `isinstance` would take for data, such as a subclass of list, unless
        a test names its class or the reference gave such an object too."""
        self._named.update(
            id(v) for v in self._wanted.seen.values() if type(v) is handles.HandleClass
        )
        while self.values.arrived:
            kind = self.values.arrived.pop()
            known, bases = handles.about(kind), type.__getattribute__(kind, "__mro__")
            real = [
                base
                for base in (*bases, known.claimed_base)
                if type(base) is not handles.HandleClass
            ]
            passes_for_data = any(
                self.values.is_data(b) for base in real if base for b in base.__mro__
            )
            if passes_for_data and id(kind) not in self._named and not self.is_needed(SUBCLASSES):
                raise CannotCross("the answer gave an object that only claims to be plain data")

    def _show(self, packet: Packet) -> None:
        self._outputs += packet.outputs
        if packet.stdout:
            sys.stdout.write(packet.stdout)
        # A grader sees what the student's code wrote to stderr, but it does not fail the test.
        self._student_wrote_stderr |= bool(packet.stderr)
        errors = self._shell.outputs.stderr.stream
        if packet.stderr and sys.stderr is not errors:
            sys.stderr.write(packet.stderr)
        elif packet.stderr:
            errors.flush()
            errors.buffer.write(packet.stderr.encode())
