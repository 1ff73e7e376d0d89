"""Unpacks a download aside, and decides which of its attempts are new and which is the latest."""

import errno
import shutil
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.disk import Layout
from nbjudge.intake import folders
from nbjudge.intake.arrivals import Arrivals
from nbjudge.model.records import Attempt, Source, Turn
from nbjudge.platforms.identity import MOODLE
from nbjudge.platforms.parcels import Arrival, Parcel
from nbjudge.platforms.remarks import Remarks
from nbjudge.submission.archives import DAMAGE, Member, unreadable, walk
from nbjudge.submission.files import STAMP

UNPACKED = ".download"  # in attempts/
_DISK_FAULTS = (errno.ENOSPC, errno.EDQUOT, errno.EROFS)


class Unpacked(Struct, frozen=True):
    folder: Path | None  # None if it is known to be their latest attempt, and was not unpacked
    work: str
    time: datetime | None
    arrival: Arrival
    is_whole: bool = True  # every file could be taken


def unpacking_folder(layout: Layout) -> Path:
    return layout.root / layout.attempts / UNPACKED


def unpack(
    parcel: Parcel, folder: Path, known: Arrivals, layout: Layout, said: Remarks
) -> Unpacked:
    arrival = Arrival(parcel.claim.platform, parcel.order, parcel.late)
    if (last := known.latest) and known.is_mirrored and _is_unchanged(parcel, last):
        return Unpacked(None, last.work, parcel.time, arrival)  # as is most of a second download
    folder.mkdir(parents=True)
    is_whole = True
    for path, member in parcel.files.items():
        is_whole &= not member.refusal
        try:
            if not member.refusal:
                _copy(member, folder / path)
        except DAMAGE as error:
            if isinstance(error, OSError) and error.errno in _DISK_FAULTS:
                raise
            is_whole = False
            said.concerns.append(str(unreadable(member.path, error)))
    if parcel.time:
        folders.stamp(folder, parcel.time)
    work, time = folders.work_of(folder, layout), folders.time_of(folder)
    return Unpacked(folder, work, time, arrival, is_whole)


def offer(
    arrivals: Arrivals,
    offered: Sequence[Unpacked],
    listed: datetime | None,
    before: Arrival,
    layout: Layout,
) -> Turn | None:
    """Adds the attempts that are new. Returns the turn of the last one, or None if it is their
    latest attempt already.

    `listed` is its time in a roster. `before` is what the platform said of the previous download.
    """
    *older, last = offered
    current = arrivals.latest if arrivals.is_mirrored else None
    known = [a for a in arrivals.attempts.values() if a.turn in (Turn.LATEST, Turn.OLDER)]
    is_same = current is not None and _holds(arrivals, current, last, layout)
    is_seen = any(_holds(arrivals, attempt, last, layout) for attempt in known)
    turn = None if is_same else _turn(last, listed, current, before, is_seen)

    def add(each: Unpacked, turn: Turn) -> None:
        about = {"source": Source.DOWNLOAD, "called_late": each.arrival.late, "turn": turn}
        known.append(arrivals.add(each.folder, each.work, each.time, **about))

    for each in older:
        is_last = (each.work, each.time or last.time) == (last.work, last.time)
        if not (is_last or any(_holds(arrivals, attempt, each, layout) for attempt in known)):
            add(each, turn or Turn.OLDER)
    unsure = (a.work for a in arrivals.attempts.values() if a.turn is Turn.UNSURE)
    is_repeat = is_seen or (turn is Turn.UNSURE and last.work in unsure)
    if turn is Turn.LATEST or (turn and not is_repeat):
        is_earlier = listed and current and current.time and listed < current.time
        if last.folder and listed and is_earlier and not last.time:
            folders.stamp(last.folder, listed)
            last = replace(last, time=listed)
        add(last, turn)
    elif current and is_same and lead(last.arrival, before) >= 0:
        arrivals.change(current, called_late=last.arrival.late)
    return turn


def _turn(
    last: Unpacked, listed: datetime | None, current: Attempt | None, before: Arrival, is_seen: bool
) -> Turn:
    """Any sign that it is older decides, since a new worksheet gives an old download a new time."""
    time, ahead = last.time or listed, lead(last.arrival, before)
    if not current:
        return Turn.LATEST
    if ahead < 0:
        return Turn.OLDER
    if time and current.time and time != current.time:
        return Turn.OLDER if time < current.time else Turn.LATEST
    if is_seen and not (last.arrival.platform != MOODLE and ahead > 0):  # Moodle has only dates
        return Turn.OLDER
    came_otherwise = current.time and current.source is not Source.DOWNLOAD
    return Turn.UNSURE if came_otherwise and not time else Turn.LATEST


def lead(offered: Arrival, before: Arrival) -> int:
    """Positive if the platform's own numbers show that it is the later one."""
    is_comparable = offered.platform == before.platform and offered.order and before.order
    return offered.order - before.order if is_comparable else 0


def _holds(arrivals: Arrivals, attempt: Attempt, offered: Unpacked, layout: Layout) -> bool:
    """A damaged copy of what we have is no new attempt."""
    if offered.time and offered.time != attempt.time:
        return False
    kept = arrivals.folders.get(attempt.place)
    if offered.is_whole or not (kept and offered.folder):
        return offered.work == attempt.work
    part, whole = (folders.checksums(walk(f, layout.ignore)) for f in (offered.folder, kept))
    return part.items() <= whole.items()


def _is_unchanged(parcel: Parcel, last: Attempt) -> bool:
    if parcel.time not in (None, last.time) or STAMP in parcel.files:
        return False
    try:
        members = (replace(member, path=path) for path, member in parcel.files.items())
        return folders.digest(folders.checksums(members)) == last.work
    except DAMAGE:
        return False  # unpacking it says why


def _copy(member: Member, target: Path) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    with member.open() as source, target.open("xb") as copy:
        try:
            shutil.copyfileobj(source, copy)
        except BaseException:
            target.unlink()
            raise
    if member.executable:
        target.chmod(target.stat().st_mode | 0o100)
