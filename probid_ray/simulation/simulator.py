"""The market as a service: clients open tables of campaigns, and step them. `jobs/rl/` hosts it in Ray actors."""

from dataclasses import dataclass, field
from typing import Literal, NamedTuple, Protocol

import numpy as np

from probid_ray.bidders.base import Bidder
from probid_ray.bidders.nn.method import PracticeConfig
from probid_ray.data.dataset import Dataset
from probid_ray.errors import InputError
from probid_ray.market.campaigns import Observation
from probid_ray.market.state import ACTION, CONVERSIONS, COST, EXPECTED, FEATURES
from probid_ray.simulation.live import LiveMarket
from probid_ray.simulation.practice import Practice
from probid_ray.simulation.rollout import Day, Plays, ReplayDay
from probid_ray.simulation.simulate import opponents_of


class Seen(NamedTuple):
    """An observation's columns by name. Before the state, each has the observation's shape less its last axis."""

    step: np.ndarray
    active: np.ndarray  # 1 while the campaign has money to bid with
    budget: np.ndarray
    cap: np.ndarray
    spent: np.ndarray
    conversions: np.ndarray
    expected: np.ndarray
    last_action: np.ndarray
    last_cost: np.ndarray
    last_conversions: np.ndarray
    last_expected: np.ndarray
    state: np.ndarray  # with a last axis of 16

    @classmethod
    def of(cls, observation: np.ndarray) -> "Seen":
        return cls._make([*np.moveaxis(observation[..., : -len(FEATURES)], -1, 0), observation[..., -len(FEATURES) :]])


COLUMNS = (*Seen._fields[:-1], *FEATURES)


class Deal(NamedTuple):
    """Which days a table plays. Rows with the same number meet the same traffic, prices and luck."""

    seed: int
    among: int  # so many days are drawn from the seed
    days: np.ndarray  # [B]  the number of each row's day


class Tables(Protocol):
    """A simulator in this process, or a pool of them. Observations are [B, len(COLUMNS)] float32."""

    steps: int  # T
    slack: float  # of the data set's `Constraint`

    def open(self, table: str, deal: Deal) -> np.ndarray: ...

    def step(self, table: str, multiplier: np.ndarray) -> np.ndarray:
        """After step T - 1, the table is closed."""

    def close(self, table: str) -> None: ...


@dataclass(frozen=True)
class Venue:
    """What a simulator hosts: a data set's training periods. It is small, and can be sent to an actor."""

    dataset: Dataset
    auction: Literal["replay", "live"] = "replay"
    practice: PracticeConfig = field(default_factory=PracticeConfig)  # live days vary only the budget
    rivals: Bidder | None = None  # in the live auction; by default, a simulated data set's own

    def __post_init__(self) -> None:
        data = self.dataset
        data.rules  # noqa: B018  refuses logs that cannot be replayed
        if not len(data.select("train")):
            raise InputError(f"{data.location} has no training campaigns for the simulator to play.")
        if self.auction == "live" and not (self.rivals or data.manifest.simulation):
            raise InputError(f"{data.location} is not simulated, so its live auction needs `rivals` to bid against.")


class Simulator:
    def __init__(self, venue: Venue) -> None:
        self._venue, self.steps, self.slack = venue, venue.dataset.manifest.steps, venue.dataset.constraint.slack
        self._practice = Practice(venue.dataset, venue.practice) if venue.auction == "replay" else None
        self._tables: dict[str, tuple[Day, int]] = {}

    def open(self, table: str, deal: Deal) -> np.ndarray:
        random = np.random.default_rng(deal.seed)
        if self._practice is None:
            return self._show(table, self._live_day(random, deal), 0)
        market, plays = self._practice.draw(random, deal.among, deal.days)
        return self._show(table, ReplayDay(market, plays, self._venue.dataset.rules.stop_level), 0)

    def step(self, table: str, multiplier: np.ndarray) -> np.ndarray:
        day, t = self._tables.pop(table)
        day.close(t, multiplier)
        return self._show(table, day, t + 1)

    def close(self, table: str) -> None:
        self._tables.pop(table, None)

    def at(self, table: str) -> int | None:
        """The step at which a table waits, if it is open."""
        return self._tables[table][1] if table in self._tables else None

    def _show(self, table: str, day: Day, t: int) -> np.ndarray:
        if t < self.steps:
            self._tables[table] = day, t
        seen = day.open(t) if t < self.steps else _ended(day)
        known = vars(seen) | {"active": day.ledger.active, "budget": day.campaigns.budget, "cap": day.campaigns.cap}
        return np.column_stack([known[name] for name in Seen._fields]).astype(np.float32)

    def _live_day(self, random: np.random.Generator, deal: Deal) -> Day:
        """All rows play one period, each in a world of its own."""
        data, rivals, chosen = self._venue.dataset, self._venue.rivals, self._venue.dataset.select("train")
        if rivals is None:
            assert data.manifest.simulation
            rivals = opponents_of(data.manifest.simulation)
        everyone, market = LiveMarket.of(data, data.campaigns.period[random.choice(chosen)], rivals)
        seat = random.choice(np.flatnonzero(np.isin(everyone, chosen)), deal.among)
        ratio = self._venue.practice.practice_budgets ** random.uniform(-1, 1, deal.among)
        plays = Plays.of(market.campaigns, seat, ratio, random.integers(1 << 31, size=deal.among))
        return market.day(plays[deal.days])


def _ended(day: Day) -> Observation:
    """The day's totals. No step follows, so the state is 0."""
    ledger = day.ledger
    count, length, _ = ledger.steps.shape
    last = ledger.steps[:, -1, [ACTION, COST, CONVERSIONS, EXPECTED]].T
    state = np.zeros((count, len(FEATURES)))
    return Observation(np.full(count, length), state, ledger.spent, ledger.conversions, ledger.expected, *last)
