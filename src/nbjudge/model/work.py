"""What a student handed in."""

from typing import Any

from msgspec import Struct

from nbjudge.model.assignment import Cell, File, Notebook
from nbjudge.model.notes import Note


class Contents(Struct, tag=True):
    """The files of a submission, as they were handed in."""

    files: list[File] = []
    notes: list[Note] = []  # what was left out
    exchange: dict[str, bytes] = {}  # nbgrader's files about the hand-in, which are not work


class Entry(Struct, frozen=True, omit_defaults=True):
    """One cell of the notebook that is graded: the instructor's, or the student's own."""

    slot: int | None  # its index in Notebook.cells; None for the student's own cell
    type: str
    source: str | None = None  # None: the instructor's text
    code: str | None = None  # what runs, where that is not the source
    attachments: dict[str, Any] = {}
    origin: int | None = None  # the handed-in cell that it comes from, by its index in the file

    def cell_in(self, notebook: Notebook) -> Cell | None:
        return None if self.slot is None else notebook.cells[self.slot]


class Work(Struct, frozen=True):
    """A student's cells, laid into one of the instructor's notebooks."""

    notebook: str
    entries: tuple[Entry, ...]
    notes: tuple[Note, ...] = ()  # the repairs
    modules: str = ""  # a digest of what the student wrote in the assignment's modules


class Job(Struct, frozen=True, tag=True):
    works: tuple[Work, ...]
    files: tuple[File, ...] = ()
    seed: int = 0  # of the global random generators
