"""The live side: a day's published table, applied to the pacing loop. It imports neither torch nor Ray."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Self

import numpy as np

from probid_ray.bidders.pid import Gains
from probid_ray.data import labels
from probid_ray.data.logs.table import Column, read_table
from probid_ray.rlbp.columns import refuse
from probid_ray.rlbp.controller import PacingLoop, scaled

FORMAT = 1
COLUMNS = {
    "format": Column("count"),
    "campaign": Column("label"),
    "day": Column("label"),
    "p_multiplier": Column("positive"),
    "i_multiplier": Column("positive"),
}


@dataclass(frozen=True)
class GainTable:
    default: Gains
    row: dict[str, int]  # of each campaign
    multipliers: np.ndarray  # [N + 1, 2]  the last row leaves the gains as they are

    @classmethod
    def read(cls, location: str, default: Gains, day: object = None) -> Self:
        """`default` is the loop's own gains. Given a `day`, another day's table changes no campaign's gains."""
        table = read_table([location], COLUMNS, "a table from `probid rlbp publish`")
        refuse(table, table["format"] != FORMAT, "the table is from a newer release. Upgrade probid-ray.")
        rows = range(len(table)) if day is None else np.flatnonzero(table["day"] == labels.clean(str(day)))
        multipliers = np.column_stack([table["p_multiplier"], table["i_multiplier"]])
        return cls(default, dict(zip(table["campaign"][rows], rows, strict=True)), np.vstack([multipliers, [1, 1]]))

    def gains(self, campaigns: Iterable[object]) -> Gains:
        """[B] each. A campaign that is not in the table has the default gains."""
        return scaled(self.default, self.multipliers[[self.row.get(labels.clean(str(one)), -1) for one in campaigns]])

    def loop(self, campaigns: Iterable[object]) -> PacingLoop:
        return PacingLoop(self.gains(campaigns))
