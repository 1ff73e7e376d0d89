"""Two ways to get a fresh process for a notebook: a confined fork, or a plain spawn."""

import contextlib
import os
import socket
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import psutil
from msgspec import Struct
from msgspec.msgpack import Decoder
from platformdirs import user_cache_path

from nbjudge.engine.meter import members
from nbjudge.errors import Broken, CannotConfine
from nbjudge.model.assignment import Plan
from nbjudge.sandbox.scratch import Scratch, remove
from nbjudge.wire.channel import Channel
from nbjudge.wire.launch import Process, clean_environment
from nbjudge.wire.messages import LARGEST_REPLY, READY, Policy, Ran, Ready, Run, Serve, Warm

EXIT_CODE = Decoder(int)


def start_launcher(environment: Mapping[str, str] | None = None) -> Process:
    """The launcher starts loading IPython and NumPy at once, before it knows the assignment."""
    inline = {"MPLBACKEND": "module://matplotlib_inline.backend_inline"}
    return Process("nbjudge.engine.launcher", {**(environment or clean_environment()), **inline})


class Side(Struct, frozen=True, eq=False):
    """The students' side, or the judge's."""

    judge: bool
    scratch: Scratch | None


class Child(Struct, frozen=True):
    """A notebook's process."""

    channel: Channel
    pid: int
    stop: Callable[[], int]  # ends it with all that it started, and returns its exit code
    leading: tuple[Ran, ...] = ()


class Servers:
    def __init__(self, plan: Plan, folder: Path | None, launcher: Process | None) -> None:
        """With `folder`, notebooks run there with the user's environment, and not in scratch."""
        self._plan, self._folder = plan, folder
        self._temporary = Path(tempfile.mkdtemp(prefix="nbjudge-")).resolve()
        environment = {"NBGRADER_EXECUTION": "validate" if folder else "autograde"}
        if not plan.network:
            environment["PIP_NO_INDEX"] = "1"  # `!pip install` fails at once, not after retries
        if not folder:
            environment |= self._home(self._temporary / "student")
        fonts = str(user_cache_path("nbjudge") / "matplotlib")
        environment |= plan.environment
        self._warm = Warm(plan.imports, environment, plan.confined, fonts, str(self._temporary))
        self._servers: dict[object, tuple[Channel, Ready]] = {}
        self._launcher, self._control = self._launch(launcher)
        self._is_warm = False

    def _home(self, root: Path) -> dict[str, str]:
        usual = dict.fromkeys(["HOME", "USERPROFILE", "TMPDIR"], str(root))
        return {name: value for name, value in usual.items() if name not in self._plan.environment}

    def side(self, judge: bool) -> Side:
        root = self._temporary / ("judge" if judge else "student")
        scratch = None if self._folder else Scratch(root, self._plan.data_folders, trusted=judge)
        return Side(judge, scratch)

    def _launch(self, started: Process | None = None) -> tuple[Process, Channel]:
        process = started or start_launcher(os.environ if self._folder else None)
        channel = Channel(process.link, LARGEST_REPLY)
        channel.send(self._warm)
        return process, channel

    def _order(self, side: Side, leading: tuple[Run, ...], pictures: bool) -> Serve:
        plan, scratch, policy = self._plan, side.scratch, None
        if plan.confined and scratch:
            secret = (*plan.secret_folders, tempfile.gettempdir())
            readable = tuple(plan.data_folders.values())
            policy = Policy(str(scratch.root), readable, secret, plan.network)
        private = (*plan.hidden, *plan.editable)
        given = (file.path for file in plan.files if file.path not in private)
        return Serve(
            judge=side.judge,
            folder=str(scratch.folder if scratch else self._folder),
            environment=self._home(scratch.root) if scratch else {},
            leading=leading,
            pictures=pictures,
            course_modules=modules_in(given),
            packages=tuple({module.partition(".")[0] for module in plan.imports}),
            limits=plan.limits,
            ignored_stderr=plan.ignored_stderr,
            policy=policy,
        )

    def start(
        self, side: Side, link: socket.socket, leading: tuple[Run, ...], pictures: bool
    ) -> Child:
        """Start a process that has run the `leading` cells, and holds `link` to the other side."""
        if not self._plan.confined:
            return self._spawn(side, link)
        key = side, leading, pictures and bool(leading)
        if key not in self._servers:
            self._servers[key] = self._start_server(self._order(side, leading, pictures))
        control, ready = self._servers[key]
        ours, theirs = socket.socketpair()
        with theirs:
            socket.send_fds(control.link, [b"+"], [theirs.fileno(), link.fileno()])
        channel = Channel(ours, LARGEST_REPLY)
        pid = _await(channel).pid

        def stop() -> int:
            with ours:
                try:
                    control.link.send(b"-")
                    return control.receive(EXIT_CODE)
                except (Broken, OSError):
                    _kill_members(pid)  # the server has died, so we must end the child
                    raise

        return Child(channel, pid, stop, ready.leading)

    def _start_server(self, order: Serve) -> tuple[Channel, Ready]:
        if not self._is_warm:
            _await(self._control)
            self._is_warm = True
        ours, theirs = socket.socketpair()
        with theirs:
            self._control.send_link(theirs, self._launcher.popen.pid)
        control = Channel(ours, LARGEST_REPLY)
        control.send(order)
        return control, _await(control)

    def _spawn(self, side: Side, link: socket.socket) -> Child:
        """Without confinement, each notebook runs in a launcher of its own."""
        process, channel = self._launcher, self._control
        if self._is_warm:
            process, channel = self._launcher, self._control = self._launch()
        self._is_warm = True
        _await(channel)
        channel.send(self._order(side, (), True))
        pid = _await(channel).pid
        channel.send_link(link, pid)
        _await(channel)

        def stop() -> int:
            _kill_members(pid)
            return process.close()

        return Child(channel, pid, stop)

    def close(self) -> None:
        for control, _ in self._servers.values():
            control.link.close()
        self._launcher.close()
        with contextlib.suppress(OSError):
            remove(self._temporary)


def modules_in(paths: Iterable[str]) -> tuple[str, ...]:
    """The names by which a notebook beside these files imports them."""
    code = (path for path in paths if path.endswith(".py"))
    return tuple(sorted({path.partition("/")[0].removesuffix(".py") for path in code}))


def _await(channel: Channel) -> Ready:
    ready = channel.receive(READY)
    if ready.refusal:
        raise CannotConfine(ready.refusal)
    if ready.fault:
        raise RuntimeError(ready.fault)
    return ready


def _kill_members(leader: int) -> None:
    for pid in list(members(leader)):
        with contextlib.suppress(psutil.Error):
            psutil.Process(pid).kill()
