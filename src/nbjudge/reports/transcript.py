"""A student's notebook, cell by cell: as they handed it in, or as it was executed."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup
from msgspec import Struct
from msgspec.structs import replace

from nbjudge.model.assignment import Cell, File, Notebook, Plan, Role
from nbjudge.model.results import REPAIRS_CELL, Graded
from nbjudge.model.work import Entry
from nbjudge.notebook.read import Unreadable, python_text, read_notebook
from nbjudge.notebook.template import role_of
from nbjudge.reports import rendering

LONGEST_MODULE = 200_000  # characters that are shown


class ShownCell(Struct, frozen=True):
    given: Cell | None  # the instructor's cell that it is; None for the student's own
    type: str
    source: str
    attachments: dict[str, Any] = {}
    outputs: list[Any] = []  # unchecked JSON
    # For graders:
    saved: list[Any] = []  # the outputs in the student's file, where our run could not draw them
    remarks: tuple[str, ...] = ()  # where the pictures in its text come from

    @property
    def is_students(self) -> bool:
        """Whether the student wrote its text."""
        if self.given is None:
            return True
        edited = self.source not in (self.given.source, self.given.released)
        pictured = self.attachments.keys() - self.given.attachments.keys()
        return self.given.role in (Role.OPEN, Role.ANSWER) and bool(edited or pictured)

    @property
    def key(self) -> tuple[str, str]:
        """What it has in common with itself in another copy of the notebook."""
        return self.given.id if self.given else "", self.source if self.is_students else ""

    def html(self) -> Markup:
        return rendering.source(self.type, self.source, self.attachments)


def handed_in(graded: Graded, plan: Plan) -> dict[str, list[ShownCell]]:
    """By notebook name: the cells in the order of grading, with the outputs saved in the file."""
    notebooks = {notebook.name: notebook for notebook in plan.assignment.notebooks}
    return {name: list(_repaired(notebooks[name], text)) for name, text in graded.handed_in.items()}


def modules(files: Sequence[File]) -> dict[str, Markup]:
    """The code of a student's modules, by path."""
    shown = {}
    for file in files:
        text = python_text(file.content)
        text = text if len(text) <= LONGEST_MODULE else text[:LONGEST_MODULE] + "\n…"
        shown[file.path] = rendering.source("code", text, {})
    return shown


def _repaired(notebook: Notebook, text: str) -> Iterator[ShownCell]:
    for fields, outputs in json.loads(text):
        entry = Entry(**fields)
        given = entry.cell_in(notebook)
        source = given.released if given and entry.source is None else entry.source or ""
        attachments = (given.attachments if given else {}) | entry.attachments
        yield ShownCell(given, entry.type, source, attachments, outputs)


def executed(notebook: Notebook, content: bytes) -> list[ShownCell]:
    """From autograded/, so tests have their hidden parts, and any output may hold a secret."""
    try:
        cells = read_notebook(content, notebook.name).cells
    except Unreadable:
        return []
    named = {cell.name: cell for cell in notebook.cells if cell.name}
    unnamed = {cell.id: cell for cell in notebook.cells if cell.role is Role.OPEN}
    shown = []
    for cell in cells:
        is_named = role_of(cell.stamp) is not Role.OPEN
        given = named.get(cell.name) if is_named else unnamed.get(cell.id)
        # A test that has since left the assignment must not pass for the student's own cell.
        if cell.id != REPAIRS_CELL and (given or not is_named):
            shown.append(ShownCell(given, cell.type, cell.source, cell.attachments, cell.outputs))
    return shown


def with_outputs_of(others: Sequence[ShownCell], cells: Sequence[ShownCell]) -> list[ShownCell]:
    """Each of `cells` with the outputs of the same cell among `others`, or else with none."""
    waiting: dict[tuple[str, str], list[list[Any]]] = {}
    for other in reversed(others):
        waiting.setdefault(other.key, []).append(other.outputs)
    return [replace(cell, outputs=(waiting.get(cell.key) or [[]]).pop()) for cell in cells]
