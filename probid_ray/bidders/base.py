"""The bidder interface."""

from typing import Protocol

import numpy as np

from probid_ray.market.campaigns import Campaigns, Observation


class Bidder(Protocol):
    """Plays a batch of campaigns in step. Its bid on an impression is its multiplier λ times p."""

    def start(self, campaigns: Campaigns) -> None:
        """Begin a new period, and forget the last."""

    def bid(self, seen: Observation) -> np.ndarray:
        """[B] one multiplier for each campaign. It is called once for each step, in order."""
