"""Training logs with synthetic noise (PRO-Bid, Figure 3). The paper does not define it, so this is our own."""

import numpy as np

from probid_ray.bidders.rules import Schedule
from probid_ray.data.dataset import Dataset, campaign_keys
from probid_ray.data.episodes import Episodes
from probid_ray.errors import InputError
from probid_ray.market.curves import CurveReplay
from probid_ray.market.draws import key_of, normals, uniforms
from probid_ray.simulation.rollout import Plays, replay

DEVIATION = 0.5  # of log λ, once for the whole day and once more for each step
ABOUT = (
    "A noisy episode is a training campaign replayed with its logged multipliers, each times exp(b + e). "
    f"b is drawn once a day and e at every step, both normal with a deviation of {DEVIATION}. "
    "Validation and test campaigns are unchanged."
)


class NoisyDataset(Dataset):
    """Nothing is stored: an episode's noise follows from its labels. A larger share holds a smaller one's."""

    def __init__(self, clean: Dataset, share: float) -> None:
        if clean.manifest.replay is None:
            raise InputError(
                f"Noisy episodes are replayed, and {clean.location} holds no impressions. Leave out --train-data."
            )
        vars(self).update(vars(clean))
        self.share = share
        name = f"{clean.manifest.fingerprint}, {share:g} noisy by {DEVIATION}"
        self.manifest = clean.manifest.model_copy(update={"fingerprint": name})

    def episodes(self, chosen: np.ndarray) -> Episodes:
        return Episodes.concatenate([self._part(run) for run in self.by_part(chosen)])

    def _part(self, run: np.ndarray) -> Episodes:
        logged, length = super().episodes(run), self.manifest.steps
        keys = campaign_keys(logged.campaigns)
        drawn = np.array([uniforms(key_of(key, "is noisy"), 1)[0] for key in keys])
        noisy = (drawn < self.share) & (self.split[run] == "train")
        shocks = DEVIATION * np.stack([normals(key_of(key, "noise"), 1 + length) for key in keys])
        bidder = Schedule(_held(logged) * np.exp(shocks[:, :1] + shocks[:, 1:]))

        everyone = np.arange(len(run))
        plays = Plays.of(logged.campaigns, everyone, np.ones(len(run)), np.zeros(len(run), int))
        ledger = replay(bidder, CurveReplay(self.curves(run), self.rules.centre), plays, self.rules.stop_level)
        replayed = Episodes.from_steps(logged.campaigns, ledger.steps, self.rules.stop_level)
        return Episodes.concatenate([logged, replayed])[everyone + len(run) * noisy]


def _held(logged: Episodes) -> np.ndarray:
    """[E, T] the logged multipliers. Where the logger had stopped, its last one goes on."""
    last = np.maximum.accumulate(np.arange(logged.action.shape[1]) * logged.valid, axis=1)
    return np.take_along_axis(logged.action, last, axis=1)
