"""One student's attempts at one assignment, as they or a grader see them."""

import math
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.course.book import read
from nbjudge.gradebook import calendar
from nbjudge.intake import folders, limits
from nbjudge.model.assignment import File, Limits
from nbjudge.model.marks import Standing
from nbjudge.model.notes import Kind, Note, note
from nbjudge.submission import archives, modules
from nbjudge.submission.archives import Member, printable
from nbjudge.submission.files import work_in
from nbjudge.web.replies import Refusal
from nbjudge.web.site import Edition

MOST_FILES = 50  # that a page lists


class Comment(Struct, frozen=True):
    place: int  # of an attempt that has it
    notebook: str
    task: str  # its title
    text: str


class StudentAttempts:
    def __init__(self, edition: Edition, student: str, for_grader: bool = False) -> None:
        book = read(edition.course, edition.plan, [student])
        if not book.owners:
            raise Refusal.not_found()
        self.edition, self.owner, self.published = edition, book.owner(student), book.is_released
        self.standing = book.standing(self.owner) if for_grader else book.seen_by(student)
        self.uploads = self.standing.history
        self.limit, self.left = book.policy(self.owner).attempts, self.standing.attempts_left
        self.waits = any(upload.waiting for upload in self.uploads)
        others = {*book.team(self.owner)} - {student} - book.sharing.teams
        self.team = sorted(book.student(id).name or id for id in others)
        policy = book.policy(self.owner)
        self.calendar, self.penalty = policy.calendar, policy.penalty
        self.now, closes = calendar.now().replace(tzinfo=UTC), self.standing.closes
        self.is_closed = bool(closes and self.now > closes)
        # Until their own close, a student learns only what the visible tests say.
        self.is_held = edition.settings.marks == "after_close" and not (
            self.is_closed or for_grader
        )
        if self.is_held and (accepted := [each for each in self.uploads if not each.unreadable]):
            # Which attempt counts would tell what the hidden tests gave.
            self.standing = replace(
                accepted[-1], history=self.uploads, excused=self.standing.excused
            )

    @property
    def comments(self) -> list[Comment]:
        """Each once, with the attempt that counts if it has it."""
        titles = {
            (notebook.name, cell.name): self.edition.outlines[notebook.name].tasks.get(
                cell.task, ""
            )
            for notebook in self.edition.assignment.notebooks
            for cell in notebook.cells
        }
        found = {
            (key, text): Comment(upload.place, key[0], titles.get(key, ""), text)
            for upload in (() if self.is_held else (*self.uploads, self.standing))
            for key, text in upload.comments.items()
            if text.strip()
        }
        return list(found.values())

    def upload(self, address: object) -> Standing:
        """By its place, or by the receipt that an upload gets before it has a place."""
        for upload in self.uploads:
            if str(address) in (str(upload.place), upload.handed_in and receipt(upload.handed_in)):
                return upload
        raise Refusal.not_found()

    def objection(self, moment: datetime | None = None) -> limits.Objection | None:
        """Why an upload would not be taken at that moment, or now."""
        minutes = self.edition.settings.wait_minutes
        return limits.objection(self.standing, moment or calendar.now(), minutes)

    def cause(self, upload: Standing) -> Note | None:
        """Why it has no marks. A fault of ours quotes an exception, which may quote a test."""
        problem = None if upload.waiting else upload.result.problem
        if problem and problem.kind is Kind.FAULT:
            return note("Grading failed through no fault of yours.")
        return problem


def receipt(moment: datetime) -> str:
    """An upload's time names it from the moment that it is stored."""
    return f"at{moment.astimezone(UTC) if moment.tzinfo else moment:%Y%m%d%H%M%S%f}"


def handed_in_files(folder: Path | None) -> list[Member]:
    usable = work_in(folder) if folder else ()
    return [replace(member, path=printable(member.path)) for member in islice(usable, MOST_FILES)]


def check(
    history: StudentAttempts, files: Mapping[str, bytes], moment: datetime
) -> Standing | None:
    """Refuses an upload past the limits. Returns their last attempt if it has these files."""
    work = folders.work_of_upload(files)
    readable = [upload for upload in history.uploads if not upload.unreadable]
    for last in (*history.uploads[-1:], *readable[-1:]):
        if last.work == work and (last.marks or last.waiting):
            return last
    if objection := history.objection(moment):
        retry = {"Retry-After": str(math.ceil(objection.wait))} if objection.wait else None
        raise Refusal(429 if retry else 403, objection.cause, retry)
    return None


def require_modules(edition: Edition, files: Mapping[str, bytes]) -> None:
    uploaded = [File(name, content) for name, content in files.items()]
    if missing := modules.missing(uploaded, edition.plan):
        cause = note(
            "Your upload lacks {files}. It was not accepted, and used no attempt. Hand in the "
            "notebook and all its .py files together, even those that you have not changed.",
            files=", ".join(missing),
        )
        notes = [*islice(_unread(uploaded, edition.plan.limits), 1), cause]
        raise Refusal(422, " ".join(map(edition.say, notes)))


def _unread(files: list[File], bounds: Limits) -> Iterator[Note]:
    """A module may seem to be missing because its zip is damaged, or needs a password."""
    for file in (each for each in files if archives.is_zip(each.path)):
        try:
            members = archives.zipped(file.path, file.content, bounds)
            yield from (m.refusal for m in members if m.refusal and m.path.endswith(".py"))
        except archives.DAMAGE as error:
            yield archives.unreadable(file.path, error)
