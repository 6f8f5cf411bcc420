"""The live auction: every advertiser of a period bids, and each one's bids move the others' prices."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np

from probid_ray.bidders.base import Bidder
from probid_ray.bidders.strategy import Seat, Strategy
from probid_ray.data.dataset import Dataset
from probid_ray.data.labels import luck_name
from probid_ray.data.manifest import ReplayRules
from probid_ray.market.auction import Sales, run_auction
from probid_ray.market.auctionnet import SIGMA_OVER_P
from probid_ray.market.campaigns import Campaigns, Ledger, Observation
from probid_ray.market.draws import key_of
from probid_ray.market.traffic import Traffic
from probid_ray.simulation.rollout import Day, Plays, multipliers, play, seed_strategy


class Round(NamedTuple):
    """One step of one world, before its auctions are run."""

    world: int
    t: int
    remaining: np.ndarray  # [A]
    active: np.ndarray  # [A]
    p: np.ndarray  # [A, N]
    bids: np.ndarray  # [A, N]


Sell = Callable[[], Sales]
Host = Callable[[Round, Sell], Sales]  # may change the bids before it sells, and look at the sales after


@dataclass(frozen=True)
class LiveMarket:
    """One period. It can be played in W worlds at once, which share its traffic."""

    campaigns: Campaigns  # [A]
    traffic: Traffic
    rules: ReplayRules
    opponents: Bidder
    key: np.uint64

    @classmethod
    def of(cls, dataset: Dataset, period: str, opponents: Bidder) -> tuple[np.ndarray, Self]:
        """The positions of a stored period's campaigns, and its market."""
        everyone, traffic = dataset.traffic(period)
        return everyone, cls(dataset.campaigns[everyone], traffic, dataset.rules, opponents, key_of(luck_name(period)))

    def run(self, host: Host) -> Ledger:
        """The period as its own advertisers play it."""
        return play(self.opponents, _Worlds(self, self.campaigns, ["logged"], host))

    def seat(self, guest: Bidder | Strategy, plays: Plays) -> Ledger:
        """Each play is a world, in which the guest takes over the advertiser `plays.campaign`."""
        if isinstance(guest, Strategy):
            worlds, seats = self._worlds(plays, _hosting(guest, plays, self.key))
            return play(self.opponents, worlds)[seats]
        return play(guest, self.day(plays))

    def day(self, plays: Plays) -> Day:
        """The same, for a guest who steps it."""
        return _Table(copy(self.opponents), *self._worlds(plays, lambda _, sell: sell()))

    def _worlds(self, plays: Plays, host: Host) -> tuple["_Worlds", np.ndarray]:
        size = len(self.campaigns)
        everyone = self.campaigns[np.tile(np.arange(size), len(plays))]
        seats = np.arange(len(plays)) * size + plays.campaign
        everyone.budget[seats] = plays.campaigns.budget
        return _Worlds(self, everyone, plays.seed, host), seats


class _Worlds:
    """The `Day` of all A advertisers in each of W worlds."""

    def __init__(self, market: LiveMarket, everyone: Campaigns, lucks: Sequence | np.ndarray, host: Host) -> None:
        self._market, self.campaigns, self._lucks, self._host = market, everyone, lucks, host
        self.ledger = Ledger.empty(everyone.budget, len(market.traffic.volume), market.rules.stop_level)

    def open(self, t: int) -> Observation:
        volume, self._p = self._market.traffic.volume[t], self._market.traffic.p_at(t)
        return self.ledger.open(t, volume, np.tile(self._p.sum(axis=1) / max(volume, 1), len(self._lucks)))

    def close(self, t: int, multiplier: np.ndarray) -> None:
        market, ledger, p = self._market, self.ledger, self._p
        shape, count = (len(self._lucks), len(p)), max(market.traffic.volume[t], 1)  # [W, A]
        active, remaining = ledger.active.reshape(shape), ledger.remaining.reshape(shape)
        multiplier = (multiplier.reshape(shape) * active).astype(np.float32)
        price, bid, outcome, bids = np.zeros(shape), np.zeros(shape), np.zeros((*shape, 4)), np.empty_like(p)
        for w, luck in enumerate(self._lucks):
            np.multiply(multiplier[w, :, None], p, out=bids)
            sell = partial(run_auction, bids, p, remaining[w], market.rules.reserve, key_of(market.key, luck, t))
            sales = self._host(Round(w, t, remaining[w], active[w], p, bids), sell)
            price[w], bid[w], outcome[w] = sales.price[-1].sum() / count, bids.sum(axis=1) / count, sales.outcome
        ledger.close(t, price.ravel(), bid.ravel(), outcome.reshape(-1, 4))


class _Table:
    """The `Day` of a guest in some of the seats. The opponents play the others."""

    def __init__(self, opponents: Bidder, worlds: _Worlds, seats: np.ndarray) -> None:
        self._opponents, self._worlds, self._seats = opponents, worlds, seats
        self.campaigns = worlds.campaigns[seats]
        opponents.start(worlds.campaigns)

    @property
    def ledger(self) -> Ledger:
        return self._worlds.ledger[self._seats]

    def open(self, t: int) -> Observation:
        self._seen = self._worlds.open(t)
        return self._seen[self._seats]

    def close(self, t: int, multiplier: np.ndarray) -> None:
        everyone = multipliers(self._opponents, self._seen)
        everyone[self._seats] = multiplier
        self._worlds.close(t, everyone)


def _hosting(strategy: Strategy, plays: Plays, key: np.uint64) -> Host:
    seats = [Seat(strategy, strategy.create(), plays.campaigns, w) for w in range(len(plays))]

    def host(now: Round, sell: Sell) -> Sales:
        seat, a = seats[now.world], plays.campaign[now.world]
        if not (now.active[a] and now.p.size):
            return sell()
        p, sigma = now.p[a], SIGMA_OVER_P * now.p[a]
        seed_strategy(key, a, plays.seed[now.world], now.t)
        now.bids[a] = seat.bids(now.t, p, sigma, now.remaining[a])
        sales = sell()
        seat.record(p, sigma, now.bids[a], sales.of(a), sales.price[-1])
        return sales

    return host
