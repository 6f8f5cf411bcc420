"""A finished training run on disk, and the bidder in it. Reading `run.json` does not import torch."""

import hashlib
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import BaseModel

from probid_ray import storage
from probid_ray.bidders.base import Bidder
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.registry import method_named
from probid_ray.errors import InputError

if TYPE_CHECKING:
    from probid_ray.bidders.nn.method import Method

MANIFEST, WEIGHTS, TRAINED_ON = "run.json", "weights.safetensors", "trained_on.parquet"


class Validated(BaseModel):
    """One checkpoint's result. Higher is better, so a held-out loss stands here negated."""

    step: int
    merit: float
    setting: dict[str, float]
    eligible: bool = True


def best_of(history: list[Validated]) -> Validated:
    return max(history, key=lambda validated: (validated.eligible, validated.merit))


class RunManifest(BaseModel):
    format: Literal[1] = 1
    method: str
    config: dict[str, Any]
    seed: int
    versions: dict[str, str]
    data: str
    data_fingerprint: str
    data_is_simulated: bool
    missing_features: list[str]
    started_from: str | None = None
    scales: Scales
    episodes: int
    effective_episodes: float  # the sampling weights' effective sample size
    chosen: Validated
    chosen_by: Literal["score", "loss", "last"]
    why: str
    history: list[Validated]


@dataclass(frozen=True)
class Run:
    location: str
    manifest: RunManifest

    @classmethod
    def open(cls, location: str) -> Self:
        location = storage.absolute(location)
        return cls(location, storage.read_manifest(location, MANIFEST, RunManifest, "`probid train`"))

    @property
    def fingerprint(self) -> str:
        return hashlib.blake2b(storage.read_bytes(storage.join(self.location, WEIGHTS)), digest_size=8).hexdigest()

    def model(self) -> "Method":
        """On the CPU, whatever it was trained on."""
        import safetensors.torch

        kind = method_named(self.manifest.method)
        model = kind(kind.config_type(**self.manifest.config), self.manifest.scales)
        weights = storage.join(self.location, WEIGHTS)
        try:
            model.load_state_dict(safetensors.torch.load(storage.read_bytes(weights)))
        except (OSError, RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(f"{weights} cannot be loaded: {error}") from None
        return model.eval()

    def bidder(self) -> Bidder:
        return self.model().bidder(self.manifest.chosen.setting)

    def seen(self) -> np.ndarray:
        """The digests of the campaigns that it, or a run that it started from, was trained or validated on."""
        return storage.read_table(storage.join(self.location, TRAINED_ON))["digest"].to_numpy()

    def has_seen(self, digests: np.ndarray) -> np.ndarray:
        return np.isin(digests, self.seen())
