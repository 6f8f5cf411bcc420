"""The true A/B test: new campaigns live their whole lives under each policy, with the same luck."""

from collections.abc import Callable, Mapping
from functools import partial

import numpy as np
from pydantic import BaseModel

from probid_ray.bidders.pid import Gains
from probid_ray.data.workers import Workers
from probid_ray.market.curves import CurveReplay
from probid_ray.rlbp.controller import draw_actions, multipliers, scaled
from probid_ray.rlbp.estimators import Interval, ratio, sums
from probid_ray.rlbp.platform import Platform, PlatformSpec, market_of
from probid_ray.rlbp.simulate import parts_of

Policy = Callable[[dict[str, np.ndarray]], np.ndarray]  # from a morning's columns to probabilities [B, 9]


class Arm(BaseModel):
    """Changes against the default gains, of totals over whole lifetimes."""

    policy: str
    campaigns: int
    cpc_change: Interval  # of all spend over all clicks
    utilization_change: Interval  # of the mean share of its lifetime's budget that a campaign spent
    spend_change: Interval
    clicks_change: Interval


def ab_test(spec: PlatformSpec, policies: Mapping[str, Policy], campaigns: int, workers: Workers) -> list[Arm]:
    """`policies` holds `default`, the control. The campaigns' numbers follow those of the logs."""
    live = partial(_live, spec, market_of(spec, workers), list(policies.values()))
    parts = workers.map(live, parts_of(range(spec.campaigns, spec.campaigns + campaigns)), "A/B test")
    spend, clicks, utilization = sums(np.concatenate(parts, axis=-1), np.arange(campaigns)).swapaxes(0, 1)
    totals = {"cpc": ratio(spend, clicks), "utilization": utilization, "spend": spend, "clicks": clicks}
    control = list(policies).index("default")
    return [
        Arm(
            policy=name,
            campaigns=campaigns,
            **{f"{what}_change": Interval.of(ratio(v[k] - v[control], v[control])) for what, v in totals.items()},
        )
        for k, name in enumerate(policies)
        if k != control
    ]


def _live(spec: PlatformSpec, market: CurveReplay, policies: list[Policy], numbers: range) -> np.ndarray:
    """[P, 3, C] each campaign's spend, clicks and utilisation."""
    totals = []
    for policy in policies:
        platform = Platform(spec, market, numbers)
        for day in platform.calendar:
            action = draw_actions(policy(platform.morning(day)), platform.draws(day))
            platform.run(day, scaled(Gains(*spec.gains), multipliers()[action]))
        totals.append([platform.spend, platform.clicks, platform.spend / platform.lifetime_budget])
    return np.array(totals)
