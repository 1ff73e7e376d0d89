"""The two kinds of codec, and ways to say which classes a codec accepts."""

import sys
from collections.abc import Callable
from typing import Any

from msgspec import Struct


class Unsupported(Exception):
    """This value of an otherwise known class cannot be taken apart. It crosses as a handle."""


class Codec(Struct, frozen=True):
    """For a value that is built in one go from `parts`."""

    tag: str
    accepts: Callable[[type], bool]
    parts: Callable[[Any], tuple[Any, ...]]
    build: Callable[..., Any]
    refill: Callable[[Any, Any], object] | None = None  # updates a mutable value in place
    visits_items: bool = False  # `parts` reads every item, so its cost grows with the length


class Container(Struct, frozen=True):
    """For a value that is made empty and then filled, so that it can hold itself."""

    tag: str
    accepts: Callable[[type], bool]
    items: Callable[[Any], list[Any]]
    empty: Callable[[Any], Any]  # makes the empty value from what `head` returned
    fill: Callable[[Any, list[Any]], object]  # replaces all its items
    head: Callable[[Any], Any] = lambda _: None
    hashes: bool = False  # filling it hashes its items, so they must be complete by then


def exactly(module: str, *names: str) -> Callable[[type], bool]:
    """Accept these classes but no subclass, because a subclass may behave differently."""
    return lambda kind: any(kind is getattr(sys.modules.get(module), n, None) for n in names)


def family(module: str, name: str) -> Callable[[type], bool]:
    """Accept a class, and those of its subclasses that the same library defines."""

    def accepts(kind: type) -> bool:
        same_library = str(kind.__module__).partition(".")[0] == module.partition(".")[0]
        return same_library and issubclass(kind, getattr(sys.modules.get(module), name, ()))

    return accepts


def expect(kind: Any, value: Any) -> Any:
    if not issubclass(type(value), kind):
        raise TypeError(f"{type(value).__name__} in place of {kind}")
    return value
