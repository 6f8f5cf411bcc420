"""`results.json`: what an evaluation found."""

from typing import Literal

from pydantic import BaseModel

from probid_ray.data.constraint import Constraint
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.metrics import Paired, Summary

MANIFEST = "results.json"


class Day(BaseModel):
    """One bidder's steps in the campaign that is shown."""

    multiplier: list[float]
    cost: list[float]
    conversions: list[float]


class Pacing(BaseModel):
    period: str
    advertiser: str
    budget: float
    cpa_target: float  # with a budget alone, the stand-in that bidders scale by
    days: dict[str, Day]


class Results(BaseModel):
    format: Literal[1] = 1
    data: str
    data_fingerprint: str
    simulated: bool
    about: str  # the data and the protocol, in words
    protocol: Protocol
    constraint: Constraint = Constraint()
    campaigns: int
    bidders: dict[str, str]  # each label, and what it stands for
    hindsight: list[str] = []  # the labels that see the future
    flags: dict[str, list[str]] = {}  # for a label: `not held out`, `other scale`, `other goal`
    warnings: list[str]
    summary: list[Summary]
    paired: list[Paired]
    pacing: Pacing

    def at(self, budget_ratio: float) -> list[Summary]:
        """Best first."""
        rows = [row for row in self.summary if row.budget_ratio == budget_ratio]
        return sorted(rows, key=lambda row: -row.score)

    def comparison(self, bidder: str, against: str, budget_ratio: float) -> Paired:
        wanted = (bidder, against, budget_ratio)
        return next(one for one in self.paired if (one.bidder, one.against, one.budget_ratio) == wanted)
