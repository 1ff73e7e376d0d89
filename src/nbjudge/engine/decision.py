"""The rule that turns a test's two runs into its mark. Nothing here starts a process."""

import math
from fractions import Fraction

from msgspec import Struct

FINEST_SHARE = 100  # the largest denominator of an unprotected test's partial credit


class FinalMark(Struct, frozen=True):
    points: float
    is_flagged: bool = False


def decide(judged: float, plain: float, by_limit: bool) -> FinalMark:
    """`judged` and `plain` are the points from each run. `by_limit` is true if a limit or the clock
    may have caused the plain run's result.

    The judge cannot be fooled, but may differ from a kernel. The plain run never differs, but can
    be fooled. So the plain run may take a test's points away, and may never add any.
    """
    if math.isclose(judged, plain):
        return FinalMark(judged)
    if not plain:
        return FinalMark(0, is_flagged=by_limit)
    return FinalMark(judged, is_flagged=True)


def coarse(points: float, maximum: float) -> float:
    """Round partial credit from a student's process to a simple fraction of the maximum.

    Otherwise an answer could reveal the hidden value 80808 by earning 0.80808 points.
    """
    if not 0 < points < maximum:
        return points
    share = Fraction(points / maximum).limit_denominator(FINEST_SHARE)
    return float(share * Fraction(str(maximum)))
