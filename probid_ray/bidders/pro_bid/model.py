"""PRO-Bid's network and its training step (Algorithm 1)."""

import math

import numpy as np
import torch
from torch import Tensor, nn

from probid_ray.bidders.nn.method import Batch, Totals
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.sequence import SequenceMethod, View
from probid_ray.bidders.nn.transformer import Cache, Inputs, StepTransformer
from probid_ray.bidders.pro_bid import objective, tokens
from probid_ray.bidders.pro_bid.config import PRESETS, ProBidConfig
from probid_ray.bidders.pro_bid.pareto import frontier_distance, sampling_probability
from probid_ray.data.episodes import Episodes

LOG_SIGMA_RANGE = (math.log(0.03), math.log(2.0))


class ProBid(SequenceMethod):
    """The policy and the predictor are two streams through one backbone.

    A mask alone could not hide R_t and C_t from the predictor: they would leak through deeper layers.
    """

    config_type = ProBidConfig
    presets = PRESETS
    config: ProBidConfig

    def __init__(self, config: ProBidConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        self.expected = config.value == "expected"
        costs = ("cost_to_go", "pacing") if config.cdpr else ()
        goals = ("return_to_go", "cost_to_go") if config.predictor_sees_to_go else ()
        self.policy_tokens = ("last_action", "return_to_go", *costs, "state")
        self.predictor_tokens = (*goals, "pacing", "state", "action")
        self.backbone = StepTransformer(config, tokens.SIZES, scales.steps)
        self.policy_head = nn.Linear(config.width, 2)
        self.predictor_head = nn.Linear(config.width, 2)
        nn.init.zeros_(self.policy_head.weight)
        nn.init.zeros_(self.policy_head.bias)

    def policy(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 14: μ and log σ of the action a = log(λ / cap)."""
        mean, spread = self.policy_head(hidden).unbind(dim=-1)
        low, high = LOG_SIGMA_RANGE
        return self.scales.action.mean + mean, low + (high - low) * spread.sigmoid()

    def forecast(self, inputs: Inputs, keep: Cache | None = None) -> Tensor:
        """Eq. 16: [B, T, 2] the value and cost from step t to the end, given the logged action."""
        return self.predictor_head(self.backbone({name: inputs[name] for name in self.predictor_tokens}, keep))

    def forecast_instead(self, inputs: Inputs, steps: Tensor, actions: Tensor, cache: Cache) -> Tensor:
        """[B, S, K, 2] the forecast at each of S steps, had its action been each of `actions` [B, S, K]."""
        varied = {name: inputs[name][:, steps] for name in self.predictor_tokens}
        varied["action"] = tokens.action_token(actions, self.scales)
        return self.predictor_head(self.backbone.alternatives(varied, steps, cache))

    def sampling_weights(self, totals: Totals) -> np.ndarray:
        config = self.config
        if not config.cdpr:
            return (totals.length > 0).astype(float)
        value = totals.expected if self.expected else totals.conversions
        allowed = value * totals.cap
        point = (allowed / totals.budget, totals.cost / totals.budget) if config.frontier == "relative" else (value, totals.cost)
        decay, exponent = config.efficiency_decay, config.compliance_exponent
        return sampling_probability(frontier_distance(*point), allowed, totals.cost, totals.length, decay, exponent)

    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        view, cap = self.view(episodes.campaigns, episodes.observed()), episodes.campaigns.cap
        value = episodes.expected if self.expected else episodes.conversions
        total = np.stack([value.sum(axis=1) * cap, episodes.cost.sum(axis=1)], axis=-1)
        target = view.spent.new_tensor(total / episodes.campaigns.budget[:, None])[:, None]  # [E, 1, 2]
        logged = self._bounded(view.spent.new_tensor(episodes.action / cap[:, None]).log())
        return tokens.step_tokens(view, target, self.expected, self.scales) | {
            "action": tokens.action_token(logged, self.scales),
            "logged": logged,
            "history": tokens.so_far(view, expected=False),  # the Score counts real conversions
            "outcome": tokens.to_go(target, tokens.so_far(view, self.expected)),
        }

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Eq. 23: L = L_NLL + α · L_regret + β · L_pred - η · H(π)."""
        config, inputs = self.config, batch.examples
        mean, log_sigma = self.policy(self.backbone({name: inputs[name] for name in self.policy_tokens}))
        nll = batch.mean(objective.negative_log_likelihood(inputs["logged"], mean, log_sigma))
        entropy = batch.mean(objective.entropy(log_sigma))
        prediction = regret = torch.zeros_like(nll)
        if config.cro:
            cache = Cache()
            prediction = batch.mean(objective.prediction_error(self.forecast(inputs, cache), inputs["outcome"]))
            if config.regret_weight and batch.progress >= config.regret_after:
                regret = self._regret(batch, mean, log_sigma, cache)
        loss = nll + config.regret_weight * regret + config.predictor_weight * prediction - config.entropy_weight * entropy
        return {"imitation": nll, "regret": regret, "prediction": prediction, "entropy": entropy, "loss": loss}

    def _regret(self, batch: Batch, mean: Tensor, log_sigma: Tensor, cache: Cache) -> Tensor:
        config, length = self.config, self.scales.steps
        steps = batch.tensor(batch.random.permutation(length)[: math.ceil(config.regret_steps * length)])  # [S]
        mean = mean[:, steps]
        with torch.no_grad():
            # Wide samples would reach actions where the predictor is wrong, and the policy would follow.
            sigma = log_sigma[:, steps, None].exp().clamp(max=config.widest_sample)
            sampled = mean[..., None] + sigma * batch.normal(len(steps), config.counterfactuals)
            actions = self._bounded(torch.cat([mean[..., None], sampled], dim=-1))  # [B, S, 1 + K]
            forecast = self.forecast_instead(batch.examples, steps, actions, cache)
            utility = objective.utility(batch.examples["history"][:, steps, None], forecast, config.penalty_exponent)
        gain = utility[..., 1:] - utility[..., :1]
        return batch.mean(objective.regret(mean, actions[..., 1:], gain, config.temperature), steps)

    def act(self, view: View, t: int, cache: Cache, target_scale: float) -> Tensor:
        inputs = tokens.step_tokens(view, view.spent.new_tensor([target_scale, 1.0]), self.expected, self.scales)
        mean, _ = self.policy(self.backbone.step({name: inputs[name] for name in self.policy_tokens}, t, cache))
        return view.cap * self._bounded(mean).exp()

    def _bounded(self, action: Tensor) -> Tensor:
        return action.clamp(self.scales.action.low, self.scales.action.high)
