"""The process that loads IPython and the course's libraries once, and forks each side's server.

The servers get their cells after the fork, so the students' server cannot inherit a test. Without
confinement there is no fork, and each launcher runs one notebook itself.
"""

import contextlib
import os
import shutil
import signal
import sys
import tempfile
from typing import NoReturn

from nbjudge.errors import Broken, CannotConfine
from nbjudge.judge.session import JudgeSession
from nbjudge.model.assignment import MB
from nbjudge.runner import server, warmup
from nbjudge.runner.session import Session, StudentSession
from nbjudge.runner.shell import ZMQInteractiveShell
from nbjudge.sandbox import host, substitutes
from nbjudge.sandbox.scratch import remove
from nbjudge.wire.channel import Channel
from nbjudge.wire.launch import connect, when_orphaned
from nbjudge.wire.messages import SERVE, WARM, Ready, Serve, Warm


def main() -> NoReturn:
    control = Channel(connect())
    os.environ["IPYTHONDIR"] = tempfile.mkdtemp()  # ignore the user's IPython start-up files
    shell = ZMQInteractiveShell.start()
    shutil.rmtree(os.environ.pop("IPYTHONDIR"), ignore_errors=True)
    with contextlib.suppress(Broken):
        warm = control.receive(WARM)
        os.environ.update(warm.environment)
        if warm.confined:
            try:
                _fork_servers(control, warm, shell)
            finally:
                _clean_up(warm)
        else:
            when_orphaned(_end_all)
            warmup.preload(warm.imports, warm.font_cache)
            control.send(Ready())
            server.serve_alone(control, _session(shell, control.receive(SERVE)))
    os._exit(0)


def _fork_servers(control: Channel, warm: Warm, shell: ZMQInteractiveShell) -> None:
    try:
        substitutes.install(host.probe())
        warmup.preload(warm.imports, warm.font_cache)
    except CannotConfine as error:
        return control.send(Ready(refusal=error.args[0]))
    except Exception as error:
        return control.send(server.fault(error))
    control.send(Ready())
    while True:
        with control.receive_link() as link:
            if sys.platform != "win32" and not os.fork():
                try:
                    control.link.close()
                    order = (channel := Channel(link)).receive(SERVE)
                    server.serve_forks(channel, order, _session(shell, order))
                finally:
                    os._exit(0)


def _session(shell: ZMQInteractiveShell, order: Serve) -> Session:
    server.enter(order)
    shell.prepare(int(order.limits.output_mb * MB), order.ignored_stderr)
    return JudgeSession(shell, order) if order.judge else StudentSession(shell, order)


def _clean_up(warm: Warm) -> None:
    """Wait for the servers, then remove the temporary folder. The worker may have been killed."""
    with contextlib.suppress(ChildProcessError):
        while sys.platform != "win32":
            os.wait()
    remove(warm.temporary)


def _end_all() -> None:
    if sys.platform != "win32":
        os.killpg(0, signal.SIGKILL)
    os._exit(1)


if __name__ == "__main__":
    main()
