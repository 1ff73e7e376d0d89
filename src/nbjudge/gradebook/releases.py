"""The frozen copy of each released assignment, from which it is graded."""

import hashlib
import json
from collections import defaultdict
from typing import Any

import msgspec
import sqlalchemy as sql
from msgspec import Struct
from msgspec.structs import replace

from nbjudge.gradebook.schema import CONTENT, RELEASE, insert, put
from nbjudge.model.assignment import MB, File, Notebook
from nbjudge.notebook import template

PART = 8 * MB  # databases limit the size of one value
MOST_PARAMETERS = 500  # in one statement


class Converted(Struct, frozen=True):
    """One notebook: what students get, and what was taken out of it."""

    released: str  # the file's text
    masters: dict[str, dict[str, Any]]  # by cell: source, checksum and points, with hidden parts
    answers: dict[str, str]  # by cell: the reference
    digests: dict[str, str]  # of its cells in source/, to tell later edits by

    def describe(self, name: str) -> Notebook:
        return template.describe(name, json.loads(self.released), self.masters, self.answers)


class Version(Struct, frozen=True):
    """All that an assignment holds at one moment. Its settings stay in the course's config."""

    notebooks: dict[str, Converted]
    files: tuple[File, ...] = ()
    unreleased: tuple[str, ...] = ()  # the files that students do not get
    hidden: tuple[str, ...] = ()  # those of them that students' code cannot read either
    data_links: dict[str, str] = {}  # links into the data folders, which are not copied
    written_at: tuple[int, ...] = ()  # the times of its notebooks in release/
    modules: tuple[File, ...] = ()  # with their solutions; `files` holds their stubs

    @property
    def solved_files(self) -> list[File]:
        """The files as they were in source/."""
        return list({file.path: file for file in (*self.files, *self.modules)}.values())

    @property
    def given(self) -> list[File]:
        unreleased = set(self.unreleased)
        return [file for file in self.files if file.path not in unreleased]

    def describe(self) -> list[Notebook]:
        return [notebook.describe(name) for name, notebook in sorted(self.notebooks.items())]


class _Entry(Struct, frozen=True, array_like=True):
    path: str
    digest: str
    executable: bool


def digest_of(connection: sql.Connection, assignment: str) -> str:
    return connection.scalar(sql.select(RELEASE.c.digest).filter_by(assignment=assignment)) or ""


def load(connection: sql.Connection, assignment: str) -> Version | None:
    row = connection.execute(RELEASE.select().filter_by(assignment=assignment)).first()
    if not row:
        return None
    entries = msgspec.json.decode(row.files, type=list[_Entry])
    parts = defaultdict(list)
    for condition in _among({entry.digest for entry in entries}):
        query = CONTENT.select().where(condition).order_by(CONTENT.c.digest, CONTENT.c.part)
        for digest, _, content in connection.execute(query):
            parts[digest].append(content)
    files = tuple(File(e.path, b"".join(parts[e.digest]), e.executable) for e in entries)
    return replace(msgspec.json.decode(row.version, type=Version), files=files)


def save(connection: sql.Connection, assignment: str, version: Version) -> None:
    """In place of the assignment's earlier copy."""
    entries = [
        _Entry(file.path, hashlib.sha256(file.content).hexdigest(), file.executable)
        for file in version.files
    ]
    texts = {"version": replace(version, files=()), "files": entries}
    row = {column: msgspec.json.encode(value) for column, value in texts.items()}
    digest = hashlib.sha256(b"".join(row.values())).hexdigest()
    put(connection, RELEASE, [{"assignment": assignment, "digest": digest, **row}])

    stored = set(connection.scalars(sql.select(CONTENT.c.digest)))
    used = {
        entry.digest
        for listing in connection.scalars(sql.select(RELEASE.c.files))
        for entry in msgspec.json.decode(listing, type=list[_Entry])
    }
    for condition in _among(stored - used):
        connection.execute(CONTENT.delete().where(condition))
    contents = {e.digest: f.content for e, f in zip(entries, version.files, strict=True)}
    parts = [
        {"digest": digest, "part": number, "content": content[start : start + PART]}
        for digest, content in contents.items()
        if digest not in stored
        for number, start in enumerate(range(0, len(content), PART))
    ]
    insert(connection, CONTENT, parts)


def _among(digests: set[str]) -> list[sql.ColumnElement[bool]]:
    listed = sorted(digests)
    starts = range(0, len(listed), MOST_PARAMETERS)
    return [CONTENT.c.digest.in_(listed[start : start + MOST_PARAMETERS]) for start in starts]
