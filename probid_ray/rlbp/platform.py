"""The simulated platform: campaigns of several days, each paced by a PID loop against our dense market.

All that befalls a campaign follows from the seed and its number. So it does not matter which others run beside it,
and a day can be replayed under other gains with the same luck.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np
from pydantic import BaseModel, Field
from scipy.special import ndtri

from probid_ray.bidders.pid import Gains
from probid_ray.data.dataset import campaign_keys
from probid_ray.data.manifest import SimulatedMarket
from probid_ray.data.workers import Workers
from probid_ray.market import auctionnet
from probid_ray.market.campaigns import Rows
from probid_ray.market.curves import CurveReplay, Curves, curves_of
from probid_ray.market.draws import key_of, uniforms
from probid_ray.market.impressions import Impressions
from probid_ray.rlbp.controller import TUNED_GAINS, PacingLoop
from probid_ray.simulation.simulate import campaigns_of, rules_of, simulate_period

SHORTEST, LONGEST = 7, 28  # lifetimes, in days
LEAST_BUDGET, MOST_BUDGET = 100.0, 10_000.0  # for a day; a click costs about 8
BID_SPREAD = 0.2  # of the log of a campaign's own bid, around its advertiser's cap
# Monday to Sunday: the mean of ten regions in Avito's BAT benchmark (avito-tech/bat-autobidding-benchmark).
WEEK = np.array([1.07, 1.24, 1.03, 1.01, 0.96, 0.85, 0.84])
PLAN = (auctionnet.TRAFFIC_SHARE.cumsum() - auctionnet.TRAFFIC_SHARE) / auctionnet.TRAFFIC_SHARE.sum()  # [T]


class PlatformSpec(BaseModel, frozen=True):
    campaigns: int = Field(10_000, ge=1, le=10_000_000)
    days: int = Field(28, ge=1, le=3650)
    seed: int = Field(0, ge=0)
    gains: tuple[float, float, float] = (float(TUNED_GAINS.p), float(TUNED_GAINS.i), float(TUNED_GAINS.d))
    periods: int = Field(16, ge=1, le=256)  # of the market; each gives 48 days for campaigns to meet
    impressions: int = Field(100_000, ge=5000, le=5_000_000)

    @property
    def market(self) -> SimulatedMarket:
        return SimulatedMarket(market="dense", periods=self.periods, impressions=self.impressions, seed=self.seed)


def market_of(spec: PlatformSpec, workers: Workers) -> CurveReplay:
    periods = workers.map(partial(_curves_of_period, spec.market), range(spec.periods), "Simulating the market")
    return CurveReplay(Curves.concatenate(periods), rules_of(spec.market).centre)


def _curves_of_period(market: SimulatedMarket, period: int) -> Curves:
    traffic, price, _ = simulate_period(market, period)
    keys, centre = campaign_keys(campaigns_of(market, period)), rules_of(market).centre
    days = (Impressions(key, traffic.volume, traffic.p_of(a), price, sigma=price[:0]) for a, key in enumerate(keys))
    means, won = zip(*((day.traffic, curves_of(day, centre)) for day in days), strict=True)
    return Curves(keys, np.stack(means), np.stack(won))


@dataclass(frozen=True)
class Outcomes(Rows):
    """The days of B campaigns: [B], or [B, K] under K sets of gains."""

    spend: np.ndarray
    clicks: np.ndarray
    output: np.ndarray  # the loop's output, averaged over the plan

    @property
    def cpc(self) -> np.ndarray:
        """NaN on a day with no clicks."""
        return self.spend / np.where(self.clicks > 0, self.clicks, np.nan)


class Platform:
    """The campaigns with these numbers. Each is live on at least one of the days 0 to `spec.days` - 1.

    Call `close` for each of `calendar`'s days in turn. It begins before day 0, with campaigns then under way.
    """

    def __init__(self, spec: PlatformSpec, market: CurveReplay, numbers: range) -> None:
        self._market, self.number = market, np.array(numbers)
        draws = np.stack([uniforms(key_of(spec.seed, "campaign", n), 5 + 2 * LONGEST) for n in numbers])
        life, start, size, advertiser, boldness = draws[:, :5].T
        self._market_day = (draws[:, 5::2] * len(market.curves)).astype(int)  # [C, 28]  by age
        self._draw = draws[:, 6::2]  # [C, 28]

        self._life = SHORTEST + (life * (LONGEST - SHORTEST + 1)).astype(int)
        self._start = spec.days - 1 - (start * (spec.days + self._life - 1)).astype(int)
        self._daily = LEAST_BUDGET * (MOST_BUDGET / LEAST_BUDGET) ** size
        # A campaign is a larger or smaller copy of one of AuctionNet's advertisers, with an audience to match.
        like = (advertiser * auctionnet.ADVERTISERS).astype(int)
        self._bid = auctionnet.CAPS["dense"][like] * np.exp(BID_SPREAD * ndtri(boldness))
        self._audience = auctionnet.IMPRESSIONS * self._daily / auctionnet.BUDGETS["dense"][like]
        self._impressions = spec.impressions

        self.spend, self.clicks, self._outputs = np.zeros((3, len(numbers)))  # sums over the days so far
        self._yesterday = np.full((len(numbers), 2), np.nan)  # utilisation, output

    @property
    def calendar(self) -> range:
        return range(self._start.min(), (self._start + self._life).max())

    @property
    def lifetime_budget(self) -> np.ndarray:
        return self._daily * self._life

    def live(self, day: int) -> np.ndarray:
        return np.flatnonzero((self._start <= day) & (day < self._start + self._life))

    def draws(self, day: int) -> np.ndarray:
        """[B] a uniform draw for each live campaign, for a policy to pick its action with."""
        live = self.live(day)
        return self._draw[live, day - self._start[live]]

    def morning(self, day: int) -> dict[str, np.ndarray]:
        """What is known of the live campaigns before the day begins, under a log's column names."""
        live = self.live(day)
        age, bid, budget = day - self._start[live], self._bid[live], self._budget(day)
        spend, clicks = self.spend[live], self.clicks[live]
        past = np.where(age > 0, age, np.nan)  # a new campaign has no history
        return {
            "campaign": self.number[live],
            "day": np.full(len(live), day),
            "days_left": self._life[live] - age,
            "budget": budget,
            "feature_age": age.astype(float),
            "feature_bid": bid,
            "feature_tightness": 1000 * budget / (self._audience[live] * WEEK[day % 7]),
            "feature_delivery": spend / (past * self._daily[live]),
            "feature_price": spend / np.where(clicks > 0, clicks, np.nan) / bid,
            "feature_output": self._outputs[live] / past,
            "feature_yesterday": self._yesterday[live, 0],
            "feature_push": self._yesterday[live, 1],
        }

    def play(self, day: int, gains: Gains) -> Outcomes:
        """[B, K] the day under gains that broadcast to [B, K]. It changes nothing."""
        live = self.live(day)
        shape = np.broadcast_shapes((len(live), 1), *map(np.shape, gains))

        def flat(values: np.ndarray) -> np.ndarray:
            return values.repeat(shape[1])

        age = day - self._start[live]
        budget, bid = flat(self._budget(day)), flat(self._bid[live])
        market_day, luck = flat(self._market_day[live, age]), flat(self.number[live] * LONGEST + age)
        reach = flat(self._audience[live] * WEEK[day % 7] / self._impressions)

        loop = PacingLoop(Gains(*(np.broadcast_to(gain, shape).ravel() for gain in gains)))
        spend, clicks, output = np.zeros((3, len(budget)))
        for t, (planned, share) in enumerate(zip(PLAN, np.diff(PLAN, append=1.0), strict=True)):
            factor = loop.factor(planned, spend / budget)
            won = self._market.step(t, market_day, luck, bid * factor, budget - spend, reach)
            spend = np.minimum(spend + won[:, 1], budget)  # rounding cannot overspend
            clicks += won[:, 2]
            output += share * np.log(factor)
        return Outcomes(spend.reshape(shape), clicks.reshape(shape), output.reshape(shape))

    def close(self, day: int, outcomes: Outcomes) -> None:
        """Books the day's outcomes [B]."""
        live = self.live(day)
        self._yesterday[live] = np.stack([outcomes.spend / self._budget(day), outcomes.output], axis=1)
        self.spend[live] += outcomes.spend
        self.clicks[live] += outcomes.clicks
        self._outputs[live] += outcomes.output

    def run(self, day: int, gains: Gains) -> Outcomes:
        """Plays and books the day under gains [B]."""
        outcomes = self.play(day, Gains(*(np.reshape(gain, (-1, 1)) for gain in gains)))[:, 0]
        self.close(day, outcomes)
        return outcomes

    def _budget(self, day: int) -> np.ndarray:
        """What is left, spread evenly over the days that are left: unspent money carries over."""
        live = self.live(day)
        return (self.lifetime_budget - self.spend)[live] / (self._start + self._life - day)[live]
