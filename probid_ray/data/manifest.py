"""`dataset.json`: what a data set holds."""

from typing import Literal

from pydantic import BaseModel, Field

from probid_ray.data.constraint import Constraint
from probid_ray.data.splits import Split

Kind = Literal["simulated", "impressions", "trajectories", "steps"]


class SimulatedMarket(BaseModel, frozen=True):
    market: Literal["sparse", "dense"] = "sparse"
    periods: int = Field(64, ge=1, le=100_000)
    impressions: int = Field(500_000, ge=100, le=50_000_000)
    seed: int = Field(0, ge=0)
    opponents: Literal["mixed", "pacers", "planners"] = "mixed"


class ReplayRules(BaseModel):
    """The money constants of a data set that has impressions."""

    reserve: float
    stop_level: float  # a campaign with no more than this left stops bidding
    centre: float  # mean price over mean p: the middle of the curves' grid


class Contents(BaseModel):
    """What the maker of a data set knows about it."""

    kind: Kind
    sources: list[str] = []
    simulation: SimulatedMarket | None = None
    constraint: Constraint = Constraint()
    steps: int  # T
    first_step: int | None = None  # 0 or 1, as the logs count
    rows_read: int
    missing_features: list[str] = []
    has_actions: bool = True  # whether the logs held bids
    played_bids: bool = False  # they held none, and `steps/` holds those of `logs/explorer.py`
    has_expected_conversions: bool = True
    replay: ReplayRules | None = None
    notes: list[str] = []  # doubts about the logs that were read last
    appended: list[str] = []  # a hash of each `--append` command

    @property
    def can_train(self) -> bool:
        return self.has_actions or self.played_bids


class Manifest(Contents):
    format: Literal[1] = 1
    fingerprint: str
    periods: int
    advertisers: int
    campaigns: dict[str, int]  # in each part of the split
    split: Split
