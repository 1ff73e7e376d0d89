"""One student's attempts at one assignment, and whether they may make another."""

from collections.abc import Mapping
from datetime import datetime
from itertools import islice
from pathlib import Path

from msgspec.structs import replace

from nbjudge.gradebook.marks import load_attempts, load_standings
from nbjudge.model.assignment import File
from nbjudge.model.marks import Standing
from nbjudge.model.notes import Kind, Note, note
from nbjudge.platforms import attempts
from nbjudge.submission import modules
from nbjudge.submission.archives import Member, printable
from nbjudge.submission.files import work_in
from nbjudge.web.published import is_published
from nbjudge.web.replies import Refusal
from nbjudge.web.site import Edition

MOST_FILES = 50  # that a page lists
MOST_FREE = 20  # uploads that use no attempt, but do use the disk


class StudentAttempts:
    def __init__(self, edition: Edition, student: str, for_grader: bool = False) -> None:
        course, plan = edition.course, edition.plan
        self.edition = edition
        self.published = is_published(course, edition.name)
        manual = for_grader or self.published
        self.uploads = load_attempts(course, plan, student, manual=manual)
        counting = [upload for upload in self.uploads if upload.counts]
        found = counting or load_standings(course, plan, only=[student], manual=manual)
        if not found:
            raise Refusal.not_found()
        self.standing = found[0]
        self.readable = [upload for upload in self.uploads if not upload.unreadable]
        self.used = sum(not _is_our_fault(upload) for upload in self.readable)
        self.left = max(0, edition.settings.attempts - self.used)
        self.waits = any(upload.waiting for upload in self.uploads)

    def upload(self, place: object) -> Standing:
        """By its place among their uploads, as an address gives it."""
        for upload in self.uploads:
            if str(upload.attempt) == str(place):
                return upload
        raise Refusal.not_found()

    def number(self, upload: Standing) -> int:
        """As the student counts: what could not be read was no attempt."""
        return sum(other.attempt <= upload.attempt for other in self.readable)

    def shown(self, upload: Standing) -> Standing:
        """With the numbers that the student knows."""
        number = self.number(upload)
        return replace(upload, attempt=number, attempts=len(self.readable))

    def cause(self, upload: Standing) -> Note | None:
        """Why it has no marks. A fault of ours quotes an exception, which may quote a test."""
        if _is_our_fault(upload):
            return note("Grading failed through no fault of yours.")
        return None if upload.waiting else upload.result.problem


def _is_our_fault(upload: Standing) -> bool:
    problem = upload.result.problem
    return problem is not None and problem.kind is Kind.FAULT


def handed_in_files(folder: Path | None) -> list[Member]:
    usable = work_in(folder) if folder else ()
    return [replace(member, path=printable(member.path)) for member in islice(usable, MOST_FILES)]


def accept(edition: Edition, student: str, files: Mapping[str, bytes], time: datetime) -> int:
    """The upload's place among theirs. Work that is already here keeps the place that it has."""
    layout, name, limit = edition.course.layout, edition.name, edition.settings.attempts
    folders = attempts.history(layout, name, student)
    if folders and attempts.holds(folders[-1], files):
        return len(folders)
    is_plainly_allowed = len(folders) < min(limit, MOST_FREE)
    if not is_plainly_allowed or any(attempts.holds(folder, files) for folder in folders[:-1]):
        history = StudentAttempts(edition, student)
        last = history.readable[-1] if history.readable else None
        if last and last.folder and attempts.holds(last.folder, files):
            return last.attempt
        if not history.left:
            raise Refusal(403, note("You have used all your attempts: {limit}.", limit=limit))
        if len(history.uploads) - history.used >= MOST_FREE:
            raise Refusal(403, note("Too many uploads could not be read. Ask your teacher."))
    _require_modules(edition, files)
    place = attempts.store(layout, name, student, files, time)
    edition.standings.changed([student])
    return place


def _require_modules(edition: Edition, files: Mapping[str, bytes]) -> None:
    uploaded = [File(name, content) for name, content in files.items()]
    if missing := modules.missing(uploaded, edition.plan):
        cause = note(
            "Your upload lacks {files}. It was not accepted, and used no attempt. Hand in the "
            "notebook and all its .py files together, even those that you have not changed.",
            files=", ".join(missing),
        )
        raise Refusal(422, cause)
