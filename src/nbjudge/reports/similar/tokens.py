"""Reduces code to what stays the same when someone renames, comments or adds useless lines.

copydetect has a filter for this. It hides the names of methods and the words in strings, and those
are most of an answer in pandas or SQL. The code is not parsed, since it may have syntax errors.
"""

import builtins
import keyword
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

NAME = "<name>"  # stands for any name that a student can choose
_PIECE = re.compile(
    r"""(?P<comment> \#.* | \\\n )
      | (?P<string> [rbfuRBFU]{0,2} (?: "{3}(?s:.*?)(?:"{3}|\Z) | '{3}(?s:.*?)(?:'{3}|\Z)
                                      | "(?:[^"\\\n]|\\.)*+"? | '(?:[^'\\\n]|\\.)*+'? ) )
      | (?P<name> [^\W\d]\w* )
      | (?P<number> \.?\d (?: [eE][-+] | [\w.] )* )
      | (?P<other> [-+*/<>=!]= | \*\* | // | \S | \n )""",
    re.VERBOSE,
)
_WORD = re.compile(r"\{[^{}]*\}|(?<!\\)\w+")
_KEYWORDS = frozenset(keyword.kwlist)
_BUILT_IN = frozenset(dir(builtins))
_OPENS_STATEMENT = _KEYWORDS - _BUILT_IN | {"@", "match", "case"}
_OPENING, _CLOSING = frozenset("([{"), frozenset(")]}")
_IMPORTS_AND_MAGICS = frozenset(["import", "from", "%", "!"])
_WITHOUT_EFFECT = frozenset(["pass", "print", "assert", "del"])
_ASSIGNS = frozenset(["=", "+=", "-=", "*=", "/="])

Statement = list[re.Match[str]]


class Token(NamedTuple):
    text: str
    start: int  # its place in the code
    end: int


def statements(code: str) -> Iterator[Statement]:
    found: Statement = []
    depth = 0
    for piece in _PIECE.finditer(code):
        text = piece[0]
        if text == "\n" or text == ";":
            if found and depth <= 0:
                yield found
                found, depth = [], 0
        elif piece.lastgroup != "comment":
            depth += (text in _OPENING) - (text in _CLOSING)
            found.append(piece)
    if found:
        yield found


def spelling(statement: Statement) -> tuple[str, ...]:
    return tuple([piece[0] for piece in statement])


def is_skipped(words: tuple[str, ...]) -> bool:
    """A docstring, an import or a function's first line shows nothing of how a task was solved."""
    is_docstring = len(words) == 1 and words[0][-1] in "'\""
    is_heading = words[0] == "def" and words[-1] == ":"
    return is_docstring or is_heading or words[0] in _IMPORTS_AND_MAGICS


def names_read(words: tuple[str, ...]) -> tuple[str, ...]:
    """Printing a name does not use it, or two added lines could make each other look needed."""
    if words[1:2] == ("=",):
        return words[2:]
    return () if _changes_nothing(words) else words


def is_idle(words: tuple[str, ...], read: set[str]) -> bool:
    """Whether the statement could be added anywhere, and change nothing in the code around it."""
    if words[1:2] == ("=",):
        return words[0] not in read or words[2:] == words[:1]
    return _changes_nothing(words)


def _changes_nothing(words: tuple[str, ...]) -> bool:
    """It prints or checks, or it is an expression that calls only built-in functions."""
    if words[0] in _WITHOUT_EFFECT:
        return True
    if words[0] in _OPENS_STATEMENT or not _ASSIGNS.isdisjoint(words):
        return False
    called = (word for word, after in pairwise(words) if after == "(")
    return all(word in _BUILT_IN for word in called)


def tokens(statement: Statement) -> Iterator[Token]:
    words = ("", "", *spelling(statement), "")
    for at, piece in enumerate(statement, 2):
        text = words[at]
        if piece.lastgroup == "string":
            yield from _words_in(piece)
            continue
        if piece.lastgroup == "name" and text not in _KEYWORDS:
            is_attribute = words[at - 1] == "." and words[at - 2] != "self"
            is_built_in = words[at + 1] == "(" and text in _BUILT_IN
            text = text if is_attribute or is_built_in else NAME
        elif piece.lastgroup == "number":
            text = _value(text)
        is_optional = text in ("(", ")") or (text == "," and words[at + 1] in _CLOSING)
        if not is_optional:  # formatters add and remove those
            yield Token(text, *piece.span())


def _value(number: str) -> str:
    """The same for .5, 0.50 and 5e-1."""
    try:
        return repr(float(number))
    except ValueError:
        return number.lower()


def _words_in(string: re.Match[str]) -> Iterator[Token]:
    """The kind of quotes does not matter, nor do the names in the fields of an f-string."""
    start, end = string.span()
    quote = start + len(string[0]) - len(string[0].lstrip("rbfuRBFU"))
    words = list(_WORD.finditer(string.string, quote, end))
    for word in words:
        text = NAME if word[0][0] == "{" else f'"{word[0].casefold()}'
        first, last = word is words[0], word is words[-1]
        yield Token(text, start if first else word.start(), end if last else word.end())
    if not words:
        yield Token('"', start, end)
