"""The instructor's notebook as a record, built from its released JSON."""

import ast
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from msgspec.structs import replace

from nbjudge.language import language_of
from nbjudge.model.assignment import Cell, File, Notebook, Role
from nbjudge.model.work import Entry, Work
from nbjudge.notebook import syntax
from nbjudge.notebook.read import ORIGINAL as ORIGINAL
from nbjudge.notebook.read import python_text, text_of

BONUS_TAG = "bonus"
NotebookJson = dict[str, Any]
_PLACEHOLDER = re.compile(
    r"(pass|\.\.\.|raise NotImplemented.*|return( None)?|[\w, ]+= *(None|\.\.\.)|(def|class) .*:)?"
)


def role_of(stamp: Mapping[str, Any]) -> Role:
    """`stamp` is a cell's nbgrader metadata."""
    roles = {"task": Role.TASK, "solution": Role.ANSWER, "grade": Role.TEST, "locked": Role.LOCKED}
    return next((role for key, role in roles.items() if stamp.get(key)), Role.OPEN)


def _named(document: Mapping[str, Any]) -> Iterator[tuple[dict[str, Any], Mapping[str, Any]]]:
    """The cells that nbgrader has a name for, each after its nbgrader metadata."""
    for cell in document["cells"]:
        stamp = cell["metadata"].get("nbgrader", {})
        if role_of(stamp) is not Role.OPEN and "grade_id" in stamp:
            yield stamp, cell


def sources(document: Mapping[str, Any]) -> dict[str, str]:
    return {stamp["grade_id"]: text_of(cell["source"]) for stamp, cell in _named(document)}


def answers(document: Mapping[str, Any]) -> dict[str, str]:
    return {s["grade_id"]: text_of(c["source"]) for s, c in _named(document) if s.get("solution")}


def masters(document: Mapping[str, Any]) -> dict[str, dict[str, Any]]:
    """What the gradebook keeps of each named cell."""
    return {
        stamp["grade_id"]: {"source": text_of(cell["source"])}
        | ({"checksum": stamp["checksum"]} if stamp.get("checksum") else {})
        | ({"points": float(stamp["points"])} if stamp.get("grade") or stamp.get("task") else {})
        for stamp, cell in _named(document)
    }


def describe(
    name: str,
    released: Mapping[str, Any],
    masters: Mapping[str, Mapping[str, Any]],
    reference: Mapping[str, str],
) -> Notebook:
    """By cell name, `masters` gives the source, checksum and points with hidden parts in place,
    and `reference` the instructor's answers."""
    cells = [_cell(index, cell, masters, reference) for index, cell in enumerate(released["cells"])]
    metadata = dict(released.get("metadata", {}))
    ours = {key: value for key, value in metadata.get("nbjudge", {}).items() if key != ORIGINAL}
    if ours:
        metadata["nbjudge"] = ours
    prose = " ".join(cell.released for cell in cells if cell.type == "markdown")
    language = ours.get("language") or language_of(prose)
    marked = _with_tasks(cells, has_modules=bool(ours.get("modules")))
    return Notebook(name, marked, ours.get("isolated"), language, metadata)


def module_cells(files: Iterable[File], modules: Iterable[File]) -> list[Cell]:
    """Each module as an answer cell that is named by its path. `files` hold the stubs."""
    stubs, cells = {file.path: file for file in files}, []
    for module in modules:
        stub, reference = python_text(stubs[module.path].content), python_text(module.content)
        names = syntax.binds(reference, imports=False)
        names = names.union(module.path.removesuffix(".py").split("/"))
        cell = Cell(module.path, "code", Role.ANSWER, stub, stub, name=module.path)
        cells.append(replace(cell, defines=tuple(sorted(names)), reference=reference))
    return cells


def _cell(
    index: int,
    cell: Mapping[str, Any],
    masters: Mapping[str, Mapping[str, Any]],
    reference: Mapping[str, str],
) -> Cell:
    metadata = dict(cell.get("metadata", {}))
    stamp = metadata.get("nbgrader", {})
    role = role_of(stamp)
    name = stamp.get("grade_id", "") if role is not Role.OPEN else ""
    released = text_of(cell["source"])
    master = dict(masters.get(name, {}))
    source = master.pop("source", released)
    if master:
        stamp = metadata["nbgrader"] = {**stamp, **master}
    defines: set[str] = set()
    if role is Role.ANSWER and cell["cell_type"] == "code":
        for code in (source, reference.get(name, "")):
            defines |= syntax.binds(code, imports=False)
    return Cell(
        id=cell.get("id") or f"cell-{index + 1}",
        type=cell["cell_type"],
        role=role,
        source=source,
        released=released,
        reference=reference.get(name, "") if role is Role.ANSWER else "",
        name=name,
        points=float(stamp.get("points", 0)) if stamp.get("grade") or role is Role.TASK else None,
        bonus=BONUS_TAG in metadata.get("tags", ()),
        defines=tuple(sorted(defines)),
        metadata=metadata,
        attachments=dict(cell.get("attachments", {})),
    )


def _with_tasks(cells: list[Cell], has_modules: bool) -> tuple[Cell, ...]:
    """A test belongs to the answer that its name starts with, or else to the last one above it.
    If there are modules, a test that uses no answer cell is a task by itself."""
    defined = {name for cell in cells for name in cell.defines}
    answers = [cell.name for cell in cells if cell.role is Role.ANSWER and cell.type == "code"]
    last, marked = "", []
    for cell in cells:
        task = cell.name if cell.role in (Role.ANSWER, Role.TASK) else ""
        if cell.role is Role.TEST:
            named = [answer for answer in answers if cell.name.startswith(f"{answer}_")]
            tests_module = has_modules and defined.isdisjoint(syntax.free(cell.source))
            task = max(named, key=len, default=cell.name if tests_module else last or cell.name)
        elif cell.name in answers:
            last = cell.name
        marked.append(replace(cell, task=task))
    return tuple(marked)


def unanswered(notebook: Notebook) -> set[str]:
    """The code answers for which the instructor has written a placeholder and no solution."""
    return {
        cell.name
        for cell in notebook.cells
        if cell.role is Role.ANSWER and cell.type == "code"
        if all(map(_PLACEHOLDER.fullmatch, _lines(cell.reference) - _lines(cell.source)))
    }


def _lines(code: str) -> set[str]:
    """Without comments, docstrings and indentation."""
    tree = syntax.parse(code)
    docstrings = {
        number
        for node in (ast.walk(tree) if tree else ())
        if isinstance(node, ast.Expr) and isinstance(getattr(node.value, "value", None), str)
        for number in syntax.lines_of(node)
    }
    lines = (line for number, line in enumerate(code.split("\n")) if number not in docstrings)
    return {line.partition("#")[0].strip() for line in lines}


def answered_with(notebook: Notebook, answers: Mapping[str, str]) -> Work:
    """The work of someone who wrote these answers and touched nothing else."""
    entries = (
        Entry(
            slot,
            cell.type,
            answers.get(cell.name, cell.source) if cell.role is Role.ANSWER else None,
        )
        for slot, cell in enumerate(notebook.cells)
    )
    return Work(notebook.name, tuple(entries))
