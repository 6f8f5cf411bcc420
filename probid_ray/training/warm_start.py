"""Starting a run from an earlier one, in place of random weights."""

from collections.abc import Mapping
from typing import Any

from probid_ray.bidders.nn.method import Config
from probid_ray.bidders.nn.scales import Scales, Spread
from probid_ray.bidders.registry import method_named
from probid_ray.bidders.runs import Run
from probid_ray.data.dataset import Dataset
from probid_ray.errors import InputError


def inherited(earlier: Run, method: str, changes: Mapping[str, Any]) -> dict[str, Any]:
    """Its settings, less the phases that only serve a network that knows nothing yet."""
    if earlier.manifest.method != method:
        raise InputError(f"--start-from {earlier.location} is a run of {earlier.manifest.method}, not of {method}.")
    return earlier.manifest.config | method_named(method).when_warm | dict(changes)


def check(earlier: Run, method: str, config: Config, data: Dataset) -> None:
    was, now, where = earlier.manifest, data.manifest, f"--start-from {earlier.location}"
    if was.scales.steps != now.steps:
        raise InputError(f"{where} has {was.scales.steps} steps a period, but {data.location} has {now.steps}.")
    if (limit := was.scales.constraint).kind != data.constraint.kind:
        raise InputError(f"{where} has a {limit.name}, but {data.location} has a {data.constraint.name}.")
    lost = sorted(set(now.missing_features) - set(was.missing_features))
    if lost := lost + ["expected_conversions"] * (was.scales.has_expected_conversions > now.has_expected_conversions):
        raise InputError(f"{where} reads {', '.join(lost)}, which {data.location} lacks. Train without it.")
    old, new = earlier.model().state_dict(), method_named(method)(config, was.scales).state_dict()
    if {name: x.shape for name, x in old.items()} != {name: x.shape for name, x in new.items()}:
        raise InputError(f"{where} has a network of another size. Leave the network's settings as they were.")


def carried_over(run: Run, fitted: Scales) -> Scales:
    """The weights only make sense with their own scales. The range of bids follows the new logs."""
    earlier = run.manifest.scales.model_copy(update={"constraint": fitted.constraint})
    if method_named(run.manifest.method).range_is_scale:
        return earlier

    def ranged(old: Spread, new: Spread) -> Spread:
        return old.model_copy(update={"low": new.low, "high": new.high})

    ranges = {name: ranged(getattr(earlier, name), getattr(fitted, name)) for name in ("multiplier", "action")}
    return earlier.model_copy(update=ranges)
