"""Shields the tests of a plain run from accidents that cannot affect the judge.

A student may call a variable `sum`, or write `np.random.seed = 0`. The shield then keeps two values
for that name: the student's while their code runs, and the instructor's while a test runs. Also, a
test may ban a library's function and never put it back. The shield puts it back after that test.
"""

import contextlib
import pkgutil
import sys
from collections.abc import Iterable, Iterator
from types import FrameType, ModuleType
from typing import Any

from nbjudge.runner.shell import ZMQInteractiveShell
from nbjudge.wire.messages import Run
from nbjudge.wire.peer import UNSET


class Shield:
    def __init__(self, shell: ZMQInteractiveShell, names: Iterable[str]) -> None:
        self._shell = shell
        self._places: dict[str, tuple[dict[str, Any], str]] = {}  # a namespace and its key
        for path in names:
            owner, _, name = path.rpartition(".")
            with contextlib.suppress(ImportError, AttributeError, ValueError):
                module = pkgutil.resolve_name(owner or "__main__")
                if isinstance(module, ModuleType):
                    self._places[path] = vars(module), name
        # For each name, the value that is not in use now. Between cells, that is the instructor's.
        self._aside = {path: self._value(path) for path in self._places}
        self._is_students_turn = True

    @contextlib.contextmanager
    def around(self, cell: Run) -> Iterator[None]:
        owners = [(pkgutil.resolve_name(owner), name) for owner, name in cell.restores]
        originals = [(owner, name, vars(owner).get(name)) for owner, name in owners]
        shared = [*cell.gives]
        if not cell.student:
            shared += [n for n, value in self._aside.items() if self._value(n) is value]
            self._label = cell.label
            self._turns: list[FrameType] = []  # the calls at which the names were swapped
            self._swap()
            sys.setprofile(self._notice if self._aside else None)
        try:
            yield
        finally:
            sys.setprofile(None)
            for name in self._aside.keys() & shared:
                self._aside[name] = self._value(name)
            if not self._is_students_turn:
                self._swap()
            for owner, name, original in originals:
                setattr(owner, name, original)

    def _notice(self, frame: FrameType, event: str, _: Any) -> None:
        """A function for `sys.setprofile`. It swaps the values when control passes between this
        cell and the student's code. A given function sees the same values as its caller."""
        if event == "call":
            file = frame.f_code.co_filename
            if file == self._label if self._is_students_turn else self._shell.is_students(file):
                self._turns.append(frame)
                self._swap()
        elif event == "return" and self._turns and self._turns[-1] is frame:
            self._turns.pop()
            self._swap()

    def _value(self, path: str) -> Any:
        namespace, name = self._places[path]
        return namespace.get(name, UNSET)

    def _swap(self) -> None:
        self._is_students_turn = not self._is_students_turn
        for path, (namespace, name) in self._places.items():
            value, self._aside[path] = self._aside[path], namespace.pop(name, UNSET)
            if value is not UNSET:
                namespace[name] = value
