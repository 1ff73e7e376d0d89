"""When an assignment opens, is due and closes. Times are in UTC, without a zone.

Days follow the course's clock: a day after 23:59 is 23:59, even if the clocks change in between.
"""

import math
import re
from collections.abc import Sequence
from datetime import UTC, datetime, time, timedelta, tzinfo
from typing import Any

from dateutil import parser
from msgspec import Struct
from msgspec.structs import replace

from nbjudge.errors import CannotRun
from nbjudge.model.records import Extension
from nbjudge.settings import Course

DAY = timedelta(days=1)
END_OF_DAY = time(23, 59, 59)
DATE = re.compile(r"\s*(?:(?P<dotted>\d{1,2}\.\d{1,2}\.\d{4})|\d{4}-\d\d-\d\d)")


def now() -> datetime:
    return datetime.now(UTC).replace(tzinfo=None)


class Calendar(Struct, frozen=True):
    zone: tzinfo
    opens: datetime | None = None  # None: it stays hidden
    due: datetime | None = None
    closes: datetime | None = None
    grace: timedelta = timedelta()
    delay: timedelta | None = None  # by how much an extension has moved the dates

    def is_open(self, moment: datetime) -> bool:
        """Whether students see it. They still do after the close."""
        return self.opens is not None and self.opens <= moment

    def is_closed(self, moment: datetime) -> bool:
        return self.closes is not None and moment > self.closes

    def is_late(self, moment: datetime | None, due: datetime | None) -> bool:
        return bool(moment and due and moment - due > self.grace)

    def days_late(self, moment: datetime) -> int:
        assert self.due
        return max(1, math.ceil((self._clock(moment) - self._clock(self.due)) / DAY))

    def extended(self, extensions: Sequence[Extension]) -> "Calendar":
        """By the longest of them. The close moves as far as the due date does."""
        if not (extensions and (end := self.due or self.closes)):
            return self
        start = self._clock(end)
        longest = max(
            self._clock(each.until) - start if each.until else DAY * (each.days or 0)
            for each in extensions
        )
        if longest <= timedelta():
            return self
        due, closes = (
            moment and _utc((self._clock(moment) + longest).replace(tzinfo=self.zone))
            for moment in (self.due, self.closes)
        )
        return replace(self, due=due, closes=closes, delay=(due or closes or end) - end)

    def local(self, moment: datetime | None) -> datetime | None:
        return moment.replace(tzinfo=UTC).astimezone(self.zone) if moment else None

    def shown(self, moment: datetime | None) -> str:
        return f"{self.local(moment):%Y-%m-%d %H:%M %Z}" if moment else "unknown"

    def _clock(self, moment: datetime) -> datetime:
        return moment.replace(tzinfo=UTC).astimezone(self.zone).replace(tzinfo=None)


def from_settings(course: Course, assignment: str, due: datetime | None = None) -> Calendar:
    """`due` is the formgrader's date, which holds where the settings give none."""
    settings, where = course.settings_for(assignment), f"nbgrader_config.py, for {assignment}"
    try:
        opens = datetime.min if settings.open is True else None
        if isinstance(settings.open, str):
            opens = parse(settings.open, course, time.min)
        if text := course.settings.due_dates.get(assignment):
            due = parse(text, course)
        closes = parse(settings.close, course) if settings.close else None
    except CannotRun as error:
        raise CannotRun(f"{where}: {error}") from None
    if opens and closes and closes < opens:
        raise CannotRun(f"{where}: `close` is before `open`.")
    if settings.marks == "after_close" and not closes:
        raise CannotRun(f'{where}: "marks": "after_close" needs a time in "close".')
    return Calendar(course.zone, opens, due, closes, timedelta(minutes=settings.grace_minutes))


def parse(text: str, course: Course, alone: time = END_OF_DAY) -> datetime:
    """A time without a zone is the course's. A date `alone` means that time of the day."""
    if not (date := DATE.match(text)):
        raise CannotRun(f"{text!r} is not a clear date. Write it like 2027-03-01 18:00.")
    # dateutil reads "UTC+3" the POSIX way, as three hours behind.
    plain = re.sub(r"(?:UTC|GMT)(?=[+-])", "", text)

    def zone(name: str | None, offset: int | None) -> Any:
        if offset is None and name and name not in names:
            raise ValueError(f"write the zone {name} as an offset, such as +03:00")
        return course.zone if offset is None else offset

    names = {datetime(2027, month, 1, tzinfo=course.zone).tzname() for month in (1, 7)}
    try:
        moment = parser.parse(plain, dayfirst=bool(date["dotted"]), tzinfos=zone)
    except (ValueError, OverflowError) as error:
        raise CannotRun(f"{text!r} is not a date: {error}.") from None
    if ":" not in text and moment.time() == time.min:
        moment = datetime.combine(moment, alone, moment.tzinfo)
    return _utc(moment)


def _utc(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)
