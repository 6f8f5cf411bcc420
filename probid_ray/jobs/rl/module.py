"""An `Agent` as an RLModule. A row of its training batches is a whole day, so each day is encoded once."""

from typing import Any

import torch
from ray.rllib.core.columns import Columns
from ray.rllib.core.distribution.torch.torch_distribution import TorchDiagGaussian
from ray.rllib.core.rl_module.apis import ValueFunctionAPI
from ray.rllib.core.rl_module.torch import TorchRLModule
from torch import Tensor

from probid_ray.bidders.bert_bidrl.agent import Agent
from probid_ray.bidders.registry import method_named

VALUES, BY_LUCK = "values", "by_luck"


class AgentModule(TorchRLModule, ValueFunctionAPI):
    """`model_config` holds the `method`'s name, its `config` and its `scales`. The policy's σ follows a schedule."""

    agent: Agent

    def setup(self) -> None:
        given = self.model_config
        agent = method_named(given["method"])(given["config"], given["scales"])
        assert isinstance(agent, Agent)
        self.agent, self.action_dist_cls = agent, TorchDiagGaussian

    def _forward(self, batch: dict[str, Any], **step: Any) -> dict[str, Tensor]:
        """One step's features, with its `t`, the day's `cache` and `log_sigma`."""
        mean = self.agent.decode(self.agent.encode_step(batch["features"], step["t"], step["cache"]))
        return {Columns.ACTION_DIST_INPUTS: torch.stack([mean, torch.full_like(mean, step["log_sigma"])], dim=-1)}

    def _forward_train(self, batch: dict[str, Any], **_: Any) -> dict[str, Tensor]:
        hidden, log_sigma = self.agent.encode(batch["features"]), batch[Columns.ACTION_DIST_INPUTS][..., 1]
        values, by_luck = self.agent.judge(batch)
        inputs = torch.stack([self.agent.decode(hidden), log_sigma], dim=-1)
        return {Columns.ACTION_DIST_INPUTS: inputs, Columns.EMBEDDINGS: hidden, VALUES: values, BY_LUCK: by_luck}

    def compute_values(self, batch: dict[str, Any], embeddings: Any = None) -> Tensor:
        return self.agent.judge(batch)[0]
