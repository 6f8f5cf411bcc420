"""Each of the paper's equations, on numbers worked out by hand."""

import math

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from probid_ray.bidders.nn.method import Totals
from probid_ray.bidders.pro_bid import objective, pareto, tokens
from probid_ray.training.loop import Trainer
from tests import reference
from tests.helpers import tiny_task


def test_eqs_6_and_7_to_go_counts_down_and_stops_at_zero():
    assert tokens.to_go(torch.tensor(10.0), torch.tensor([0.0, 4, 10, 12])).tolist() == [10, 6, 0, 0]


@given(st.integers(0, 999), st.integers(1, 40))
def test_the_frontier_is_the_set_that_nothing_dominates(seed, count):
    value, cost = np.random.default_rng(seed).integers(0, 6, (2, count)).astype(float)
    np.testing.assert_array_equal(pareto.on_frontier(value, cost), reference.frontier(value, cost))


def test_distance_is_to_the_nearest_frontier_point_on_unit_axes():
    distance = pareto.frontier_distance(np.array([0.0, 10, 6, 0]), np.array([0.0, 200, 200, 60]))
    assert distance == pytest.approx([0, 0, 0.4, 0.3])


def test_eqs_9_to_13_multiply_efficiency_compliance_and_richness():
    distance, allowed, cost = np.array([0, math.log(2) / 3, 0, 0]), np.array([9.0, 5, 5, 5]), np.array([5.0, 5, 10, 5])
    probability = pareto.sampling_probability(distance, allowed, cost, np.array([48, 48, 48, 12]), 3.0, 2.0)
    assert probability == pytest.approx(np.array([1, 1 / 2, 1 / 4, 1 / 4]) / 2)


@pytest.mark.parametrize(
    ("value", "cost"),
    [([3], [5]), ([3, 3], [5, 5]), ([1, 2], [0, 0]), ([0, 0], [4, 5])],
    ids=["one", "same", "free", "barren"],
)
def test_degenerate_logs_give_finite_weights(value, cost):
    value, cost = np.array(value, float), np.array(cost, float)
    probability = pareto.sampling_probability(
        pareto.frontier_distance(value, cost), value, cost, np.ones(len(cost)), 5, 2
    )
    assert (probability > 0).all()
    assert probability.sum() == pytest.approx(1)


@pytest.mark.parametrize("frontier", ["relative", "absolute"])
@pytest.mark.parametrize("unit", [100, 0.01])
def test_the_currency_changes_no_weight(market, tmp_path, frontier, unit):
    trainer = Trainer(tiny_task("pro-bid", market, frontier=frontier, efficiency_decay=3), str(tmp_path))
    totals, weigh = trainer.sampler.totals, trainer.model.sampling_weights
    scaled = Totals(**vars(totals) | {name: getattr(totals, name) * unit for name in ("budget", "cap", "cost")})
    np.testing.assert_allclose(weigh(scaled), weigh(totals), rtol=1e-6)
    assert weigh(totals).std() > 0


def test_eqs_14_and_15_are_the_gaussians_likelihood_and_entropy():
    action, mean, log_sigma = torch.tensor([3.0, 1.0, math.log(2)])
    assert objective.negative_log_likelihood(action, mean, log_sigma) == pytest.approx(
        0.5 + math.log(2 * math.sqrt(2 * math.pi))
    )
    assert objective.entropy(log_sigma) == pytest.approx(0.5 * math.log(2 * math.pi * math.e * 4))


def test_eq_17_adds_the_squared_errors_of_value_and_cost():
    assert objective.prediction_error(torch.tensor([1.0, 5]), torch.tensor([4.0, 1])) == 25


def test_the_poisson_form_of_eq_17_is_least_at_the_mean():
    log_forecast = torch.tensor([math.log(3)], requires_grad=True)
    objective.poisson_deviance(log_forecast, torch.tensor([[0.0], [1], [8]])).sum().backward()
    assert log_forecast.grad.item() == pytest.approx(0, abs=1e-5)
    assert objective.poisson_deviance(log_forecast, torch.tensor([3.0])).item() == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize(
    ("forecast", "expected"),
    [([0.7, 0.3], 0.8), ([0.2, 0.4], 0.3 / 8), ([2.4, 1.6], 1.3), ([-0.1, 0.0], 0.1 / 8)],
    ids=["within the cap", "twice the cap", "half is affordable", "below zero"],
)
def test_eqs_18_and_19_penalise_the_whole_episodes_ratio(forecast, expected):
    assert objective.utility(torch.tensor([0.1, 0.2]), torch.tensor(forecast), 3.0).item() == pytest.approx(expected)


@pytest.mark.parametrize("shift", [0.0, 5000.0])
def test_eqs_20_to_22_pull_the_mean_towards_the_better_actions(shift):
    # At τ = 2, gains 2 ln 4 apart weigh 1/5 and 4/5. The action that loses weighs nothing.
    mean = torch.tensor([[1.0]], dtype=torch.float64, requires_grad=True)
    candidates = mean.new_tensor([[[0.0, 3.0, -40.0]]]).requires_grad_()
    loss = objective.regret(mean, candidates, mean.new_tensor([[[1 + shift, 1 + shift + 2 * math.log(4), -1]]]), 2.0)
    loss.backward()
    assert loss.item() == pytest.approx(1 / 5 + 4 / 5 * 4)
    assert mean.grad.item() == pytest.approx(2 * (1 - 4 / 5 * 3))
    assert candidates.grad is None


def test_there_is_no_regret_when_nothing_is_better():
    assert objective.regret(torch.zeros(1, 1), torch.ones(1, 1, 2), torch.tensor([[[0.0, -1]]]), 1.0).item() == 0


@pytest.mark.parametrize("predictor", ["held", "blind", "printed"])
def test_eq_23_weighs_its_four_terms(market, tmp_path, predictor):
    weights = {"regret_weight": 3, "predictor_weight": 5, "entropy_weight": 0.5}
    trainer = Trainer(tiny_task("pro-bid", market, predictor=predictor, regret_after=0, **weights), str(tmp_path))
    terms = {name: term.item() for name, term in trainer.update(1).items()}
    assert terms["regret"] > 0
    assert terms["loss"] == pytest.approx(
        terms["imitation"] + 3 * terms["regret"] + 5 * terms["prediction"] - terms["entropy"] / 2
    )
