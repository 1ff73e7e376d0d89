"""One notebook's process: it answers the supervisor's requests until it is killed."""

import contextlib
import os
import random
import select
import signal
import socket
import sys
from typing import Any

from nbjudge.runner.link import JudgeLink
from nbjudge.runner.observer import Observer
from nbjudge.runner.shell import ZMQInteractiveShell
from nbjudge.runner.shield import Shield
from nbjudge.runner.streams import Input
from nbjudge.wire import generators
from nbjudge.wire.channel import Channel
from nbjudge.wire.messages import REQUEST, Begin, Observe, Observed, Ran, Reply, Request, Run, Serve
from nbjudge.wire.peer import Interrupts, Peer
from nbjudge.wire.shared_files import SharedFiles


class Session:
    """What the student's side and the judge have in common. Made before the fork."""

    peer: Peer

    def __init__(self, shell: ZMQInteractiveShell) -> None:
        self.shell = shell
        self.names: dict[str, Any] = shell.user_ns
        self.stdin = Input()
        self.interrupts = Interrupts()
        self.classes: dict[str, type] = {}  # those that the instructor's cells have defined
        self.observer: Observer | None = None
        self._shield: Shield | None = None
        self.random_state: tuple[Any, ...] = ()
        self._given_random = b""
        self.pictures = False  # see Begin
        signal.signal(signal.SIGINT, self.interrupts.handle)

    def open(self) -> None:
        """Take over the standard streams."""
        self.stdin.open()
        self.shell.outputs.open()
        self.shell.outputs.install()

    def serve(self, channel: Channel, link: socket.socket) -> None:
        """`link` leads to the other side, if this run has one."""
        self.peer.connect(link)
        pid = os.getpid()
        self.begin(channel.receive(REQUEST))
        while True:
            self.wait(channel)
            request = channel.receive(REQUEST)
            self.interrupts.pending = False  # a late interrupt was meant for the previous request
            reply = self.answer(request)
            if os.getpid() != pid:
                return  # the cell forked, and this is the copy
            channel.send(reply)

    def wait(self, channel: Channel) -> None:
        """Wait for the supervisor's next request. The judge has nothing to do meanwhile."""

    def begin(self, request: Request) -> None:
        assert isinstance(request, Begin)
        if request.seed is None:
            random.setstate(self.random_state)
        else:
            self.seed(request.seed)
        self.pictures = request.pictures
        self.shell.draw_pictures(self.pictures)
        self.shell.student_files = {os.path.abspath(path): path for path in request.student_files}
        if request.files is not None and request.folders:
            self.peer.files = SharedFiles(request.folders[0], request.files)
            self.peer.values.folders = request.folders
        classes = self.peer.values.classes
        classes.modules = [name for name in classes.modules if name not in request.modules]
        if request.shielded is not None:
            self._shield = Shield(self.shell, request.shielded)
        if request.watched:
            self.observer = Observer(self.names, classes.modules)

    def seed(self, number: int) -> None:
        generators.seed(number)
        self._given_random = generators.save()

    def answer(self, request: Request) -> Reply:
        if isinstance(request, Observe):
            return self.observe(request)
        assert isinstance(request, Run)
        self.shell.draw_pictures(self.pictures or request.draws)
        # Given cells must make the same random data on both sides, even if a scratch cell or a test
        # has used the generators in between.
        if request.resumed:
            generators.restore(self._given_random)
        with self._shield.around(request) if self._shield else contextlib.nullcontext():
            ran = self.run(request)
        if request.saves_random:
            self._given_random = generators.save()
        self.note_classes(request.classes)
        return ran

    def observe(self, request: Observe) -> Observed:
        assert self.observer
        for name in request.dropped:
            self.names.pop(name, None)
        return self.observer.observe(request.names, request.resources)

    def note_classes(self, names: tuple[str, ...]) -> None:
        for name in names:
            if isinstance(kind := self.names.get(name), type) and kind.__module__ == "__main__":
                self.classes[kind.__qualname__] = kind

    def run(self, request: Run) -> Ran:
        if self.observer and request.profiled:
            sys.setprofile(self.observer.notice)
        try:
            self.interrupts.allow(True)
            return self.shell.run(request.label, request.source, request.student, request.bytecode)
        finally:
            self.interrupts.allow(False)
            if self.observer:
                sys.setprofile(None)


class StudentSession(Session):
    peer: JudgeLink

    def __init__(self, shell: ZMQInteractiveShell, order: Serve) -> None:
        super().__init__(shell)
        self.peer = JudgeLink(shell, self.stdin, self.interrupts)
        self.peer.values.defined = self.classes
        self.peer.values.classes.modules = order.course_modules

    def wait(self, channel: Channel) -> None:
        """Answer the judge's requests until the supervisor sends one."""
        links = [channel.link, self.peer.channel.link]
        while not channel.has_frame() and channel.link not in select.select(links, [], [])[0]:
            self.peer.serve()
