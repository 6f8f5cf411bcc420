"""BERT-BidRL's network and its total loss."""

import torch
from torch import Tensor, nn

from probid_ray.bidders.bert_bidrl import features, objective, pretrained
from probid_ray.bidders.bert_bidrl.agent import Agent, Days
from probid_ray.bidders.bert_bidrl.config import PRESETS, BertBidRlConfig
from probid_ray.bidders.bert_bidrl.encoder import Encoder
from probid_ray.bidders.bert_bidrl.objective import masked_mean
from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Batch
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.pro_bid.objective import poisson_deviance

TERMS = ("rl", "supervised", "constraint", "sparsity")
_EMBEDDING_SIZE = 0.1  # brings Embed(x) to the size of the word embeddings that it stands in for


class BertBidRl(Agent):
    config_type = BertBidRlConfig
    presets = PRESETS
    config: BertBidRlConfig
    constraint_scale: Tensor

    def __init__(self, config: BertBidRlConfig, scales: Scales) -> None:
        shape = config.shape or pretrained.shape_of(config.encoder, config.layers)
        super().__init__(config.model_copy(update={"shape": shape}), scales, shape.width)
        self.embed, self.encoder = nn.Linear(features.SIZE, shape.width), Encoder(shape, scales.steps)
        self.response = nn.Sequential(nn.Linear(shape.width, 32), nn.SiLU(), nn.Linear(32, 3))
        self.uncertainty = nn.Parameter(torch.zeros(len(TERMS)))  # gives log σ_i, Eq. 21
        self.register_buffer("constraint_scale", torch.ones(()))  # λ / γ, Eq. 19

    def load_pretrained(self) -> None:
        if self.config.pretrained:
            pretrained.load_into(self.encoder, self.config.encoder)

    def encode(self, x: Tensor) -> Tensor:
        return self.encoder(_EMBEDDING_SIZE * self.embed(x))

    def encode_step(self, x: Tensor, t: Tensor, cache: Cache) -> Tensor:
        return self.encoder.step(_EMBEDDING_SIZE * self.embed(x), t, cache)

    def watchers(self) -> nn.Module:
        return nn.ModuleList([self.critic, self.response])

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Eq. 16 on the logs, while the forecast head learns beside it."""
        days, hidden = batch.examples, self.encode(batch.examples["features"])
        error = batch.mean((self.decode(hidden) - days["action"]).square())
        forecast = batch.mean(self._forecast_error(self.response(hidden.detach()), days))
        return {"imitation": error, "forecast": forecast, "loss": error + forecast}

    def adapt(self, ratio: float) -> None:
        self.constraint_scale.copy_(objective.constraint_scale(torch.tensor(ratio)))

    def total(self, rl: Tensor, hidden: Tensor, days: Days, played: Tensor, logged: Tensor) -> dict[str, Tensor]:
        """Eq. 22. The factors λ and η stand outside of it, where σ cannot learn to cancel them."""
        config, mean, response = self.config, self.decode(hidden), self.response(hidden.detach())
        # With the head held fixed, the two penalties can only move the bid.
        forecast = objective.log_forecast(response.detach(), mean, self.scales.action.mean).exp()
        forecast = forecast * days["size"][..., None] / self.scales.steps
        terms = {
            "rl": rl,
            "supervised": masked_mean((mean - days["action"]).square(), logged),
            "constraint": masked_mean(objective.constraint_penalty(days["so_far"], forecast), played),
            "sparsity": masked_mean(objective.sparsity_penalty(forecast[..., 0]), played),
        }
        weighted = objective.uncertainty_weighted(torch.stack([terms[name] for name in TERMS]), self.uncertainty)
        capped = config.constraint and self.scales.constraint.has_cap
        penalty = capped * config.constraint_weight * self.constraint_scale  # λ
        factors = (1, config.supervised_weight, penalty, config.sparsity_weight)
        error = masked_mean(self._forecast_error(response, days), played)
        loss = sum(factor * term for factor, term in zip(factors, weighted, strict=True)) + error
        sigmas = {f"sigma_{name}": x.tanh().exp() for name, x in zip(TERMS, self.uncertainty, strict=True)}
        return terms | sigmas | {"forecast": error, "lambda": penalty, "loss": loss}

    def _forecast_error(self, response: Tensor, days: Days) -> Tensor:
        """The head counts in even shares of the budget."""
        outcome = days["outcome"] * self.scales.steps / days["size"][..., None]
        return poisson_deviance(objective.log_forecast(response, days["action"], self.scales.action.mean), outcome)
