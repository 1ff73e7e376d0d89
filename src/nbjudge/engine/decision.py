"""The rule that turns a test's two runs into its mark. Nothing here starts a process."""

import math
from fractions import Fraction

from msgspec import Struct

FINEST_SHARE = 100  # the largest denominator of an unprotected test's partial credit


class Decision(Struct, frozen=True):
    points: float
    asks: bool = False  # a person must look at it


def decide(judged: float, plain: float, by_limit: bool) -> Decision:
    """From the points of each run. `by_limit`: a limit or the clock decided the plain run.

    The judge cannot be fooled, but may differ from a kernel. The plain run never differs, but can
    be fooled. So the plain run may take a test's points away, and may never add any.
    """
    if math.isclose(judged, plain):
        return Decision(judged)
    if not plain:
        return Decision(0, asks=by_limit)
    return Decision(judged, asks=True)


def coarse(points: float, maximum: float) -> float:
    """Partial credit that a student's process chose, as a simple fraction of the maximum.

    All the digits of a number would be room enough to carry a hidden value out.
    """
    if not 0 < points < maximum:
        return points
    share = Fraction(points / maximum).limit_denominator(FINEST_SHARE)
    return float(share * Fraction(str(maximum)))
