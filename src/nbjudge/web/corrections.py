"""What has changed in an assignment since students first saw it.

The gradebook keeps only the last release. So a small file lists the parts of the release that
students were last shown, each with the time at which it came.
"""

import hashlib
import threading
from collections.abc import Iterator
from datetime import UTC, datetime
from weakref import WeakKeyDictionary

import msgspec
from msgspec import Struct

from nbjudge.disk import write_atomically
from nbjudge.model.assignment import Role
from nbjudge.web.site import Edition

FOLDER = ".shown"  # in attempts/
_Times = dict[str, datetime | None]  # by a part's digest; None for one of the first release


class Part(Struct, frozen=True):
    title: str
    digest: str
    statement: str = ""  # Markdown


class Corrections(Struct, frozen=True):
    time: datetime  # of the latest
    titles: list[str]
    statements: list[str]


_found: WeakKeyDictionary[Edition, Corrections | None] = WeakKeyDictionary()
_lock = threading.Lock()


def of(edition: Edition) -> Corrections | None:
    """Only for an edition that a student is shown, since that is what it records."""
    with _lock:
        if edition not in _found:
            _found[edition] = _compare(edition)
        return _found[edition]


def _compare(edition: Edition) -> Corrections | None:
    layout, parts = edition.course.layout, list(_parts(edition))
    path = layout.root / layout.attempts / FOLDER / f"{edition.name}.json"
    try:
        before = msgspec.json.decode(path.read_bytes(), type=_Times)
    except (FileNotFoundError, msgspec.DecodeError):
        before = dict.fromkeys(part.digest for part in parts)
    notebooks = layout.folder(layout.release, edition.name).glob("*.ipynb")
    written = max((notebook.stat().st_mtime for notebook in notebooks), default=0)
    released = datetime.fromtimestamp(written, UTC)
    times = {part.digest: before.get(part.digest, released) for part in parts}
    write_atomically(path, msgspec.json.encode(times))
    if not (changed := [part for part in parts if times[part.digest]]):
        return None
    return Corrections(
        max(filter(None, times.values())).astimezone(edition.course.zone),
        list(dict.fromkeys(part.title for part in changed)),
        [part.statement for part in changed if part.statement],
    )


def _parts(edition: Edition) -> Iterator[Part]:
    """Each cell of a notebook with tasks, and each other file as a whole."""
    graded = {f"{notebook.name}.ipynb" for notebook in edition.assignment.notebooks}
    for notebook in edition.assignment.notebooks:
        titles, title = edition.outlines[notebook.name].tasks, f"{notebook.name}.ipynb"
        parts = []
        for cell in reversed(notebook.cells):  # a statement belongs to the task below it
            title = titles.get(cell.task, title)
            is_statement = cell.type == "markdown" and cell.role is not Role.ANSWER
            digest = _digest(cell.released.encode(errors="replace"))
            parts.append(Part(title, digest, cell.released if is_statement else ""))
        yield from reversed(parts)
    for path, content in edition.files.items():
        if path not in graded:
            yield Part(path, _digest(content))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]
