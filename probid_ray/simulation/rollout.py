"""Replay, the papers' protocol: each campaign plays its logged period alone."""

import random
from dataclasses import dataclass
from typing import Protocol, Self

import numpy as np

from probid_ray.bidders.base import Bidder
from probid_ray.bidders.strategy import Seat, Strategy
from probid_ray.errors import DivergedError
from probid_ray.market.campaigns import Campaigns, Ledger, Observation, Rows
from probid_ray.market.draws import key_of
from probid_ray.market.impressions import Impressions, replay_step
from probid_ray.market.replay import Replay


@dataclass(frozen=True)
class Plays(Rows):
    """B episodes over C campaigns."""

    campaigns: Campaigns  # [B]  with the budget to play
    campaign: np.ndarray  # [B]  which of the C
    ratio: np.ndarray  # [B]  of the logged budget
    seed: np.ndarray  # [B]

    @classmethod
    def of(cls, campaigns: Campaigns, campaign: np.ndarray, ratio: np.ndarray, seed: np.ndarray) -> Self:
        return cls(campaigns[campaign].with_budget_ratio(ratio), campaign, ratio, seed)

    @classmethod
    def grid(cls, campaigns: Campaigns, ratios: tuple[float, ...], seeds: int) -> Self:
        """Every campaign at every budget and seed."""
        campaign, ratio, seed = np.indices((len(campaigns), len(ratios), seeds)).reshape(3, -1)
        return cls.of(campaigns, campaign, np.array(ratios, float)[ratio], seed)


def multipliers(bidder: Bidder, seen: Observation) -> np.ndarray:
    chosen = bidder.bid(seen)
    if not np.isfinite(chosen).all():
        raise DivergedError(f"{type(bidder).__name__} gave a multiplier that is not finite at step {seen.step[0]}.")
    return chosen.clip(min=0)


class Day(Protocol):
    """Campaigns in a market. Each step is opened, and then closed with one multiplier for each."""

    campaigns: Campaigns

    @property
    def ledger(self) -> Ledger: ...

    def open(self, t: int) -> Observation: ...

    def close(self, t: int, multiplier: np.ndarray) -> None: ...


class ReplayDay:
    def __init__(self, market: Replay, plays: Plays, stop_level: float) -> None:
        self._market, self._plays, self.campaigns = market, plays, plays.campaigns
        self.ledger = Ledger.empty(plays.campaigns.budget, market.traffic.shape[1], stop_level)

    def open(self, t: int) -> Observation:
        volume, self._p, self._price = self._market.traffic[self._plays.campaign, t].T
        return self.ledger.open(t, volume, self._p)

    def close(self, t: int, multiplier: np.ndarray) -> None:
        ledger, plays, active = self.ledger, self._plays, self.ledger.active
        outcome = self._market.step(t, plays.campaign, plays.seed, multiplier, ledger.remaining * active)
        ledger.close(t, self._price, multiplier * self._p * active, outcome)


def play(bidder: Bidder, day: Day) -> Ledger:
    bidder.start(day.campaigns)
    for t in range(day.ledger.steps.shape[1]):
        day.close(t, multipliers(bidder, day.open(t)))
    return day.ledger


def replay(bidder: Bidder, market: Replay, plays: Plays, stop_level: float) -> Ledger:
    return play(bidder, ReplayDay(market, plays, stop_level))


def seed_strategy(*identity: object) -> None:
    """Users' strategies draw from the global generators."""
    seed = int(key_of(*identity)) % 2**32
    random.seed(seed)
    np.random.seed(seed)


def replay_strategy(strategy: Strategy, markets: list[Impressions], plays: Plays, stop_level: float) -> Ledger:
    """The plain path: one episode at a time, and one bid for each impression."""
    agent, length = strategy.create(), len(markets[0].volume)
    lucks = [market.luck(plays.seed.max() + 1) for market in markets]
    ledgers = []
    for b in range(len(plays)):
        market, luck = markets[plays.campaign[b]], lucks[plays.campaign[b]]
        seed_strategy(market.key, plays.seed[b])
        seat = Seat(strategy, agent, plays.campaigns, b)
        ledgers.append(ledger := Ledger.empty(plays.campaigns.budget[b : b + 1], length, stop_level))
        for t in range(length):
            volume, p_mean, price_mean = market.traffic[t]
            ledger.open(t, volume, p_mean)
            p, sigma, price = (values[market.at(t)] for values in (market.p, market.sigma, market.price))
            bid_mean, outcome = 0.0, np.zeros(4)
            if ledger.active[0] and volume:
                bids = seat.bids(t, p, sigma, ledger.remaining[0])
                won, converted, outcome = replay_step(market, luck, plays.seed[b], t, bids, ledger.remaining[0])
                result = {
                    "xi": won,
                    "adSlot": won,
                    "cost": won * price,
                    "isExposed": won,
                    "conversionAction": converted,
                }
                seat.record(p, sigma, bids, result, price)
                bid_mean = bids.mean()
            ledger.close(t, price_mean, np.array([bid_mean]), outcome[None])

    return Ledger.concatenate(ledgers)
