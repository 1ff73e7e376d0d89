"""One side's server: it runs what all students share, then forks one confined child at a time.

It never receives a submission, so no child inherits another student's work. The server of the
students' side never receives a test.
"""

import contextlib
import gc
import os
import random
import signal
import socket
import sys
import tempfile
import traceback
from collections.abc import Callable

from nbjudge.runner.session import Session
from nbjudge.sandbox.signals import SignalRelay
from nbjudge.wire.channel import Channel
from nbjudge.wire.messages import Ran, Ready, Serve

LONGEST_LEADING = 3600  # seconds


def enter(order: Serve) -> None:
    os.environ.update(order.environment)
    os.chdir(order.folder)
    tempfile.tempdir = os.environ.get("TMPDIR")
    sys.path.insert(0, "")
    sys.dont_write_bytecode = True


def fault(error: Exception) -> Ready:
    return Ready(fault=traceback.format_exception_only(error)[-1].strip())


def serve_alone(control: Channel, session: Session) -> None:
    """Run one notebook in this process, unconfined. This works on systems without fork."""
    session.open()
    control.send(Ready(os.getpid()))
    link = control.receive_link()
    control.send(Ready(os.getpid()))
    session.serve(control, link)


def serve_forks(control: Channel, order: Serve, session: Session) -> None:
    """Fork and end children on command.

    A command is one byte. If two sockets come with it, it starts a child that uses them. Otherwise
    it ends the child and all its descendants.
    """
    assert order.policy and sys.platform == "linux"
    from nbjudge.sandbox.confinement import Confinement

    try:
        confinement = Confinement(order.policy, order.limits)
        leading = _run_leading(order, session)
    except Exception as error:
        control.send(fault(error))
        return
    control.send(Ready(leading=leading))
    gc.collect()
    gc.freeze()  # a collection in a child would copy every page of the server
    child = 0
    try:
        while True:
            command, sockets, _, _ = socket.recv_fds(control.link, 1, 2)
            if not command:
                break
            if not sockets:
                status, child = _end(child), 0
                control.send(status)
                continue
            confinement.prepare()
            relay = None if confinement.scoped_signals else SignalRelay()
            if not (child := os.fork()):
                control.link.close()
                if relay:
                    relay.use()
                _be_child(sockets, confinement.enter, session)
            for descriptor in sockets:
                os.close(descriptor)
            if relay:
                relay.serve(child, control.link)
    except ConnectionError:
        pass
    finally:
        if child:  # the worker may have been killed, so nothing else will end the child
            _end(child)


def _run_leading(order: Serve, session: Session) -> tuple[Ran, ...]:
    """Run the leading cells, unconfined. They are the instructor's, and the reference's run has
    shown that they are harmless."""
    assert sys.platform == "linux"
    session.seed(0)
    if order.leading:
        session.pictures = order.pictures
        session.open()
    signal.alarm(LONGEST_LEADING)  # nothing else would end this process
    replies = [session.answer(cell) for cell in order.leading]
    signal.alarm(0)
    # Python seeds `random` again after a fork, so each child must restore this state.
    session.random_state = random.getstate()
    return tuple(ran for ran in replies if isinstance(ran, Ran))


def _be_child(sockets: list[int], confine: Callable[[], None], session: Session) -> None:
    try:
        control, link = (socket.socket(socket.AF_UNIX, fileno=number) for number in sockets)
        channel = Channel(control)
        try:
            session.open()
            confine()
        except Exception as error:
            channel.send(fault(error))
        else:
            control.set_inheritable(False)
            link.set_inheritable(False)
            channel.send(Ready(os.getpid()))
            session.serve(channel, link)
    finally:
        os._exit(1)


def _end(child: int) -> int:
    """Kill the child's process group, wait until all of it is gone, and return the exit code."""
    assert sys.platform == "linux"
    os.kill(child, signal.SIGKILL)
    with contextlib.suppress(ProcessLookupError):
        os.killpg(child, signal.SIGKILL)
    code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-child, 0)
    return code
