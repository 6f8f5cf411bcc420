"""A run or an export, opened for bidding."""

import os
from collections.abc import Callable
from functools import partial

from probid_ray import storage
from probid_ray.bidders import runs
from probid_ray.bidders.base import Bidder
from probid_ray.bidders.runs import Run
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

    def campaign(self, budget: float, cap: float) -> Campaign:
        """A new period of one campaign. `cap` is the most that a conversion may cost on average."""
        return Campaign(self.bidder(), self.manifest, budget, cap)
