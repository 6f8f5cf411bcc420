"""From the names that a user types to the bidders that they stand for."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

import numpy as np

from probid_ray import storage
from probid_ray.bidders.base import Bidder
from probid_ray.bidders.rules import Constant, PacingRule
from probid_ray.bidders.runs import MANIFEST, Run
from probid_ray.bidders.strategy import Strategy
from probid_ray.data.dataset import Dataset
from probid_ray.errors import InputError
from probid_ray.evaluation import baselines
from probid_ray.evaluation.exposure import Cautions, Exposure, seen_caution
from probid_ray.simulation.simulate import opponents_of

Source = Bidder | Run | Strategy | Literal["oracle", "logged"]
_CHOICES = (
    "a `probid train` folder, constant, constant:X, flat, pacing-rule, pid, online-lp, lp, oracle, logged, "
    "logging-policy, or module:Class"
)


@dataclass(frozen=True)
class Contender:
    label: str
    source: Source
    about: str
    cautions: Cautions = field(default_factory=dict)

    @property
    def identity(self) -> object:
        """Changes when a run folder is trained again."""
        return (
            self.source.manifest.model_dump(include={"config", "seed", "chosen", "data_fingerprint"})
            if isinstance(self.source, Run)
            else self.about
        )


def find_contenders(names: Mapping[str, str], dataset: Dataset, chosen: np.ndarray) -> list[Contender]:
    """`names` maps each label to a bidder. All are checked before any baseline is tuned."""
    fitted, exposure = baselines.Baselines(dataset), Exposure(dataset, chosen)
    found = {}
    for label, name in names.items():
        if name in baselines.NAMES:
            fitted.check(name)
        else:
            found[label] = _find(label, name, dataset, exposure)
    for label in names.keys() - found:
        bidder = fitted.tuned(names[label])
        seen = seen_caution(dataset.split[chosen] != "test")
        found[label] = Contender(label, bidder, f"Tuned on validation: {baselines.describe(bidder)}.", seen)
    return [found[label] for label in names]


def _find(label: str, name: str, dataset: Dataset, exposure: Exposure) -> Contender:
    manifest = dataset.manifest
    if name == "oracle":
        return Contender(
            label, "oracle", "Sees the whole period in advance, and holds the best multiplier for its replay."
        )
    if name == "logged":
        if not manifest.has_actions:
            raise InputError(f"{dataset.location} holds no logged bids, so `logged` cannot be replayed.")
        return Contender(label, "logged", "The logged multipliers, played again without feedback.")
    if name == "logging-policy":
        if manifest.simulation is None:
            raise InputError(
                "logging-policy is known only for simulated data. `logged` replays the logged multipliers."
            )
        return Contender(label, opponents_of(manifest.simulation), "Each campaign's own logging policy, playing again.")
    if name == "pacing-rule":
        return Contender(label, PacingRule(manifest.steps), "AuctionNet's pacing rule. It ignores the cap.")
    if name.startswith("constant:"):
        times = _number(name)
        return Contender(label, Constant(times), f"Always bids {times:g} times the cap.")
    if ":" in name and "://" not in name and not storage.exists(name):
        strategy = Strategy(name, os.getcwd())
        strategy.create()
        return Contender(label, strategy, f"The strategy class {name}.")
    if not storage.exists(name):
        raise InputError(f"There is no bidder {name}. A bidder is {_CHOICES}.")
    return _trained(label, Run.open(name), dataset, exposure)


def _number(name: str) -> float:
    try:
        if 0 <= (times := float(name.partition(":")[2])) < math.inf:
            return times
    except ValueError:
        pass
    raise InputError(f"{name}: X in constant:X must be a number of at least 0, such as constant:1.2.")


def _trained(label: str, run: Run, dataset: Dataset, exposure: Exposure) -> Contender:
    manifest, scales = run.manifest, run.manifest.scales
    if scales.steps != dataset.manifest.steps:
        raise InputError(
            f"{storage.join(run.location, MANIFEST)}: it was trained on {scales.steps} steps a period, "
            f"but {dataset.location} has {dataset.manifest.steps}."
        )
    about = (
        f"{manifest.method}, training seed {manifest.seed}, trained on {manifest.episodes:,} episodes. {manifest.why}"
    )
    return Contender(label, run, about, exposure.of(run))
