"""The notebook as it was released, recovered from a student's copy with no course at hand."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from nbjudge.language import language_of
from nbjudge.model.assignment import Cell, Limits, Notebook, Role
from nbjudge.model.notes import Note, note
from nbjudge.notebook import syntax, template
from nbjudge.notebook.read import ORIGINAL, FileCell, NotebookFile, text_of
from nbjudge.submission.repair import repair

STUB = "raise NotImplementedError()"
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)


class ReleasedCopy(Struct, frozen=True):
    notebook: Notebook
    limits: Limits = Limits()
    stored: bool = True  # False: pieced together from the student's own cells
    damage: tuple[Note, ...] = ()  # what cannot be undone here, though `grade` will undo it
    modules: tuple[str, ...] = ()  # the paths of the .py files that are handed in with it


def recover(name: str, document: Mapping[str, Any], file: NotebookFile) -> ReleasedCopy:
    """A notebook with no trace of its tasks comes back with no graded cell."""
    try:
        released = _stored(name, document["metadata"]["nbjudge"])
    except MALFORMED:
        try:
            released = _pieced_together(name, document, file.cells)
        except MALFORMED:
            released = ReleasedCopy(Notebook(name, ()), stored=False)
    language = language_of(" ".join(cell.source for cell in file.cells if cell.type == "markdown"))
    with contextlib.suppress(*MALFORMED):
        language = text_of(document["metadata"]["nbjudge"]["language"]) or language
    cells = tuple(_with_prose(released.notebook, file))
    # With no secret to keep, the tests need no process of their own.
    notebook = replace(released.notebook, cells=cells, language=language, isolated=False)
    return replace(released, notebook=notebook)


def _with_prose(notebook: Notebook, file: NotebookFile) -> Iterator[Cell]:
    """The release's prose is not stored, so the file's stands in for it, and gives the titles."""
    answer_names = {name for cell in notebook.cells for name in cell.defines}
    for index, entry in enumerate(repair(notebook, file).entries):
        if cell := entry.cell_in(notebook):
            yield cell
        elif entry.type == "markdown" and entry.origin is not None and (text := entry.source):
            is_answer = syntax.parse(text) and syntax.binds(text) & answer_names
            if not is_answer and not file.cells[entry.origin].name:
                pictures = entry.attachments
                yield Cell(
                    f"prose-{index}", "markdown", Role.OPEN, text, text, attachments=pictures
                )


def _stored(name: str, ours: Mapping[str, Any]) -> ReleasedCopy:
    released = {"cells": ours[ORIGINAL], "metadata": {"nbjudge": ours}}
    # Of the reference answers, a test needs to know only which names they set.
    reference = {
        cell: " = ".join([*names, "None"]) for cell, names in ours.get("answer_names", {}).items()
    }
    limits = msgspec.convert(ours.get("limits", {}), Limits)
    modules = msgspec.convert(ours.get("modules", ()), tuple[str, ...])
    return ReleasedCopy(template.describe(name, released, {}, reference), limits, modules=modules)


def _pieced_together(
    name: str, document: Mapping[str, Any], cells: Sequence[FileCell]
) -> ReleasedCopy:
    named: dict[str, FileCell] = {}
    for cell in cells:
        stamped = cell.name and template.role_of(cell.stamp) is not Role.OPEN
        if stamped and (cell.name not in named or cell.is_as_released):
            named[cell.name] = cell
    tags = {
        cell["metadata"]["nbgrader"].get("grade_id"): cell["metadata"].get("tags", ())
        for cell in document["cells"]
        if "nbgrader" in (cell.get("metadata") or {})
    }
    answers = {k: c.source for k, c in named.items() if template.role_of(c.stamp) is Role.ANSWER}
    released = [
        {
            "id": cell.id,
            "cell_type": cell.stamp.get("cell_type", cell.type),
            "metadata": {"nbgrader": cell.stamp, "tags": tags[cell.name]},
            # The stub of an answer that has been written in is gone, so nbgrader's stands in.
            "source": cell.source if cell.is_as_released or cell.name not in answers else STUB,
        }
        for cell in named.values()
    ]
    notebook = template.describe(name, {"cells": released}, {}, answers)
    damage = [
        note("Cell {cell} was changed, so this check cannot be trusted.", cell=cell.name, flag=True)
        for cell in notebook.cells
        if cell.role is not Role.ANSWER and cell.type == "code"
        if "checksum" in named[cell.name].stamp and not named[cell.name].is_as_released
    ]
    damage += [
        note("Answer {cell} has no test. Was it deleted?", cell=answer, flag=True)
        for answer in _untested(notebook)
    ]
    return ReleasedCopy(notebook, stored=False, damage=tuple(damage))


def _untested(notebook: Notebook) -> Iterator[str]:
    """Several answers may share a test, and a test that is all hidden may use any of them."""
    for slot, cell in enumerate(notebook.cells):
        if cell.role is not Role.ANSWER or cell.points is not None:
            continue
        later = notebook.cells[slot + 1 :]
        tests = [test for test in later if test.role is Role.TEST]
        used = set().union(*(syntax.reads(c.source) for c in later))
        has_own_test = any(test.task == cell.name for test in notebook.graded)
        next_is_hidden = tests and not syntax.statements(tests[0].source)
        if not (has_own_test or next_is_hidden or used.intersection(cell.defines)):
            yield cell.name
