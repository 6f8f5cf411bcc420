"""A run or an export, opened for bidding."""

import math
import os
from collections.abc import Callable
from functools import partial

from probid_ray import storage
from probid_ray.bidders import runs
from probid_ray.bidders.base import Bidder
from probid_ray.bidders.runs import Run
from probid_ray.errors import InputError
from probid_ray.serving.campaign import Campaign
from probid_ray.serving.manifest import GRAPH, MANIFEST, Export


class Model:
    """Open it once. Its campaigns share the weights, and keep their own state."""

    bidder: Callable[[], Bidder]  # a new one, for a batch of campaigns in step

    def __init__(self, location: str | os.PathLike[str]) -> None:
        location = storage.absolute(location)
        if storage.exists(storage.join(location, runs.MANIFEST)):
            run = Run.open(location)
            self.manifest, self.bidder = run.manifest, partial(run.model().bidder, run.manifest.chosen.setting)
        else:
            from probid_ray.serving.onnx_bidder import OnnxBidder, session_of

            export = storage.read_manifest(location, MANIFEST, Export, "`probid export` or `probid train`")
            assert export.memory is not None
            self.manifest = export.run
            self.bidder = partial(OnnxBidder, session_of(storage.join(location, GRAPH)), export.memory)

    def campaign(
        self,
        budget: float,
        cap: float | None = None,  # the most that a conversion, or a click, may cost on average
        *,
        roas_floor: float | None = None,
        conversion_value: float | None = None,  # the revenue of one, where a ROAS floor was trained on conversions
    ) -> Campaign:
        """A new period of one campaign, under the kind of constraint that the training logs had."""
        constraint = self.manifest.scales.constraint
        needed = {"budget": [], "roas": ["roas_floor"]}.get(constraint.kind, ["cap"])
        needed += ["conversion_value"] * (constraint.kind == "roas" and constraint.value != "revenue")
        offered = {"cap": cap, "roas_floor": roas_floor, "conversion_value": conversion_value}
        given = {name: value for name, value in offered.items() if value is not None}
        if list(given) != needed:
            raise InputError(f"This bidder has a {constraint.name}, so it takes: {', '.join(['budget', *needed])}.")
        for name, value in {"budget": budget, **given}.items():
            if not 0 < value < math.inf:
                raise InputError(f"{name} must be a finite number above 0, not {value}.")
        return Campaign(
            self.bidder(), self.manifest, budget, constraint.cap_of(cap or roas_floor, conversion_value or 1)
        )
