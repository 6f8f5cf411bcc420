"""The simulated market's own advertisers: a mix of imperfect pacers, planners and wanderers."""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from probid_ray.bidders.base import Bidder
from probid_ray.bidders.outlook import Outlook
from probid_ray.bidders.pid import Gains, PidPacer
from probid_ray.bidders.planners import Lp, OnlineLp
from probid_ray.bidders.rules import Constant, PacingRule
from probid_ray.data.dataset import campaign_keys
from probid_ray.market import auctionnet
from probid_ray.market.campaigns import Campaigns, Observation
from probid_ray.market.curves import Curves, curves_of
from probid_ray.market.draws import key_of, normals, uniforms
from probid_ray.market.impressions import Impressions

# The share of advertisers who use the pacing rule, a PID pacer, online-lp, lp and a wandering constant.
MIXES = {
    "mixed": (0.45, 0.10, 0.15, 0.10, 0.20),
    "pacers": (0.70, 0.25, 0.00, 0.00, 0.05),
    "planners": (0.10, 0.00, 0.45, 0.40, 0.05),
}
_CEILING = 6.0  # times the cap: about the largest multiplier in the published sparse set
_MEMORY = 0.8  # how much of a step's noise carries over to the next


@dataclass
class Opponents:
    """Each campaign's policy, its mistaken idea of its cap and its noise follow from the seed and its labels."""

    outlook: Outlook
    mix: str
    seed: int

    def start(self, campaigns: Campaigns) -> None:
        length = self.outlook.ahead.shape[1]
        distinct, same = np.unique(campaign_keys(campaigns), return_inverse=True)
        keys = [key_of(self.seed, key, "opponent") for key in distinct]
        kind, first, boldness, jitter, pace = np.stack([uniforms(key, 5) for key in keys])[same].T
        shocks = np.stack([normals(key_of(key), length) for key in keys])[same]  # [B, T]

        self._kind = np.cumsum(MIXES[self.mix])[:-1].searchsorted(kind)
        self._noise = shocks * (0.03 + np.array([0.05, 0.1, 0.15, 0.15, 0.25])[self._kind] * jitter)[:, None]
        for t in range(1, length):
            self._noise[:, t] = _MEMORY * self._noise[:, t - 1] + np.sqrt(1 - _MEMORY**2) * self._noise[:, t]

        self._ceiling = _CEILING * campaigns.cap
        believed = replace(campaigns, cap=campaigns.cap * (0.9 + 0.6 * boldness))
        self._policies: list[Bidder] = [
            PacingRule(length, first=self.outlook.centre * (0.03 + 0.42 * first**2)),
            PidPacer(self.outlook, Gains(2 + 6 * pace, 0.5 * first), Gains(1.0, 0.2)),
            OnlineLp(self.outlook),
            Lp(self.outlook),
            Constant(1.0),
        ]
        for policy in self._policies:
            policy.start(believed)

    def bid(self, seen: Observation) -> np.ndarray:
        planned = np.choose(self._kind, [policy.bid(seen) for policy in self._policies])
        return np.minimum(planned * np.exp(self._noise[:, seen.step[0]]), self._ceiling)


@cache
def hearsay(market: str, impressions: int) -> Outlook:
    """What simulated advertisers believe before any period is logged: usual traffic, at prices near 0.1."""
    count, key = 1 << 15, key_of("hearsay")
    level = (0.3 + 1.4 * uniforms(key_of(key, 0), count)) * (0.5 + uniforms(key_of(key, 1), count))
    p = auctionnet.MEAN_P[market] * level * (1 + 0.5 * normals(key_of(key, 2), count)).clip(min=0)
    price = auctionnet.TYPICAL_PRICE * np.exp(0.25 * normals(key_of(key, 3), count))
    sample = Impressions(key, np.array([count]), p.astype(np.float32), price.astype(np.float32), p)
    centre = auctionnet.TYPICAL_PRICE / auctionnet.MEAN_P[market]
    volume = impressions * auctionnet.TRAFFIC_SHARE
    won = curves_of(sample, centre) * volume[:, None, None] / count
    anyone = Campaigns(*np.zeros((5, 1)))
    return Outlook.fit([(anyone, Curves(np.array([key]), volume[None, :, None], won[None]))], centre)[0]
