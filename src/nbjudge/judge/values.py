"""How the judge packs and unpacks values.

From what the student's process sends, it builds only data and handles. What a test passes is copied
if possible, and lent otherwise: see `lending.py`.
"""

import contextlib
import copyreg
import importlib
import os
import pickle
import sys
import types
from collections.abc import Collection
from typing import Any, Protocol

from nbjudge.judge import handles, lending
from nbjudge.runner.values import origin
from nbjudge.wire.codecs.base import Codec, Container, exactly, expect
from nbjudge.wire.codecs.standard import exception_parts
from nbjudge.wire.peer import OPERATORS
from nbjudge.wire.values import Tree, Values

# `isinstance` may take a handle for a class of these packages, or of any that the assignment
# imports.
ALWAYS_KNOWN = ("builtins", "abc", "collections", "enum", "numbers", "numpy", "typing")
_UNNAMED = {kind.__name__: kind for kind in vars(types).values() if isinstance(kind, type)}
FEWEST_LOOSE, NEWEST = 64, 4
# An instance of a student's subclass of int, say, arrives as a stand-in. It needs an id of its own,
# but Python shares small numbers and short strings. So it gets one of these subclasses.
_STAND_INS = {
    kind: type(kind.__name__, (kind,), {"__reduce__": lambda it, k=kind: (k, (k(it),))})
    for kind in (int, float, str, bytes, tuple)
}
_is_thread_pool = exactly("concurrent.futures.thread", "ThreadPoolExecutor")


class Link(handles.Link, lending.Link, Protocol):
    pass


class JudgeValues(Values):
    def __init__(self, student: Link, packages: Collection[str]) -> None:
        super().__init__(first_number=0)
        self.lending = lending.Lending(student, self._is_known)
        self.arrived: set[type] = set()  # the classes of new handles
        self.hashes: dict[int, int] = {}  # of handles, by id
        self._student = student
        self._packages = {*ALWAYS_KNOWN, *packages}
        self._handles: list[int] = []
        self._crowded = FEWEST_LOOSE

    def forget(self, number: int) -> None:
        """Also end the loan, because another object may get the same id."""
        self.lending.lent.discard(id(self.objects.get(number)))
        super().forget(number)

    def loose(self) -> list[int]:
        """The numbers of the handles to check for being unused. Checking all is slow, so we check
        only the newest, except when their count has doubled."""
        if len(self._handles) < self._crowded:
            return [number for number in self._handles[-NEWEST:] if number in self.objects]
        self._handles = [number for number in self._handles if number in self.objects]
        self._crowded = max(FEWEST_LOOSE, 2 * len(self._handles))
        return list(self._handles)

    def unpack_other(self, number: int | None, tag: str, parts: list[Tree], depth: int) -> Any:
        match tag, parts:
            case "handle", (kind, hashed) if number is not None:
                handle = handles.make_instance(self._handle_class(self.unpack(kind, depth + 1)))
                self.hashes[id(handle)] = id(handle) >> 4 if hashed is None else expect(int, hashed)
                self._handles.append(number)
                self.arrived.add(type(handle))
                return handle
            case "stand-in", (tree,) if number is not None:
                value = self.unpack(tree, depth + 1)
                self._handles.append(number)
                return _STAND_INS[type(value)](value) if type(value) in _STAND_INS else value
            case "class", (name, qualified, module, source, trees, operators, inherited):
                bases = [expect(type, self.unpack(tree, depth + 1)) for tree in trees]
                library = _UNNAMED.get(name) if module == "builtins" and not source else None
                library = library or self._library_class(source)
                names = name, qualified, module
                return handles.make_class(
                    self._student, names, library, bases, operators, inherited
                )
            case "course class", (module, name):
                return expect(type, self.classes.find(module, name))
            case "data class", (source,):
                kind = expect(type, self._library_class(source, anywhere=True))
                if kind in (object, type) or self.is_data(kind) or self.codec_for(kind):
                    return kind
        raise ValueError("the value is in an unknown format")

    def _handle_class(self, kind: Any) -> Any:
        """The class for a handle. The judge may have the real class, but still get a handle if the
        instance could not cross by value."""
        if type(kind) is handles.HandleClass:
            return kind
        names = kind.__name__, kind.__qualname__, kind.__module__
        operators = [name for name in OPERATORS if _has(kind, name)]
        plain = [name for name in operators if getattr(kind, name) is getattr(object, name, None)]
        return handles.make_class(self._student, names, kind, [], operators, plain)

    def _library_class(self, source: str, anywhere: bool = False) -> type | None:
        module, _, name = source.partition(":")
        package = module.partition(".")[0]
        if package in self._packages and package not in sys.modules:
            importlib.import_module(package)
        is_known = anywhere or package.lstrip("_") in self._packages
        found = vars(sys.modules[module]).get(name) if is_known and module in sys.modules else None
        return found if isinstance(found, type) and not handles.is_handle(found) else None

    def pack_other(self, value: Any, depth: int) -> Tree:
        kind = type(value)
        if kind is types.TracebackType:  # `__exit__` gets one, and it leads to the test's frames
            return None
        if kind is types.ModuleType:
            return ["module", value.__name__]
        if issubclass(kind, type) and value in self.classes:
            return ["course class", value.__module__, value.__qualname__]
        if _is_in_library(value):
            return ["pickle", pickle.dumps(value)]
        if issubclass(kind, BaseException):
            return self._pack_error(value, depth)
        if issubclass(kind, type) and issubclass(value, BaseException):
            base = next(base for base in value.__bases__ if issubclass(base, BaseException))
            return self.define(value, ["error class", value.__name__, self.pack(base, depth + 1)])
        if _is_thread_pool(kind):  # the answer's work belongs in its own process
            return self.define(
                value, ["thread pool", value._max_workers, value._thread_name_prefix]
            )
        if _is_named_tuple(kind) and not _is_in_library(kind):
            parts = self.pack(kind, depth + 1), self.pack(tuple(value), depth + 1)
            return self.define(value, ["named tuple", *parts])
        if issubclass(kind, type) and _is_named_tuple(value):
            return self.define(value, ["named tuple class", value.__name__, value._fields])
        is_copyable = self._is_known(kind) and not lending.always_open(value)
        is_copyable = is_copyable and kind is not lending.Withheld
        if is_copyable and _is_only_attributes(value):
            return self.mirror(value, self.classes.instance)
        if is_copyable and not callable(value):
            with contextlib.suppress(Exception):
                return self.define(value, ["pickle", pickle.dumps(value)])
        return self._lend(value, depth)

    def pack_as(self, codec: Codec | Container, value: Any, depth: int, inside: bool) -> Tree:
        if codec.tag == "exception" and type(value) is not StopIteration:
            return self._pack_error(value, depth)
        return super().pack_as(codec, value, depth, inside)

    def _pack_error(self, error: BaseException, depth: int) -> Tree:
        """Number the exception, so that the test catches the same object that it raised."""
        kind = type(error)
        _, arguments, attributes, _ = exception_parts(error)
        parts = kind, arguments, attributes if self._is_known(kind) else ()
        return self.define(error, ["error", self.pack(parts, depth + 1)])

    def _is_known(self, kind: Any) -> bool:
        """Whether it is a class that the student's side has too."""
        return isinstance(kind, type) and (_is_in_library(kind) or kind in self.classes)

    def _lend(self, value: Any, depth: int) -> Tree:
        self.lending.lent.add(id(value))
        if callable(value) and type(value).__module__ == "builtins":
            return self.define(value, ["function", str(getattr(value, "__name__", "function"))])
        kind, operators, hashed = type(value), self.lending.operators(value), None
        if "__hash__" in operators:
            with contextlib.suppress(Exception):
                hashed = hash(value)
        is_tests = kind.__module__ == "__main__"
        base = next(filter(self._is_known, kind.__mro__[:-1]), None) if is_tests else None
        name = str(getattr(value, "__name__", kind.__name__)) if callable(value) else kind.__name__
        tree = ["object", name, operators, self.pack(base, depth + 1), hashed]
        return self.define(value, tree)


def _is_named_tuple(kind: Any) -> bool:
    """Whether it is a named tuple to which the test has added no method."""
    if kind.__bases__ != (tuple,) or not hasattr(kind, "_fields"):
        return False
    functions = (each for each in vars(kind).values() if type(each) is types.FunctionType)
    return all(function.__module__ == "collections" for function in functions)


def _has(kind: type, name: str) -> bool:
    return next((vars(part)[name] for part in kind.__mro__ if name in vars(part)), None) is not None


def _is_in_library(value: object) -> bool:
    """Whether the student's side finds the same function or class under the same name."""
    module = sys.modules.get(origin(value).partition(":")[0])
    file = os.path.abspath(getattr(module, "__file__", None) or os.sep)
    return module is not None and not file.startswith(os.getcwd() + os.sep)


def _is_only_attributes(value: Any) -> bool:
    """Whether an empty instance with the same attributes is as good as the value."""
    if type(value) is types.SimpleNamespace:
        return True
    try:
        maker, arguments, state, *rest = value.__reduce_ex__(4) + (None,)
    except Exception:
        return False
    is_new = maker is copyreg.__newobj__ and arguments == (type(value),)  # type: ignore[attr-defined]
    is_usual = state is None or isinstance(state, dict) or hasattr(type(value), "__slots__")
    return is_new and is_usual and not any(rest) and handles.is_python(type(value))
