"""Signals between a notebook's own processes, on kernels where Landlock cannot limit signals.

On those kernels seccomp refuses every signal, but `multiprocessing` and `subprocess` need signals
to end their children. So `os.kill` asks the server, which sends the signal only if the target is in
the notebook's process group.
"""

import contextlib
import errno
import os
import select
import socket
import struct

REQUEST = struct.Struct("ii")  # process and signal


class SignalRelay:
    """One for each child, made before the fork."""

    def __init__(self) -> None:
        self._server, self._child = socket.socketpair(type=socket.SOCK_SEQPACKET)

    def use(self) -> None:
        """In the child: make `os.kill` ask the server."""
        self._server.close()

        def kill(pid: int, signal: int, /) -> None:
            if pid <= 0 or os.getpgid(pid) != os.getpgid(0):
                raise PermissionError(errno.EPERM, os.strerror(errno.EPERM))
            self._child.send(REQUEST.pack(pid, signal))

        os.kill = kill

    def serve(self, leader: int, control: socket.socket) -> None:
        """In the server: send the child's signals, until a command comes or the child ends."""
        self._child.close()
        with self._server:
            while control not in select.select([control, self._server], [], [])[0]:
                if len(request := self._server.recv(REQUEST.size)) < REQUEST.size:
                    return
                pid, signal = REQUEST.unpack(request)
                with contextlib.suppress(OSError):
                    if pid > 0 and os.getpgid(pid) == leader:
                        os.kill(pid, signal)
