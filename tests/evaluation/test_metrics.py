import numpy as np
import pyarrow as pa
import pytest
from scipy import stats

from probid_ray.evaluation.metrics import achievement_ratio, summarise
from probid_ray.market.score import score


def episodes(conversions, cost):
    conversions, cost = np.ravel(conversions).astype(float), np.ravel(cost).astype(float)
    fixed = {"cpa_target": 10.0, "budget": 200.0, "wins": 100.0, "oracle_score": 20.0}
    columns = {name: np.full(len(cost), value) for name, value in fixed.items()}
    return pa.table(columns | {"conversions": conversions, "cost": cost, "score": score(conversions, cost, 10.0)})


def test_the_summary_has_the_papers_metrics():
    (row,), _ = summarise(episodes([10, 10], [50, 200]), ["a"], [1.0], seeds=1)
    assert (row.value, row.ar, row.er, row.score, row.cr, row.cpa_deviation) == (10, 1.25, 0.5, 6.25, 0.1, 0.25)
    assert (row.oracle_share, row.budget_spent) == (6.25 / 20, 0.625)


def test_spending_without_converting_breaks_the_cap_with_a_finite_ratio():
    ratio, exceeded = achievement_ratio(np.array([30.0, 2, 0]), np.zeros(3), np.full(3, 10.0))
    assert (ratio.tolist(), exceeded.tolist()) == ([3, 1, 0], [True, True, False])


def test_more_seeds_of_the_same_campaigns_do_not_narrow_the_interval():
    values = np.random.default_rng(0).poisson(20, (60, 1))
    (one,), (many,) = (summarise(episodes(values.repeat(k, 1), np.ones((60, k))), ["a"], [1.0], k)[0] for k in (1, 9))
    assert (one.score_low, one.score_high) == pytest.approx((many.score_low, many.score_high))
    assert one.score_high - one.score_low == pytest.approx(2 * 1.96 * stats.sem(values.ravel()), rel=0.1)


def test_pairing_finds_a_gain_that_the_separate_intervals_hide():
    random = np.random.default_rng(0)
    second = random.uniform(5, 50, 40)
    first = second + random.normal(0.3, 0.5, 40)
    (a, b), (gain, loss) = summarise(episodes([first, second], np.ones((2, 40))), ["a", "b"], [1.0], 1)
    assert a.score_low < b.score_high
    assert 0 < gain.low < gain.difference == -loss.difference
    assert gain.p_value == pytest.approx(stats.ttest_rel(first, second).pvalue)


def test_one_campaign_has_no_interval():
    (row, _), (gain, _) = summarise(episodes([1, 2], [1, 1]), ["a", "b"], [1.0], 1)
    assert row.score_low is gain.low is gain.p_value is None
