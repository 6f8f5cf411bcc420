"""What to train, checked before any worker starts."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import yaml
from pydantic import ValidationError

from probid_ray import storage
from probid_ray.bidders.nn.method import Config, PracticeConfig
from probid_ray.bidders.registry import method_named
from probid_ray.bidders.runs import Run
from probid_ray.data.dataset import NO_REPLAY, Dataset
from probid_ray.errors import InputError
from probid_ray.training import warm_start

MAX_CONFIG_BYTES = 1 << 16
MAX_NESTING = MAX_ALIASES = 16  # aliases of aliases grow exponentially


@dataclass(frozen=True)
class Task:
    method: str
    config: Config
    seed: int
    data: Dataset
    eval_data: Dataset | None = None
    start_from: Run | None = None

    def __post_init__(self) -> None:
        data, judge = self.data, self.eval_data
        if self.seed < 0:
            raise InputError(f"--seed must be at least 0, not {self.seed}.")
        if not data.manifest.can_train:
            raise InputError(f"{data.location} holds no logged bids, so {self.method} has nothing to learn from.")
        if not len(data.select("train")):
            raise InputError(f"{data.location} has no training campaigns. Ingest it with fewer --test-periods.")
        if isinstance(self.config, PracticeConfig) and data.manifest.replay is None:
            raise InputError(f"{self.method} trains on the replay, which {data.location} lacks. {NO_REPLAY}")
        if judge and (judge.rules and not len(judge.select("validation"))):
            raise InputError(f"--eval-data {judge.location} has no validation campaigns.")
        if judge and judge.manifest.steps != data.manifest.steps:
            raise InputError(
                f"--eval-data {judge.location} has {judge.manifest.steps} steps a period, "
                f"but {data.location} has {data.manifest.steps}."
            )
        if judge and judge.constraint.kind != data.constraint.kind:
            raise InputError(
                f"--eval-data {judge.location} has a {judge.constraint.name}, "
                f"but {data.location} has a {data.constraint.name}."
            )
        if self.start_from:
            warm_start.check(self.start_from, self.method, self.config, data)

    @property
    def request(self) -> dict[str, Any]:
        """The number of workers is not part of it: a run may resume on any number."""
        return {
            "command": "train",
            "method": self.method,
            "seed": self.seed,
            "data": self.data.manifest.fingerprint,
            "eval_data": self.eval_data and self.eval_data.manifest.fingerprint,
            "start_from": self.start_from and self.start_from.fingerprint,
            **self.config.model_dump(),
        }


def configure(method: str, preset: str = "default", changes: Mapping[str, Any] | None = None) -> Config:
    kind = method_named(method)
    try:
        return kind.config_type.model_validate(kind.presets.get(preset, {}) | dict(changes or {}))
    except ValidationError as error:
        known = ", ".join(kind.config_type.model_fields)
        raise InputError(f"{method}'s config is wrong: {storage.describe(error)}. Its settings are: {known}.") from None


def read_yaml(location: str) -> dict[str, Any]:
    info = storage.info(location)
    if not info.is_file or info.size > MAX_CONFIG_BYTES:
        raise InputError(f"{location} must be a YAML file of at most {MAX_CONFIG_BYTES >> 10} KiB.")
    text, depth, aliases = storage.read_bytes(location), 0, 0
    try:
        for event in yaml.parse(text):
            depth += isinstance(event, yaml.CollectionStartEvent) - isinstance(event, yaml.CollectionEndEvent)
            aliases += isinstance(event, yaml.AliasEvent)
            if depth > MAX_NESTING or aliases > MAX_ALIASES:
                raise InputError(
                    f"{location} may nest {MAX_NESTING} deep and use {MAX_ALIASES} aliases. "
                    "Write its settings out plainly."
                )
        content = yaml.safe_load(text)
    except yaml.YAMLError as error:
        raise InputError(f"{location} is not valid YAML: {error}") from None
    if not isinstance(content, dict):
        raise InputError(f"{location} must hold lines of the form `setting: value`.")
    return content
