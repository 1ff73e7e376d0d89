"""The time zones of dateutil and pytz, and dateutil's steps through the calendar."""

import importlib
import re
from typing import Any

from nbjudge.wire.codecs.base import Codec, Unsupported, exactly, expect, family

# dateutil would open any path, so a zone's name has no dot and does not start with a slash.
_NAME = re.compile(r"[\w+-]+(/[\w+-]+)*", re.ASCII)
_DATEUTIL = ("tzutc", "tzlocal", "tzoffset", "tzstr", "tzfile")


def _dateutil_parts(zone: Any) -> tuple[Any, ...]:
    match kind := type(zone).__name__:
        case "tzoffset":
            return kind, zone.tzname(None), zone.utcoffset(None)
        case "tzstr":
            return kind, zone._s
        case "tzfile":
            name = str(zone._filename).rpartition("zoneinfo/")[2]
            if not _NAME.fullmatch(name):
                raise Unsupported
            return kind, name
    return (kind,)


def _dateutil(*parts: Any) -> Any:
    tz = importlib.import_module("dateutil.tz")
    match parts:
        case "tzfile", str(name) if _NAME.fullmatch(name):
            return expect(tz.tzfile, tz.gettz(name))
        case "tzstr", str(rule):
            return tz.tzstr(rule)
        case "tzoffset", (str() | None) as name, offset:
            return tz.tzoffset(name, offset)
        case (("tzutc" | "tzlocal") as kind,):
            return getattr(tz, kind)()
    raise ValueError("not a time zone")


def _pytz_parts(zone: Any) -> tuple[Any, ...]:
    """A zone with summer time has one object for each offset that it has ever had."""
    if zone.zone is None:
        return (zone._minutes,)
    if hasattr(zone, "_tzinfos"):
        return zone.zone, zone._utcoffset, zone._dst, zone._tzname
    return (zone.zone,)


def _pytz(name: str | int, *period: Any) -> Any:
    pytz = importlib.import_module("pytz")
    if type(name) is int:
        return pytz.FixedOffset(name)
    zone = pytz.timezone(expect(str, name))
    return zone._tzinfos[period] if period else zone


def _step_parts(step: Any) -> tuple[Any, ...]:
    return tuple((name, value) for name, value in vars(step).items() if not name.startswith("_"))


def _steps() -> Any:
    return importlib.import_module("dateutil.relativedelta")


CODECS = (
    Codec("dateutil zone", exactly("dateutil.tz", *_DATEUTIL), _dateutil_parts, _dateutil),
    Codec(
        "pytz zone",
        lambda kind: family("pytz", "BaseTzInfo")(kind) or exactly("pytz", "_FixedOffset")(kind),
        _pytz_parts,
        _pytz,
    ),
    Codec(
        "relativedelta",
        exactly("dateutil.relativedelta", "relativedelta"),
        _step_parts,
        lambda *fields: _steps().relativedelta(**dict(fields)),
    ),
    Codec(
        "weekday",
        exactly("dateutil.relativedelta", "weekday"),
        lambda day: (day.weekday, day.n),
        lambda day, n: _steps().weekday(expect(int, day), expect(int | None, n)),
    ),
)
