"""What a data set's campaigns maximise, and what limits them beside their budget.

Everything after ingestion sees a value, which it calls conversions, and a cap on the cost of one unit of it.
"""

from dataclasses import replace
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel

from probid_ray.market.campaigns import Campaigns

ConstraintKind = Literal["cpa", "cpc", "roas", "budget"]
Value = Literal["conversions", "clicks", "revenue"]

# Cost would have to reach this many times the logs' own cost per value before the Score fell below the value.
# It is finite, since the Score multiplies it by a value of 0.
NO_LIMIT = 1e15


class Constraint(BaseModel, frozen=True):
    kind: ConstraintKind = "cpa"
    value: Value = "conversions"
    # With a budget alone, every campaign's `cap` is this: the logs' cost per value. Bidders use it as the unit of
    # their multiplier and their targets. It limits nothing, because the limit is `slack` times the cap.
    stand_in: float | None = None

    @property
    def has_cap(self) -> bool:
        return self.kind != "budget"

    @property
    def slack(self) -> float:
        """Whatever judges a campaign, or penalises it, takes `slack * cap` as its limit."""
        return 1.0 if self.has_cap else NO_LIMIT

    @property
    def name(self) -> str:
        return {"cpa": "CPA cap", "cpc": "CPC cap", "roas": "ROAS floor", "budget": "budget alone"}[self.kind]

    @property
    def ratio(self) -> str:
        """The name of cost over value."""
        return {"conversions": "CPA", "clicks": "CPC", "revenue": "1/ROAS"}[self.value]

    def stated(self, campaigns: Campaigns) -> Campaigns:
        """As files hold them: a budget alone has an infinite cap."""
        return campaigns if self.has_cap else replace(campaigns, cap=np.full(len(campaigns), np.inf))

    def scaled(self, campaigns: Campaigns) -> Campaigns:
        """As bidders see them: a budget alone has the stand-in."""
        return campaigns if self.has_cap else replace(campaigns, cap=np.full(len(campaigns), self.stand_in))

    def cap_of(self, target: Any, conversion_value: Any = 1.0) -> Any:
        """The cap for a target in the advertiser's terms. A ROAS floor on conversions needs what one is worth."""
        if self.stand_in is not None:
            return self.stand_in
        return conversion_value / target if self.kind == "roas" else target
