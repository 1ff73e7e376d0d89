"""Lists the files of a zip or a folder alike, and says which of them must not be taken."""

import contextlib
import fnmatch
import io
import os
import re
import stat
import unicodedata
import zipfile
import zlib
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from itertools import islice
from pathlib import Path
from typing import IO

from msgspec import Struct
from msgspec.structs import replace

from nbjudge.errors import CannotRun
from nbjudge.model.assignment import MB, Limits
from nbjudge.model.notes import Note, note

LITTER = ("__MACOSX", "._*", ".DS_Store", ".ipynb_checkpoints", ".git", ".venv")
WINDOWS_LITTER = ("Thumbs.db", "desktop.ini")
# What opening or reading a damaged zip raises.
DAMAGE = (OSError, EOFError, ValueError, NotImplementedError, zipfile.BadZipFile, zlib.error)
_UTF8_NAME = 0x800
_ENCRYPTED = 0x1
_ENTRY_SIGNATURE = b"PK\x01\x02"


class Member(Struct, frozen=True):
    path: str
    parts: tuple[str, ...]  # empty if the path leads outside
    size: int
    open: Callable[[], IO[bytes]]
    refusal: Note | None = None
    limit: str = ""  # the setting that it is past, if that is why it is refused
    packed: int = 0  # a zip entry's time as YYYYMMDDhhmmss; 0 if it has none
    executable: bool = False

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read(self.size)  # a zip's stated size may be a lie


def is_notebook(name: str) -> bool:
    return ".ipynb" in name.lower()


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


def printable(name: str) -> str:
    return name.encode(errors="replace").decode()


def not_a_file(path: str) -> Note:
    return note(
        "{file} was left out: it is a link or a special file.", file=printable(path), flag=True
    )


def unreadable(path: str, error: Exception) -> Note:
    reason = getattr(error, "strerror", None) or error
    return note("{file} cannot be read: {reason}.", file=printable(path), reason=reason, flag=True)


@contextlib.contextmanager
def members(path: Path, limits: Limits) -> Iterator[list[Member]]:
    """A download's files, up to one more than it may hold. They open until the block ends."""
    with contextlib.ExitStack() as stack:
        found: Iterable[Member]
        if path.is_dir():
            found = map(_as_text, walk(path, WINDOWS_LITTER))
        elif not path.exists():
            raise CannotRun(f"There is no file or folder {path}.")
        elif not path.is_file():
            raise CannotRun(f"{path} is neither a zip nor a folder.")
        elif path.suffix.lower() == ".ipynb":
            found = [_as_text(_file(os.fspath(path), (path.name,), path.stat()))]
        else:
            try:
                found = _entries(stack.enter_context(zipfile.ZipFile(path)), ())
            except DAMAGE as error:
                raise CannotRun(
                    f"{path} is not a whole zip ({error}). Download it again, or unpack it and "
                    "name the folder."
                ) from None
        listed = list(islice(found, limits.archive_entries + 1))
        yield within(listed, limits, limits.archive_mb * MB, "archive_mb")


def zipped(path: str, content: bytes, limits: Limits) -> Iterator[Member]:
    """The files of a student's own zip, under its path as a folder. Raises one of DAMAGE."""
    if content.count(_ENTRY_SIGNATURE) > limits.archive_entries:  # zipfile would list them all
        raise ValueError(f"it holds more than {limits.archive_entries} files")
    return _entries(zipfile.ZipFile(io.BytesIO(content)), tuple(path.split("/")))


def walk(folder: Path, ignore: tuple[str, ...] = ()) -> Iterator[Member]:
    """It follows no link, and leaves names as the system gives them."""
    ignored = _matcher(ignore)
    pending: list[tuple[str, ...]] = [()]
    while pending:
        parent = pending.pop()
        try:
            entries = sorted(os.scandir(os.path.join(folder, *parent)), key=lambda e: e.name)
            found = [(e, e.stat(follow_symlinks=False)) for e in entries if not ignored(e.name)]
        except OSError as error:
            path = "".join(f"{part}/" for part in parent) or folder.name
            yield Member(path, parent, 0, io.BytesIO, unreadable(path, error))
            continue
        for entry, about in found:
            if stat.S_ISDIR(about.st_mode):
                pending.append((*parent, entry.name))
            else:
                yield _file(entry.path, (*parent, entry.name), about)


@cache
def _matcher(ignore: tuple[str, ...]) -> Callable[[str], object]:
    return re.compile("|".join(map(fnmatch.translate, LITTER + ignore))).match


def _file(location: str, parts: tuple[str, ...], about: os.stat_result) -> Member:
    path = "/".join(parts)
    return Member(
        path,
        parts,
        about.st_size,
        lambda: open(location, "rb"),  # noqa: SIM115
        None if stat.S_ISREG(about.st_mode) else not_a_file(path),
        executable=bool(about.st_mode & stat.S_IXUSR),
    )


def _as_text(member: Member) -> Member:
    parts = tuple(_name(os.fsencode(part)) for part in member.parts)
    return replace(member, path="/".join(parts), parts=parts)


def _entries(archive: zipfile.ZipFile, folder: tuple[str, ...]) -> Iterator[Member]:
    ignored = _matcher((*WINDOWS_LITTER, "__pycache__"))  # as nbgrader leaves it out of a folder
    for entry in archive.infolist():
        name = _name(entry.filename.encode("utf-8" if entry.flag_bits & _UTF8_NAME else "cp437"))
        parts = tuple(part for part in re.split(r"[/\\]", name) if part not in ("", "."))
        opener, mode = partial(archive.open, entry), entry.external_attr >> 16
        if ".." in parts or re.match(r"[/\\]+[^/\\]|[A-Za-z]:[/\\]", name):
            path = "/".join((*folder, name))
            cause = note(
                "{file} was left out: its path leads out of the zip.", file=path, flag=True
            )
            yield Member(path, (), 0, opener, cause)
        elif parts and not name.endswith(("/", "\\")) and not any(map(ignored, parts)):
            path = "/".join(folder + parts)
            dated = entry.date_time[0] > 1980  # the format's earliest year stands for "no date"
            yield Member(
                path,
                folder + parts,
                entry.file_size,
                opener,
                _refusal(entry, path),
                packed=int("".join(f"{number:02}" for number in entry.date_time)) if dated else 0,
                executable=bool(mode & stat.S_IXUSR),
            )


def _refusal(entry: zipfile.ZipInfo, path: str) -> Note | None:
    if stat.S_IFMT(entry.external_attr >> 16) not in (0, stat.S_IFREG):
        return not_a_file(path)
    if entry.flag_bits & _ENCRYPTED:
        return note("{file} was left out: it needs a password.", file=path, flag=True)
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile unpacks the other methods with no bound on memory.
        return note(
            "{file} was left out: it is not packed in the usual way (deflate).",
            file=path,
            flag=True,
        )
    return None


def _name(raw: bytes) -> str:
    """Russian Windows packs names in code page 866, and macOS writes й as two characters."""
    if raw.isascii():
        return raw.decode()
    from bs4 import UnicodeDammit  # slow to import, and seldom needed in a worker

    return unicodedata.normalize("NFC", UnicodeDammit(raw, ["utf-8", "cp866"]).unicode_markup or "")


def by_need(member: Member) -> tuple[bool, int, str]:
    """Notebooks first, then the smallest files, so that a data dump crowds out nothing else."""
    return not is_notebook(member.path), member.size, member.path


def within(listed: list[Member], limits: Limits, room: int, total: str) -> list[Member]:
    """Refuse what is too large alone, or for the `room` in bytes that the setting `total` gives."""
    kept = list(listed)
    for index, member in sorted(enumerate(listed), key=lambda pair: by_need(pair[1])):
        if member.refusal:
            continue
        alone = "notebook_mb" if is_notebook(member.path) else "scratch_mb"
        setting = alone if member.size > getattr(limits, alone) * MB else total
        if member.size <= min(room, getattr(limits, alone) * MB):
            room -= member.size
            continue
        cause = note(
            "{file} was left out: it is past the limit of {limit} MB.",
            file=printable(member.path),
            limit=getattr(limits, setting),
            flag=True,
        )
        kept[index] = replace(member, refusal=cause, limit=setting)
    return kept
