"""Copies changed files between the two sides' folders, for tests and answers that use files."""

import contextlib
import os
import shutil
from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from nbjudge.model.assignment import GIVEN_TIME, MB

LARGEST = 100 * MB  # bytes of files in one packet
# These never cross, because the judge could import them.
CODE = (".py", ".pyc", ".pyw", ".pyd", ".so", ".pth")


class SharedFiles:
    """A change is a file's new content, True for a new folder, or False for a removed path."""

    def __init__(self, root: str, given: Mapping[str, bool]) -> None:
        """`given` holds the instructor's files, and whether each may change."""
        self._root = Path(root)
        self._fixed = {path.casefold() for path, may_change in given.items() if not may_change}
        self._fixed_folders = {p.as_posix() for path in self._fixed for p in Path(path).parents}
        self._seen = {path: seen for path, seen in self._scan().items() if path in given}

    def may_change(self, path: str) -> bool:
        return self._crosses(Path(os.path.relpath(path, self._root)).as_posix())

    def _crosses(self, path: str) -> bool:
        name = path.casefold().rstrip(". ")  # as Windows and macOS would read it
        is_fixed = name in self._fixed or name in self._fixed_folders
        return not (is_fixed or name.endswith(CODE))

    def _scan(self) -> dict[str, tuple[int, ...]]:
        found: dict[str, tuple[int, ...]] = {}
        pending = [""]
        while pending:
            folder = pending.pop()
            with contextlib.suppress(OSError):
                for entry in os.scandir(f"{self._root}/{folder}"):
                    path = folder + entry.name
                    if entry.is_dir(follow_symlinks=False):
                        pending.append(f"{path}/")
                        found[path] = ()
                    elif self._crosses(path) and entry.is_file(follow_symlinks=False):
                        found[path] = _stamp(entry)
        return {path: seen for path, seen in found.items() if seen or self._crosses(path)}

    def changes(self) -> dict[str, bytes | bool]:
        before, self._seen, room = self._seen, self._scan(), LARGEST
        found: dict[str, bytes | bool] = dict.fromkeys(before.keys() - self._seen.keys(), False)
        for path, seen in sorted(self._seen.items(), key=lambda item: item[1][:1]):
            if before.get(path) != seen and (room := room - sum(seen[:1])) >= 0:
                found[path] = (self._root / path).read_bytes() if seen else True
        return found

    def apply(self, changes: Mapping[str, bytes | bool]) -> None:
        for name, content in changes.items():
            parts = PureWindowsPath(name)  # either kind of slash separates
            path = self._root / name
            is_inside = not parts.anchor and ".." not in parts.parts and parts.as_posix() == name
            if not (is_inside and parts.parts and self._crosses(name)):
                continue
            with contextlib.suppress(OSError):
                if content is True:
                    path.mkdir(parents=True, exist_ok=True)
                elif content is not False:
                    path.parent.mkdir(parents=True, exist_ok=True)
                    path.write_bytes(content)
                elif path.is_dir():
                    shutil.rmtree(path)
                else:
                    path.unlink()
        if changes:
            now = self._scan()
            for name in changes:
                self._seen.pop(name, None)
            self._seen |= {name: now[name] for name in changes if name in now}


def _stamp(entry: os.DirEntry[str]) -> tuple[int, ...]:
    """A small file is hashed too, because two quick writes may leave it the same size and time."""
    about = entry.stat()
    may_race = about.st_size < MB and about.st_mtime_ns != GIVEN_TIME
    return about.st_size, about.st_mtime_ns, hash(Path(entry).read_bytes()) if may_race else 0
