"""Collects what one cell shows, in order and within the limits."""

import base64
import builtins
import errno
import itertools
import linecache
import os
import socket
import sys
import traceback
from collections.abc import Callable, Mapping
from typing import Any, Literal

import numpy as np
from msgspec.structs import replace

from nbjudge.runner.streams import CUT, Capture
from nbjudge.wire.messages import Credit, Failure, Output

PICTURE_ALLOWANCE = 20  # times the limit on text
LONGEST_MESSAGE = 4000
DEEPEST_TRACEBACK = 30
DENIALS = (errno.EACCES, errno.EPERM, errno.EXDEV, errno.ENOSYS, errno.EFBIG, errno.EMFILE)
OUR_FOLDER = os.path.dirname(os.path.dirname(__file__))


def valid(text: str) -> str:
    """Escape lone surrogates, which cannot be sent or saved."""
    return text.encode("utf-8", "backslashreplace").decode()


class Outputs:
    def __init__(self, cap: int, on_write: Callable[[str], None]) -> None:
        self.stdout = Capture(1, cap, None)
        self.stderr = Capture(2, cap, on_write)
        self._cap = cap
        self.begin()

    def open(self) -> None:
        self.stdout.open()
        self.stderr.open()

    def install(self) -> None:
        sys.stdout, sys.stderr = self.stdout.stream, self.stderr.stream

    def begin(self) -> None:
        self.items: list[Output] = []
        self.raw_stderr = False
        self._room = {"text": self._cap + len(CUT), "rich": self._cap * PICTURE_ALLOWANCE}
        self._displays: dict[str, int] = {}

    def drain(self) -> None:
        if text := self.stdout.take():
            self._add(Output("stdout", text), "text", len(text))
        if text := self.stderr.take():
            self.raw_stderr |= self.stderr.bypassed
            self._add(Output("stderr", text), "text", len(text))

    def clear(self) -> None:
        self.drain()
        self.begin()

    def show(
        self,
        kind: Literal["display_data", "execute_result"],
        bundle: Mapping[str, Any],
        metadata: Mapping[str, Any],
        display_id: str | None = None,
        update: bool = False,
    ) -> None:
        self.drain()
        data = {
            mime: base64.b64encode(value).decode() if isinstance(value, bytes) else valid(value)
            for mime, value in bundle.items()
            if isinstance(value, str | bytes)
        }
        if len(data.get("text/plain", "")) > self._cap:
            data["text/plain"] = data["text/plain"][: self._cap] + CUT
        sizes = {
            mime: {key: value for key, value in about.items() if type(value) is int}
            for mime, about in metadata.items()
            if isinstance(about, dict)
        }
        output = Output(kind, data=data, sizes=sizes)
        size = sum(map(len, data.values()))
        if not update:
            if self._add(output, "rich", size) and display_id:
                self._displays[display_id] = len(self.items) - 1
        elif display_id in self._displays and size <= self._room["rich"]:
            self.items[self._displays[display_id]] = output

    def fail(self, error: BaseException, failure: Failure) -> None:
        self.drain()
        # The traceback module would parse each line again to underline it, which is slow.
        cells = {label for label, _ in failure.frames}
        frames = [(f.f_code, line) for f, line in traceback.walk_tb(error.__traceback__)]
        shown = itertools.dropwhile(lambda frame: frame[0].co_filename not in cells, frames)
        places = [
            (c.co_filename, line) for c, line in shown if not c.co_filename.startswith(OUR_FOLDER)
        ]
        lines = [
            f"{file}, line {line}\n    {linecache.getline(file, line or 0).strip():.500}"
            for file, line in places[-DEEPEST_TRACEBACK:]
        ]
        name = valid(_classes(error)[0].__name__)
        lines.append(f"{name}: {failure.message}")
        about = {"ename": name, "evalue": failure.message}
        self.items.append(Output("error", valid("\n".join(lines))[: self._cap], about))

    def _add(self, output: Output, account: str, size: int) -> bool:
        room = self._room[account]
        self._room[account] -= size + 100 * (account == "rich")
        if size <= room:
            self.items.append(output)
        elif room >= 0:
            kind = output.kind if account == "text" else "stdout"
            self.items.append(replace(output, kind=kind, text=output.text[:room] + CUT, data={}))
        return size <= room


def _classes(error: BaseException) -> list[type]:
    """The error's class and its bases, without private ones such as `_IncompleteInputError`."""
    return [kind for kind in type(error).__mro__ if not kind.__name__.startswith("_")]


def describe(error: BaseException, labels: Mapping[str, str]) -> Failure:
    """An exception as the supervisor sees it. `labels` names the cells and modules to report."""
    kind = next(c for c in _classes(error) if getattr(builtins, c.__name__, None) is c)
    frames = [
        (labels[frame.f_code.co_filename], line or 0)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if frame.f_code.co_filename in labels
    ]
    if isinstance(error, SyntaxError) and error.filename and error.filename in labels:
        frames.append((labels[error.filename], error.lineno or 0))
    try:
        message = valid(str(error)[:LONGEST_MESSAGE])
    except Exception:
        message = ""
    frames[1:-DEEPEST_TRACEBACK] = []
    return Failure(kind.__name__, message, tuple(frames), _is_denial(error))


def _is_denial(error: BaseException | None) -> bool:
    """Whether the error, or its cause, might not have happened on the student's own machine."""
    for _ in range(DEEPEST_TRACEBACK):
        if error is None:
            break
        if isinstance(error, ModuleNotFoundError | socket.gaierror):
            return True
        if isinstance(error, OSError) and error.errno in DENIALS:
            return True
        error = error.__cause__ or error.__context__
    return False


def credit(value: object, shown: str) -> Credit | None:
    """Read a cell's final value as partial credit. Only a number or False counts."""
    if isinstance(value, bool | np.bool_):
        return None if value else Credit(-1, printed=False)
    try:
        return Credit(float(shown), printed=True)
    except ValueError:
        if isinstance(value, np.integer | np.floating):
            return Credit(float(value), printed=False)
        return None
