"""From the names that a user types to the bidders that they stand for."""

import math
import os
from collections.abc import Mapping
from dataclasses import dataclass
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
from probid_ray.simulation.simulate import opponents_of

Source = Bidder | Run | Strategy | Literal["oracle", "logged"]
_CHOICES = (
    "a `probid train` folder, constant:X, pacing-rule, pid, online-lp, lp, oracle, logged, logging-policy, "
    "or module:Class"
)
_OTHER_SCALE = math.log(3)


@dataclass(frozen=True)
class Contender:
    label: str
    source: Source
    about: str
    warnings: tuple[str, ...] = ()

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
    fitted = baselines.Baselines(dataset)
    found = {}
    for label, name in names.items():
        if name in baselines.NAMES:
            fitted.check(name)
        else:
            found[label] = _find(label, name, dataset, chosen)
    for label in names.keys() - found:
        bidder = fitted.tuned(names[label])
        seen = _seen_warning(label, dataset.split[chosen] != "test")
        found[label] = Contender(label, bidder, f"Tuned on validation: {baselines.describe(bidder)}.", seen)
    return [found[label] for label in names]


def _find(label: str, name: str, dataset: Dataset, chosen: np.ndarray) -> Contender:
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
    return _trained(label, Run.open(name), dataset, chosen)


def _number(name: str) -> float:
    try:
        if 0 <= (times := float(name.partition(":")[2])) < math.inf:
            return times
    except ValueError:
        pass
    raise InputError(f"{name}: X in constant:X must be a number of at least 0, such as constant:1.2.")


def _trained(label: str, run: Run, dataset: Dataset, chosen: np.ndarray) -> Contender:
    manifest, scales = run.manifest, run.manifest.scales
    if scales.steps != dataset.manifest.steps:
        raise InputError(
            f"{storage.join(run.location, MANIFEST)}: it was trained on {scales.steps} steps a period, "
            f"but {dataset.location} has {dataset.manifest.steps}."
        )
    warnings = _seen_warning(label, run.has_seen(dataset.digest[chosen]))
    campaigns = dataset.campaigns[chosen]
    shifts = {
        "caps": np.log(campaigns.cap).mean() - scales.log_cap.mean,
        "budgets": np.log(campaigns.budget).mean() - scales.log_cap.mean - scales.log_size.mean,
    }
    for what, shift in shifts.items():
        if abs(shift) > _OTHER_SCALE:
            warnings += (f"{label} was trained at another scale: {what} here are {math.exp(shift):.2g} times those.",)
    about = (
        f"{manifest.method}, training seed {manifest.seed}, trained on {manifest.episodes:,} episodes. {manifest.why}"
    )
    return Contender(label, run, about, warnings)


def _seen_warning(label: str, seen: np.ndarray) -> tuple[str, ...]:
    warning = f"{label} was trained or tuned on {seen.sum():,} of these {len(seen):,} campaigns: they are not held out."
    return (warning,) if seen.any() else ()
