"""The state of an assignment, and what in it waits for a person."""

from datetime import datetime

from msgspec import Struct

from nbjudge.bridge import due_dates
from nbjudge.gradebook import calendar, store
from nbjudge.gradebook.database import reading
from nbjudge.model.marks import Standing, Status
from nbjudge.model.records import Query
from nbjudge.web.site import Edition


class Overview(Struct, frozen=True):
    state: str
    opens: datetime | None  # only if that is still to come
    due: datetime | None
    closes: datetime | None
    owners: int
    handed_in: int
    to_mark: int  # answers
    to_check: int  # owners whose work is flagged, not graded, or late by an unknown time
    queries: list[tuple[str, Query]]  # with their owners, oldest first
    entered: int  # owners with a manual mark or a comment, or a reply that goes with them
    is_released: bool

    @property
    def is_done(self) -> bool:
        return not (self.to_mark or self.to_check or self.queries or self.waits_for_release)

    @property
    def waits_for_release(self) -> bool:
        return bool(self.entered) and not self.is_released


def overview(edition: Edition, standings: list[Standing]) -> Overview:
    with reading(edition.course) as connection:
        is_released = store.are_marks_released(connection, edition.name)
        due = due_dates.formgraders(connection, edition.name)
    dates, now = calendar.from_settings(edition.course, edition.name, due), calendar.now()
    state = "closed" if dates.is_closed(now) else "open" if dates.is_open(now) else "hidden"
    present = [each for each in standings if each.status is not Status.NOT_SUBMITTED]
    counted = [each for each in present if not each.excused]
    queries = [
        (s.student.id, query) for s in present if s.conversations for query in s.open_queries
    ]
    return Overview(
        state,
        dates.local(dates.opens) if state == "hidden" else None,
        dates.local(dates.due),
        dates.local(dates.closes),
        owners=len(standings),
        handed_in=len(present),
        to_mark=sum(m.needs_manual and not m.is_test for s in counted for m in s.desk.marks),
        to_check=sum(bool(s.flags or s.result.problem or s.penalty_unknown) for s in counted),
        queries=sorted(queries, key=lambda each: each[1].time),
        entered=sum(map(_has_entries, present)),
        is_released=is_released,
    )


def _has_entries(standing: Standing) -> bool:
    """A mark on any attempt matters, since it may be the reason why another one counts."""
    has_reply = any(each.reply and each.reply.with_marks for each in standing.conversations)
    return has_reply or any(attempt.decisions for attempt in standing.history)
