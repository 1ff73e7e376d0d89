"""Hashes each short run of tokens that a student wrote, and finds the runs again to mark them."""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache, lru_cache
from importlib import import_module
from types import ModuleType

import numpy as np
from markupsafe import Markup
from numpy.typing import NDArray

from nbjudge.reports.similar.authors import Parts
from nbjudge.reports.similar.tokens import (
    Token,
    is_idle,
    is_skipped,
    names_read,
    spelling,
    statements,
    tokens,
)

# Short runs survive a disguise. In a large class they may all be common, but long ones are not.
SHORT, LONG = 8, 24  # tokens
Hashes = NDArray[np.int64]


class Fingerprinter:
    def __init__(self, given: Parts) -> None:
        self._given_lines: dict[str, set[tuple[str, ...]]] = {}
        self._given_runs = self._runs(given)
        self._given_lines = {
            title: {_shape(tokens(line)) for line in statements(code)}
            for title, code in given.items()
        }

    def of(self, parts: Parts) -> Hashes:
        """Sorted, and without the runs that the given code has too."""
        return np.setdiff1d(self._runs(parts), self._given_runs, assume_unique=True)

    def marked(self, parts: Parts, shared: Hashes) -> dict[str, Markup]:
        """As HTML, the parts that have any of the `shared` runs, with <mark> around these."""
        spans: dict[str, list[list[int]]] = defaultdict(list)
        for title, stretch in self._stretches(parts):
            # A long run is marked as the short runs that it consists of.
            short, long = (np.flatnonzero(np.isin(each, shared)) for each in _hashes(stretch))
            starts = np.union1d(short, np.add.outer(long, np.arange(LONG - SHORT + 1)))
            for first, last in _copydetect().get_copied_slices(starts, SHORT).T:
                spans[title] += _spans(stretch[first:last], parts[title])
        return {title: _highlighted(parts[title], sorted(spans[title])) for title in spans}

    def _runs(self, parts: Parts) -> Hashes:
        found = (each for _, stretch in self._stretches(parts) for each in _hashes(stretch))
        return np.unique(np.concatenate([np.empty(0, np.int64), *found]))

    def _stretches(self, parts: Parts) -> Iterator[tuple[str, list[Token]]]:
        """No run crosses the end of a stretch. An idle statement is a stretch of its own: it may
        be an answer, but it must not break the runs around it."""
        lines = {
            title: [(line, spelling(line)) for line in statements(code)]
            for title, code in parts.items()
        }
        read = {name for part in lines.values() for _, words in part for name in names_read(words)}
        for title, part in lines.items():
            given, main = self._given_lines.get(title, ()), []
            for line, words in part:
                if is_skipped(words) or _shape(found := list(tokens(line))) in given:
                    continue
                if not is_idle(words, read):
                    main += found
                elif len(found) >= SHORT:
                    yield title, found
            yield title, main


@cache
def _copydetect() -> ModuleType:
    """It imports Matplotlib, so the server must not load it at its start."""
    return import_module("copydetect.utils")


def _shape(found: Iterable[Token]) -> tuple[str, ...]:
    return tuple([token.text for token in found])


@lru_cache(maxsize=1 << 16)
def _number(text: str) -> int:
    """Python's hash of a string differs between processes, and that of a number does not."""
    return zlib.crc32(text.encode(errors="replace"))


def _hashes(found: list[Token]) -> list[Hashes]:
    """For each length, the hash of the run that starts at each token."""
    numbers = tuple([_number(token.text) for token in found])
    return [_copydetect().hashed_kgrams(numbers, k).astype(np.int64) for k in (SHORT, LONG)]


def _spans(run: list[Token], code: str) -> list[list[int]]:
    """A mark ends at a comment, an added line or the end of a line."""
    spans: list[list[int]] = []
    for token in run:
        between = code[spans[-1][1] : token.start] if spans else "\n"
        if "\n" in between or ";" in between:
            spans.append([token.start, token.end])
        spans[-1][1] = token.end
    for span in spans:
        while code[span[1] : span[1] + 1] in ("(", ")"):
            span[1] += 1
    return spans


def _highlighted(code: str, spans: list[list[int]]) -> Markup:
    slices, highlight = np.array(spans).T, _copydetect().highlight_overlap
    html, _ = highlight(code, slices, "<mark>", "</mark>", escape_html=True)
    return Markup(html)
