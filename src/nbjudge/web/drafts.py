"""Work that is saved from a desk. It is no attempt, and no grader is shown it.

Each student's last version of a file lies in their own folder, so `forget` removes it. A team works
on the newest version that any member has.
"""

import contextlib
import hashlib
import itertools
import os
import re
import threading
from collections import defaultdict
from collections.abc import Collection, Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath

from nbjudge.disk import Layout, write_atomically
from nbjudge.model.assignment import MB
from nbjudge.model.notes import note
from nbjudge.web.replies import Refusal

TEAM = ".team"  # among a student's drafts: the members with whom they were written
COPIES = ".copies"  # there too: the copies that `join` made, until the student is told
MOST_FILES = 100
LONGEST_PATH = 200  # bytes
_PART = re.compile(r'[^.\x00-\x1f<>:"\\|?*\ufffd][^\x00-\x1f<>:"\\|?*\ufffd]*')
_LOCKS: dict[tuple[str, ...], threading.Lock] = defaultdict(threading.Lock)


def folder(layout: Layout, assignment: str, student: str) -> Path:
    """Beside the folder of their attempts, whose mere presence means that they have handed in."""
    return layout.folder(layout.attempts, f"{assignment}.drafts", student)


class Drafts:
    """A tag names one version of a file. A change must name the version that it replaces."""

    def __init__(self, layout: Layout, assignment: str, student: str, team: Sequence[str]) -> None:
        self._own = folder(layout, assignment, student)
        self._folders = [folder(layout, assignment, member) for member in team]
        self._team = tuple(team)
        self._lock = _LOCKS[(assignment, *team)]

    def join(self) -> None:
        """Members who have worked apart may each bring a version of a file. The version of the
        largest group stays, or else the newest. The others are kept as copies."""
        with self._lock:
            groups = self._by_earlier_team()
            kept: dict[str, Path] = {}
            for tops in groups:
                for path, file in _newest(tops).items():
                    if _tag(kept.setdefault(path, file)) != _tag(file):
                        copy = _copy_name(path, _newest(self._folders))
                        for top in (top for top in tops if (top / path).is_file()):
                            (top / path).rename(top / copy)
                            untold = "\n".join([*_lines(top / COPIES), copy])
                            write_atomically(top / COPIES, untold.encode())
            for top in {self._own}.union(*groups):
                write_atomically(top / TEAM, "\n".join(self._team).encode())

    def take_new_copies(self) -> list[str]:
        """The copies that `join` has made of this student's files since the last call."""
        with self._lock:
            copies = _lines(self._own / COPIES)
            (self._own / COPIES).unlink(missing_ok=True)
            return copies

    def _by_earlier_team(self) -> list[list[Path]]:
        """The members' folders, in groups. The group whose files stay comes first."""
        groups = defaultdict(list)
        for top in filter(Path.is_dir, self._folders):
            groups[tuple(_lines(top / TEAM)) or self._team].append(top)

        def rank(members: tuple[str, ...]) -> tuple[int, int]:
            times = (file.stat().st_mtime_ns for file in _newest(groups[members]).values())
            return len(set(members) & set(self._team)), max(times, default=0)

        return [groups[members] for members in sorted(groups, key=rank, reverse=True)]

    def tags(self) -> dict[str, str]:
        with self._lock:
            return {path: _tag(file) for path, file in _newest(self._folders).items()}

    def read(self, path: str) -> tuple[bytes, str]:
        with self._lock:
            if not (file := _newest(self._folders).get(path)):
                raise Refusal.not_found()
            return file.read_bytes(), _tag(file)

    def write(self, path: str, content: bytes, replaced: str, limit_mb: int) -> str:
        """Returns the new tag."""
        bad_name = Refusal(400, note("{file} cannot be saved under this name.", file=path))
        if len(path.encode()) > LONGEST_PATH or not all(map(_PART.fullmatch, path.split("/"))):
            raise bad_name
        with self._lock:
            others = _newest(self._folders)
            old = others.pop(path, None)
            _require(old, replaced)
            if any(path.startswith(f"{each}/") or each.startswith(f"{path}/") for each in others):
                raise bad_name
            size = len(content) + sum(file.stat().st_size for file in others.values())
            if size > limit_mb * MB or len(others) >= MOST_FILES:
                raise too_large(path, limit_mb)
            after = old.stat().st_mtime_ns if old else 0
            file = self._own / path
            write_atomically(file, content)
            if file.stat().st_mtime_ns <= after:  # the clock is coarse, or was set back
                os.utime(file, ns=(after + 2 * 10**9,) * 2)
            return _tag(file)

    def remove(self, path: str, replaced: str) -> None:
        with self._lock:
            if not (file := _newest(self._folders).get(path)):
                return
            _require(file, replaced)
            for top in self._folders:
                (top / path).unlink(missing_ok=True)
                with contextlib.suppress(OSError):  # it stops at a folder that is not empty
                    for parent in Path(path).parents[:-1]:
                        (top / parent).rmdir()


def _newest(tops: Sequence[Path]) -> dict[str, Path]:
    files = [(top, file) for top in tops for file in top.rglob("[!.]*")]
    files.sort(key=lambda found: found[1].stat().st_mtime_ns)
    return {file.relative_to(top).as_posix(): file for top, file in files if file.is_file()}


def _lines(file: Path) -> list[str]:
    try:
        return file.read_bytes().decode().split("\n")
    except FileNotFoundError:
        return []


def _copy_name(path: str, taken: Collection[str]) -> str:
    """As a desk names its copies, which it does not hand in."""
    file = PurePosixPath(path)
    names = (str(file.with_stem(f"{file.stem}-copy{number}")) for number in itertools.count(1))
    return next(name for name in names if name not in taken)


def too_large(path: str, limit_mb: int) -> Refusal:
    cause = note(
        "{file} was not saved, because your files may take at most {limit} MB and number at most "
        "{count}. Delete files that you do not need, or large pictures pasted into a notebook.",
        file=path,
        limit=limit_mb,
        count=MOST_FILES,
    )
    return Refusal(413, cause)


def _require(file: Path | None, tag: str) -> None:
    if (_tag(file) if file else "") != tag:
        raise Refusal(409, note("The file was changed somewhere else."))


def _tag(file: Path) -> str:
    about = file.stat()
    return _digest(file, about.st_mtime_ns, about.st_ino, about.st_size)


@lru_cache(maxsize=8192)
def _digest(file: Path, *_: int) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()[:24]
