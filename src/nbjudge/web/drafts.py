"""Work that is saved from a desk. It is no attempt, and no grader is shown it.

Each student's last version of a file lies in their own folder, so `forget` removes it. A team works
on the newest version that any member has.
"""

import contextlib
import hashlib
import os
import re
import threading
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

from nbjudge.disk import Layout, write_atomically
from nbjudge.model.assignment import MB
from nbjudge.model.notes import note
from nbjudge.web.replies import Refusal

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
        self._lock = _LOCKS[(assignment, *team)]

    def tags(self) -> dict[str, str]:
        with self._lock:
            return {path: _tag(file) for path, file in self._newest().items()}

    def read(self, path: str) -> tuple[bytes, str]:
        with self._lock:
            if not (file := self._newest().get(path)):
                raise Refusal.not_found()
            return file.read_bytes(), _tag(file)

    def write(self, path: str, content: bytes, replaced: str, limit_mb: int) -> str:
        """Returns the new tag."""
        bad_name = Refusal(400, note("{file} cannot be saved under this name.", file=path))
        if len(path.encode()) > LONGEST_PATH or not all(map(_PART.fullmatch, path.split("/"))):
            raise bad_name
        with self._lock:
            others = self._newest()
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
            if not (file := self._newest().get(path)):
                return
            _require(file, replaced)
            for top in self._folders:
                (top / path).unlink(missing_ok=True)
                with contextlib.suppress(OSError):  # it stops at a folder that is not empty
                    for parent in Path(path).parents[:-1]:
                        (top / parent).rmdir()

    def _newest(self) -> dict[str, Path]:
        files = [(top, file) for top in self._folders for file in top.rglob("[!.]*")]
        files.sort(key=lambda found: found[1].stat().st_mtime_ns)
        return {file.relative_to(top).as_posix(): file for top, file in files if file.is_file()}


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
