"""What an answer may do with a function or an object that a test passes to it.

The object stays in the judge. An answer may always call a function, read an iterator, and use a
file or a database. It may use other public attributes and operators only if the reference used one
on the same class in the same test. It may never use a private attribute, because those lead to the
test's code and variables.
"""

import copy
import inspect
import io
import tempfile
from collections.abc import Callable, Iterator
from typing import Any, NoReturn, Protocol

from nbjudge.wire.iterators import Batches
from nbjudge.wire.peer import DESCRIPTIONS, OPERATORS

_OF_ITERATORS = frozenset({"__iter__", "__next__"})
_OF_RESOURCES = _OF_ITERATORS | {"__enter__", "__exit__", "close"}
_OF_FILES = _OF_RESOURCES.union(
    ("read", "readline", "readlines", "write", "writelines", "seek", "tell", "flush", "truncate"),
    ("readable", "writable", "seekable", "closed", "name", "encoding"),
)
_OF_DATABASES = _OF_RESOURCES.union(
    ("cursor", "execute", "executemany", "executescript", "fetchone", "fetchmany", "fetchall"),
    ("commit", "rollback", "description", "rowcount", "lastrowid"),
)
_COPIES: dict[str, Callable[[Any], Any]] = {"__copy__": copy.copy, "__deepcopy__": copy.deepcopy}
# An entry of Access.needs. Defaults are withheld unless the reference read them, because one may be
# an expected value, as in `lambda x, root=root: ...`.
DEFAULTS = "the defaults of the test's functions"


class Link(Protocol):
    def allows(self, use: str) -> bool: ...

    def is_needed(self, use: str) -> bool: ...

    def refuse(self, reason: str) -> NoReturn: ...


class Withheld:
    """Hides a default value. If an answer passes it back, the function gets the real value."""

    def __init__(self, value: object) -> None:
        self._value = value


def always_open(value: object) -> frozenset[str]:
    kind = type(value)
    if issubclass(kind, io.IOBase | tempfile._TemporaryFileWrapper):
        return _OF_FILES
    if kind.__module__ == "sqlite3" and hasattr(kind, "execute"):
        return _OF_DATABASES
    return _OF_ITERATORS if issubclass(kind, Iterator) and not callable(value) else frozenset()


def _use_of(value: object) -> str:
    """The entry of Access.needs that opens this object's attributes and operators."""
    return f"the test's {type(value).__name__} object"


class Lending:
    def __init__(self, link: Link, is_known: Callable[[Any], bool]) -> None:
        """`is_known` tells whether the student's side has a class too."""
        self.lent: set[int] = set()  # by id
        self._link = link
        self._is_known = is_known
        self._batches = Batches()

    def operators(self, value: object) -> list[str]:
        """The operators that this value has and that an answer may use."""
        kind = type(value)
        names = OPERATORS if self._link.allows(_use_of(value)) else OPERATORS & always_open(value)
        own = {name for part in kind.__mro__[:-1] for name, it in vars(part).items() if it}
        return sorted((names | {"__call__"}) & own)

    def perform(self, action: str, target: Any, *details: Any) -> Any:
        """Carry out a request from the student's process. No other kind of request is allowed."""
        match action if id(target) in self.lent else None, details:
            case "__call__", (arguments, keywords):
                named = {name: _real(value) for name, value in keywords}
                return target(*map(_real, arguments), **named)
            case "next", (int(most),) if self._is_open(target, "__next__"):
                return self._batches.take(target, most)
            case "signature", (with_defaults,):
                return self._signature(target, with_defaults is True)
            case "__getattr__", (name,) if type(name) is str:
                return self._attribute(target, name)
            case "__setattr__", (name, value) if type(name) is str:
                if is_taken := not name.startswith("_") and self._link.is_needed(_use_of(target)):
                    setattr(target, name, value)
                return is_taken
            case "operate", (name, arguments) if type(name) is str:
                return self._operate(target, name, arguments)
        return self._link.refuse("the answer reached for something that the test did not give it")

    def _is_open(self, target: Any, name: str) -> bool:
        return name in always_open(target) or self._link.is_needed(_use_of(target))

    def _attribute(self, target: Any, name: str) -> Any:
        if name in DESCRIPTIONS and callable(target):
            text = getattr(target, name, None)
            return text if type(text) is str else None
        may_read = name in always_open(target) or self._link.allows(_use_of(target))
        if name.startswith("_") or not may_read:
            raise AttributeError(f"'{type(target).__name__}' object has no attribute '{name}'")
        value = getattr(target, name)
        # Note the use only now, because libraries also look for attributes that do not exist.
        self._is_open(target, name)
        return value

    def _operate(self, target: Any, name: str, arguments: Any) -> Any:
        if not (name in OPERATORS or name in _COPIES) or not self._is_open(target, name):
            raise TypeError(f"'{type(target).__name__}' object does not support {name}")
        if name in _COPIES:
            return _COPIES[name](target)
        return getattr(type(target), name)(target, *arguments)

    def _signature(self, function: Any, with_defaults: bool) -> tuple[Any, ...]:
        signature = inspect.signature(function)
        parameters = []
        for each in signature.parameters.values():
            more = self._annotation("annotation", each.annotation)
            if each.default is not each.empty:
                is_shown = with_defaults and self._link.is_needed(DEFAULTS)
                more += (("default", each.default if is_shown else Withheld(each.default)),)
            parameters.append((each.name, int(each.kind), more))
        return tuple(parameters), self._annotation("return_annotation", signature.return_annotation)

    def _annotation(self, keyword: str, note: Any) -> tuple[tuple[str, Any], ...]:
        if note is inspect.Signature.empty:
            return ()
        is_plain = note is None or type(note) is str or self._is_known(note)
        return ((keyword, note if is_plain else inspect.formatannotation(note)),)


def _real(value: Any) -> Any:
    return value._value if type(value) is Withheld else value
