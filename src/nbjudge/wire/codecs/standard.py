"""Python's own containers, numbers, dates and paths."""

import array
import builtins
import collections
import dataclasses
import datetime as dt
import io
import math
import pathlib
import random
import re
import types
import zoneinfo
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from typing import Any

import numpy as np

from nbjudge.wire.codecs.base import Codec, Container, exactly, expect, family

# These keep their identity when they cross. For example, `[np.nan] == [np.nan]` is true only
# because both lists hold the same object.
CONSTANTS: tuple[Any, ...] = (np.nan, math.nan, Ellipsis, NotImplemented)
# `dataclasses.fields` and `asdict` look for these very objects in a student's class.
_MARKS = ("MISSING", "_FIELD", "_FIELD_CLASSVAR", "_FIELD_INITVAR")
CONSTANTS += tuple(vars(dataclasses)[name] for name in _MARKS)
_MAPPINGS = {kind.__name__: kind for kind in (dict, collections.OrderedDict, collections.Counter)}
_VIEWS = tuple(
    type(getattr(kind(), view)())
    for kind in (dict, collections.OrderedDict)
    for view in ("keys", "values", "items")
)
_PATHS = ("PosixPath", "WindowsPath", "PurePosixPath", "PureWindowsPath")


def pairs(mapping: Any) -> list[Any]:
    return list(chain.from_iterable(mapping.items()))


def _fill_list(target: list[Any], items: list[Any]) -> None:
    target[:] = items


def _fill_mapping(target: Any, items: list[Any]) -> None:
    target.clear()
    for key, value in zip(items[::2], items[1::2], strict=True):
        target[key] = value


def _view(kind: int, *items: Any) -> Any:
    if kind == 0:
        return dict.fromkeys(items).keys()
    return dict(enumerate(items)).values() if kind == 1 else dict(items).items()


def _fill_stream(target: Any, new: Any) -> None:
    target.__init__(new.getvalue())
    target.seek(new.tell())


def _stream(content: str | bytes, position: int) -> Any:
    stream = io.StringIO(content) if isinstance(content, str) else io.BytesIO(content)
    stream.seek(position)
    return stream


def _generator(state: Any) -> random.Random:
    generator = random.Random(0)
    generator.setstate(state)
    return generator


def _exception(name: str, arguments: tuple[Any, ...], attributes: Any, cause: Any) -> Any:
    kind = getattr(builtins, name)
    if not issubclass(kind, BaseException):
        raise TypeError(f"{name} is not an exception")
    error = kind(*arguments)
    vars(error).update((key, value) for key, value in attributes if not hasattr(kind, key))
    if cause is not None:
        error.__cause__ = cause
    return error


def exception_parts(error: BaseException) -> tuple[Any, ...]:
    # An OSError's `args` leave out its file name.
    arguments = error.__reduce__()[1] if isinstance(error, OSError) else error.args
    cause = None if error.__cause__ is error else error.__cause__
    return type(error).__name__, arguments, tuple(vars(error).items()), cause


def _clock(value: Any) -> tuple[Any, ...]:
    return value.hour, value.minute, value.second, value.microsecond, value.tzinfo


CODECS = (
    Container("list", exactly("builtins", "list"), list, lambda _: [], _fill_list),
    Container(
        "dict",
        lambda kind: _MAPPINGS.get(kind.__name__) is kind,
        pairs,
        lambda name: _MAPPINGS[name](),
        _fill_mapping,
        head=lambda value: next(k.__name__ for k in type(value).__mro__ if k in _MAPPINGS.values()),
        hashes=True,
    ),
    Container(
        "defaultdict",
        exactly("collections", "defaultdict"),
        pairs,
        collections.defaultdict,
        _fill_mapping,
        head=lambda value: value.default_factory,
        hashes=True,
    ),
    Container(
        "set",
        exactly("builtins", "set"),
        list,
        lambda _: set(),
        lambda target, items: (target.clear(), target.update(items)),
        hashes=True,
    ),
    Container(
        "deque",
        exactly("collections", "deque"),
        list,
        lambda longest: collections.deque(maxlen=longest),
        lambda target, items: (target.clear(), target.extend(items)),
        head=lambda value: value.maxlen,
    ),
    Codec("frozenset", exactly("builtins", "frozenset"), tuple, lambda *items: frozenset(items)),
    Codec(
        "mappingproxy",
        exactly("types", "MappingProxyType"),
        lambda value: tuple(value.items()),
        lambda *items: types.MappingProxyType(dict(items)),
    ),
    Codec(
        "dict view",
        lambda kind: kind in _VIEWS,
        lambda view: (_VIEWS.index(type(view)) % 3, *view),
        _view,
    ),
    # "int" and "str" are used only where msgpack fails: over 64 bits, or for a lone surrogate.
    Codec(
        "int",
        exactly("builtins", "int"),
        lambda value: (value.to_bytes(value.bit_length() // 8 + 1, signed=True),),
        lambda data: int.from_bytes(expect(bytes, data), signed=True),
    ),
    Codec(
        "str",
        exactly("builtins", "str"),
        lambda value: (value.encode("utf-8", "surrogatepass"),),
        lambda data: bytes.decode(data, "utf-8", "surrogatepass"),
    ),
    Codec(
        "bytearray",
        exactly("builtins", "bytearray"),
        lambda value: (bytes(value),),
        lambda data: bytearray(expect(bytes, data)),
        _fill_list,
    ),
    Codec(
        "typed array",
        exactly("array", "array"),
        lambda value: (value.typecode, value.tobytes()),
        lambda code, data: array.array(code, expect(bytes, data)),
        _fill_list,
    ),
    Codec("complex", exactly("builtins", "complex"), lambda z: (z.real, z.imag), complex),
    Codec("range", exactly("builtins", "range"), lambda r: (r.start, r.stop, r.step), range),
    Codec("slice", exactly("builtins", "slice"), lambda s: (s.start, s.stop, s.step), slice),
    Codec(
        "fraction",
        exactly("fractions", "Fraction"),
        Fraction.as_integer_ratio,
        lambda top, bottom: Fraction(expect(int, top), expect(int, bottom)),
    ),
    Codec("decimal", exactly("decimal", "Decimal"), lambda value: (str(value),), Decimal),
    Codec(
        "pattern",
        exactly("re", "Pattern"),
        lambda pattern: (pattern.pattern, pattern.flags),
        lambda text, flags: re.compile(expect(str | bytes, text), expect(int, flags)),
    ),
    Codec("date", exactly("datetime", "date"), lambda d: (d.year, d.month, d.day), dt.date),
    Codec(
        "time",
        exactly("datetime", "time"),
        lambda value: (value.fold, *_clock(value)),
        lambda fold, *fields: dt.time(*fields).replace(fold=fold),
    ),
    Codec(
        "datetime",
        exactly("datetime", "datetime"),
        lambda value: (value.fold, value.year, value.month, value.day, *_clock(value)),
        lambda fold, *fields: dt.datetime(*fields).replace(fold=fold),
    ),
    Codec(
        "timedelta",
        exactly("datetime", "timedelta"),
        lambda value: (value.days, value.seconds, value.microseconds),
        dt.timedelta,
    ),
    Codec(
        "timezone",
        exactly("datetime", "timezone"),
        lambda zone: tuple(zone.__getinitargs__()),
        dt.timezone,
    ),
    Codec("zone", exactly("zoneinfo", "ZoneInfo"), lambda zone: (zone.key,), zoneinfo.ZoneInfo),
    Codec(
        "path",
        exactly("pathlib", *_PATHS),
        lambda path: (_PATHS.index(type(path).__name__), str(path)),
        lambda index, text: getattr(pathlib, _PATHS[index])(text),
    ),
    Codec(
        "stream",
        exactly("io", "StringIO", "BytesIO"),
        lambda stream: (stream.getvalue(), stream.tell()),
        _stream,
        _fill_stream,
    ),
    Codec(
        "random",
        exactly("random", "Random"),
        lambda generator: (generator.getstate(),),
        _generator,
        lambda target, new: target.setstate(new.getstate()),
    ),
    Codec("exception", family("builtins", "BaseException"), exception_parts, _exception),
)
