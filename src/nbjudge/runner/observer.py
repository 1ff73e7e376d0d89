"""Reports on the reference's process, so that the engine can learn how to run the notebook."""

import contextlib
import functools
import hashlib
import io
import math
import os
import pickle
import sys
import types
import uuid
from collections.abc import Collection, Iterable
from typing import Any

import psutil

from nbjudge.model.assignment import MB
from nbjudge.runner.values import origin
from nbjudge.wire import generators
from nbjudge.wire.messages import Observed

# Functions whose results differ between two students even if their code is the same.
_UNSHAREABLE = {"time", "time_ns", "perf_counter", "monotonic", "now", "today", "utcnow", "getpid"}
_UNSHAREABLE |= {"process_time", "localtime", "strftime", "gmtime", "ctime", "urandom", "input"}
_MAIN = "__main__"
# Attributes that a library stores in an object that is only read, besides its cached properties.
_CACHES = {
    "pandas": {"_cache"},
    "scipy": {"_has_sorted_indices", "_has_canonical_format"},
    "networkx": {"__networkx_cache__"},
}
_FONTS = (".ttf", ".otf")  # matplotlib opens them afresh after a fork


class _Fingerprinter(pickle.Pickler):
    """Makes pickles that are only hashed. A function is identified by its file and line."""

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, types.ModuleType):
            return str, (value.__name__,)
        if isinstance(value, types.FunctionType) and not origin(value):
            code = value.__code__
            return str, ((code.co_filename, code.co_firstlineno, value.__qualname__),)
        if isinstance(value, type) and value.__module__ == _MAIN:
            state = [(k, v) for k, v in vars(value).items() if _is_state(k, v)]
            return str, ((value.__qualname__, state),)
        if callable(value) and (wrapped := getattr(value, "__wrapped__", None)):
            return str, (wrapped,)
        if isinstance(value, set | frozenset):
            return str, (sorted(map(fingerprint, value)),)
        kind: type = type(value)
        if not isinstance(value, type) and (caches := _caches(kind)):
            match value.__reduce_ex__(pickle.DEFAULT_PROTOCOL):
                case (maker, arguments, state, *rest):
                    return maker, arguments, _without(caches, state), *rest
        return NotImplemented


@functools.cache
def _caches(kind: type) -> set[str]:
    attributes = (item for base in kind.__mro__ for item in vars(base).items())
    cached = {name for name, each in attributes if isinstance(each, functools.cached_property)}
    return cached | _CACHES.get(kind.__module__.partition(".")[0], set())


def _without(caches: set[str], state: object) -> list[object]:
    """A pickled state is a dict of attributes, or a tuple that may hold one."""
    parts: list[object] = []
    for part in state if isinstance(state, tuple) else [state]:
        if isinstance(part, dict):
            parts += [item for item in part.items() if item[0] not in caches]
        else:
            parts.append(part)
    return parts


def _is_state(name: str, value: object) -> bool:
    """Whether a class's attribute belongs in its fingerprint, as a counter or a method does."""
    is_data = type(value) in (int, float, str, list, dict, set, type(None))
    return type(value) is types.FunctionType or (is_data and not name.startswith("__"))


class _Digest:
    def __init__(self, room: float) -> None:
        self.hash, self._room = hashlib.sha256(), room

    def write(self, data: Any) -> None:
        self._room -= memoryview(data).nbytes
        if self._room < 0:
            raise OverflowError
        self.hash.update(data)


def fingerprint(value: object) -> str:
    """Equal for equal values, in one process or two. Empty if the value cannot be read."""
    # Equal values may share their parts differently, as `[a, a]` and `[a, a.copy()]` do. So first
    # ignore sharing. That fails if a value contains itself or repeats a large part many times.
    for ignores_sharing in (True, False):
        pickler = _Fingerprinter(digest := _Digest(200 * MB if ignores_sharing else math.inf))
        pickler.fast = ignores_sharing
        with contextlib.suppress(Exception):
            pickler.dump(value)
            return digest.hash.hexdigest()
    return ""


class Observer:
    def __init__(self, names: dict[str, Any], modules: Collection[str]) -> None:
        self._modules = modules  # the course's
        self._names = names
        self._unshareable = False
        self._held: object = None
        self._wrote_files = False
        sys.addaudithook(self._audit)

    def _audit(self, event: str, about: tuple[Any, ...]) -> None:
        """Notice each write as it happens, because a temporary file may be gone after the cell."""
        is_write = event == "open" and about[2] & (os.O_WRONLY | os.O_RDWR)
        if (is_write or event == "os.mkdir") and isinstance(about[0], str | os.PathLike):
            path, home = os.path.abspath(about[0]), os.environ.get("TMPDIR", os.getcwd())
            is_settings = f"{os.sep}." in path.removeprefix(home)  # a library's settings
            is_nameless = is_write and os.path.isdir(path)  # as `TemporaryFile` makes
            self._wrote_files |= path.startswith(home) and not (is_settings or is_nameless)

    def notice(self, frame: types.FrameType, event: str, argument: Any) -> None:
        """A function for `sys.setprofile`. It ignores a library's own reading of the clock."""
        is_outside = frame.f_globals.get("__name__") in ("socket", "subprocess", "sqlite3")
        if is_outside or (
            event == "c_exception" and argument is io.open and frame.f_globals is self._names
        ):
            self._unshareable = True  # the server is not confined, so it must not run this cell
        elif event == "c_call" and argument.__name__ in _UNSHAREABLE:
            module = frame.f_globals.get("__name__", "")
            is_own = not os.path.isabs(name := frame.f_code.co_filename) and "frozen" not in name
            self._unshareable |= is_own or name.startswith(os.getcwd()) or module == "random"

    def _resources(self) -> object:
        """The threads, files and shared memory that forked children would lose or would share."""
        process = psutil.Process()
        if sys.platform != "linux":
            return None
        with open("/proc/self/maps", "rb") as maps:
            shared = [line for line in maps if line.split()[1] == b"rw-s"]
        files = [entry.path for entry in process.open_files()]
        others = process.num_fds() - len(files)
        files = [path for path in files if not path.endswith(_FONTS)]
        return process.num_threads(), others, files, shared, os.getcwd()

    def observe(self, names: Iterable[str], resources: bool) -> Observed:
        present = {name: self._names[name] for name in names if name in self._names}
        before, self._held = self._held, self._resources() if resources else None
        unshareable, self._unshareable = self._unshareable or before != self._held, False
        return Observed(
            bound=frozenset(self._names),
            fingerprints={
                name: fingerprint(value) or str(uuid.uuid4()) for name, value in present.items()
            },
            origins={name: found for name, value in present.items() if (found := origin(value))},
            random=fingerprint(generators.save()),
            unshareable=unshareable,
            wrote_files=self._wrote_files,
            modules={
                (module, name): fingerprint(value)
                for module in self._modules
                for name, value in getattr(sys.modules.get(module), "__dict__", {}).items()
                if not (callable(value) or name.startswith("__"))
            },
        )
