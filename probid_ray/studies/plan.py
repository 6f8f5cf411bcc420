"""What a study trains and plays, checked before any of it starts."""

import posixpath
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from pydantic import BaseModel, ConfigDict, Field

from probid_ray.bidders.nn.method import OnlineConfig, PracticeConfig
from probid_ray.bidders.registry import METHODS
from probid_ray.data.dataset import Dataset
from probid_ray.errors import InputError
from probid_ray.evaluation import baselines
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import Evaluation
from probid_ray.studies.noisy import NoisyDataset
from probid_ray.training.task import Task, configure

Axis = Literal["budget", "cap", "noise", "counterfactuals"]
Learns = Literal["logged steps", "impressions", "the future", ""]
SETTINGS = {
    "quick": {"preset": "quick", "training_seeds": 1, "seeds": 3},
    "full": {"preset": "default", "training_seeds": 3, "seeds": 10},
}
ABLATIONS: dict[str, tuple[str, dict[str, Any]]] = {
    "pro-bid-no-cdpr": ("pro-bid", {"cdpr": False}),
    # Without regret it needs a target above its logs', which validation picks as it does for `dt`.
    "pro-bid-no-cro": ("pro-bid", {"cro": False, "target_scales": (1.0, 1.25, 1.5, 2.0)}),
    "bert-bidrl-no-pt": ("bert-bidrl", {"pretrained": False}),
    "bert-bidrl-no-rl": ("bert-bidrl", {"rl": False}),
    "bert-bidrl-no-cm": ("bert-bidrl", {"constraint": False}),
}


class Options(BaseModel):
    """What is left out is taken from the setting, or from the study's own design."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    setting: Literal["quick", "full"] = "quick"
    preset: Literal["quick", "default", "paper"] = "quick"
    training_seeds: int = Field(1, ge=1, le=1000)
    seeds: int = Field(3, ge=1, le=10_000)
    methods: tuple[str, ...] = ()
    also: tuple[str, ...] = ()
    points: tuple[float, ...] = ()
    configs: dict[str, dict[str, Any]] = {}  # changes to the preset, by METHOD or METHOD@MARKET
    steps: int | None = Field(None, ge=1)
    split: Literal["test", "validation"] = "test"
    period: str | None = None  # of the campaign that `case` shows
    advertiser: str | None = None

    def __init__(self, **given: Any) -> None:
        given = {name: value for name, value in given.items() if value is not None}
        super().__init__(**SETTINGS.get(given.get("setting", "quick"), {}) | given)


class Market(NamedTuple):
    name: str
    data: Dataset  # validates and scores
    logs: Dataset  # what the methods that need no impressions learn from


def markets_of(data: Sequence[Dataset], train_data: Sequence[Dataset] = ()) -> list[Market]:
    """A simulated market is named after its kind, and any other after its folder."""
    if not data or len({one.manifest.fingerprint for one in data}) < len(data):
        raise InputError("--data needs at least one data set, and each only once.")
    if train_data and len(train_data) != len(data):
        raise InputError(f"--train-data names {len(train_data)} data sets. Give one for each of --data's {len(data)}.")
    for one in data:
        if not one.constraint.has_cap:
            raise InputError(
                f"{one.location} has budgets alone, and the papers' studies are about bidding under a cap. "
                "Compare bidders on it with `probid evaluate`."
            )
    folders = [posixpath.basename(one.location.partition("?")[0].rstrip("/")) for one in data]
    kinds = [one.manifest.simulation.market if one.manifest.simulation else folders[k] for k, one in enumerate(data)]
    numbered = [f"{name}-{k + 1}" for k, name in enumerate(folders)]
    names = next(names for names in (kinds, folders, numbered) if len(set(names)) == len(data))
    return list(map(Market, names, data, train_data or data))


@dataclass(frozen=True)
class Arm:
    """One bidder at one point of the study's axis."""

    name: str
    point: float
    tasks: tuple[Task, ...]  # one for each training seed; none for a bidder that the study does not train
    budget: float
    cap_scale: float

    @property
    def learns_from(self) -> Learns:
        if self.tasks:
            return "impressions" if isinstance(self.tasks[0].config, PracticeConfig | OnlineConfig) else "logged steps"
        return "impressions" if self.name in baselines.NAMES else "the future" if self.name == "oracle" else ""


def arms_of(market: Market, names: Sequence[str], axis: Axis, points: Sequence[float], options: Options) -> list[Arm]:
    _check_others(market, [name for name in names if name not in METHODS and name not in ABLATIONS], options)
    arms = []
    for point in points:
        at = {axis: point}
        for name in names:
            tasks = _tasks(market, name, at, options) if name in METHODS or name in ABLATIONS else ()
            arms.append(Arm(name, point, tasks, at.get("budget", 1.0), at.get("cap", 1.0)))
    return arms


def _tasks(market: Market, name: str, at: Mapping[Axis, float], options: Options) -> tuple[Task, ...]:
    method, ablated = ABLATIONS.get(name, (name, {}))
    changes = options.configs.get(f"{method}@{market.name}", options.configs.get(method, {})) | ablated
    changes |= {"steps": options.steps} if options.steps else {}
    config = configure(method, options.preset, changes)
    if "counterfactuals" in at and hasattr(config, "counterfactuals"):
        config = configure(method, options.preset, changes | {"counterfactuals": at["counterfactuals"]})
    data = market.data if isinstance(config, PracticeConfig | OnlineConfig) else market.logs
    eval_data = None if data.manifest.fingerprint == market.data.manifest.fingerprint else market.data
    data = NoisyDataset(data, at["noise"]) if at.get("noise") else data
    return tuple(Task(method, config, seed, data, eval_data) for seed in range(options.training_seeds))


def _check_others(market: Market, names: Sequence[str], options: Options) -> None:
    """The data, and the bidders that are not trained. Baselines are tuned only if they come to play."""
    Evaluation.prepare(["oracle"], market.data, Protocol(split=options.split))
    for name in names:
        if name in baselines.NAMES:
            baselines.Baselines(market.data).check(name)
            continue
        try:
            Evaluation.prepare([name], market.data, Protocol(split=options.split))
        except InputError as error:
            raise InputError(f"{error} --methods also takes: {', '.join([*METHODS, *ABLATIONS])}.") from None


def check_configs(options: Options, names: Sequence[str], markets: Sequence[Market]) -> None:
    """A config that no run would use is a slip of the pen."""
    methods = list(dict.fromkeys(ABLATIONS.get(name, (name,))[0] for name in names))
    methods, places = [method for method in methods if method in METHODS], [market.name for market in markets]
    for key in options.configs:
        method, _, place = key.partition("@")
        if method not in methods or (place and place not in places):
            raise InputError(
                f"--config {key}=FILE would change nothing. This study trains {', '.join(methods) or 'no method'}, "
                f"on {', '.join(places)}."
            )
