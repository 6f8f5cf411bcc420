"""RLlib's PPO learner, with the agent's other loss terms and the common loop's optimiser."""

import time
from typing import Any

import torch
from ray.rllib.algorithms.ppo.torch.ppo_torch_learner import PPOTorchLearner
from ray.rllib.core import DEFAULT_MODULE_ID
from ray.rllib.core.columns import Columns
from torch import Tensor
from torch.nn.utils import clip_grad_norm_

from probid_ray.bidders.bert_bidrl.agent import Agent
from probid_ray.bidders.bert_bidrl.objective import masked_mean
from probid_ray.jobs.rl.module import BY_LUCK, VALUES

LOGGED = "logged"  # [E, T] the steps that come from the logs. LOSS_MASK marks the played ones
TERMS = "terms"


class AgentLearner(PPOTorchLearner):
    """`timesteps` also brings each parameter group's learning rate, and the rollouts' CPA over the cap."""

    @property
    def agent(self) -> Agent:
        return self.module[DEFAULT_MODULE_ID].unwrapped().agent

    def configure_optimizers_for_module(self, module_id: str, config: Any = None) -> None:
        groups = [{"params": group.parameters} for group in self.agent.groups()]
        decay = self.agent.config.weight_decay
        self.optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.98), weight_decay=decay, fused=True)
        self.register_optimizer(module_id=module_id, optimizer=self.optimizer, params=list(self.agent.parameters()))

    def before_gradient_based_update(self, *, timesteps: dict[str, Any]) -> None:
        super().before_gradient_based_update(timesteps=timesteps)
        for group, rate in zip(self.optimizer.param_groups, timesteps["rates"], strict=True):
            group["lr"] = rate
        self.agent.adapt(timesteps["ratio"])

    def compute_loss_for_module(self, *, module_id: str, config: Any, batch: Any, fwd_out: Any) -> Tensor:
        rl = super().compute_loss_for_module(module_id=module_id, config=config, batch=batch, fwd_out=fwd_out)
        played = batch[Columns.LOSS_MASK]
        terms = self.agent.total(rl, fwd_out[Columns.EMBEDDINGS], batch, played, batch[LOGGED])
        # The critic shares no weight with the policy, so its losses stay outside of Eq. 22.
        critic = masked_mean((fwd_out[VALUES] - batch[Columns.VALUE_TARGETS]).square(), played)
        luck = masked_mean((fwd_out[BY_LUCK] * batch["luck"] - batch["surprise"]).square(), played)
        moved = fwd_out[Columns.ACTION_DIST_INPUTS][..., 0] - batch[Columns.ACTION_DIST_INPUTS][..., 0]
        kl = masked_mean((moved / batch[Columns.ACTION_DIST_INPUTS][..., 1].exp()).square() / 2, played)
        self._terms.append({name: x.detach() for name, x in (terms | {"critic": critic, "kl": kl}).items()})
        return terms["loss"] + critic + luck

    def postprocess_gradients(self, gradients_dict: dict[Any, Tensor]) -> dict[Any, Tensor]:
        for group in self.optimizer.param_groups:
            clip_grad_norm_(group["params"], self.agent.config.gradient_norm, foreach=True)
        return gradients_dict

    def apply_gradients(self, gradients_dict: dict[Any, Tensor]) -> None:
        """RLlib's own would turn a NaN into 0, and so hide a divergence."""
        self.optimizer.step()

    def _update(self, batch: dict[str, Any]) -> Any:
        started, result = time.perf_counter(), super()._update(batch)
        self._seconds += time.perf_counter() - started
        return result

    def update(self, *arguments: Any, **options: Any) -> dict[str, Any]:
        """RLlib's results, with the mean of each term over the minibatches."""
        self._terms: list[dict[str, Tensor]] = []
        self._seconds = 0.0
        results = super().update(*arguments, **options)
        means = {name: torch.stack([terms[name] for terms in self._terms]).mean().item() for name in self._terms[0]}
        return results | {TERMS: means | {"network_seconds": self._seconds}}
