"""The rule that decides between a test's two runs."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nbjudge.engine.decision import FinalMark, coarse, decide

POINTS = st.sampled_from([0, 0.5, 1, 2])


@pytest.mark.parametrize(
    ("judged", "plain", "by_limit", "final"),
    [
        (2, 2, False, FinalMark(2)),
        (0, 0, True, FinalMark(0)),
        (0.3, 0.1 + 0.2, False, FinalMark(0.3)),
        (2, 0, False, FinalMark(0)),
        (0.5, 0, True, FinalMark(0, is_flagged=True)),
        (0, 2, False, FinalMark(0, is_flagged=True)),
        (2, 1, False, FinalMark(2, is_flagged=True)),
        (1, 2, False, FinalMark(1, is_flagged=True)),
    ],
)
def test_each_row_of_the_rule(judged, plain, by_limit, final):
    assert decide(judged, plain, by_limit) == final


@given(POINTS, st.floats(min_value=0), st.booleans())
@settings(derandomize=True)
def test_the_plain_run_never_chooses_a_score_and_never_differs_unseen(judged, plain, by_limit):
    final = decide(judged, plain, by_limit)
    assert final.points in (0, judged)
    assert final.is_flagged or final.points == pytest.approx(plain)


def test_an_unprotected_tests_credit_keeps_simple_shares_and_drops_other_digits():
    assert [coarse(points, 2) for points in (0, 0.5, 2 / 3, 1.4, 2)] == [0, 0.5, 2 / 3, 1.4, 2]
    assert coarse(0.80808, 1) == coarse(0.80809, 1) == pytest.approx(0.80808, abs=0.005)
