"""How the student's process packs and unpacks values. The judge gets data, or else a handle."""

import contextlib
import copyreg
import importlib
import pickle
import sys
from collections import defaultdict, namedtuple
from collections.abc import Iterable
from types import FunctionType
from typing import Any

from nbjudge.runner import borrowed
from nbjudge.wire.codecs.base import Codec, Container
from nbjudge.wire.peer import OPERATORS
from nbjudge.wire.values import Tree, Values


def origin(value: Any) -> str:
    """Where a module or a library's object can be imported from, such as "numpy:" or "math:sqrt".
    Empty for any other value."""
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


def _error(kind: Any, arguments: tuple[Any, ...], attributes: Any) -> Any:
    """Rebuild an exception. Only a built-in class is called, because another class's `__init__` may
    take other arguments than `args`."""
    error = kind(*arguments) if kind.__module__ == "builtins" else kind.__new__(kind, *arguments)
    error.args = error.args or arguments
    vars(error).update(attributes)
    return error


class StudentValues(Values):
    def __init__(self, judge: borrowed.Link) -> None:
        super().__init__(first_number=1)
        self.keeps_subclasses = False  # if not, a subclass of list, say, crosses as a plain list
        self.defined: dict[str, type] = {}
        self._judge = judge
        self._pickled: dict[int, bytes] = {}

    def agree_on(self, names: Iterable[str]) -> None:
        """`names` are the instructor's classes that the judge has. Only those cross by value."""
        agreed = {name: self.defined[name] for name in names if name in self.defined}
        self.use_classes(agreed)

    def pack_other(self, value: Any, depth: int) -> Tree:
        kind: Any = type(value)
        if issubclass(kind, type):
            return self._pack_class(value, depth)
        is_kept = self.keeps_subclasses or self.number_of(kind) is not None  # a test has named it
        if not is_kept and (plain := self.as_data(value)) is not value:
            return self._pack_as_base(value, plain, depth)
        hashed = None
        if kind.__hash__ is not object.__hash__:
            with contextlib.suppress(Exception):
                hashed = hash(value)
        return self.define(value, ["handle", self.pack(kind, depth + 1), hashed])

    def _pack_as_base(self, value: Any, plain: Any, depth: int) -> Tree:
        """The judge gets only the data. If it hands that back, the answer gets its own object."""
        codec = self.codec_for(type(plain))
        if isinstance(codec, Container) or (codec and codec.refill):
            reference = self.pack_as(codec, value, depth, inside=False)
            self.pin(value)
            return reference
        return self.define(value, ["stand-in", self.pack(plain, depth + 1)])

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
        """Convert an instance of a subclass to the class that crosses by value: a named tuple to a
        tuple, say. Return any other value unchanged."""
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
                return borrowed.BorrowedFunction(self._judge, name)
            case "object", (name, operators, base, hashed):
                base = self.unpack(base, depth + 1)
                return borrowed.borrow_object(self._judge, name, operators, base, hashed)
            case "error class", (name, base):
                return type(name, (self.unpack(base, depth + 1),), {})
            case "error", (tree,):
                return _error(*self.unpack(tree, depth + 1))
            case "named tuple class", (name, fields):
                return namedtuple(name, fields, rename=True)
            case "named tuple", (kind, items):
                return self.unpack(kind, depth + 1)._make(self.unpack(items, depth + 1))
            case "thread pool", (workers, prefix):
                return importlib.import_module("concurrent.futures").ThreadPoolExecutor(
                    workers, prefix
                )
        raise ValueError(f"an unknown tag, {tag}")

    def has_changed_a_pickle(self) -> bool:
        """Whether the answer changed an object that came as a pickle. That cannot be sent back."""
        held = ((self.objects.get(number), data) for number, data in self._pickled.items())
        is_changed = any(value is not None and pickle.dumps(value) != data for value, data in held)
        self._pickled.clear()
        return is_changed
