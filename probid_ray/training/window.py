"""The rolling window that a deployed bidder is retrained on (PRO-Bid, Appendix C)."""

import copy

import numpy as np

from probid_ray.data import labels
from probid_ray.data.dataset import Dataset
from probid_ray.data.splits import HELD_OUT
from probid_ray.errors import InputError


def latest(dataset: Dataset, periods: int) -> Dataset:
    """Only its latest periods, split anew: their last eighth validates, and none is kept for a test."""
    if min(periods, dataset.manifest.periods) < 2:
        raise InputError(
            f"--window needs at least 2 periods, one to train on and one to validate. "
            f"It is {periods}, and {dataset.location} has {dataset.manifest.periods}."
        )
    kept = labels.in_time_order(dataset.campaigns.period)[-periods:]
    held = max(1, round(len(kept) * HELD_OUT))
    part = dict.fromkeys(kept[:-held], "train") | dict.fromkeys(kept[-held:], "validation")
    window = copy.copy(dataset)
    window.split = np.array([part.get(period, "") for period in dataset.campaigns.period], object)
    fingerprint = f"{dataset.manifest.fingerprint}, {kept[0]} to {kept[-1]}"
    window.manifest = dataset.manifest.model_copy(update={"fingerprint": fingerprint})
    return window
