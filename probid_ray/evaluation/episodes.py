"""Seeded episodes. Campaigns are cut into units that do not depend on the number of workers."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel, ConfigDict, Field, PositiveFloat

from probid_ray.bidders.base import Bidder
from probid_ray.bidders.rules import Schedule
from probid_ray.bidders.runs import Run
from probid_ray.bidders.strategy import Strategy
from probid_ray.data import labels
from probid_ray.data.dataset import Dataset
from probid_ray.data.episodes import campaigns_to_table
from probid_ray.errors import DivergedError
from probid_ray.evaluation.contenders import Contender
from probid_ray.evaluation.validation import BUDGETS
from probid_ray.market.campaigns import Ledger
from probid_ray.market.oracle import hindsight
from probid_ray.market.replay import ReplayIndex
from probid_ray.market.score import score
from probid_ray.market.state import ACTION, CONVERSIONS, COST, WINS
from probid_ray.simulation.live import LiveMarket
from probid_ray.simulation.rollout import Plays, replay, replay_strategy

_UNIT_IMPRESSIONS, _UNIT_CAMPAIGNS = 6_000_000, 48
_BATCH = {"replay": 600, "live": 24}  # episodes played at once
_DAY = pa.list_(pa.list_(pa.float64()))  # [3, T]


class Protocol(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    split: Literal["test", "validation", "train", "all"] = "test"
    budgets: tuple[PositiveFloat, ...] = Field(BUDGETS, min_length=1, max_length=100)
    seeds: int = Field(10, ge=1, le=10_000)
    auction: Literal["replay", "live"] = "replay"
    price_scale: PositiveFloat = 1.0
    cap_scale: PositiveFloat = 1.0

    @property
    def headline_budget(self) -> float:
        return min(self.budgets, key=lambda ratio: abs(ratio - 1))


def units_of(dataset: Dataset, chosen: np.ndarray) -> list[np.ndarray]:
    """Runs of one period's campaigns, small enough that their exact index takes under 100 MB."""
    each = dataset.manifest.rows_read / len(dataset.campaigns)
    size = int(np.clip(_UNIT_IMPRESSIONS / each, 1, _UNIT_CAMPAIGNS))
    period = dataset.campaigns.period[chosen]
    periods = np.split(chosen, np.flatnonzero(period[1:] != period[:-1]) + 1)
    return [run[start : start + size] for run in periods for start in range(0, len(run), size)]


@dataclass
class Player:
    """Plays units for every contender. It loads each trained bidder once."""

    dataset: Dataset
    contenders: list[Contender]
    protocol: Protocol
    rivals: Bidder | None  # for the live auction
    every_day: bool = False  # whether to keep the steps of every campaign at its own budget, and not only of one

    @cached_property
    def _sources(self) -> list:
        return [one.source.bidder() if isinstance(one.source, Run) else one.source for one in self.contenders]

    @cached_property
    def _whole(self) -> frozenset[str]:
        return labels.whole_columns(self.dataset.campaigns)

    def play(self, chosen: np.ndarray) -> pa.Table:
        """One row for each contender, campaign, budget and seed.

        `pacing` holds a day's multipliers, costs and conversions at seed 0, for the first campaign at the
        headline budget, or for `every_day`.
        """
        unit, size = _Unit(self, chosen), _BATCH[self.protocol.auction]
        plays = Plays.grid(unit.campaigns, self.protocol.budgets, self.protocol.seeds)
        constraint, cap = self.dataset.constraint, plays.campaigns.cap
        described = campaigns_to_table(constraint.stated(plays.campaigns), self._whole)
        first = np.arange(len(plays)) == np.argmax(plays.ratio == self.protocol.headline_budget)
        shown = (plays.ratio == 1) & (plays.seed == 0) if self.every_day else first
        batches = [plays[start : start + size] for start in range(0, len(plays), size)]
        oracle_score, tables = unit.oracle(plays)[1], []
        for contender, source in zip(self.contenders, self._sources, strict=True):
            try:
                ledger = Ledger.concatenate([unit.play(source, batch) for batch in batches])
            except DivergedError as error:
                raise DivergedError(f"{contender.label}: {error}") from None
            days = iter(ledger.steps[shown][..., [ACTION, COST, CONVERSIONS]].swapaxes(1, 2).tolist())
            columns = {
                "bidder": [contender.label] * len(plays),
                "budget_ratio": plays.ratio,
                "seed": plays.seed,
                **{name: described[name] for name in ("period", "advertiser", "budget", "cpa_target")},
                "cost": ledger.spent,
                "conversions": ledger.conversions,
                "expected_conversions": ledger.expected,
                "score": score(ledger.conversions, ledger.spent, constraint.slack * cap),
                "wins": ledger.steps[..., WINS].sum(axis=1),
                "oracle_score": oracle_score,
                "pacing": pa.array([next(days) if kept else None for kept in shown], _DAY),
            }
            tables.append(pa.table(columns))
        return pa.concat_tables(tables)


class _Unit:
    def __init__(self, player: Player, chosen: np.ndarray) -> None:
        self.dataset, self.protocol, self.rivals = player.dataset, player.protocol, player.rivals
        self.chosen, logged = chosen, self.dataset.campaigns[chosen]
        self.campaigns = replace(logged, cap=logged.cap * self.protocol.cap_scale)
        scale = np.float32(self.protocol.price_scale)
        self.markets = [replace(market, price=market.price * scale) for market in self.dataset.impressions(chosen)]
        budgets = np.outer(self.campaigns.budget, self.protocol.budgets)
        limits = self.dataset.constraint.slack * self.campaigns.cap
        self._hindsight = np.array(list(map(hindsight, self.markets, budgets, limits)))  # [C, 2, budgets]

    def oracle(self, plays: Plays) -> np.ndarray:
        """[2, B] its multiplier, and its Score on expected conversions."""
        ratio = (plays.ratio[:, None] == self.protocol.budgets).argmax(axis=1)
        return self._hindsight[plays.campaign, :, ratio].T

    def play(self, source: Bidder | Strategy | str, plays: Plays) -> Ledger:
        bidder = self._schedule(source, plays) if isinstance(source, str) else source
        stop_level = self.dataset.rules.stop_level
        if self.protocol.auction == "live":
            seats, market = self._live
            return market.seat(bidder, replace(plays, campaign=seats[plays.campaign]))
        if isinstance(bidder, Strategy):
            return replay_strategy(bidder, self.markets, plays, stop_level)
        return replay(bidder, self._index, plays, stop_level)

    def _schedule(self, source: str, plays: Plays) -> Schedule:
        if source == "logged":
            return Schedule(self.dataset.episodes(self.chosen).action[plays.campaign])
        return Schedule(self.oracle(plays)[0][:, None].repeat(self.dataset.manifest.steps, axis=1))

    @cached_property
    def _index(self) -> ReplayIndex:
        return ReplayIndex(self.markets, self.protocol.seeds)

    @cached_property
    def _live(self) -> tuple[np.ndarray, LiveMarket]:
        assert self.rivals is not None
        everyone, market = LiveMarket.of(self.dataset, self.campaigns.period[0], self.rivals)
        return everyone.searchsorted(self.chosen), market
