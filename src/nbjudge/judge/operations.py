"""What happens when a test uses a handle: an attribute, a call, an operator or an iteration.

In `answer == 42`, the student's own `__eq__` must not receive 42, or it could simply return True.
So an operator or a method receives the test's values only where the reference's did.
"""

import contextlib
import io
import sys
import traceback
import warnings
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from nbjudge.judge import handles
from nbjudge.model.survey import ANY_OPERATOR
from nbjudge.runner.shell import ZMQInteractiveShell
from nbjudge.wire.iterators import Reader
from nbjudge.wire.peer import ARITHMETIC, BINARY

if TYPE_CHECKING:
    from nbjudge.judge.link import StudentLink

# These count as one use, because for `a != b` one class defines `__ne__` and another `__eq__`.
SAME_USE = {"__ne__": "__eq__"} | {f"__i{name}__": f"__{name}__" for name in ARITHMETIC.split()}
NAMESPACES = ("__globals__", "__builtins__", "f_globals")  # a test changes a module through these
INNER_FUNCTIONS = ("__wrapped__", "__func__")  # of a decorated function, and of a bound method
DAMAGED = "the student's process sent a damaged reply"


def _modes() -> tuple[Any, ...]:
    """The settings for NumPy's errors, PyTorch's gradients and warnings."""
    torch = sys.modules.get("torch")
    filters = id(warnings.filters), len(warnings.filters)
    return tuple(np.geterr().items()), not torch or torch.is_grad_enabled(), filters


class Operations:
    def __init__(self, link: "StudentLink", shell: ZMQInteractiveShell) -> None:
        self._link = link
        self._shell = shell

    def begin_test(self) -> None:
        self._usual_modes = _modes()

    def next_item(self, target: Any, reader: Reader) -> Any:
        def ask(most: int) -> Any:
            if type(items := self._link.ask("next", target, most)) is not tuple or not items:
                self._link.refuse(DAMAGED)
            return items

        return reader.fetch(ask, self._link.other_requests)

    def attribute(self, target: Any, name: str) -> Any:
        is_inspected = sys._getframe(2).f_globals.get("__name__") == "inspect"
        if name in NAMESPACES and not is_inspected:
            self._link.refuse(f"the test reaches into a module through {name}")
        if name in NAMESPACES or not self._link.can_be_asked():
            raise AttributeError(name)
        value = self._link.ask("__getattr__", target, (name,))
        if name in INNER_FUNCTIONS and is_inspected:  # `inspect` reads it, and does not call it
            return value
        if not (handles.is_handle(value) and callable(value)) or self._link.is_needed(f".{name}"):
            return value

        def without_arguments(*arguments: Any, **keywords: Any) -> Any:
            if arguments or keywords:
                self._link.refuse(f"the answer's own `{name}` would be given the test's values")
            return value()

        return without_arguments

    def operate(self, target: Any, method: str, /, *arguments: Any, **keywords: Any) -> Any:
        if type(target) is not handles.HandleClass:
            known = handles.about(type(target))
            is_inherited = method in known.inherited
            base = known.claimed_base
            is_data = base and any(map(self._link.values.is_data, base.__mro__))
            by_identity = self._link.values.is_busy or (is_inherited and not is_data)
            if method == "__hash__" and by_identity:
                return self._link.values.hashes[id(target)]
            if method == "__ne__" and is_inherited and not is_data:  # as `object` does it
                is_equal = self.operate(target, "__eq__", *arguments)
                return is_equal if is_equal is NotImplemented else not is_equal
            if method in BINARY and (by_identity or is_inherited and "__i" not in method):
                return self._operate_here(target, method, arguments, by_identity)
            if method in BINARY and not self._may_operate(method, arguments):
                return self._operate_on_contents(target, method, arguments)
        if method == "__array__":
            arguments, keywords = (), {}
        if method == "__call__" and (modes := _modes()) != self._usual_modes:
            return self._call_in_modes(modes, target, arguments, tuple(keywords.items()))
        return self._link.ask(method, target, arguments, tuple(keywords.items()))

    def _call_in_modes(self, modes: tuple[Any, ...], *call: Any) -> Any:
        """Call with the test's settings for warnings, NumPy's errors and PyTorch's gradients."""
        value, caught = self._link.ask("call_in_modes", *modes[:2], *call)
        with contextlib.redirect_stderr(io.StringIO()):  # text on stderr would fail the test
            for category, text in caught:
                warnings.warn_explicit(str(text), category, "the answer", 0)
        return value

    def _operate_here(self, target: Any, method: str, arguments: Any, by_identity: bool) -> Any:
        """Apply an operator that the student's class only inherits. It needs at most the data."""
        if by_identity:
            is_same = method in ("__eq__", "__ne__") and target is arguments[0]
            return method == "__eq__" if is_same else NotImplemented
        data = self._link.ask("data", target)
        if handles.is_handle(data):
            self._link.refuse("a value cannot be compared in the judge")
        return getattr(data, method)(*arguments)

    def _operate_on_contents(self, target: Any, method: str, arguments: Any) -> Any:
        """Apply the operator in the judge, to the object's contents.

        So the student's operator never sees the test's value. If it would give a different result,
        the plain run shows that.
        """
        offers = handles.about(type(target)).operators
        contents: Any = None
        if issubclass(type(target), Mapping):
            contents = {key: target[key] for key in target}
        elif "__array__" in offers:
            contents = np.asarray(target)
        elif method == "__contains__" and "__iter__" in offers:
            contents = list(target)
        elif "__float__" in offers:
            contents = float(target)
        if not hasattr(contents, method) or contents is None:
            self._link.refuse(f"the answer's own `{method}` would be given the test's values")
        return getattr(contents, method)(*arguments)

    def _may_operate(self, method: str, arguments: tuple[Any, ...]) -> bool:
        """Allow it only where the same line used this operator on the reference's object."""
        stack = traceback.walk_stack(sys._getframe())
        lines = [line for frame, line in stack if frame.f_code.co_filename in self._shell.authors]
        is_between_handles = all(map(handles.is_handle, arguments))
        if is_between_handles and self._link.reference_needed(ANY_OPERATOR):
            return True
        method = SAME_USE.get(method, method)
        return self._link.is_needed(f"{method} at {lines[:1] + lines[-1:]} {is_between_handles}")
