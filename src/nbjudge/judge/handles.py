"""Handles: what the judge holds in place of a student's functions, classes and other objects.

Each of the student's classes gets a class here, so that `isinstance` and `except` work. Any other
use of a handle becomes a request to the student's process.
"""

import abc
import contextlib
import types
from collections.abc import Callable, Collection
from typing import Any, NoReturn, Protocol

from msgspec import Struct

from nbjudge.wire.iterators import Reader
from nbjudge.wire.peer import OPERATORS

HEAP_TYPE = 1 << 9  # a flag of classes that are made at run time
# These hold an address in memory, or would let the student's code take over a library's function.
BLOCKED = {
    *("__array_interface__", "__array_struct__", "__cuda_array_interface__", "_as_parameter_"),
    *("__array_function__", "__array_ufunc__", "__array_wrap__", "__array_priority__"),
    *("__dlpack__", "__torch_function__", "__torch_dispatch__", "__reduce__", "__reduce_ex__"),
    *("__mro_entries__", "_ipython_display_", "_ipython_canary_method_should_not_exist_"),
}
# The judge looks these up itself, without asking the student's process.
OF_ERRORS = {"__traceback__", "__cause__", "__context__", "__suppress_context__", "__notes__"}
OF_INSTANCES = OF_ERRORS | {"with_traceback", "__array__", "__copy__", "__deepcopy__"}
OF_CLASSES = {"__name__", "__copy__", "__qualname__", "__module__", "__class__", "__subclasshook__"}


class Operations(Protocol):
    def operate(self, target: Any, method: str, /, *arguments: Any, **keywords: Any) -> Any: ...

    def attribute(self, target: Any, name: str) -> Any: ...

    def next_item(self, target: Any, reader: Reader) -> Any: ...


class Link(Protocol):
    @property
    def operations(self) -> Operations: ...

    def refuse(self, reason: str) -> NoReturn: ...

    def can_be_asked(self) -> bool: ...


class ClassInfo(Struct, frozen=True):
    """What is known here of one of the student's classes."""

    student: Link
    library: type | None  # the judge's own copy, if it is a library's class
    claimed_base: type | None  # `isinstance` accepts this base, though it cannot be inherited
    operators: frozenset[str]
    inherited: frozenset[str]  # operators that come unchanged from `claimed_base`, or from `object`


def about(kind: type) -> ClassInfo:
    found: ClassInfo = type.__getattribute__(kind, "_nbjudge")
    return found


def is_handle(value: object) -> bool:
    return issubclass(type(value), Handle) or type(value) is HandleClass


def _forwarded(method: str) -> Callable[..., Any]:
    def forward(self: Any, /, *arguments: Any, **keywords: Any) -> Any:
        kind = self if type(self) is HandleClass else type(self)
        return about(kind).student.operations.operate(self, method, *arguments, **keywords)

    return forward


def _next(self: Any) -> Any:
    own = object.__getattribute__(self, "__dict__")
    if "reader" not in own:
        own["reader"] = Reader()
    if own["reader"].ahead:
        return own["reader"].ahead.popleft()
    return about(type(self)).student.operations.next_item(self, own["reader"])


_FORWARDED = {name: _forwarded(name) for name in (*OPERATORS, "__delattr__", "__setattr__")}
_FORWARDED["__next__"] = _next


class _PassesForType(type):
    """Makes `type(Pet) == type` true when `Pet` is the handle of a student's class."""

    def __eq__(cls, other: object) -> bool:
        return other is cls or other is type

    def __hash__(cls) -> int:
        return id(cls)


class HandleClass(abc.ABCMeta, metaclass=_PassesForType):
    """The metaclass of handles. It is an ABCMeta so that they can inherit abstract classes."""

    __instancecheck__ = type.__instancecheck__
    __subclasscheck__ = type.__subclasscheck__
    __call__, __repr__, __dir__ = (_FORWARDED[f"__{name}__"] for name in ("call", "repr", "dir"))
    __setattr__, __delattr__ = _FORWARDED["__setattr__"], _FORWARDED["__delattr__"]
    __iter__, __len__ = _FORWARDED["__iter__"], _FORWARDED["__len__"]  # of an enumeration
    __getitem__ = _FORWARDED["__getitem__"]

    def __new__(cls, name: str, bases: tuple[type, ...], *_: Any, **__: Any) -> "HandleClass":
        base = next(base for base in bases if type(base) is HandleClass)
        about(base).student.refuse("it derives a class from one of the student's")

    def __getattribute__(cls, name: str) -> Any:
        if name in BLOCKED:
            raise AttributeError(name)
        if name in OF_CLASSES or not about(cls).student.can_be_asked():
            return type.__getattribute__(cls, name)
        return about(cls).student.operations.attribute(cls, name)

    def __bool__(cls) -> bool:
        return True

    def __eq__(cls, other: object) -> bool:
        return cls is other or (other is not None and about(cls).library is other)

    def __hash__(cls) -> int:
        return type.__hash__(about(cls).library or cls)


class Handle:
    """The base class of every handle to an instance."""

    __slots__ = ()

    def __init_subclass__(cls) -> None:
        """Do nothing, so that a library's base class does not register this subclass."""

    def __del__(self) -> None:
        """Do nothing, so that a library's base class does not clean up what it never set up."""

    def __getattribute__(self, name: str) -> Any:
        known = about(type(self))
        if name == "__class__":
            return known.library or known.claimed_base or type(self)
        if name in BLOCKED:
            raise AttributeError(name)
        if name in OF_INSTANCES:
            return object.__getattribute__(self, name)
        return known.student.operations.attribute(self, name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in OF_ERRORS:
            object.__setattr__(self, name, value)
        else:
            _FORWARDED["__setattr__"](self, name, value)

    def __deepcopy__(self, memo: object) -> Any:
        return about(type(self)).student.operations.operate(self, "__deepcopy__")

    __delattr__, __copy__ = _FORWARDED["__delattr__"], _forwarded("__copy__")


def make_class(
    student: Link,
    names: tuple[str, str, str],
    library: type | None,
    bases: list[type],
    operators: Collection[str],
    inherited: Collection[str],
) -> type:
    """Make the judge's version of a student's class.

    `names` are its `__name__`, `__qualname__` and `__module__`.
    """
    own: list[type] = [base for base in bases if type(base) is HandleClass]
    real = [library] if library else [b for b in bases if b not in own and b is not object]
    # A handle cannot inherit from a class such as list, because C code would read the handle's own
    # memory and find an empty list.
    parents = [base for base in real if _can_inherit(base)]
    claimed_bases = [*(b for b in real if b not in parents), *(about(b).claimed_base for b in own)]
    claimed_base = next(filter(None, claimed_bases), None)
    known = ClassInfo(student, library, claimed_base, frozenset(operators), frozenset(inherited))
    if library:
        own = [] if parents else own
    # Forward inherited operators too. Otherwise a library's code would run in the judge on
    # attributes that the student's process chose.
    present = {
        *operators,
        *(n for n in OPERATORS for p in parents for b in p.__mro__ if n in vars(b)),
    }
    space: dict[str, Any] = {name: _FORWARDED[name] for name in present & OPERATORS}
    space |= {"__qualname__": names[1], "__module__": names[2], "_nbjudge": known}
    space.setdefault("__hash__", None)
    for candidates in ((*(own or [Handle]), *parents), (*own[:1], *parents[:1]), (Handle,)):
        if candidates and type.__subclasscheck__(Handle, candidates[0]):
            with contextlib.suppress(TypeError):  # the bases may not fit together here
                return type.__new__(HandleClass, names[0], candidates, space)
    raise TypeError("not a class")


def is_python(kind: type) -> bool:
    """Whether its instances have no memory that only C code knows of."""
    return all(
        part.__flags__ & HEAP_TYPE
        and not isinstance(vars(part).get("__new__"), types.BuiltinFunctionType)
        for part in kind.__mro__[:-1]
    )


def _can_inherit(base: type) -> bool:
    has_usual_metaclass = type(base) in (type, abc.ABCMeta)
    return has_usual_metaclass and (is_python(base) or issubclass(base, BaseException))


def make_instance(kind: type) -> Any:
    if type(kind) is not HandleClass:
        raise TypeError("a handle of a class that crosses by value")
    bases = type.__getattribute__(kind, "__mro__")
    builtin: Any = next(b for b in bases if type(b) is type and b.__module__ == "builtins")
    return builtin.__new__(kind)
