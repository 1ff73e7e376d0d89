"""Reads a handed-in notebook, trusting nothing about its shape."""

import contextlib
import hashlib
import json
import re
from importlib.util import decode_source
from tokenize import detect_encoding
from typing import Any

from msgspec import Struct

from nbjudge.model.notes import Note, note
from nbjudge.notebook.markup import is_picture

MOST_CELLS = 5000
ORIGINAL = "released_cells"  # in the notebook's metadata: its cells as the student got them
_SURROGATE = re.compile("[\ud800-\udfff]")


class Unreadable(Exception):
    def __init__(self, cause: Note) -> None:
        self.cause = cause


class FileCell(Struct, frozen=True):
    """A cell as it stands in the student's file."""

    type: str
    source: str
    id: str = ""
    name: str = ""  # nbgrader's grade_id
    attachments: dict[str, Any] = {}
    stamp: dict[str, Any] = {}  # nbgrader's metadata
    outputs: list[Any] = []  # unchecked JSON

    @property
    def is_as_released(self) -> bool:
        """Whether nbgrader's checksum still holds, as it does for a cell of an earlier release."""
        stamp = self.stamp
        grade, solution = stamp.get("grade", False), stamp.get("solution", False)
        locked = not solution and (grade or stamp.get("locked", False))
        points = stamp.get("points")
        text = f"{self.source}{self.type}{grade}{solution}{locked}{self.name}"
        if grade and isinstance(points, int | float) and abs(points) < 1e9:
            text += str(float(points))
        checksum = hashlib.md5(text.encode(errors="replace"), usedforsecurity=False).hexdigest()
        return stamp.get("checksum") == checksum


class NotebookFile(Struct, frozen=True):
    cells: list[FileCell]
    assignment: str = ""  # which one it was released for, if it says
    given: dict[str, str] = {}  # the text of that release's named cells, likewise


def load(content: bytes, file: str) -> dict[str, Any]:
    """nbformat is not used: it is slow, and refuses files whose answers are perfectly clear."""
    try:
        document = json.loads(content, strict=False)
    except (ValueError, RecursionError):
        raise Unreadable(_diagnose(content, file)) from None
    cells = _field(document, "cells", list)
    if not cells:
        raise Unreadable(note("{file} is not a notebook in format 4, or has no cells.", file=file))
    if len(cells) > MOST_CELLS:
        raise Unreadable(note("{file} has more than {limit} cells.", file=file, limit=MOST_CELLS))
    return dict(document)


def read_notebook(content: bytes, file: str) -> NotebookFile:
    document = load(content, file)
    cells = [_cell(cell) for cell in document["cells"] if isinstance(cell, dict)]
    ours = _field(_field(document, "metadata", dict), "nbjudge", dict)
    given = {
        name: text_of(cell.get("source"))
        for cell in _field(ours, ORIGINAL, list)
        if (name := text_of(_stamp(cell).get("grade_id")))
    }
    return NotebookFile(cells, text_of(ours.get("assignment")), given)


def _diagnose(content: bytes, file: str) -> Note:
    start = content[:1024].removeprefix(b"\xef\xbb\xbf").lstrip()
    if not start:
        return note("{file} is empty.", file=file)
    if start.startswith(b"%PDF"):
        return note("{file} is a PDF, not a notebook.", file=file)
    if start.startswith(b"<"):
        return note("{file} is a web page, not a notebook.", file=file)
    if start.startswith(b"{"):
        return note("{file} is cut off or damaged: it is not valid JSON in UTF-8.", file=file)
    return note("{file} is not a notebook.", file=file)


def _field(record: object, key: str, kind: type) -> Any:
    value = record.get(key) if isinstance(record, dict) else None
    return value if isinstance(value, kind) else kind()


def _stamp(cell: object) -> Any:
    return _field(_field(cell, "metadata", dict), "nbgrader", dict)


def text_of(value: object) -> str:
    if isinstance(value, list):
        value = "".join(filter(str.__instancecheck__, value))
    if not isinstance(value, str):
        return ""
    try:
        value.encode()  # much quicker than a search for the half of a surrogate pair
    except UnicodeEncodeError:
        return _SURROGATE.sub("\ufffd", value)
    return value


def _cell(cell: dict[str, Any]) -> FileCell:
    stamp = _stamp(cell)
    kind = text_of(cell.get("cell_type")).strip().lower()
    pictures = {
        text_of(name): {mime: text_of(data)}
        for name, bundle in _field(cell, "attachments", dict).items()
        for mime, data in (bundle.items() if isinstance(bundle, dict) else ())
        if is_picture(mime, text_of(data))
    }
    colab_id = _field(cell, "metadata", dict).get("id")
    return FileCell(
        type=kind if kind in ("markdown", "raw") else "code",
        source=text_of(cell.get("source")).replace("\r\n", "\n").replace("\r", "\n"),
        id=text_of(cell.get("id") or colab_id),
        name=text_of(stamp.get("grade_id")),
        attachments=pictures,
        stamp=stamp,
        outputs=_field(cell, "outputs", list),
    )


def python_text(content: bytes) -> str:
    """A .py file's text, as UTF-8 or else in the encoding that its first lines name."""
    text = content.decode("utf-8-sig", "replace")
    if "\N{REPLACEMENT CHARACTER}" in text:
        with contextlib.suppress(SyntaxError, ValueError, LookupError):
            text = decode_source(content)
    return text.replace("\r\n", "\n").replace("\r", "\n")


def python_bytes(text: str) -> bytes:
    """The text as a .py file, in the encoding that its first lines name."""
    encoding = "utf-8"
    with contextlib.suppress(SyntaxError):
        encoding, _ = detect_encoding(iter(text.encode().splitlines(keepends=True)).__next__)
    return text.encode(encoding, "replace")
