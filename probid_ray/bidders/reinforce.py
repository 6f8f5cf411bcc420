"""`reinforce`: REINFORCE with a value baseline (Williams, 1992), for the ReinforceBid of BERT-BidRL's paper.

It has `bert-bidrl`'s features, simulator and reward. One update on each batch of whole-day returns leaves nothing
for PPO to clip, so the same learner gives REINFORCE's gradient.
"""

from typing import Any, ClassVar, Literal

from pydantic import Field
from torch import Tensor

from probid_ray.bidders.bert_bidrl.agent import Agent, StepMlp
from probid_ray.bidders.bert_bidrl.config import AgentConfig
from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.scales import Scales


class ReinforceConfig(AgentConfig):
    steps: int = Field(800, ge=1)
    supervised_share: float = Field(0.25, ge=0, le=1)
    rollouts: int = Field(128, ge=1)
    width: int = Field(64, ge=1)
    policy_rate: float = Field(4e-3, gt=0)

    # What makes it REINFORCE
    epochs: Literal[1] = 1
    minibatches: Literal[1] = 1
    copies: Literal[1] = 1
    luck_baseline: Literal[False] = False
    gae_lambda: float = Field(1.0, ge=1, le=1)


class Reinforce(Agent):
    config_type = ReinforceConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {"quick": {"steps": 300, "supervised_share": 0.5, "validations": 4}}

    def __init__(self, config: ReinforceConfig, scales: Scales) -> None:
        super().__init__(config, scales, config.width)
        self.network = StepMlp(config.width, scales.steps)

    def encode(self, x: Tensor) -> Tensor:
        return self.network(x)

    def encode_step(self, x: Tensor, t: Tensor, cache: Cache) -> Tensor:
        return self.network(x, t)
