"""Runs the instructor's cells, with the student's names standing in as copies and stubs."""

import builtins
import sys
from collections.abc import Callable
from typing import Any

import numpy as np
from msgspec.structs import replace

from nbjudge.judge.state import State
from nbjudge.runner.session import Session
from nbjudge.runner.shell import ZMQInteractiveShell
from nbjudge.wire import plain
from nbjudge.wire.messages import (
    REQUEST,
    Begin,
    Call,
    Failure,
    Ran,
    Ready,
    Renew,
    Reply,
    Request,
    Returned,
    Run,
)

ORIGIN = "nbjudge_failure"


class Stopped(BaseException):
    """The student's function crashed or met a limit. `except Exception` does not catch this."""


class JudgeSession(Session):
    def __init__(self, shell: ZMQInteractiveShell) -> None:
        super().__init__(shell)
        self._wanted: tuple[str, ...] = ()
        self._given: dict[str, Any] = {}
        self._state: State | None = None
        self._explain = shell.explain
        shell.explain = self._explain_with_origin  # type: ignore[method-assign]

    def answer(self, request: Request) -> Reply | None:
        if isinstance(request, Begin) and not self._state:
            self._state, self._fresh_names = State(request.modules), dict(self.names)
        if not isinstance(request, Renew):
            return super().answer(request)
        self.names.clear()
        self.names.update(self._fresh_names)
        self._input.supply("")
        is_clean = self._state and self._state.is_unchanged() and not self.shell.ran_magics
        return Ready(problem="" if is_clean else "a cell has changed the interpreter")

    def run(self, request: Run) -> Ran:
        self._wanted, self._given = request.wanted, {}
        for name in request.wanted:
            self.names.pop(name, None)
        self._receive(request.given)
        return super().run(request)

    def _receive(self, data: bytes) -> None:
        """Take the names that the cell asked for, and no others, whatever the student sent."""
        sent = _decode(data)
        for name in self._wanted if isinstance(sent, dict) else ():
            value = sent.get(name, False)
            if isinstance(value, bytes | None) and value != self._given.get(name, False):
                self._given[name] = value
                self.names[name] = self._stub(name) if value is None else _decode(value)

    def _stub(self, name: str) -> Callable[..., Any]:
        def stub(*args: Any, **keywords: Any) -> Any:
            return self._call_student(name, args, keywords)

        stub.__name__ = stub.__qualname__ = name
        return stub

    def _call_student(self, name: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
        arguments = plain.encode((args, keywords), strict=True)
        stdin = sys.stdin
        start = stdin.tell() if stdin.seekable() else None
        text = stdin.read()
        self.channel.send(Call(name, arguments, text))
        reply = self.channel.receive(REQUEST)
        if not isinstance(reply, Returned):
            raise Stopped(f"{name}() did not finish")
        if start is not None and 0 < reply.unread <= len(text):
            stdin.seek(start)
            stdin.read(len(text) - reply.unread)
        sys.stdout.write(reply.stdout)
        # The student's warnings are shown to the grader, but do not count as the test's own.
        errors = self.shell.outputs.stderr.stream
        if sys.stderr is not errors:
            sys.stderr.write(reply.stderr)
        elif reply.stderr:
            errors.flush()
            errors.buffer.write(reply.stderr.encode())
        if reply.arguments:
            _update((args, keywords), _decode(reply.arguments))
        if reply.names:
            self._receive(reply.names)
        if reply.failure:
            raise _exception(reply.failure, _decode(reply.value))
        given = [*args, *keywords.values()]
        if reply.argument is not None and 0 <= reply.argument < len(given):
            return given[reply.argument]
        return _decode(reply.value)

    def _explain_with_origin(self, error: BaseException) -> Failure:
        failure = self._explain(error)
        if origin := getattr(error, ORIGIN, None):
            return replace(failure, student_frames=origin.frames, student=True)
        return replace(failure, not_plain=isinstance(error, plain.NotPlain))


def _decode(data: bytes) -> Any:
    try:
        return plain.decode(data)
    except plain.NotPlain:
        return plain.Opaque("a damaged reply")


def _exception(failure: Failure, args: Any) -> BaseException:
    kind = getattr(builtins, failure.kind, None)
    if not (isinstance(kind, type) and issubclass(kind, BaseException)):
        kind = Exception
    try:
        error: BaseException = kind(*args)
        faithful = type(error) is kind and str(error) == failure.message
    except Exception:
        faithful = False
    if not faithful:
        # A class such as UnicodeDecodeError cannot be made from a message alone.
        for base in kind.__mro__:
            try:
                error = base(failure.message)
                break
            except TypeError:
                continue
    setattr(error, ORIGIN, failure)
    return error


def _update(old: Any, new: Any) -> Any:
    """Make `old` equal to `new` in place where its type allows, and return what to hold."""
    if isinstance(old, tuple) and type(new) is tuple and len(old) == len(new):
        items = tuple(map(_update, old, new))
        return old if all(a is b for a, b in zip(old, items, strict=True)) else items
    if isinstance(old, list) and type(new) is list:
        if len(old) == len(new):
            # One row held twice cannot take two values.
            distinct = len(set(map(id, old))) == len(old)
            new = list(map(_update, old, new)) if distinct else new
        old[:] = new
    elif isinstance(old, dict) and type(new) is dict:
        new = {key: _update(old[key], value) if key in old else value for key, value in new.items()}
        old.clear()
        dict.update(old, new)
    elif isinstance(old, set) and type(new) is set:
        old.clear()
        old.update(new)
    elif isinstance(old, bytearray) and type(new) is bytearray:
        old[:] = new
    elif isinstance(old, np.ndarray) and type(new) is np.ndarray and old.size == new.size:
        if old.shape != new.shape:
            old.resize(new.shape, refcheck=False)
        if old.flags.writeable:
            old[...] = new
    else:
        return new
    return old
