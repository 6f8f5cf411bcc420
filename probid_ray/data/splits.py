"""Which campaigns train, which validate and which test."""

from collections.abc import Sequence
from typing import Literal

import numpy as np
from pydantic import BaseModel

from probid_ray.data import labels
from probid_ray.errors import InputError
from probid_ray.market.campaigns import Campaigns
from probid_ray.market.draws import key_of

HELD_OUT = 1 / 8  # of the periods, for validation and again for the test


class Split(BaseModel):
    by: Literal["period", "advertiser", "period and advertiser"]
    train: list[str]  # the periods that have campaigns in each part
    validation: list[str]
    test: list[str]


def split_campaigns(campaigns: Campaigns, test_periods: Sequence[str] = ()) -> tuple[np.ndarray, Split]:
    """Each campaign's part. The latest periods are held out; with too few periods, advertisers are."""
    periods = labels.in_time_order(campaigns.period)
    chosen = [labels.clean(period) for period in test_periods]
    if unknown := [period for period in chosen if period not in periods]:
        raise InputError(
            f"--test-periods names {', '.join(unknown)}, but the logs' periods run from {periods[0]} "
            f"to {periods[-1]}. Spell them as the logs do."
        )
    part = np.full(len(campaigns), "train", dtype=object)
    part[_among(campaigns.period, chosen)] = "test"
    rest = [period for period in periods if period not in chosen]
    wanted = ["validation"] if chosen else ["test", "validation"]

    by_period = len(rest) > len(wanted) or not rest
    names = campaigns.period if by_period else campaigns.advertiser
    order = rest if by_period else sorted(set(names[part == "train"]), key=key_of)
    count = max(1, round(len(order) * HELD_OUT))
    for name in wanted:
        if len(order) > count:
            part[_among(names, order[-count:]) & (part == "train")] = name
            order = order[:-count]

    def periods_in(name: str) -> list[str]:
        present = set(campaigns.period[part == name])
        return [period for period in periods if period in present]

    return part, Split(
        by="period" if by_period else "period and advertiser" if chosen else "advertiser",
        train=periods_in("train"),
        validation=periods_in("validation"),
        test=periods_in("test"),
    )


def _among(names: np.ndarray, chosen: Sequence[str]) -> np.ndarray:
    wanted = set(chosen)
    return np.array([name in wanted for name in names], bool)
