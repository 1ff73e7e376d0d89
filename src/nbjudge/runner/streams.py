"""A notebook's standard streams, held at descriptor level so that subprocesses share them."""

import ctypes
import io
import os
import sys
import tempfile
from collections.abc import Callable
from typing import IO, Any

CUT = "\n... Output truncated ...\n"
MFD_CLOEXEC = 1
# Use the C library, because conda-forge's Python is built without `os.memfd_create`.
_memfd_create = sys.platform == "linux" and getattr(ctypes.CDLL(None), "memfd_create", None)


def _nameless_file() -> IO[bytes]:
    """Use memory if possible, because making a file on disk takes as long as running a cell."""
    if _memfd_create and (descriptor := _memfd_create(b"stream", MFD_CLOEXEC)) >= 0:
        return io.FileIO(descriptor, "r+")
    return tempfile.TemporaryFile(buffering=0)


class _Capped(io.RawIOBase):
    """Drops what is written past the cap, so that a flood of prints is harmless."""

    def __init__(self, descriptor: int, cap: int) -> None:
        self.descriptor = descriptor
        self.cap = cap
        self.written = 0

    def writable(self) -> bool:
        return True

    def fileno(self) -> int:
        return self.descriptor

    def write(self, data: Any) -> int:
        room = self.cap + 1 - self.written
        if room > 0:
            self.written += os.write(self.descriptor, data[:room])
        return len(data)


class _Text(io.TextIOWrapper):
    def close(self) -> None:
        """A cell that closes a stream must not silence the cells after it."""


class _Watched(_Text):
    on_write: Callable[[str], None]

    def write(self, text: str) -> int:
        self.on_write(text)
        return super().write(text)


class Capture:
    """Redirects stdout or stderr into a file that has no name."""

    def __init__(self, descriptor: int, cap: int, on_write: Callable[[str], None] | None) -> None:
        self._raw = _Capped(descriptor, cap)
        kind = _Watched if on_write else _Text
        buffer = io.BufferedWriter(self._raw)
        self.stream = kind(buffer, "utf-8", "backslashreplace", "\n", line_buffering=False)
        if isinstance(self.stream, _Watched) and on_write:
            self.stream.on_write = on_write
        self.bypassed = False  # the last text came, in part, from outside Python's stream

    def open(self) -> None:
        self._file = _nameless_file()
        if sys.platform != "win32":
            import fcntl

            fcntl.fcntl(self._file, fcntl.F_SETFL, os.O_APPEND)  # several processes write at once
        self.attach()

    def attach(self) -> None:
        os.dup2(self._file.fileno(), self._raw.descriptor)

    def take(self) -> str:
        """What was written since the last call."""
        self.stream.flush()
        size = self._file.seek(0, os.SEEK_END)
        self.bypassed = size > self._raw.written
        self._raw.written = 0
        if not size:
            return ""
        self._file.seek(0)
        text = self._file.read(self._raw.cap).decode("utf-8", "replace")
        self._file.truncate(0)
        self._file.seek(0)
        return text + CUT if size > self._raw.cap else text


class Input:
    """Standard input, empty until a test supplies some.

    The three objects are renewed in place, since a cell may have kept `sys.stdin`, its buffer or
    one of their methods.
    """

    def __init__(self) -> None:
        self._raw = io.FileIO(0, closefd=False)
        self._buffer = io.BufferedReader(self._raw)
        self._text = io.TextIOWrapper(self._buffer, "utf-8")

    def open(self) -> None:
        self._file = _nameless_file()
        self.supply("")

    def supply(self, text: str) -> None:
        self._file.seek(0)
        self._file.write(text.encode())
        self._file.truncate()
        self._file.seek(0)
        os.dup2(self._file.fileno(), 0)
        io.FileIO.__init__(self._raw, 0, closefd=False)
        io.BufferedReader.__init__(self._buffer, self._raw)
        io.TextIOWrapper.__init__(self._text, self._buffer, "utf-8")
        sys.stdin = self._text

    def unread(self) -> int:
        try:
            return len(self._text.read())
        except (OSError, ValueError):  # the student's code has read it all and closed it
            return 0
