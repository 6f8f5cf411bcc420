"""Days to practise on: the training campaigns' curves, under other budgets, caps and prices, and spliced."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from probid_ray.bidders.base import Bidder
from probid_ray.bidders.nn.method import PracticeConfig, Rehearsal
from probid_ray.data.dataset import Dataset
from probid_ray.data.episodes import Episodes, before
from probid_ray.market.curves import CurveReplay
from probid_ray.simulation.rollout import Plays, replay

_WINDOWS = 6  # a day is spliced in this many parts
_NEIGHBOURS = 128  # a part comes from one of the campaigns that are nearest in daily volume
_NUDGE = 0.06  # in log λ, for the curves' slopes


@dataclass(frozen=True)
class Remix:
    """A `Replay` in which episode b plays step t of the campaign `donor[b, t]`, at its own price level."""

    source: CurveReplay
    donor: np.ndarray  # [B, T]
    price: np.ndarray  # [B]  scales what it takes to win, and what is paid
    markup: np.ndarray  # [B]  scales only what is paid, as a higher slot's price does
    shown: np.ndarray  # [B]  the share of the wins that are exposed

    @cached_property
    def traffic(self) -> np.ndarray:
        traffic = self.source.traffic[self.donor, np.arange(self.donor.shape[1])]
        traffic[..., 2] *= self.price[:, None]
        return traffic

    def step(
        self, t: int, campaign: np.ndarray, seed: np.ndarray, multiplier: np.ndarray, remaining: np.ndarray
    ) -> np.ndarray:
        paid = self.price * self.markup
        outcome = self.source.step(t, self.donor[:, t], seed, multiplier / self.price, remaining / paid, self.shown)
        outcome[:, 1] *= paid
        return outcome


class Practice:
    def __init__(self, dataset: Dataset, config: PracticeConfig, chosen: np.ndarray | None = None) -> None:
        chosen = dataset.select("train")[-config.practice_campaigns :] if chosen is None else chosen
        self._config, self._stop_level, self._campaigns = config, dataset.rules.stop_level, dataset.campaigns[chosen]
        self._market = CurveReplay(dataset.curves(chosen), dataset.rules.centre)
        volume = np.log1p(self._market.traffic[..., 0].sum(axis=1)).round(1)
        self._by_volume = np.lexsort((self._market.curves.key, volume))

    def __call__(self, bidder: Bidder, random: np.random.Generator, count: int, mine: np.ndarray) -> Rehearsal:
        market, plays = self.draw(random, count, mine)
        episodes = Episodes.from_steps(plays.campaigns, replay(bidder, market, plays, self._stop_level).steps)
        return Rehearsal(episodes, slopes(market, plays, episodes))

    def draw(self, random: np.random.Generator, count: int, mine: np.ndarray) -> tuple[Remix, Plays]:
        """Draws `count` days, as every worker does, and gives those numbered in `mine`."""
        config, pool, length = self._config, len(self._campaigns), self._market.traffic.shape[1]
        rank = random.integers(pool, size=(count, 1))
        near = (rank - _NEIGHBOURS // 2).clip(0, max(pool - _NEIGHBOURS, 0))
        near = near + random.integers(min(_NEIGHBOURS, pool), size=(count, _WINDOWS))
        spliced = np.where(random.random((count, 1)) < config.spliced_share, near, rank)
        donor = self._by_volume[spliced[mine]][:, np.arange(length) * _WINDOWS // length]
        spreads = np.array([config.practice_budgets, config.practice_caps, config.practice_prices])
        budget, cap, price = (spreads ** random.uniform(-1, 1, (count, 3)))[mine].T
        is_live = (random.random(count) < config.live_share)[:, None]
        markup, shown = np.where(is_live, random.uniform((1.0, 0.65), (1.25, 0.9), (count, 2)), 1.0)[mine].T

        campaigns = self._campaigns[self._by_volume[rank[mine, 0]]]
        campaigns = replace(campaigns, budget=campaigns.budget * budget, cap=campaigns.cap * cap)
        plays = Plays(campaigns, np.arange(len(mine)), budget, random.integers(1 << 31, size=count)[mine])
        return Remix(self._market, donor, price, markup, shown), plays


def slopes(market: Remix, plays: Plays, episodes: Episodes) -> np.ndarray:
    """[B, T, 2, 2] how each step's (cost, value) changes with (log λ, the money spent before it)."""
    plenty, length = np.full(len(plays), np.inf), episodes.action.shape[1]

    def unlimited(factor: float) -> np.ndarray:  # [2, B, T]  cost and value, had money been no object
        steps = [
            market.step(t, plays.campaign, plays.seed, factor * episodes.action[:, t], plenty) for t in range(length)
        ]
        return np.stack(steps, axis=-1)[:, [1, 3]].swapaxes(0, 1)

    higher, lower = unlimited(np.exp(_NUDGE)), unlimited(np.exp(-_NUDGE))
    (cost, value), (cost_slope, value_slope) = (higher + lower) / 2, (higher - lower) / (2 * _NUDGE)
    # The step that ends the budget pays what is left, and keeps that share of its value.
    left = episodes.campaigns.budget[:, None] - before(episodes.cost)
    ends = (episodes.cost > 0) & (episodes.cost >= left * (1 - 1e-9))
    cost = np.where(ends, cost, 1.0)
    by_action = [
        cost_slope * ~ends,
        np.where(ends, left * (value_slope - value / cost * cost_slope) / cost, value_slope),
    ]
    return np.array([by_action, [-1.0 * ends, -value / cost * ends]]).transpose(2, 3, 0, 1)
