"""The one folder that a notebook may write."""

import os
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from nbjudge.model.assignment import GIVEN_TIME, MB, File

BLOCK = 4096  # the least that a file costs, so that empty files cannot exhaust the inodes
Stamp = tuple[int, ...]


class Scratch:
    """`root` is writable, and the notebook runs in `folder`.

    `links` maps paths, relative to `folder`, to the course's data folders. `folder` lies deep
    enough that a path such as "../../data" is still inside `root`.
    """

    def __init__(self, root: Path, links: Mapping[str, str], trusted: bool = False) -> None:
        self._trusted = trusted  # only the instructor's code writes here
        self.root = root
        self._links = {path: real for path, real in links.items() if not os.path.isabs(path)}
        depth = max((Path(path).parts.count("..") for path in self._links), default=0)
        self.folder = root.joinpath(*["work"] * depth)
        self.prefix = "work/" * depth
        self._files: dict[str, File] = {}  # the files that `fill` wrote, by path from `root`
        self._stamps: dict[str, Stamp] = {}  # of those files and their folders
        self._given_bytes = 0
        self.folder.mkdir(parents=True)

    def fill(self, files: Sequence[File]) -> None:
        """Make the folder hold only these files. A file that is unchanged is not written again."""
        wanted = {self.prefix + file.path: file for file in files}
        folders = {path[:at] for path in (*wanted, self.prefix) for at in _slashes(path)}
        kept = set()
        for path, about in self._walk():
            is_wanted = path in folders or (
                path in wanted and wanted[path] == self._files.get(path)
            )
            if is_wanted and self._is_unchanged(path, about):
                kept.add(path)
            else:
                remove(self.root / path)
        for path in sorted(folders - kept):
            (self.root / path).mkdir()
        for path in wanted.keys() - kept:
            (self.root / path).write_bytes(wanted[path].content)
            os.utime(self.root / path, ns=(GIVEN_TIME, GIVEN_TIME))
            if wanted[path].executable:
                (self.root / path).chmod(0o755)
        for path in (folders | wanted.keys()) - kept:
            self._stamps[path] = _stamp(os.lstat(self.root / path))
        self._files = wanted
        self._given_bytes = sum(len(file.content) + BLOCK for file in files) + self._link()

    def _link(self) -> int:
        """Make the links. Return the bytes that they take, which is 0 unless they are copies."""
        added = 0
        for name, real in self._links.items():
            link = Path(os.path.normpath(self.folder / name))
            link.parent.mkdir(parents=True, exist_ok=True)
            if sys.platform != "win32":
                link.symlink_to(real)
            else:  # on Windows, making a link needs a privilege
                (shutil.copytree if os.path.isdir(real) else shutil.copy)(real, link)
                added += sum(max(BLOCK, p.stat().st_size) for p in (link, *link.rglob("*")))
        return added

    def _walk(self) -> Iterator[tuple[str, os.stat_result]]:
        """Follows no link, and skips a folder that has gone meanwhile."""
        pending = [""]
        while pending:
            folder = pending.pop()
            try:
                for entry in list(os.scandir(f"{self.root}/{folder}")):
                    about = os.lstat(entry)
                    yield folder + entry.name, about
                    pending += [f"{folder}{entry.name}/"] if stat.S_ISDIR(about.st_mode) else []
            except (FileNotFoundError, NotADirectoryError):
                continue

    def _is_unchanged(self, path: str, about: os.stat_result) -> bool:
        """Compare the content too, because a write through mmap may not change a file's times."""
        if _stamp(about) != self._stamps.get(path):
            return False
        if stat.S_ISDIR(about.st_mode) or (self._trusted and about.st_size > MB):
            return True
        content = self._files[path].content
        with open(self.root / path, "rb", buffering=0) as file:
            starts = range(0, len(content), MB // 4)
            return all(content.startswith(file.read(MB // 4), start) for start in starts)

    def written(self) -> list[File]:
        """The files that the notebook, which has ended, made or changed in its folder."""
        found = []
        try:
            for path, about in self._walk():
                is_new = path not in self._files or not self._is_unchanged(path, about)
                if stat.S_ISREG(about.st_mode) and path.startswith(self.prefix) and is_new:
                    name = path.removeprefix(self.prefix)
                    found.append(File(name, (self.root / path).read_bytes()))
        except OSError:
            pass  # something is unreadable, so later notebooks do not get the other files
        return found

    def exceeds(self, allowance: int) -> bool:
        """Whether the notebook has added more bytes than this, or has made an unreadable folder."""
        left = allowance + self._given_bytes
        try:
            return any((left := left - max(BLOCK, about.st_size)) < 0 for _, about in self._walk())
        except OSError:
            return True


def _slashes(path: str) -> list[int]:
    return [at for at, letter in enumerate(path) if letter == "/"]


def _stamp(about: os.stat_result) -> Stamp:
    if stat.S_ISDIR(about.st_mode):
        return about.st_ino, about.st_mode
    return about.st_ino, about.st_mode, about.st_size, about.st_mtime_ns, about.st_ctime_ns


def remove(name: Path | str) -> None:
    """Remove a file or a folder, without following links."""
    path = Path(name)
    try:
        if path.is_dir() and not path.is_symlink():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    except (OSError, RecursionError):
        if sys.platform == "win32":
            raise
        # Folders made without permissions, or nested deeper than shutil can recurse.
        subprocess.run(["chmod", "-R", "u+rwX", path], check=False)
        subprocess.run(["rm", "-rf", path], check=True)
