"""Whether the server takes an upload: before the close, within the attempts, and after the wait."""

import math
from datetime import UTC, datetime, timedelta

from msgspec import Struct

from nbjudge.model.marks import Standing
from nbjudge.model.notes import Note, note

MOST_FREE = 20  # uploads that use no attempt, but do use the disk


class Objection(Struct, frozen=True):
    cause: Note
    wait: float = 0  # seconds after which it no longer holds; 0 if waiting does not help


def objection(standing: Standing, moment: datetime, wait_minutes: float) -> Objection | None:
    """Why an upload at this moment is refused, if it is. `standing` does not include it yet."""
    moment = moment.replace(tzinfo=UTC)
    used = [each for each in standing.history if each.uses_attempt]
    if standing.closes and moment > standing.closes:
        closed = f"{standing.closes:%Y-%m-%d %H:%M %Z}"
        return Objection(note("This assignment closed at {time}.", time=closed))
    if standing.attempts_left == 0:
        return Objection(note("You have used all your attempts: {limit}.", limit=len(used)))
    if len(standing.history) - len(used) >= MOST_FREE:
        return Objection(note("Too many uploads could not be read. Ask your teacher."))
    last = used[-1].handed_in if used else None
    # In UTC, since a sum of local times would be wrong when the clocks change.
    wait = last.astimezone(UTC) + timedelta(minutes=wait_minutes) - moment if last else timedelta()
    if wait_minutes and wait > timedelta():
        if standing.closes and moment + wait > standing.closes:
            return Objection(note("The assignment closes before your next attempt is allowed."))
        minutes = math.ceil(wait / timedelta(minutes=1))
        cause = note("You can make your next attempt in {minutes} min.", minutes=minutes)
        return Objection(cause, wait.total_seconds())
    return None
