"""Turns new files into attempts. Finding them writes nothing, so a page can show new work at once.
The next transaction finds the same attempts, and stores them."""

import os
from collections.abc import Iterable
from datetime import datetime
from pathlib import Path

from msgspec.structs import replace

from nbjudge.disk import Layout, write_atomically
from nbjudge.intake import folders
from nbjudge.model.records import Attempt, Folder, Records, Source, Turn
from nbjudge.submission.files import SECRET, STAMP


class Arrivals:
    """One owner's attempts: those on record, and those that only the disk knows of so far."""

    def __init__(self, layout: Layout, assignment: str, records: Records, due: datetime | None):
        """`due` is the owner's due date now."""
        self.attempts = {attempt.place: attempt for attempt in records.attempts}
        self.home = layout.folder(layout.attempts, assignment, records.owner)
        self.submitted = layout.folder(layout.submitted, assignment, records.owner)
        self.folders = folders.numbered(self.home)  # where each attempt's files lie now
        self.uploads: dict[Path, int] = {}  # in the inbox, with the place of each
        self.signature = ""  # of submitted/, if it holds the latest attempt
        self._layout, self._owner, self._due = layout, records.owner, due
        self._stored = dict(self.attempts)
        self._mirrored = 0  # the attempt that submitted/ holds

    @property
    def latest(self) -> Attempt | None:
        return Records(self._owner, tuple(self.attempts.values())).latest

    @property
    def is_mirrored(self) -> bool:
        """Whether submitted/ holds their latest attempt, or is about to."""
        return bool(self._mirrored or self.uploads)

    @property
    def new(self) -> list[Attempt]:
        return [attempt for place, attempt in self.attempts.items() if place not in self._stored]

    def look(self, signature: str, copies: Iterable[Path] = ()) -> None:
        """`signature` is what submitted/ had when it last held the latest attempt. `copies` are
        earlier attempts that lie elsewhere."""
        known, is_there = self.latest, os.path.isdir(self.submitted)
        now, is_recent = folders.signature(self.submitted) if is_there else ("", False)
        self.signature = "" if is_recent else now
        found = None
        if known and now and now == signature:
            self._mirrored = known.place
        elif is_there:
            found = folders.work_of(self.submitted, self._layout), folders.time_of(self.submitted)
            self._mirrored = known.place if known and found == (known.work, known.time) else 0
        # Folders without a record: from an earlier format, a killed run, or a restored gradebook.
        for place in [place for place in self.folders if place not in self.attempts]:
            self._adopt(self.folders[place], place, Turn.OLDER if self._mirrored else Turn.LATEST)
        for folder in copies:
            self._adopt(folder, self._next_place(), Turn.LATEST)
        if found and not self._mirrored:
            self._take_submitted(*found)
        if self._mirrored:
            self.folders.setdefault(self._mirrored, self.submitted)
        self._note_missing_folders()

    def add(
        self, folder: Path | None, work: str, time: datetime | None, /, **more: object
    ) -> Attempt:
        attempt = Attempt(self._next_place(), work, Source.FOLDER, time, self._due)
        self.attempts[attempt.place] = attempt = replace(attempt, **more)
        if folder:
            self.folders[attempt.place] = folder
        return attempt

    def change(self, attempt: Attempt, **values: object) -> None:
        self.attempts[attempt.place] = replace(self.attempts[attempt.place], **values)

    def _next_place(self) -> int:
        return max([0, *self.attempts, *self.folders]) + 1

    def _adopt(self, folder: Path, place: int, turn: Turn) -> None:
        work, time = folders.work_of(folder, self._layout), folders.time_of(folder)
        self.attempts[place] = Attempt(place, work, Source.FOLDER, time, self._due, turn=turn)
        self.folders[place] = folder

    def _take_submitted(self, work: str, time: datetime | None) -> None:
        """If only the files or only the time have changed, a person has corrected the last attempt.
        A new attempt from the exchange has a new time and a new secret."""
        last = self.latest
        for each in self.new:  # a killed run has copied later uploads, but not yet to submitted/
            if each is not last and time and (each.work, each.time) == (work, time):
                self._mirrored = each.place
                return
        is_on_record = last is not None and last.place in self._stored
        if last and work == last.work and (time == last.time or is_on_record):
            kept = self.folders.get(last.place, self.submitted)
            if folders.small_file(kept, SECRET) == folders.small_file(self.submitted, SECRET):
                if time not in (None, last.time):
                    self.change(last, time=time, due=self._due)
                self._mirrored = last.place
                return
        same: dict[str, object] = {}
        if last and is_on_record and time in (None, last.time):
            self.change(last, turn=Turn.REPLACED)
            time, same = last.time, {"due": last.due, "called_late": last.called_late}
        self._mirrored = self.add(self.submitted, work, time, **same).place

    def _note_missing_folders(self) -> None:
        gone = Folder.REMOVED if self.folders else Folder.ARCHIVED
        for place, attempt in self.attempts.items():
            state = Folder.KEPT if place in self.folders else gone
            is_settled = state is not Folder.KEPT and attempt.folder is not Folder.KEPT
            if attempt.folder is not state and not is_settled:
                self.change(attempt, folder=state)

    def take_uploads(self, uploads: Iterable[Path]) -> None:
        for upload in uploads:
            self._take_upload(upload)

    def _take_upload(self, upload: Path) -> None:
        """A kill can leave an upload in the inbox after it has been copied."""
        work, time = folders.work_of(upload, self._layout), folders.time_of(upload)
        if time is None:
            return  # a writer has just taken it
        same = (each for each in self.attempts.values() if (each.work, each.time) == (work, time))
        attempt = next(same, None) or self.add(upload, work, time)
        if attempt.place not in self._stored:
            self.change(attempt, source=Source.SERVER, turn=Turn.LATEST)
        self.uploads[upload] = attempt.place

    def keep(self) -> None:
        """Gives each attempt its own folder, and submitted/ the latest. The caller is in a
        transaction, and then stores the attempts. If it never does, `look` finds them again."""
        layout, latest = self._layout, self.latest
        outside = {p: folder for p, folder in self.folders.items() if folder != self.home / str(p)}
        is_wanted = latest and (self.is_mirrored or latest.place in outside)
        # A folder without a record counts as an older attempt. So a download goes to submitted/
        # first. An upload need not, since the inbox says what it is.
        for place in sorted(p for p in outside if outside[p] in (self.submitted, *self.uploads)):
            self._keep(place, outside.pop(place))
        if latest and is_wanted and latest.place != self._mirrored and latest.place in self.folders:
            folders.copy(self.folders[latest.place], self.submitted, layout)
            self._mirrored, self.signature = latest.place, ""
        for place, folder in sorted(outside.items()):
            self._keep(place, folder)
        if self._mirrored and self._has_other_stamp(self._mirrored):
            stamp = folders.small_file(self.submitted, STAMP)
            write_atomically(self.folders[self._mirrored] / STAMP, stamp)

    def _keep(self, place: int, folder: Path) -> None:
        self.folders[place] = self.home / str(place)
        folders.copy(folder, self.folders[place], self._layout, linked=folder != self.submitted)
        if folder in self.uploads:
            folders.sync(self.folders[place], self._layout)

    def _has_other_stamp(self, place: int) -> bool:
        stored = self._stored.get(place)
        return stored is not None and stored.time != self.attempts[place].time
