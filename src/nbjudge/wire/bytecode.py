"""Compiles a cell of plain Python. The instructor's cells are compiled once for the whole class."""

import ast
import marshal
import warnings
from functools import lru_cache
from types import CodeType

Compiled = tuple[CodeType, CodeType | None]  # the statements, and the final expression


def compile_cell(label: str, source: str) -> Compiled | None:
    """None for a cell that needs IPython: magics, `await`, or a syntax error to report."""
    if "__future__" in source:
        return None  # IPython remembers such an import for the cells that follow
    try:
        tree = ast.parse(source, label)
        last = tree.body[-1] if tree.body else None
        if not isinstance(last, ast.Expr):
            return _compile(tree, label, "exec"), None
        if len(tree.body) == 1 and not isinstance(last.value, ast.Call):
            return None  # a lone `ls` or `pwd` may be a magic without its %
        tree.body.pop()
        return _compile(tree, label, "exec"), _compile(ast.Expression(last.value), label, "eval")
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def _compile(tree: ast.Module | ast.Expression, label: str, mode: str) -> CodeType:
    # Without `optimize=0`, PYTHONOPTIMIZE in the instructor's shell would remove every `assert`.
    code: CodeType = compile(tree, label, mode, dont_inherit=True, optimize=0)
    return code


@lru_cache(maxsize=1024)
def to_bytes(label: str, source: str) -> bytes:
    """Never call this on a student's cell, because no limit applies to it here."""
    with warnings.catch_warnings(action="ignore"):
        return marshal.dumps(compile_cell(label, source))


def from_bytes(bytecode: bytes) -> Compiled | None:
    compiled: Compiled | None = marshal.loads(bytecode)
    return compiled
