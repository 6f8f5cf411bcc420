import numpy as np
import pytest
from scipy import stats

from probid_ray.evaluation.estimates import Measure, estimate
from probid_ray.evaluation.metrics import share_of


def test_with_one_training_seed_it_is_the_paired_t_test():
    first, second = np.random.default_rng(0).normal(size=(2, 1, 30))
    found, plain = estimate(first, -second), stats.ttest_rel(first[0], second[0])
    assert found.p_value == pytest.approx(plain.pvalue)
    assert (found.low, found.high) == pytest.approx(tuple(plain.confidence_interval()))


def test_where_campaigns_agree_it_is_welchs_test_over_training_seeds():
    first, second = np.array([3.0, 4.5, 5.0]), np.array([1.0, 1.2, 2.0, 1.1])
    found = estimate(first[:, None].repeat(50, axis=1), -second[:, None].repeat(50, axis=1))
    assert found.p_value == pytest.approx(stats.ttest_ind(first, second, equal_var=False).pvalue)


@pytest.mark.parametrize("between_seeds", [0.0, 0.1, 0.5])
def test_intervals_cover_the_truth_whether_seeds_or_campaigns_differ_more(between_seeds):
    random, covered, by_campaigns_alone = np.random.default_rng(0), [], []
    for _ in range(600):
        first, second = random.normal(0, between_seeds, (2, 3, 1)) + random.normal(size=(2, 3, 100))
        first = first + random.normal(size=100)
        covered.append(estimate(first, -second).p_value > 0.05)
        by_campaigns_alone.append(estimate((first - second).mean(axis=0, keepdims=True)).p_value > 0.05)
    assert 0.93 < np.mean(covered) < 0.985
    assert between_seeds < 0.5 or np.mean(by_campaigns_alone) < 0.6


def test_the_same_runs_under_two_conditions_are_paired_seed_by_seed():
    random = np.random.default_rng(0)
    before = random.normal(0, 5, (3, 1)) + random.normal(size=(3, 40))
    after = before + random.normal(1, 0.1, (3, 40))
    assert (Measure({"a": after}) - Measure({"a": before})).estimate.low > 0.9
    assert (Measure({"a": after}) - Measure({"b": before})).estimate.low < 0


def test_equal_bidders_and_single_campaigns_give_no_false_certainty():
    same = Measure({"a": np.arange(6.0).reshape(2, 3)})
    assert (same - same).estimate.model_dump() == {"mean": 0, "low": 0, "high": 0, "p_value": 1}
    assert estimate(np.array([[1.0], [2.0]])).model_dump() == {"mean": 1.5, "low": None, "high": None, "p_value": None}


def test_a_ratio_of_totals_gets_the_spread_of_its_bootstrap():
    random = np.random.default_rng(0)
    whole = random.uniform(1, 20, 300)
    part, drawn = random.poisson(whole / 2), random.integers(300, size=(2000, 300))
    assert share_of(part, whole).mean() == pytest.approx(part.sum() / whole.sum())
    resampled = part[drawn].sum(axis=1) / whole[drawn].sum(axis=1)
    assert stats.sem(share_of(part, whole)) == pytest.approx(resampled.std(), rel=0.05)
    assert not share_of(np.zeros(3), np.zeros(3)).any()
