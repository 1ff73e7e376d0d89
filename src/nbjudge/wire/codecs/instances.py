"""Instances of the course's own classes, which both sides define from the same text."""

import enum
import sys
import types
from collections.abc import Collection
from typing import Any

from nbjudge.wire.codecs.base import Codec, Container, expect
from nbjudge.wire.codecs.standard import pairs

_NO_STATE = ("builtins.object", "abc.ABC", "typing.Generic")


class CourseClasses:
    """The classes of the instructor's cells and modules."""

    def __init__(self) -> None:
        self.in_cells: dict[str, type] = {}
        self.modules: Collection[str] = ()
        self.instance = Container(
            "instance", self._is_plain, attributes, self._empty, set_attributes, type
        )
        self.codecs = (
            self.instance,
            Codec("member", self._is_enum, lambda m: (type(m), m.name), self._member),
            Codec("record", self._is_record, lambda r: (type(r), *r), self._record),
        )

    def __contains__(self, kind: type) -> bool:
        return self.find(kind.__module__, kind.__qualname__) is kind

    def find(self, module: str, name: str) -> type | None:
        if module == "__main__":
            return self.in_cells.get(name)
        if str(module).partition(".")[0] not in self.modules:
            return None
        __import__(module)
        found = vars(sys.modules[module]).get(name)
        return found if isinstance(found, type) and found.__module__ == module else None

    def _is_plain(self, kind: type) -> bool:
        bases = (b for b in kind.__mro__ if f"{b.__module__}.{b.__name__}" not in _NO_STATE)
        return kind in self and all(base in self for base in bases)

    def _is_enum(self, kind: type) -> bool:
        return issubclass(kind, enum.Enum) and not issubclass(kind, enum.Flag) and kind in self

    def _is_record(self, kind: type) -> bool:
        return issubclass(kind, tuple) and hasattr(kind, "_fields") and kind in self

    def _empty(self, kind: Any) -> Any:
        if not self._is_plain(expect(type, kind)):
            raise TypeError("not one of the course's classes")
        return object.__new__(kind)

    def _member(self, kind: Any, name: str) -> Any:
        if not self._is_enum(kind):
            raise TypeError("not one of the course's enumerations")
        return kind[name]

    def _record(self, kind: Any, *items: Any) -> Any:
        if not self._is_record(kind):
            raise TypeError("not one of the course's named tuples")
        return kind._make(items)


def attributes(instance: Any) -> list[Any]:
    state: Any = object.__getstate__(instance)
    return pairs({**(state[0] or {}), **state[1]} if isinstance(state, tuple) else state or {})


def set_attributes(instance: Any, items: list[Any]) -> None:
    """Skip an attribute that would hide a method. Otherwise a test that calls the method would call
    the student's function."""
    getattr(instance, "__dict__", {}).clear()
    for name, value in zip(items[::2], items[1::2], strict=True):
        declared = getattr(type(instance), expect(str, name), None)
        if isinstance(declared, types.MemberDescriptorType):
            declared.__set__(instance, value)
        # An attribute cannot hide a property, so that case is safe.
        elif type(declared) is property or not hasattr(declared, "__get__"):
            vars(instance)[name] = value
