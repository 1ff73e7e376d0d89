"""Tells whether the instructor's cells have left the judge as they found it.

Only the instructor's code runs in the judge, so a clean one can serve the next student, which
saves a fork. One that a test has changed is thrown away: no mark may depend on who came before.
"""

import contextvars
import operator
import os
import sys
import threading
import warnings
from collections.abc import Iterable
from types import ModuleType

import numpy as np

ALWAYS_WATCHED = ("builtins", "sys", "numpy", "numpy.random")


class State:
    def __init__(self, modules: Iterable[str]) -> None:
        loaded = (sys.modules.get(name) for name in (*ALWAYS_WATCHED, *modules))
        self._modules = {module: dict(vars(module)) for module in loaded if module}
        self._settings = _settings()

    def is_unchanged(self) -> bool:
        return self._settings == _settings() and not any(
            _is_patched(module, before) for module, before in self._modules.items()
        )


def _is_patched(module: ModuleType, before: dict[str, object]) -> bool:
    """Private names are the module's own caches, and submodules appear as they are loaded."""
    now = vars(module)
    if len(now) == len(before) and all(map(operator.is_, now.values(), before.values())):
        return False
    changed = (name for name, value in now.items() if before.get(name, before) is not value)
    return bool(before.keys() - now.keys()) or any(
        name in before or not isinstance(now[name], ModuleType)
        for name in changed
        if not name.startswith("_")
    )


def _settings() -> tuple[object, ...]:
    os.close(first_free := os.dup(1))
    return (
        first_free,
        threading.active_count(),
        os.getcwd(),
        os.listdir(),
        dict(os.environ),
        list(sys.path),
        sys.getrecursionlimit(),
        list(warnings.filters),
        np.geterr(),
        np.get_printoptions(),
        repr(list(contextvars.copy_context().values())),  # decimal's precision is among them
    )
