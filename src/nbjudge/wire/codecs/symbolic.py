"""SymPy's expressions and matrices. SymPy evaluates text as code, so we never let it parse any."""

import builtins
import importlib
import re
import sys
from typing import Any

from nbjudge.wire.codecs.base import Codec, Unsupported, exactly, expect, family

# `lambdify` writes names into code, so they must not read as code.
_NAME = re.compile(r"(?!__)[\w\\{}^,' +-]+")


def _sympy() -> Any:
    return importlib.import_module("sympy")


def _name(text: str) -> str:
    if not _NAME.fullmatch(text):
        raise Unsupported(f"{text!r} is not a symbol's name")
    return text


def _parts(node: Any) -> tuple[Any, ...]:
    sympy, kind = _sympy(), type(node)
    if getattr(sympy.S, kind.__name__, None) is node:
        return "constant", kind.__name__
    if kind in (sympy.Symbol, sympy.Dummy):
        index = node.dummy_index if kind is sympy.Dummy else None
        return "symbol", _name(node.name), index, tuple(node._assumptions_orig.items())
    if kind in (sympy.Integer, sympy.Rational):
        return "rational", int(node.p), int(node.q)
    if kind is sympy.Float:
        return "float", tuple(map(int, node._mpf_)), node._prec
    if kind is sympy.core.symbol.Str:
        return "word", _name(node.name)
    if isinstance(node, sympy.core.function.AppliedUndef):
        return "applied", _name(kind.__name__), tuple(kind._kwargs.items()), *node.args
    parts = "node", kind.__module__, kind.__name__, *node.args
    if not isinstance(node, sympy.Add | sympy.Mul | sympy.Pow):
        try:  # a few classes keep more than their arguments
            is_faithful = _build(*parts) == node
        except Exception:
            is_faithful = False
        if not is_faithful:
            raise Unsupported
    return parts


def _build(*parts: Any) -> Any:
    sympy = _sympy()
    match parts:
        case "constant", str(name):
            return expect(sympy.Basic, getattr(sympy.S, name))
        case "symbol", name, None, assumptions:
            return sympy.Symbol(_name(name), **dict(assumptions))
        case "symbol", name, int(index), assumptions:
            return sympy.Dummy(_name(name), index, **dict(assumptions))
        case "rational", int(top), int(bottom):
            return sympy.Rational(top, bottom)
        case "float", (int(), int(), int(), int()) as number, int(precision):
            return sympy.Float._new(number, precision, zero=False)
        case "word", name:
            return sympy.core.symbol.Str(_name(name))
        case "applied", name, assumptions, *arguments if not hasattr(builtins, name):
            flags = {key: expect(bool, value) for key, value in assumptions}
            return sympy.Function(_name(name), **flags)(*_expressions(arguments))
        case "node", str(module), str(name), *arguments if module.startswith("sympy."):
            return _node(vars(sys.modules[module])[name], _expressions(arguments))
    raise ValueError("not an expression")


def _expressions(values: Any) -> list[Any]:
    return [expect(_sympy().Basic, value) for value in values]


def _node(kind: Any, arguments: list[Any]) -> Any:
    """Build it without simplifying, because a test may check that it is factored or expanded."""
    sympy = _sympy()
    if not issubclass(kind, sympy.Basic):
        raise TypeError("not an expression")
    if kind in (sympy.Add, sympy.Mul):
        return kind._from_args(arguments)
    if issubclass(kind, sympy.Pow | sympy.core.function.Application | sympy.Rel):
        return kind(*arguments, evaluate=False)
    return kind(*arguments)


def _refill_matrix(target: Any, new: Any) -> None:
    target.rows, target.cols, target._rep = new.rows, new.cols, new._rep


def _is_expression(kind: type) -> bool:
    undefined = getattr(sys.modules.get("sympy.core.function"), "AppliedUndef", ())
    return issubclass(kind, undefined) or family("sympy", "Basic")(kind)


CODECS = (
    Codec("expression", _is_expression, _parts, _build),
    Codec(
        "symbolic matrix",
        exactly("sympy", "Matrix"),
        lambda matrix: (matrix.rows, matrix.cols, *matrix),
        lambda rows, columns, *cells: _sympy().Matrix(
            expect(int, rows), expect(int, columns), _expressions(cells)
        ),
        _refill_matrix,
    ),
)
