"""Ranks pairs by the fingerprints that they share, and that few others have."""

from collections.abc import Sequence
from itertools import count
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nbjudge.reports.similar.authors import Author
from nbjudge.reports.similar.fingerprints import Hashes

MOST_HOLDERS = 10  # what more students wrote is common, however large the class is
LEAST_SHARED = 24  # fingerprints, by weight; about three lines
LEAST_SIMILARITY = 0.3
MUCH_SHARED = 120  # about ten lines, which are listed however much other code there is
CAUTION = 20  # added to the size of each work, so that a short one does not match by chance
Numbers = NDArray[np.intp]
Weights = NDArray[np.float64]


class Match(NamedTuple):
    first: int
    second: int
    similarity: float


def most_holders(size: int) -> int:
    """What more authors than this wrote is ignored."""
    return min(MOST_HOLDERS, max(2, (size + 2) // 3))


def rank(authors: Sequence[Author], prints: Sequence[Hashes]) -> tuple[list[Match], Hashes]:
    """The pairs, most similar first, and the fingerprints that were too common to count."""
    size = len(authors)
    teams, team = np.unique([author.team for author in authors], return_inverse=True)
    # The index has an entry for each fingerprint of each author, sorted by fingerprint and team.
    hashes, author = np.concatenate(prints), np.repeat(np.arange(size), list(map(len, prints)))
    order = np.lexsort((team[author], hashes))
    hashes, author = hashes[order], author[order]
    distinct, which = np.unique(hashes, return_inverse=True)
    is_new_holder = (np.diff(which, prepend=-1) != 0) | (np.diff(team[author], prepend=-1) != 0)
    holders = np.bincount(which[is_new_holder])
    is_common = holders > most_holders(len(teams))
    author, which = author[~is_common[which]], which[~is_common[which]]

    # A fingerprint weighs 1 if at most two have it, and less with each further holder.
    everyone = max(len(teams), 2) + 1
    weight = np.log(everyone / np.maximum(holders[which], 2)) / np.log(everyone / 2)
    totals = np.bincount(author, weight, size)
    first, second, shared = _shared(which, author, weight, size)
    similarity = shared / (np.minimum(totals[first], totals[second]) + CAUTION)

    is_earlier = np.array([each.is_earlier for each in authors])
    may_pair = (team[first] != team[second]) & ~(is_earlier[first] & is_earlier[second])
    is_alike = (shared >= LEAST_SHARED) & (similarity >= LEAST_SIMILARITY)
    matches = [
        Match(int(first[at]), int(second[at]), round(float(similarity[at]), 3))
        for at in np.flatnonzero(may_pair & (is_alike | (shared >= MUCH_SHARED)))
    ]
    return sorted(matches, key=lambda match: -match.similarity), distinct[is_common]


def _shared(
    which: Numbers, author: Numbers, weight: Weights, size: int
) -> tuple[Numbers, Numbers, Weights]:
    """Each pair that shares a fingerprint, with the weight of all that it shares.

    The few holders of a fingerprint stand side by side in the index. So the time grows with the
    length of the index, and two authors who share nothing are never compared.
    """
    keys, weights = [], []
    for distance in count(1):
        at = np.flatnonzero(which[distance:] == which[:-distance])
        one, other = author[at], author[at + distance]
        keys.append(np.minimum(one, other) * size + np.maximum(one, other))
        weights.append(weight[at])
        if not len(at):
            break
    pairs, pair = np.unique(np.concatenate(keys), return_inverse=True)
    return pairs // size, pairs % size, np.bincount(pair, np.concatenate(weights)).astype(float)
