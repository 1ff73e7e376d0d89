"""Length-prefixed msgpack frames over a socket."""

import socket
import sys
from typing import TypeVar

from msgspec.msgpack import Decoder, Encoder

from nbjudge.errors import Broken

T = TypeVar("T")
HEADER = 4
_encode = Encoder().encode


class Channel:
    def __init__(self, link: socket.socket, largest: int = 256**HEADER) -> None:
        self.link = link
        self.traffic = 0  # bytes sent and received
        self._largest = largest
        self._incoming = bytearray()
        self._outgoing = memoryview(b"")

    def send(self, message: object) -> None:
        self.post(message)
        while self._outgoing:
            self._write()

    def receive(self, decoder: "Decoder[T]") -> T:
        while (message := self.advance(decoder)) is None:
            pass
        return message

    def send_link(self, link: socket.socket, pid: int) -> None:
        """Hand a socket to the process `pid` at the other end, which is waiting for it."""
        if sys.platform == "win32":
            self.send(link.share(pid))
        else:
            socket.send_fds(self.link, [b"+"], [link.fileno()])

    def receive_link(self) -> socket.socket:
        if sys.platform == "win32":
            return socket.fromshare(self.receive(Decoder(bytes)))
        descriptors = socket.recv_fds(self.link, 1, 1)[1]
        if not descriptors:
            raise Broken("the process has ended")
        link = socket.socket(fileno=descriptors[0])
        link.set_inheritable(False)
        return link

    def post(self, message: object) -> None:
        """Queue a message, which `advance` will send."""
        body = _encode(message)
        self.traffic += len(body)
        self._outgoing = memoryview(len(body).to_bytes(HEADER) + body)

    def advance(self, decoder: "Decoder[T]") -> T | None:
        """Write once and read once, within the socket's timeout. Return None until a whole message
        has arrived.

        So the caller keeps control even if the other process stalls in the middle of a frame.
        """
        try:
            if self._outgoing:
                self._write()
            if not (self._outgoing or self.has_frame()):
                self._read()
        except TimeoutError:
            return None
        return self._take(decoder) if not self._outgoing and self.has_frame() else None

    def _write(self) -> None:
        try:
            self._outgoing = self._outgoing[self.link.send(self._outgoing) :]
        except ConnectionError as error:
            raise Broken("the process has ended") from error

    def _read(self) -> None:
        try:
            data = self.link.recv(1 << 16 if len(self._incoming) < 1 << 16 else 1 << 20)
        except ConnectionError:
            data = b""
        if not data:
            raise Broken("the process has ended")
        self._incoming += data

    def has_frame(self) -> bool:
        if len(self._incoming) < HEADER:
            return False
        size = int.from_bytes(self._incoming[:HEADER])
        if size > self._largest:
            raise Broken("the frame is too large")
        return len(self._incoming) >= HEADER + size

    def _take(self, decoder: "Decoder[T]") -> T:
        end = HEADER + int.from_bytes(self._incoming[:HEADER])
        body = self._incoming[HEADER:end]
        del self._incoming[:end]
        self.traffic += end
        try:
            return decoder.decode(body)
        except (ValueError, RecursionError) as error:
            raise Broken(f"the frame is not a message: {error}") from error
