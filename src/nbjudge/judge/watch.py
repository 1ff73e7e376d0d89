"""Watches a test in the reference's run, for signs that it must be unprotected.

It is not enough that the reference passes. For example, a test may ban `np.sort` by patching it.
The patch applies only in the judge, so an answer that calls `np.sort` would pass too.
"""

import builtins
import os
import sys
import traceback
import types
from collections.abc import Collection, Iterator
from typing import Any

from nbjudge.judge import handles
from nbjudge.judge.link import StudentLink
from nbjudge.model.survey import CLOCK, FIGURES
from nbjudge.runner.values import origin

USES = {
    "reads CPU time": "process_time process_time_ns thread_time times getrusage",
    "sets a timer on its own process": "alarm setitimer dump_traceback_later",
    "traces calls": "settrace setprofile",
    "measures memory": "getsizeof get_traced_memory get_objects",
    "changes a setting of its own process": "setrecursionlimit setrlimit putenv unsetenv chdir",
    "runs text as code": "eval exec",
    "starts a process": "fork fork_exec system posix_spawn",
}
REASONS = {name: reason for reason, names in USES.items() for name in names.split()}
# A call that one of these modules makes counts as the test's own. Other libraries' calls do not.
ACT_FOR_THE_TEST = {"subprocess", "os", "multiprocessing", "doctest", "runpy", "pexpect"}
ACT_FOR_THE_TEST |= {"psutil", "memory_profiler", "tracemalloc", "timeout_decorator"}
CLOCKS = ("time", "time_ns", "perf_counter", "perf_counter_ns", "monotonic")
# Below these, crossing adds only milliseconds to what a test times.
FEW_PACKETS, FEW_BYTES = 50, 500_000
MOST_EFFORT = 2.5  # see StudentLink.effort
STREAMS = ("sys.stdin", "sys.stdout", "sys.stderr")


class Watch:
    def __init__(self, names: dict[str, Any], words: Collection[str], link: StudentLink) -> None:
        """`words` are the identifiers of the test, and of the instructor's functions it calls."""
        self.needs: set[str] = set()  # see Access
        self._reason = ""
        self._names = names
        self._link = link
        self._places: set[tuple[int, ...]] = set()
        self._seen = [(owner, dict(vars(owner))) for owner in _within_reach(names, words)]

    def why_unprotected(self) -> str:
        """Why the test must be unprotected. Empty if it can run in the judge."""
        link = self._link
        if self._reason:
            return self._reason
        if CLOCK in self.needs and (link.packets > FEW_PACKETS or link.channel.traffic > FEW_BYTES):
            return "it times many calls, or large values, by the clock"
        return "it sends too much between the test and the answer" * (link.effort > MOST_EFFORT)

    def notice(self, frame: types.FrameType, event: str, argument: Any) -> None:
        """A function for `sys.setprofile`."""
        if event == "c_call" and (reason := REASONS.get(argument.__name__)):
            is_method = not isinstance(argument.__self__, types.ModuleType)
            if self._is_the_tests(frame) and not is_method:
                self._reason = self._reason or f"it {reason}"
        elif event == "c_call" and argument.__name__ in CLOCKS:
            if self._is_the_tests(frame) or "timeit" in frame.f_code.co_filename:
                self.needs.add(CLOCK)
        elif event == "call" and frame.f_code.co_name in ("run_line_magic", "run_cell_magic"):
            if frame.f_locals["magic_name"] not in ("matplotlib", "time", "timeit", "capture"):
                self._reason = self._reason or f"it uses %{frame.f_locals['magic_name']}"
        elif event == "call" and frame.f_code.co_qualname == "_AssertLogsContext.__enter__":
            self._reason = self._reason or "it listens to what is logged"
        elif event == "return" and frame.f_code.co_qualname == "_patch.__enter__":
            patch = frame.f_locals["self"]
            self._patched(getattr(patch, "target", None), patch.attribute)

    def _is_the_tests(self, frame: types.FrameType | None) -> bool:
        while frame and str(frame.f_globals.get("__name__")).partition(".")[0] in ACT_FOR_THE_TEST:
            frame = frame.f_back
        if frame is None:
            return False
        is_command = frame.f_code.co_name in ("system", "getoutput")  # a line that starts with !
        is_helper = frame.f_code.co_filename.startswith(os.getcwd())
        return frame.f_globals is self._names or is_helper or is_command

    def _patched(self, owner: Any, name: str) -> None:
        if owner is None or handles.is_handle(owner) or owner is sys.modules["__main__"]:
            return
        path = f"{getattr(owner, '__name__', type(owner).__name__)}.{name}"
        is_shared = isinstance(owner, type | types.ModuleType)
        if is_shared and path not in self._link.patchable and path not in STREAMS:
            self._reason = self._reason or f"it patches {path}"

    def look_for_patches(self) -> None:
        """Called before each request. It looks only once for each line of the test."""
        stack = traceback.walk_stack(sys._getframe())
        lines = [line for frame, line in stack if frame.f_globals is self._names]
        if not lines or tuple(lines) in self._places:
            return
        self._places.add(tuple(lines))
        profile = sys.getprofile()
        sys.setprofile(None)
        for owner, name in self._replaced():
            self._patched(owner, name)
        sys.setprofile(profile)

    def _replaced(self) -> Iterator[tuple[Any, str]]:
        for owner, seen in self._seen:
            now = vars(owner)
            for name, before in seen.items():
                is_tool = now.get(name) is not before and (callable(before) or name == "argv")
                is_public = not name.startswith("_") and not name.endswith("hook")
                if is_tool and is_public and not _is_librarys_wrapper(now.get(name), before):
                    yield owner, name

    def left_patched(self) -> tuple[tuple[str, str], ...]:
        """After the test: the patches that it has not undone."""
        return tuple((origin(owner), name) for owner, name in self._replaced() if origin(owner))

    def look_for_figures(self) -> None:
        """Note whether the test used a figure. Drawing changes its ticks, colours and layout."""
        kinds = (k for k in self._link.values.objects.values() if type(k) is handles.HandleClass)
        if any(kind.__module__.partition(".")[0] == "matplotlib" for kind in kinds):
            self.needs.add(FIGURES)


def _within_reach(names: dict[str, Any], words: Collection[str]) -> list[Any]:
    """The modules and classes that a test with these words, or a module of the course, can name."""
    found: dict[int, Any] = {}
    pending = [builtins, *(space.get(word) for word in words for space in (names, sys.modules))]
    while pending:
        owner = pending.pop()
        if type(owner) is types.FunctionType:
            owner = sys.modules.get(owner.__module__)
        is_namespace = issubclass(type(owner), type | types.ModuleType)
        is_shared = is_namespace and not handles.is_handle(owner)
        if is_shared and id(owner) not in found and vars(owner) is not names:
            found[id(owner)] = owner
            is_courses = str(vars(owner).get("__file__")).startswith(os.getcwd())
            pending += [value for name, value in vars(owner).items() if is_courses or name in words]
    return list(found.values())


def _is_librarys_wrapper(new: Any, old: Any) -> bool:
    """A library may wrap one of its own functions as it loads a further part of itself."""
    is_wrapper = type(new) is types.FunctionType and getattr(new, "__wrapped__", None) is old
    return is_wrapper and "site-packages" in new.__code__.co_filename
