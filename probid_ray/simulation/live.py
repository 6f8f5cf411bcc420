"""The live auction: every advertiser of a period bids, and each one's bids move the others' prices."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from probid_ray.bidders.base import Bidder
from probid_ray.bidders.strategy import Seat, Strategy
from probid_ray.data.manifest import ReplayRules
from probid_ray.market.auction import Sales, run_auction
from probid_ray.market.auctionnet import SIGMA_OVER_P
from probid_ray.market.campaigns import Campaigns, Ledger, Observation
from probid_ray.market.draws import key_of
from probid_ray.market.traffic import Traffic
from probid_ray.simulation.rollout import Plays, multipliers, seed_strategy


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

    def run(self, host: Host) -> Ledger:
        """The period as its own advertisers play it."""
        return self._play(self.campaigns, self.opponents, ["logged"], host)

    def seat(self, guest: Bidder | Strategy, plays: Plays) -> Ledger:
        """Each play is a world, in which the guest takes over the advertiser `plays.campaign`."""
        size = len(self.campaigns)
        everyone = self.campaigns[np.tile(np.arange(size), len(plays))]
        seats = np.arange(len(plays)) * size + plays.campaign
        everyone.budget[seats] = plays.campaigns.budget
        if isinstance(guest, Strategy):
            return self._play(everyone, self.opponents, plays.seed, _hosting(guest, plays, self.key))[seats]
        return self._play(everyone, _Table(self.opponents, guest, seats), plays.seed, lambda _, sell: sell())[seats]

    def _play(self, everyone: Campaigns, bidder: Bidder, lucks: Sequence | np.ndarray, host: Host) -> Ledger:
        shape = (len(lucks), len(self.campaigns))  # [W, A]
        ledger = Ledger.empty(everyone.budget, len(self.traffic.volume), self.rules.stop_level)
        bidder.start(everyone)
        for t, volume in enumerate(self.traffic.volume):
            p, count = self.traffic.p_at(t), max(volume, 1)
            seen = ledger.open(t, volume, np.tile(p.sum(axis=1) / count, len(lucks)))
            active, remaining = ledger.active.reshape(shape), ledger.remaining.reshape(shape)
            multiplier = (multipliers(bidder, seen).reshape(shape) * active).astype(np.float32)
            price, bid, outcome, bids = (
                np.zeros(shape),
                np.zeros(shape),
                np.zeros((*shape, 4)),
                np.empty_like(p),
            )
            for w, luck in enumerate(lucks):
                np.multiply(multiplier[w, :, None], p, out=bids)
                sell = partial(run_auction, bids, p, remaining[w], self.rules.reserve, key_of(self.key, luck, t))
                sales = host(Round(w, t, remaining[w], active[w], p, bids), sell)
                price[w], bid[w], outcome[w] = (
                    sales.price[-1].sum() / count,
                    bids.sum(axis=1) / count,
                    sales.outcome,
                )
            ledger.close(t, price.ravel(), bid.ravel(), outcome.reshape(-1, 4))
        return ledger


@dataclass
class _Table:
    """The opponents, with a guest in some of their seats."""

    opponents: Bidder
    guest: Bidder
    seats: np.ndarray

    def start(self, campaigns: Campaigns) -> None:
        self.opponents.start(campaigns)
        self.guest.start(campaigns[self.seats])

    def bid(self, seen: Observation) -> np.ndarray:
        multiplier = self.opponents.bid(seen).copy()
        multiplier[self.seats] = self.guest.bid(seen[self.seats])
        return multiplier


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
