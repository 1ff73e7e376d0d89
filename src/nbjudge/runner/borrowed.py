"""What the student's side holds in place of a test's own functions and objects.

Each use is a request to the judge, which decides what an answer may have.
"""

import inspect
from collections.abc import Callable, Iterable
from types import FunctionType, MethodType
from typing import Any, Protocol

from nbjudge.wire.iterators import Reader
from nbjudge.wire.peer import DESCRIPTIONS


class Link(Protocol):
    other_requests: int

    def ask(self, action: str, *arguments: Any) -> Any: ...

    def can_be_asked(self) -> bool: ...


class Borrowed:
    __slots__ = ("__dict__", "__weakref__", "_link", "_name", "_reader")

    def __init__(self, link: Link, name: str) -> None:
        object.__setattr__(self, "_link", link)
        object.__setattr__(self, "_name", name)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not self._link.can_be_asked():
            raise AttributeError(name)
        return self._link.ask("__getattr__", self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        """If the judge does not accept the attribute, it is set on this object alone."""
        can_ask = not name.startswith("_") and self._link.can_be_asked()
        if not (can_ask and self._link.ask("__setattr__", self, name, value)):
            object.__setattr__(self, name, value)

    def __copy__(self) -> Any:
        return self._link.ask("operate", self, "__copy__", ())

    def __deepcopy__(self, _: object) -> Any:
        return self._link.ask("operate", self, "__deepcopy__", ())


class BorrowedFunction(Borrowed):
    __slots__ = ()
    __class__ = FunctionType  # type: ignore[assignment]

    def __call__(self, /, *arguments: Any, **keywords: Any) -> Any:
        return self._link.ask("__call__", self, arguments, tuple(keywords.items()))

    def __get__(self, instance: object, _: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<function {self._name} at {id(self):#x}>"

    def __copy__(self, _: object = None) -> Any:
        return self

    __deepcopy__ = __copy__

    def __getattribute__(self, name: str) -> Any:
        """Show the docstring and module of the test's function, and not those of this class."""
        if name in DESCRIPTIONS and name not in vars(self) and self._link.can_be_asked():
            return self._link.ask("__getattr__", self, name)
        return object.__getattribute__(self, name)

    def __getattr__(self, name: str) -> Any:
        if name in ("__name__", "__qualname__"):
            return self._name
        if name == "__signature__":
            return _signature(self, with_defaults=True)
        if name in ("__code__", "__annotations__", "__defaults__", "__kwdefaults__"):
            return getattr(_empty_function(_signature(self, "defaults" in name)), name)
        return super().__getattr__(name)


def _signature(function: BorrowedFunction, with_defaults: bool) -> inspect.Signature:
    if not function._link.can_be_asked():
        return inspect.signature(lambda *arguments, **keywords: None)
    described, returned = function._link.ask("signature", function, with_defaults)
    parameters = (inspect.Parameter(name, kind, **dict(more)) for name, kind, more in described)
    return inspect.Signature(list(parameters), **dict(returned))


def _empty_function(signature: inspect.Signature) -> Any:
    """A real function with these parameters."""
    empty, parameters = signature.empty, signature.parameters
    bare = [each.replace(default=empty, annotation=empty) for each in parameters.values()]
    function = eval(f"lambda {str(inspect.Signature(bare))[1:-1]}: None")
    optional = [each for each in parameters.values() if each.default is not empty]
    named = {each.name: each.default for each in optional if each.kind is each.KEYWORD_ONLY}
    function.__defaults__ = tuple(e.default for e in optional if e.name not in named) or None
    function.__kwdefaults__ = named or None
    notes = {name: each.annotation for name, each in parameters.items()}
    notes["return"] = signature.return_annotation
    function.__annotations__ = {name: note for name, note in notes.items() if note is not empty}
    return function


def borrow_object(
    link: Link, name: str, operators: Iterable[str], base: type | None, hashed: int | None
) -> Borrowed:
    """`isinstance` takes it for an instance of `base`."""
    space: dict[str, Any] = {each: _SPECIAL.get(each) or _forwarded(each) for each in operators}
    kind = BorrowedFunction if space.pop("__call__", None) else Borrowed
    space["__hash__"] = object.__hash__ if hashed is None else lambda _: hashed
    if base:
        space["__class__"] = base
    borrowed: Borrowed = type(name, (kind,), space)(link, name)
    borrowed._reader = Reader()
    return borrowed


def _forwarded(operator: str) -> Callable[..., Any]:
    def forward(self: Borrowed, *arguments: Any) -> Any:
        return self._link.ask("operate", self, operator, arguments)

    return forward


def _next(self: Borrowed) -> Any:
    if self._reader.ahead:
        return self._reader.ahead.popleft()
    link = self._link
    return self._reader.fetch(lambda most: link.ask("next", self, most), link.other_requests)


def _equals(self: Borrowed, other: object) -> Any:
    """A set or a dictionary compares its keys as it is filled, when the judge cannot be asked."""
    if not self._link.can_be_asked():
        return self is other
    return self._link.ask("operate", self, "__eq__", (other,))


_SPECIAL: dict[str, Callable[..., Any]] = {"__next__": _next, "__eq__": _equals}
