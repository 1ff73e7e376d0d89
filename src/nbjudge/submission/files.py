"""Reads the files of one submission, within the limits and following no link."""

from codecs import BOM_UTF8
from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from pathlib import Path

from nbjudge.model.assignment import MB, File, Limits, Plan
from nbjudge.model.notes import Note, note
from nbjudge.model.work import Contents
from nbjudge.submission import archives
from nbjudge.submission.archives import Member, is_zip

STAMP, SECRET = "timestamp.txt", "submission_secret.txt"  # the secret is new for each hand-in
EXCHANGE_FILES = (STAMP, SECRET)  # nbgrader's exchange writes them
MOST_FILES = 10_000
MOST_NAMED = 5  # files that one note names
DEEPEST_ZIP = 2


def collect(folder: Path, plan: Plan, ignore: tuple[str, ...]) -> Contents:
    """The files in a student's folder, without unchanged copies of the course's."""
    if folder.is_symlink() or folder.parent.is_symlink():
        return Contents(notes=[archives.not_a_file(folder.name)])
    paths = replaced_paths(plan)
    ours = {file.path: file.content for file in plan.files if file.path in paths}

    def is_copy(member: Member) -> bool:
        if member.refusal or member.path not in ours or member.size != len(ours[member.path]):
            return False
        try:
            return member.read() == ours[member.path]
        except archives.DAMAGE:
            return False  # reading it again says why

    found = (member for member in archives.walk(folder, ignore) if not is_copy(member))
    contents = Contents()
    for file in _read(found, plan.limits, _room(plan.limits), MOST_FILES, contents.notes):
        if file.path in EXCHANGE_FILES:
            contents.exchange[file.path] = file.content
        else:
            contents.files.append(file)
    return contents


def work_in(folder: Path) -> Iterator[Member]:
    """The files of an attempt that can be read, without nbgrader's about the hand-in."""
    return (m for m in archives.walk(folder) if not m.refusal and m.path not in EXCHANGE_FILES)


def unzip(contents: Contents, limits: Limits, wanted: Callable[[str], object] = bool) -> Contents:
    """The `wanted` files inside the submission's zips, each under its zip's name as a folder."""
    inside, room, most = Contents(), _room(limits), MOST_FILES
    pending = [(file, 1) for file in contents.files if is_zip(file.path)]
    for packed, depth in pending:
        try:
            found = archives.zipped(packed.path, packed.content, limits)
            found = (member for member in found if wanted(member.path) or is_zip(member.path))
            files = _read(found, limits, room, most, inside.notes)
        except archives.DAMAGE as error:
            inside.notes.append(archives.unreadable(packed.path, error))
            continue
        room -= sum(len(file.content) for file in files)
        most -= len(files)
        inside.files.extend(files)  # a zip too, since the notebook may read its data from one
        pending += [(f, depth + 1) for f in files if is_zip(f.path) and depth < DEEPEST_ZIP]
    return inside


def _room(limits: Limits) -> int:
    return (limits.scratch_mb + limits.notebook_mb) * MB


def _read(
    found: Iterable[Member], limits: Limits, room: int, most: int, notes: list[Note]
) -> list[File]:
    """What is left out is added to `notes`. Stored fingerprints depend on the order of both."""
    listed = list(islice(found, most + 1))
    notes += [member.refusal for member in listed[:most] if member.refusal]
    if len(listed) > most:
        notes.append(note("Only the first {limit} files were read.", limit=MOST_FILES, flag=True))
    wanted = sorted((m for m in listed[:most] if not m.refusal), key=archives.by_need)
    files = []
    for member in archives.within(wanted, limits, room, "scratch_mb"):
        if member.refusal:
            notes.append(member.refusal)
            continue
        try:
            files.append(File(archives.printable(member.path), member.read(), member.executable))
        except archives.DAMAGE as error:
            notes.append(archives.unreadable(member.path, error))
    return files


def replaced_paths(plan: Plan) -> set[str]:
    """Where the course's file is used, whatever a student hands in."""
    return {file.path for file in plan.files} - set(plan.editable)


def replaced(handed_in: Iterable[File], plan: Plan) -> list[Note]:
    """A flag for each file that may hold the student's work, and gives way to the course's."""
    paths = replaced_paths(plan) - set(plan.hidden)
    ours = {file.path: file.content for file in plan.files if file.path in paths}
    return [
        note(
            "{file} differs from the course's file of that name, and the course's was used.",
            file=file.path,
            flag=True,
        )
        for file in handed_in
        if file.path in ours and not _same_lines(file.content, ours[file.path])
    ]


def other_answers(graded: str, others: list[str]) -> Note:
    return note(
        "{file} was graded, but other answers are in {others}.",
        file=graded,
        others=", ".join(others[:MOST_NAMED]),
        flag=True,
    )


def _same_lines(first: bytes, second: bytes) -> bool:
    """Git and editors change the ends of lines and the byte-order mark of a file that no one has
    edited."""
    first, second = first.removeprefix(BOM_UTF8), second.removeprefix(BOM_UTF8)
    return first == second or first.splitlines() == second.splitlines()
