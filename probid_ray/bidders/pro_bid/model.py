"""PRO-Bid's network and its training step (Algorithm 1)."""

import math
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Batch, Setting, Totals
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.sequence import SequenceMethod
from probid_ray.bidders.nn.transformer import Inputs, StepTransformer
from probid_ray.bidders.nn.view import View
from probid_ray.bidders.pro_bid import objective, tokens
from probid_ray.bidders.pro_bid.config import PRESETS, ProBidConfig
from probid_ray.bidders.pro_bid.pareto import frontier_distance, sampling_probability
from probid_ray.bidders.pro_bid.predictors import HeldAction, LoggedFuture
from probid_ray.data.episodes import Episodes

LOG_SIGMA_RANGE = (math.log(0.03), math.log(2.0))


class ProBid(SequenceMethod):
    config_type: ClassVar[type[ProBidConfig]] = ProBidConfig
    presets = PRESETS
    when_warm: ClassVar[dict[str, Any]] = {"regret_after": 0}
    config: ProBidConfig

    def __init__(self, config: ProBidConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        self.expected = config.value == "expected"
        self.action_range = (scales.action.low, scales.action.high)  # of its bids
        # The likelihood cannot see what regret adds, so regret gets half of its steps first.
        self.settled_after = min((1 + config.regret_after / config.steps) / 2, 1) * config.cro
        costs = ("cost_to_go", "pacing") if config.cdpr else ()
        self.policy_tokens = ("last_action", "return_to_go", *costs, "state")
        self.backbone = StepTransformer(config, tokens.SIZES, scales.steps)
        self.policy_head = nn.Linear(config.width, 2)
        nn.init.zeros_(self.policy_head.weight)
        nn.init.zeros_(self.policy_head.bias)
        self.predictor = (
            HeldAction(config.width, scales)
            if config.predictor == "held"
            else LoggedFuture(config.width, scales, sees_to_go=config.predictor == "printed")
        )

    def policy(self, hidden: Tensor) -> tuple[Tensor, Tensor]:
        """Eq. 14: μ and log σ of the action a = log(λ / cap)."""
        mean, spread = self.policy_head(hidden).unbind(dim=-1)
        low, high = LOG_SIGMA_RANGE
        return self.scales.action.mean + mean, low + (high - low) * spread.sigmoid()

    def sampling_weights(self, totals: Totals) -> np.ndarray:
        config = self.config
        if not config.cdpr:
            return (totals.length > 0).astype(float)
        value = totals.expected if self.expected else totals.conversions
        allowed = value * totals.cap
        point = (
            (allowed / totals.budget, totals.cost / totals.budget)
            if config.frontier == "relative"
            else (value, totals.cost)
        )
        decay, exponent = config.efficiency_decay, config.compliance_exponent
        allowed = allowed * self.scales.constraint.slack
        return sampling_probability(frontier_distance(*point), allowed, totals.cost, totals.length, decay, exponent)

    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        view, campaigns = self.view(episodes.campaigns, episodes.observed()), episodes.campaigns
        value = episodes.expected if self.expected else episodes.conversions
        outcome = np.stack([value * campaigns.cap[:, None], episodes.cost], axis=-1) / campaigns.budget[:, None, None]
        outcome = view.spent.new_tensor(outcome)  # [E, T, 2]
        logged = self._bounded(view.spent.new_tensor(episodes.action / campaigns.cap[:, None]).log())
        return {
            **{f"view.{name}": values for name, values in view._asdict().items()},
            **tokens.step_tokens(view, outcome.sum(dim=1, keepdim=True), self.expected, self.scales),
            **self.predictor.examples(episodes, view, outcome),
            "action": tokens.action_token(logged, self.scales),
            "logged": logged,
        }

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Eq. 23: L = L_NLL + α · L_regret + β · L_pred - η · H(π)."""
        config = self.config
        mean, log_sigma = self.policy(self.backbone(self._policy_inputs(batch.examples)))
        nll = batch.mean(objective.negative_log_likelihood(batch.examples["logged"], mean, log_sigma))
        entropy = batch.mean(objective.entropy(log_sigma))
        error = regret = torch.zeros_like(nll)
        if config.cro:
            error, instead = self.predictor(self.backbone, batch)
            if config.regret_weight and batch.progress >= config.regret_after / config.steps:
                regret = self._regret(batch, mean, log_sigma, instead)
        loss = nll + config.regret_weight * regret + config.predictor_weight * error - config.entropy_weight * entropy
        return {"imitation": nll, "regret": regret, "prediction": error, "entropy": entropy, "loss": loss}

    def _regret(self, batch: Batch, mean: Tensor, log_sigma: Tensor, instead: Callable) -> Tensor:
        config, length = self.config, self.scales.steps
        view = logged = View(*(batch.examples[f"view.{name}"] for name in View._fields))
        if config.predictor == "held":
            # Improve the policy where it will be used: asked for (B / ρ_tgt, B), not for the logged totals.
            view = view._replace(budget=view.budget * config.budget_range ** (2 * batch.uniform(1) - 1))
            mean, log_sigma = self.policy(self.backbone(self.asking(view, config.target_scales[0])))
        steps = batch.tensor(batch.random.permutation(length)[: math.ceil(config.regret_steps * length)])  # [S]
        mean = mean[:, steps]
        with torch.no_grad():
            # Wide samples would reach actions where the predictor is wrong, and the policy would follow.
            sigma = log_sigma[:, steps, None].exp().clamp(max=config.widest_sample)
            played = self._bounded(mean)[..., None]  # so a mean beyond the bounds still finds a way back
            sampled = played + sigma * batch.normal(len(steps), config.counterfactuals)
            actions = self._bounded(torch.cat([played, sampled], dim=-1))  # [B, S, 1 + K]
            forecast = instead(steps, actions) * (logged.budget / view.budget)[:, :1, None, None]
            history = tokens.so_far(view, expected=False)[:, steps, None]  # the Score counts real conversions
            utility = objective.utility(history, forecast, config.penalty_exponent, self.scales.constraint.slack)
        gain = utility[..., 1:] - utility[..., :1]
        return batch.mean(objective.regret(mean, actions[..., 1:], gain, config.temperature), steps)

    def asking(self, view: View, target_scale: float) -> Inputs:
        """The policy's tokens when it bids: R_1 = k · B / ρ_tgt and C_1 = B."""
        target = torch.stack([view.spent.new_full((), target_scale), view.spent.new_ones(())])
        return self._policy_inputs(tokens.step_tokens(view, target, self.expected, self.scales))

    def act(self, view: View, t: Tensor, cache: Cache, setting: Setting) -> Tensor:
        mean, _ = self.policy(self.backbone.step(self.asking(view, setting["target_scale"]), t, cache))
        return view.cap * mean.clamp(*self.action_range).exp()

    def _policy_inputs(self, inputs: Inputs) -> Inputs:
        return {name: inputs[name] for name in self.policy_tokens}

    def _bounded(self, action: Tensor) -> Tensor:
        """Within the logged actions, where the predictor has evidence."""
        return action.clamp(self.scales.action.low, self.scales.action.high)
