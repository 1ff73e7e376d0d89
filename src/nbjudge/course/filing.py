"""Files a download's parcels as attempts, and gives each the time that a roster has for it."""

from collections.abc import Mapping
from datetime import datetime

from msgspec.structs import asdict

from nbjudge.course.book import read
from nbjudge.course.writing import OpenBook, in_parts, writing
from nbjudge.gradebook import teams
from nbjudge.gradebook.database import reading
from nbjudge.gradebook.schema import ARRIVAL, put
from nbjudge.intake import downloads, folders
from nbjudge.intake.downloads import Unpacked
from nbjudge.model.assignment import Plan
from nbjudge.model.records import Source, Turn
from nbjudge.platforms.identity import CANVAS, MOODLE
from nbjudge.platforms.parcels import Arrival, Parcel
from nbjudge.platforms.remarks import Remarks, some
from nbjudge.platforms.rosters import Listing
from nbjudge.platforms.teams import report
from nbjudge.sandbox.scratch import remove
from nbjudge.settings import Course


class Filing:
    """The caller holds the course's lock."""

    def __init__(self, course: Course, plan: Plan, said: Remarks) -> None:
        self._course, self._plan, self._name, self._said = course, plan, plan.assignment.name, said
        self._first: list[str] = []  # owners who had no attempt before
        self._again: list[str] = []
        self._untimed: list[str] = []  # their new attempt has no time, though an earlier one had
        self._same: set[str] = set()  # the download has the files of their latest attempt

    def run(self, parcels: Mapping[str, list[Parcel]], listed: Mapping[str, Listing]) -> None:
        course, said = self._course, self._said
        unpacked = downloads.unpacking_folder(course.layout)
        by_owner = self._by_owner(parcels, listed)
        remove(unpacked)
        try:
            for owners in in_parts(by_owner):
                self._take({owner: by_owner[owner] for owner in owners}, listed)
                remove(unpacked)
        finally:
            remove(unpacked)
        with reading(course) as connection:
            sharing = teams.load_sharing(connection, course, self._name)
            with_work = teams.load_works(connection, self._name).keys() & teams.team_ids(connection)
        report(sharing, with_work, self._name, said)
        if parcels:
            news = f"New: {len(self._first)}. With a new attempt: {len(self._again)}."
            said.notes.append(f"Hand-ins: {len(parcels)}. {news}")
        if sharing.holders:
            said.notes.append(f"Members who get their team's mark: {len(sharing.holders)}.")
        # A team gets the latest of its members' times.
        by_time = sorted(listed.items(), key=lambda item: item[1].time or datetime.min)
        timed = {sharing.holders.get(id, id): listing for id, listing in by_time}
        for owners in in_parts([id for id, each in timed.items() if each.time or each.draft]):
            with writing(course, self._plan, owners) as book:
                for owner in book.owners:
                    self._give_time(book, owner, timed[owner])
        if self._untimed:
            said.concerns.append(
                f"The new attempts of {some(self._untimed)} have no hand-in time, though earlier "
                "ones had, so they count as on time. Give a new roster with --roster."
            )

    def _by_owner(
        self, parcels: Mapping[str, list[Parcel]], listed: Mapping[str, Listing]
    ) -> dict[str, list[tuple[str, Parcel]]]:
        """Each with its sender, oldest first. Team-mates' parcels join only if all have times."""
        with reading(self._course) as connection:
            holders = teams.load_sharing(connection, self._course, self._name, parcels).holders
        own = {id: [(id, parcel) for parcel in each] for id, each in parcels.items()}
        senders: dict[str, list[str]] = {}
        for id in parcels:
            senders.setdefault(holders.get(id, id), []).append(id)
        found = {}
        for owner, ids in senders.items():
            times = {id: parcels[id][-1].time or (id in listed and listed[id].time) for id in ids}
            if len(ids) == 1 or all(times.values()):
                found[owner] = [pair for id in sorted(ids, key=times.get) for pair in own[id]]  # type: ignore[arg-type]
            else:
                found |= {id: own[id] for id in ids}
        return found

    def _take(
        self, parcels: Mapping[str, list[tuple[str, Parcel]]], listed: Mapping[str, Listing]
    ) -> None:
        """Unpacking may take long, so it comes before the transaction."""
        course, layout = self._course, self._course.layout
        known, unpacked = read(course, self._plan, parcels, as_named=True), {}
        for number, (owner, own) in enumerate(parcels.items()):
            arrivals = known.dossier(owner).arrivals
            folder = downloads.unpacking_folder(layout) / str(number)
            unpacked[owner] = [
                downloads.unpack(parcel, folder / str(at), arrivals, layout, self._said)
                for at, (_, parcel) in enumerate(own)
            ]
        with writing(course, self._plan, parcels, as_named=True) as book:
            before = teams.load_arrivals(book.connection, self._name, parcels)
            rows = []
            for owner, offered in unpacked.items():
                sender = parcels[owner][-1][0]
                time = listed[sender].time if sender in listed else None
                if self._offer(book, owner, offered, time, before.get(owner, Arrival())):
                    key = {"assignment": self._name, "student": owner}
                    rows.append(key | asdict(offered[-1].arrival))
            put(book.connection, ARRIVAL, rows)

    def _offer(
        self,
        book: OpenBook,
        owner: str,
        offered: list[Unpacked],
        listed: datetime | None,
        before: Arrival,
    ) -> bool:
        """Whether the download holds their latest attempt."""
        arrivals, last, layout = book.dossier(owner).arrivals, offered[-1], self._course.layout
        had_work = arrivals.is_mirrored
        had_time = any(attempt.time for attempt in arrivals.attempts.values())
        turn = downloads.offer(arrivals, offered, listed, before, layout)
        if turn is Turn.LATEST:
            (self._again if had_work else self._first).append(owner)
            # Canvas itself says whether work is late.
            is_untimed = had_time and not last.time and last.arrival.platform != CANVAS
            if is_untimed and book.calendar.due:
                self._untimed.append(owner)
        elif turn:
            holds = "holds an earlier attempt than"
            if turn is Turn.UNSURE:
                holds = "has no time, so it may hold an earlier attempt than"
            self._said.concerns.append(
                f"{owner}: this download {holds} the one already here. To make it the latest, move "
                f"{arrivals.submitted.relative_to(layout.root)} away and grade the download again."
            )
        else:
            self._same.add(owner)
        return turn is Turn.LATEST or (not turn and downloads.lead(last.arrival, before) >= 0)

    def _give_time(self, book: OpenBook, owner: str, listing: Listing) -> None:
        """Gives the roster's time to their latest attempt, unless it is another attempt's. One from
        the server keeps its own time, unless the platform had the same files before that."""
        arrivals, said, shown = book.dossier(owner).arrivals, self._said, book.calendar.shown
        last = arrivals.latest if arrivals.is_mirrored else None
        if listing.draft and last:
            said.notes.append(f"{owner}: Moodle holds the work as a draft.")
        if not listing.time or (last and listing.time == last.time):
            return
        when, is_moodle = shown(listing.time), listing.claim.platform == MOODLE
        earlier = [each.time for each in arrivals.attempts.values() if each is not last]
        is_upload = last is not None and last.source is Source.SERVER
        was_there_first = last and last.time and listing.time < last.time and owner in self._same
        if not last:
            said.concerns.append(
                f"{owner}: the roster has a hand-in at {when}, but no work is here."
            )
        elif is_upload and not was_there_first:
            if owner not in self._same and listing.time not in earlier:
                said.concerns.append(
                    f"{owner}: the roster has a hand-in at {when}, but their latest work here came "
                    "through the server, and keeps its time. Give the download with this roster."
                )
        elif is_moodle and earlier and last.time and listing.time < last.time:
            said.notes.append(f"{owner}: the worksheet is older than the time on record.")
        elif listing.time in earlier:
            said.concerns.append(
                f"{owner}: the roster's time, {when}, is that of an earlier attempt, and was not "
                "used. Give a newer roster."
            )
        else:
            folders.stamp(arrivals.submitted, listing.time)
            arrivals.change(last, time=listing.time, due=book.policy(owner).calendar.due)
            self._untimed = [id for id in self._untimed if id != owner]
            change = f"{owner}: the hand-in time went from {shown(last.time)} to {when}."
            if last.time and is_moodle and not is_upload:
                said.concerns.append(
                    f"{change} Check that the download and the worksheet are both new."
                )
            elif last.time:
                said.notes.append(change)
