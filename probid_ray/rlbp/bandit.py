"""A trained bandit, and its run on disk."""

from dataclasses import dataclass
from typing import Literal, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import safetensors.torch
import torch
from pydantic import BaseModel

from probid_ray import storage
from probid_ray.errors import InputError
from probid_ray.rlbp import choice
from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.controller import DEFAULT_ACTION
from probid_ray.rlbp.decisions import Counts, States
from probid_ray.rlbp.network import NEW_CAMPAIGN, QNetwork

MANIFEST, WEIGHTS, CAMPAIGNS = "bandit.json", "weights.safetensors", "campaigns.parquet"
_ROWS_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class Bandit:
    config: BanditConfig
    features: list[str]
    campaigns: pa.Array  # those with an encoding of their own
    network: QNetwork
    beta_factor: float = 1.0

    def numbers(self, campaigns: np.ndarray) -> torch.Tensor:
        found = pc.index_in(pa.array(campaigns, pa.string()), self.campaigns)
        return torch.tensor(pc.add(found, 1).fill_null(NEW_CAMPAIGN).to_numpy(), dtype=torch.int64)

    def count_new(self, campaigns: np.ndarray) -> int:
        return int((self.numbers(campaigns) == NEW_CAMPAIGN).sum())

    @torch.no_grad()
    def q(self, states: States) -> np.ndarray:  # [N, 9, 2]
        numbers, features = self.numbers(states.campaign), torch.from_numpy(states.features)
        parts = map(self.network.eval(), numbers.split(_ROWS_AT_ONCE), features.split(_ROWS_AT_ONCE))
        return torch.cat(list(parts)).double().numpy()

    def policy(self, states: States) -> np.ndarray:
        """[N, 9] the probability of each action."""
        return choice.policy(self.q(states), states.days_left, self.config, self.beta_factor)


def one_day(q: np.ndarray, config: BanditConfig) -> np.ndarray:
    """A model of one day's rewards. With a discount, Q holds later days too, which the default action's Q takes off."""
    return q - q[:, [DEFAULT_ACTION]] if config.discount else q


class Validation(BaseModel):
    step: int
    loss: float


class BanditManifest(BaseModel):
    format: Literal[1] = 1
    config: BanditConfig
    seed: int
    versions: dict[str, str]
    logs: list[str]
    logs_fingerprint: str
    days: list[str]
    features: list[str]
    counts: Counts
    simulated_gains: tuple[float, float, float] | None  # the platform's defaults, if the logs are simulated
    beta_factor: float  # that meets `utilization_goal`
    why: str
    history: list[Validation]


@dataclass(frozen=True)
class BanditRun:
    location: str
    manifest: BanditManifest

    @classmethod
    def open(cls, location: str) -> Self:
        location = storage.absolute(location)
        return cls(location, storage.read_manifest(location, MANIFEST, BanditManifest, "`probid rlbp train`"))

    @classmethod
    def write(cls, out: str, bandit: Bandit, manifest: BanditManifest) -> Self:
        storage.write_bytes(storage.join(out, WEIGHTS), safetensors.torch.save(bandit.network.state_dict()))
        storage.write_table(storage.join(out, CAMPAIGNS), pa.table({"campaign": bandit.campaigns}))
        storage.write_json(storage.join(out, MANIFEST), manifest.model_dump())
        return cls(out, manifest)

    def bandit(self) -> Bandit:
        config, features = self.manifest.config, self.manifest.features
        try:
            campaigns = storage.read_table(storage.join(self.location, CAMPAIGNS))["campaign"].combine_chunks()
            network = QNetwork(config, len(campaigns), len(features))
            network.load_state_dict(safetensors.torch.load(storage.read_bytes(storage.join(self.location, WEIGHTS))))
        except (OSError, RuntimeError, pa.ArrowInvalid, safetensors.SafetensorError) as error:
            raise InputError(f"{self.location} is damaged: {error}. Train it again.") from None
        return Bandit(config, features, campaigns, network, self.manifest.beta_factor)
