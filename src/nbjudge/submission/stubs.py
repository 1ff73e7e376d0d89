"""Tells what is left of an answer's stub from what the student has written."""

import ast
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from nbjudge.model.assignment import Notebook, Role
from nbjudge.model.work import Entry
from nbjudge.notebook import syntax

_FUNCTIONS = (ast.FunctionDef, ast.AsyncFunctionDef)
_SCOPES = (*_FUNCTIONS, ast.ClassDef)


def is_stub(code: str, stub: str) -> bool:
    """Whether the code holds no statement but the stub's, with those that matter in order."""
    tree, given = syntax.parse(code), syntax.statements(stub)
    if tree is None or not all(_is_among(statement, given) for statement in tree.body):
        return False
    theirs, ours = (
        [line for line in body if not (_is_placeholder(line) or _is_raise(line) or _is_idle(line))]
        for body in (tree.body, given)
    )
    return not theirs or syntax.same(theirs, ours)


@lru_cache(maxsize=64)
def filled_in(code: str, stub: str) -> frozenset[str]:
    """The names that the code sets otherwise than the stub does."""
    tree, given = syntax.parse(code), syntax.statements(stub)
    if tree is None:
        return syntax.binds(code)
    written = (statement for statement in tree.body if not _is_among(statement, given))
    return frozenset(name for statement in written for name in syntax.bound_by(statement))


def leftover_lines(code: str, stub: str) -> Iterator[int]:
    """Lines of the stub's `raise NotImplementedError()` that stand next to the student's code."""
    stub_scopes = _blocks_by_scope(stub)
    given = [line for blocks in stub_scopes.values() for block in blocks for line in block]
    for scope, blocks in _blocks_by_scope(code).items():
        expected = _count_raises(stub_scopes.get(scope, []))
        if _count_raises(blocks) < expected:
            continue  # they know to remove it, so the others mark parts that are still to do
        # Filling in a function that the stub names does not answer a part that stands beside it.
        named = {line.name for line in given if isinstance(line, _SCOPES) and expected}
        for block in blocks:
            for at, line in enumerate(block):
                if isinstance(line, ast.Return):
                    break
                neighbours = block[max(at - 1, 0) : at + 2]
                is_stubs_raise = _is_raise(line) and _is_among(line, given)
                if is_stubs_raise and _any_new(neighbours, given, named):
                    yield line.lineno


def _any_new(lines: Sequence[ast.stmt], given: Sequence[ast.stmt], named: set[str]) -> bool:
    return any(
        not (_is_among(line, given) or _is_idle(line) or getattr(line, "name", "") in named)
        for line in lines
    )


def _blocks_by_scope(code: str) -> dict[str, list[list[ast.stmt]]]:
    """Each list of statements, by the dotted name of the function or class that it lies in."""
    found: dict[str, list[list[ast.stmt]]] = defaultdict(list)
    tree = syntax.parse(code)
    pending: list[tuple[str, ast.AST]] = [("", tree)] if tree else []
    while pending:
        scope, node = pending.pop()
        scope = f"{scope}.{node.name}" if isinstance(node, _SCOPES) else scope
        found[scope] += [getattr(node, field, []) for field in ("body", "orelse", "finalbody")]
        children = ast.iter_child_nodes(node)
        pending += [(scope, child) for child in children if not isinstance(child, ast.expr)]
    return found


def _count_raises(blocks: Sequence[Sequence[ast.stmt]]) -> int:
    return sum(_is_raise(line) for block in blocks for line in block)


def _is_among(statement: ast.stmt, given: Sequence[ast.stmt]) -> bool:
    return any(syntax.same(other, statement) for other in given)


def _is_raise(line: ast.stmt) -> bool:
    return isinstance(line, ast.Raise) and "NotImplementedError" in syntax.read_by(line)


def _is_idle(line: ast.stmt) -> bool:
    """`pass`, `...` or a docstring."""
    is_constant = isinstance(line, ast.Expr) and isinstance(line.value, ast.Constant)
    return is_constant or isinstance(line, ast.Pass)


def _is_placeholder(statement: ast.stmt) -> bool:
    """`name = None`, or an unfinished function. A stub's other code is given, and has to run."""
    if isinstance(statement, ast.Assign | ast.AnnAssign):
        return isinstance(statement.value, ast.Constant) and statement.value.value in (None, ...)
    if isinstance(statement, ast.ClassDef):
        return any(isinstance(line, _SCOPES) and _is_placeholder(line) for line in statement.body)
    if not isinstance(statement, _FUNCTIONS):
        return False
    body = statement.body
    only_constants = all(isinstance(getattr(line, "value", None), ast.Constant) for line in body)
    return only_constants or any(isinstance(line, ast.Pass) or _is_raise(line) for line in body)


@lru_cache(maxsize=1024)
def _placeholders(stub: str) -> dict[str, list[ast.stmt]]:
    """By each name that they set."""
    found = defaultdict(list)
    for statement in filter(_is_placeholder, syntax.statements(stub)):
        for name in syntax.bound_by(statement):
            found[name].append(statement)
    return dict(found)


class _Definition(NamedTuple):
    entry: int
    statement: ast.stmt
    is_theirs: bool  # neither a placeholder nor part of an example that they had deleted


def blank_placeholders(notebook: Notebook, entries: Sequence[Entry]) -> list[Entry]:
    """Keeps a placeholder from undoing the student's last definition of a name.

    The same goes for an example cell that they had deleted, and that has been restored.
    """
    placeholders: dict[str, list[ast.stmt]] = defaultdict(list)
    codes: dict[int, str] = {}
    restored = set()
    for index, entry in enumerate(entries):
        cell = entry.cell_in(notebook)
        if entry.type != "code":
            continue
        if cell is None or cell.role is Role.ANSWER:
            texts = (entry.code, entry.source, cell.source if cell else "")
            codes[index] = next(text for text in texts if text is not None)
            for name, statements in _placeholders(cell.source if cell else "").items():
                placeholders[name] += statements
        elif cell.role is Role.OPEN and entry.origin is None:
            codes[index] = cell.source
            restored.add(index)

    definitions: dict[str, list[_Definition]] = defaultdict(list)
    for index, code in codes.items():
        for statement in syntax.statements(code):
            for name in syntax.bound_by(statement, imports=index not in restored):
                is_ours = index in restored or _is_among(statement, placeholders.get(name, ()))
                definitions[name].append(_Definition(index, statement, not is_ours))

    blanked: dict[int, list[str]] = {}
    for chain in definitions.values():
        after_theirs = list(takewhile(lambda found: not found.is_theirs, reversed(chain)))
        for index, statement, _ in after_theirs if len(after_theirs) < len(chain) else ():
            lines = blanked.setdefault(index, codes[index].split("\n"))
            for number in syntax.lines_of(statement):
                lines[number] = ""  # the other lines keep their numbers
    return [
        replace(entry, code="\n".join(blanked[index])) if index in blanked else entry
        for index, entry in enumerate(entries)
    ]
