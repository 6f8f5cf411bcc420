"""A step's reward. It is in units of budget / cap, the conversions that the budget buys at the cap."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from probid_ray.market.score import score
from probid_ray.simulation.simulator import Seen


@dataclass(frozen=True)
class Reward:
    """`score` is the step's change in the Score. `penalised` is BERT-BidRL's Eq. 4.

    With `expected`, the step's conversions count at their expectation. That keeps the mean of a day's change
    in the Score, and takes out most of its noise.
    """

    kind: Literal["score", "penalised"] = "score"
    expected: bool = True
    conversion_weight: float = 1.0  # α, Eq. 4
    overshoot_weight: float = 1.0  # β, Eq. 4

    def __call__(self, before: Seen, after: Seen, slack: float = 1.0) -> np.ndarray:
        limit = slack * after.cap.astype(float)
        value = after.last_expected if self.expected else after.last_conversions
        if self.kind == "score":
            gained = score(after.conversions, after.spent, limit)
            reward = gained - score(before.conversions, before.spent, limit) - (after.last_conversions - value)
        else:
            # Eq. 4 divides by 0 on a step without conversions. Like AR, such a step is charged as if it had one.
            overshoot = after.last_cost / np.where(value > 0, value, 1) / limit - 1
            reward = self.conversion_weight * value - self.overshoot_weight * overshoot.clip(min=0)
        return reward * after.cap / after.budget
