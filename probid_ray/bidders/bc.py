"""Behaviour cloning: regression from the state to the logged action. It never sees a reward."""

from typing import Any, ClassVar

from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Batch, Setting
from probid_ray.bidders.nn.mlp import Widths, mlp
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.transitions import AS_PUBLISHED, STATE_SIZE, StepConfig, StepMethod, at, draw_steps
from probid_ray.bidders.nn.view import View


class BcConfig(StepConfig):
    steps: PositiveInt = 10_000
    learning_rate: PositiveFloat = 1.7e-3
    draws: PositiveInt = 8
    weight_decay: NonNegativeFloat = 1.0
    hidden: Widths = (128, 128)


class BehaviourCloning(StepMethod):
    config_type = BcConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {"steps": 3000, "validations": 4},
        "paper": AS_PUBLISHED | {"steps": 60_000, "batch_size": 100, "learning_rate": 1e-4},
    }

    def __init__(self, config: BcConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        self.policy = mlp(STATE_SIZE, config.hidden, 1)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """L = mean (π(s) - a)²."""
        steps, drawn = draw_steps(batch, self.config.draws)
        state, action = at(batch.examples["state"], steps), at(batch.examples["action"], steps)
        error = drawn.mean((self.policy(state)[..., 0] - action).square())
        return {"imitation": error, "loss": error}

    def act(self, view: View, t: Tensor, cache: Cache, setting: Setting) -> Tensor:
        return self.decode(self.policy(view.state)[..., 0])
