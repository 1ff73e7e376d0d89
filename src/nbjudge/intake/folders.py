"""The folders that hold attempts. Each attempt has its own in attempts/, named by its place.

submitted/ holds a copy of the latest one, for nbgrader. An upload waits in the inbox until the
gradebook can be written.
"""

import contextlib
import hashlib
import os
import re
import shutil
import time
from collections.abc import Iterable, Mapping
from datetime import datetime
from itertools import islice
from pathlib import Path

from nbgrader.utils import parse_utc

from nbjudge.disk import Layout, write_atomically
from nbjudge.model.assignment import MB
from nbjudge.platforms.names import file_names, uploaded
from nbjudge.sandbox.scratch import remove
from nbjudge.submission.archives import Member, walk
from nbjudge.submission.files import EXCHANGE_FILES, MOST_FILES, STAMP

INBOX = ".inbox"  # in attempts/. It holds ASSIGNMENT/STUDENT/TIME/
LARGEST_COPY = 64 * MB  # a larger file is linked
LARGEST_HASHED = 1024 * MB  # a larger one is past every limit, and is known by its size
MOST_SIGNED = 1000  # files; a folder with more is read each time
CLOCK_STEP_NS = 2 * 10**9  # on the coarsest file systems, two writes this close get the same time
Checksums = dict[str, bytes]  # by path, without nbgrader's files about the hand-in


def checksums(members: Iterable[Member]) -> Checksums:
    found = {}
    for member in islice(members, MOST_FILES + 1):
        if member.path in EXCHANGE_FILES:
            continue
        found[member.path] = str(member.size).encode()
        if not member.refusal and member.size <= LARGEST_HASHED:
            with contextlib.suppress(PermissionError), member.open() as stream:
                found[member.path] = hashlib.file_digest(stream, "sha256").digest()  # type: ignore[call-overload]
    return found


def digest(files: Checksums) -> str:
    """The one rule for the same work: the same files under the same names."""
    return hashlib.sha256(ascii(sorted(files.items())).encode()).hexdigest()[:32]


def work_of(folder: Path, layout: Layout) -> str:
    files = {} if is_link(folder) else checksums(walk(folder, layout.ignore))
    stamp = small_file(folder, STAMP).strip()  # one that holds no time changes the result
    return digest(files | {STAMP: stamp} if stamp and not parse_time(stamp) else files)


def is_link(folder: Path) -> bool:
    """A link could lead to the solutions, or to a classmate's work."""
    return folder.is_symlink() or folder.parent.is_symlink()


def small_file(folder: Path, name: str) -> bytes:
    path = folder / name
    with contextlib.suppress(OSError):
        if path.is_file() and not (path.is_symlink() or is_link(folder)):
            with path.open("rb") as file:
                return file.read(1024)
    return b""


def time_of(folder: Path) -> datetime | None:
    return parse_time(small_file(folder, STAMP))


def parse_time(stamp: bytes) -> datetime | None:
    text = stamp.decode(errors="replace").strip()
    with contextlib.suppress(ValueError, OverflowError):
        if re.fullmatch(r"[-\d]{10} [\d:.]+ UTC", text):  # the usual one, ten times as quickly
            return datetime.fromisoformat(text.removesuffix(" UTC"))
        found: datetime | None = parse_utc(text) if text else None
        return found
    return None


def stamp(folder: Path, moment: datetime) -> None:
    write_atomically(folder / STAMP, _stamp(moment))


def _stamp(moment: datetime) -> bytes:
    return f"{moment:%Y-%m-%d %H:%M:%S.%f} UTC".encode()


def signature(folder: Path) -> tuple[str, bool]:
    """Of its files' names, sizes and times; "" if there can be none. Also whether a file is so
    recent that another write could leave the same signature."""
    files: list[tuple[int, str, int, int, int]] = []
    pending = [os.fspath(folder)]
    try:
        while pending and len(files) <= MOST_SIGNED:
            for entry in os.scandir(pending.pop()):
                about = entry.stat(follow_symlinks=False)
                times = about.st_ctime_ns, about.st_mtime_ns
                files.append((max(times), entry.name, about.st_size, about.st_ino, times[1]))
                if entry.is_dir(follow_symlinks=False):
                    pending.append(entry.path)
    except OSError:
        return "", False
    if pending or not files:
        return "", False
    files.sort()
    is_recent = time.time_ns() - files[-1][0] < CLOCK_STEP_NS
    return hashlib.sha256(ascii(files).encode()).hexdigest()[:24], is_recent


def numbered(folder: Path) -> dict[int, Path]:
    try:
        names = os.listdir(folder)
    except (FileNotFoundError, NotADirectoryError):
        return {}
    return {n: folder / str(n) for n in sorted(int(name) for name in names if name.isdecimal())}


def copy(folder: Path, target: Path, layout: Layout, linked: bool = False) -> None:
    """The target is whole or absent, whenever we are killed. Files are `linked` only between two
    folders that nobody edits. Links and special files stay as they are. Grading refuses them."""
    draft = target.with_name(f".{target.name}.part")
    remove(draft)
    target.parent.mkdir(parents=True, exist_ok=True)
    if is_link(folder):
        draft.symlink_to(folder.resolve())
    else:
        draft.mkdir()
        for member in islice(walk(folder, layout.ignore), MOST_FILES + 1):
            source, path = folder.joinpath(*member.parts), draft.joinpath(*member.parts)
            if len(member.parts) > 1:
                path.parent.mkdir(parents=True, exist_ok=True)
            _copy_file(member, source, path, linked)
    old = target.with_name(f".{target.name}.old")
    remove(old)
    with contextlib.suppress(FileNotFoundError):
        target.rename(old)  # half of it, left by a kill, would be taken for a new attempt
    draft.rename(target)
    remove(old)


def _copy_file(member: Member, source: Path, path: Path, linked: bool) -> None:
    if not (linked or member.refusal or member.size > LARGEST_COPY):
        with contextlib.suppress(PermissionError):
            shutil.copyfile(source, path)
            return path.chmod(0o755) if member.executable else None
    try:
        os.link(source, path, follow_symlinks=False)
    except OSError:  # the file system has no links, or this is another one
        if member.refusal or not os.access(source, os.R_OK):
            path.symlink_to(source)
        else:
            shutil.copy(source, path)
    return None


def sync(folder: Path, layout: Layout) -> None:
    """A new name survives a power cut only once its folder is written too."""
    inside = (up for up in (folder, *folder.parents) if up.is_relative_to(layout.root))
    for path in inside if os.name == "posix" else ():
        descriptor = os.open(path, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


# The inbox


def inbox(layout: Layout, assignment: str) -> Path:
    return layout.root / layout.attempts / INBOX / assignment


def named(files: Mapping[str, bytes]) -> dict[str, bytes]:
    """An upload's files, under names that are safe on any disk."""
    parts = {name: tuple(re.findall(r"[^/\\]+", name.removeprefix("./"))) for name in files}
    return file_names((uploaded(parts[name]), files[name]) for name in files)


def work_of_upload(files: Mapping[str, bytes]) -> str:
    return digest({name: hashlib.sha256(data).digest() for name, data in named(files).items()})


def receive(
    layout: Layout, assignment: str, student: str, files: Mapping[str, bytes], moment: datetime
) -> None:
    """Puts an upload on the disk itself. It needs neither the gradebook nor a lock."""
    folder = inbox(layout, assignment) / student / f"{moment:%Y%m%d%H%M%S%f}"
    draft = folder.with_name(f".{folder.name}.part")
    for name, content in (named(files) | {STAMP: _stamp(moment)}).items():
        (draft / name).parent.mkdir(parents=True, exist_ok=True)
        with (draft / name).open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
    draft.rename(folder)
    sync(folder, layout)


def uploads(layout: Layout, assignment: str) -> list[tuple[str, Path]]:
    """Each student with a folder that waits in the inbox, oldest first."""
    top = inbox(layout, assignment)
    students = os.listdir(top) if top.is_dir() else []
    found = ((t, id, path) for id in students for t, path in numbered(top / id).items())
    return [(student, path) for _, student, path in sorted(found)]


def dismiss(upload: Path) -> None:
    """Once the upload is an attempt. Nobody finds half of it."""
    with contextlib.suppress(OSError):
        remove(upload.rename(upload.with_name(f".{upload.name}.taken")))
        upload.parent.rmdir()
