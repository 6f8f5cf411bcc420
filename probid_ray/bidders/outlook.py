"""What past periods say about the rest of a day: the planners' and pacers' only knowledge."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from probid_ray.market.campaigns import Campaigns
from probid_ray.market.curves import Curves

Grouping = Literal["market", "category", "advertiser"]


@dataclass(frozen=True)
class Outlook:
    """Means over past campaigns. Group 0 is the whole market, which also serves names never seen."""

    centre: float  # of the multiplier grid
    by: Grouping
    groups: dict[str, int]
    ahead: np.ndarray  # [K, T, G, 2]  the cost and value of holding a multiplier from step t on
    traffic_before: np.ndarray  # [K, T]  the share of the day's impressions that come before step t

    @classmethod
    def fit(
        cls,
        past: Iterable[tuple[Campaigns, Curves]],
        centre: float,
        groupings: Sequence[Grouping] = ("market",),
    ) -> list[Self]:
        """One outlook for each grouping, from a single pass over the past."""
        sums: dict[Grouping, dict[str | None, _Sums]] = {by: defaultdict(_Sums) for by in groupings}
        for campaigns, curves in past:
            won, volume = curves.won[..., 1:].astype(float), curves.traffic[..., 0]
            whole = (len(won), won.sum(axis=0), volume.sum(axis=0))
            for by, groups in sums.items():
                groups[None].add(*whole)
                for k, name in enumerate(getattr(campaigns, by, [])):
                    groups[name].add(1, won[k], volume[k])
        return [cls._of(groups, centre, by) for by, groups in sums.items()]

    @classmethod
    def _of(cls, groups: dict[str | None, "_Sums"], centre: float, by: Grouping) -> Self:
        won = np.stack([group.won / group.count for group in groups.values()])
        volume = np.stack([group.volume / np.sum(group.volume) for group in groups.values()])
        ahead = np.ascontiguousarray(won[:, ::-1].cumsum(axis=1)[:, ::-1])
        names = {name: k for k, name in enumerate(groups) if name is not None}
        return cls(centre, by, names, ahead, volume.cumsum(axis=1) - volume)

    def group_of(self, campaigns: Campaigns) -> np.ndarray:  # [B]
        names = getattr(campaigns, self.by, [""] * len(campaigns))
        return np.array([self.groups.get(name, 0) for name in names])


@dataclass
class _Sums:
    count: int = 0
    won: Any = 0.0
    volume: Any = 0.0

    def add(self, count: int, won: np.ndarray, volume: np.ndarray) -> None:
        self.count, self.won, self.volume = self.count + count, self.won + won, self.volume + volume
