"""Compares a class: reads each work, ranks the pairs, and marks what the first of them share."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np
from markupsafe import Markup
from msgspec.structs import replace

from nbjudge.model.assignment import Plan
from nbjudge.reports.similar import ranking
from nbjudge.reports.similar.authors import Author, Parts, given, handed_in, titles
from nbjudge.reports.similar.findings import MOST_SHOWN, Findings, Pair, Row
from nbjudge.reports.similar.fingerprints import Fingerprinter, Hashes


def compare(
    plan: Plan,
    ignore: tuple[str, ...],
    students: Sequence[Author],
    earlier: Mapping[Author, Parts] = {},
    map_over: Callable[[Callable[[Author], Any], Sequence[Author]], Iterable[Any]] = map,
) -> Findings:
    """`ignore` are patterns of file names. `map_over` may spread the reading over the cores."""
    fingerprinter = Fingerprinter(given(plan))

    def read(author: Author) -> tuple[Parts, Hashes] | None:
        parts = handed_in(author.folder, plan, ignore) if author.folder else earlier[author]
        return None if parts is None else (parts, fingerprinter.of(parts))

    everyone = [*students, *earlier]
    works = {a: work for a, work in zip(everyone, map_over(read, everyone), strict=True) if work}
    authors, pairs = list(works), []
    if len(authors) > 1:
        matches, common = ranking.rank(authors, [prints for _, prints in works.values()])
        pairs = [Pair(authors[m.first], authors[m.second], m.similarity) for m in matches]
        shown = titles(plan)
        for pair in pairs[:MOST_SHOWN]:
            rows = _rows(fingerprinter, works[pair.first], works[pair.second], common)
            pair.rows.extend(replace(row, title=shown.get(row.title, row.title)) for row in rows)
    return Findings(
        plan.assignment.name,
        pairs,
        compared=len(authors) - len(earlier),
        earlier=len(earlier),
        most_holders=ranking.most_holders(len({author.team for author in authors})),
        unread=[author.id for author in students if author not in works],
    )


def _rows(
    fingerprinter: Fingerprinter,
    first: tuple[Parts, Hashes],
    second: tuple[Parts, Hashes],
    common: Hashes,
) -> list[Row]:
    both = np.intersect1d(first[1], second[1], assume_unique=True)
    shared = np.setdiff1d(both, common, assume_unique=True)
    left, right = (fingerprinter.marked(parts, shared) for parts, _ in (first, second))
    return [Row(t, left.get(t, Markup()), right.get(t, Markup())) for t in left | right]
