"""The student's side of values: what is not data stays here, and the judge gets a handle."""

import contextlib
import copyreg
import importlib
import pickle
import sys
from collections import defaultdict
from collections.abc import Callable, Iterable
from types import FunctionType
from typing import Any

from nbjudge.wire.codecs.base import Codec, Container
from nbjudge.wire.peer import OPERATORS
from nbjudge.wire.values import Tree, Values


def origin(value: Any) -> str:
    """Where a module, or a library's function or class, is found again. Else empty."""
    if issubclass(type(value), type(sys)):
        return f"{value.__name__}:"
    with contextlib.suppress(Exception):
        name = value.__name__
        module = getattr(value, "__module__", None) or type(value).__module__
        if type(value) is FunctionType and value.__globals__.get("__name__") == "__main__":
            return ""  # though `functools.wraps` may have given it a library's name
        if module != "__main__" and getattr(sys.modules[module], name) is value:
            return f"{module}:{name}"
    return ""


class StudentValues(Values):
    def __init__(self, call_back: Callable[..., Any]) -> None:
        super().__init__(first_number=1)
        self.keeps_subclasses = False  # else one of a data class crosses as that class
        self.defined: dict[str, type] = {}
        self._call_back = call_back
        self._pickled: dict[int, bytes] = {}

    def agree_on(self, names: Iterable[str]) -> None:
        """Of the classes that the instructor's cells have defined here, the judge has these."""
        agreed = {name: self.defined[name] for name in names if name in self.defined}
        self.use_classes(agreed)

    def pack_other(self, value: Any, depth: int) -> Tree:
        kind: Any = type(value)
        if issubclass(kind, type):
            return self._pack_class(value, depth)
        is_kept = self.keeps_subclasses or self.number_of(kind) is not None  # a test has named it
        if not is_kept and (plain := self.as_data(value)) is not value:
            return self.pack(plain, depth + 1)
        hashed = None
        if kind.__hash__ is not object.__hash__:
            with contextlib.suppress(Exception):
                hashed = hash(value)
        return self.define(value, ["handle", self.pack(kind, depth + 1), hashed])

    def _pack_class(self, kind: type, depth: int) -> Tree:
        if kind in self.classes:
            return ["course class", kind.__module__, kind.__qualname__]
        is_builtin_error = issubclass(kind, BaseException) and kind.__module__ == "builtins"
        if (kind in (object, type) or is_builtin_error or self.is_data(kind)) and origin(kind):
            return ["data class", origin(kind)]
        base = self._data_base(kind)
        methods = {
            name: method for part in kind.__mro__[::-1] for name, method in vars(part).items()
        }
        present = [name for name in OPERATORS if methods.get(name) is not None]
        present += ["__array__"] * ("__array_interface__" in methods)
        inherited = [n for n in present if getattr(kind, n, None) is getattr(base or object, n, 0)]
        bases = [self.pack(base, depth + 1) for base in kind.__bases__]
        names = kind.__name__, kind.__qualname__, str(kind.__module__)
        return self.define(kind, ["class", *names, origin(kind), bases, present, inherited])

    def _data_base(self, kind: type) -> Any:
        return next((b for b in kind.__mro__[1:] if self.is_data(b) and b is not defaultdict), None)

    def as_data(self, value: Any) -> Any:
        """An instance of a subclass of a data class, as that class. Any other is returned as is."""
        base: Any = None if self.is_data(type(value)) else self._data_base(type(value))
        codec = base and self.codec_for(base)
        with contextlib.suppress(Exception):
            if base in (int, float, str, bytes, tuple):
                return base.__add__(value, base())
            if isinstance(codec, Codec):
                return codec.build(*codec.parts(value))
            if codec:
                return base(value)
        return value

    # The judge is trusted, so what it sends may be a pickle.

    def make_empty(self, codec: Container, head: Any) -> Any:
        if codec is self.classes.instance:
            return copyreg.__newobj__(head)  # type: ignore[attr-defined]
        return codec.empty(head)

    def unpack_other(self, number: int | None, tag: str, parts: list[Tree], depth: int) -> Any:
        match tag, parts:
            case "course class", (module, name):
                return self.classes.find(module, name)
            case "module", (name,):
                return importlib.import_module(name)
            case "pickle", (data,):
                value = pickle.loads(data)
                if number is not None:
                    self._pickled[number] = pickle.dumps(value)
                return value
            case "function", (name,):
                return self._function(name)
            case "object", (name, methods):
                return self._object(name, {key: self.unpack(m, depth + 1) for key, m in methods})
        raise ValueError(f"an unknown tag, {tag}")

    def _function(self, name: str) -> Callable[..., Any]:
        def function(*arguments: Any, **keywords: Any) -> Any:
            return self._call_back(function, arguments, tuple(keywords.items()))

        function.__name__ = function.__qualname__ = name
        return function

    def _object(self, name: str, methods: dict[str, Any]) -> Any:
        """One of the test's own, of which only these methods can be called."""
        space: dict[str, Any] = {key: staticmethod(method) for key, method in methods.items()}
        space |= {key: lambda self: self for key in ("__iter__", "__enter__") if methods}
        return type(name, (), space)()

    def has_changed_a_pickle(self) -> bool:
        """Such a change cannot be brought back to the judge."""
        held = ((self.objects.get(number), data) for number, data in self._pickled.items())
        is_changed = any(value is not None and pickle.dumps(value) != data for value, data in held)
        self._pickled.clear()
        return is_changed
