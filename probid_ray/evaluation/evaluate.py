"""An evaluation from end to end. It runs in one process, or on a pool of actors."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from probid_ray import storage
from probid_ray.bidders.base import Bidder
from probid_ray.data.dataset import Dataset
from probid_ray.errors import InputError
from probid_ray.evaluation.baselines import Baselines
from probid_ray.evaluation.contenders import find_contenders
from probid_ray.evaluation.episodes import Player, Protocol, units_of
from probid_ray.evaluation.exposure import warnings_of
from probid_ray.evaluation.metrics import summarise
from probid_ray.evaluation.results import Day, Pacing, Results
from probid_ray.simulation.opponents import Opponents
from probid_ray.simulation.simulate import opponents_of

# Plays the numbered units, and yields each number with its episodes, in any order.
Pool = Callable[[Player, Mapping[int, np.ndarray]], Iterable[tuple[int, pa.Table]]]


def in_process(player: Player, units: Mapping[int, np.ndarray]) -> Iterable[tuple[int, pa.Table]]:
    return ((number, player.play(unit)) for number, unit in units.items())


@dataclass(frozen=True)
class Evaluation:
    player: Player
    chosen: np.ndarray

    @classmethod
    def prepare(cls, bidders: Sequence[str] | Mapping[str, str], dataset: Dataset, protocol: Protocol) -> "Evaluation":
        """Check everything, and tune the baselines. A mapping gives each bidder a label of its own."""
        dataset.rules  # noqa: B018  refuses logs that cannot be replayed
        names = bidders if isinstance(bidders, Mapping) else {name: name for name in bidders}
        if not names:
            raise InputError("Name at least one bidder.")
        if not len(chosen := dataset.select(protocol.split)):
            raise InputError(
                f"{dataset.location} has no {protocol.split} campaigns. Choose another --split, such as all."
            )
        protocol = protocol.model_copy(update={"budgets": tuple(sorted(set(protocol.budgets)))})
        rivals = rivals_in(dataset, protocol, chosen) if protocol.auction == "live" else None
        return cls(Player(dataset, find_contenders(names, dataset, chosen), protocol, rivals), chosen)

    @property
    def request(self) -> dict[str, Any]:
        player = self.player
        bidders = [[one.label, one.identity] for one in player.contenders]
        return {
            "command": "evaluate",
            "data": player.dataset.manifest.fingerprint,
            "bidders": bidders,
            **player.protocol.model_dump(exclude={"cap_scale"} if player.protocol.cap_scale == 1 else None),
        }

    def play(self, scratch: str, pool: Pool = in_process) -> list[pa.Table]:
        """Each contender's episodes. Finished units are kept in `scratch`, so a repeat plays only the rest."""
        units = units_of(self.player.dataset, self.chosen)
        files = [storage.join(scratch, f"{number}.parquet") for number in range(len(units))]
        if waiting := {number: unit for number, unit in enumerate(units) if not storage.exists(files[number])}:
            for number, table in pool(self.player, waiting):
                storage.write_table(files[number], table)
        tables, count = [storage.read_table(file) for file in files], len(self.player.contenders)
        return [
            pa.concat_tables(table.slice(k * len(table) // count, len(table) // count) for table in tables)
            for k in range(count)
        ]

    def run(self, out: str, pool: Pool = in_process) -> Results:
        """Writes `episodes.parquet`."""
        tables = self.play(scratch := storage.join(out, "_units"), pool)
        episodes = pa.concat_tables(tables).drop_columns("pacing")
        storage.write_table(storage.join(out, "episodes.parquet"), episodes)
        shown = [table.filter(table["pacing"].is_valid()).slice(0, 1).to_pylist()[0] for table in tables]
        results = self._results(episodes, shown)
        storage.remove(scratch)
        return results

    def _results(self, episodes: pa.Table, shown: list[dict[str, Any]]) -> Results:
        dataset, contenders, protocol = self.player.dataset, self.player.contenders, self.player.protocol
        summary, paired = summarise(episodes, [one.label for one in contenders], protocol.budgets, protocol.seeds)
        cautions = {one.label: one.cautions for one in contenders if one.cautions}
        return Results(
            data=dataset.location,
            data_fingerprint=dataset.manifest.fingerprint,
            simulated=dataset.manifest.simulation is not None or protocol.auction == "live",
            about=describe_play(dataset, protocol),
            protocol=protocol,
            constraint=dataset.constraint,
            campaigns=len(self.chosen),
            bidders={one.label: one.about for one in contenders},
            hindsight=[one.label for one in contenders if isinstance(one.source, str) and one.source == "oracle"],
            flags={label: list(mine) for label, mine in cautions.items()},
            warnings=warnings_of(cautions) + protocol_warnings(dataset, protocol),
            summary=summary,
            paired=paired,
            pacing=Pacing(
                **{name: str(shown[0][name]) for name in ("period", "advertiser")},
                budget=shown[0]["budget"],
                cpa_target=dataset.constraint.stand_in or shown[0]["cpa_target"],
                days={row["bidder"]: Day(**dict(zip(Day.model_fields, row["pacing"], strict=True))) for row in shown},
            ),
        )


def describe_play(dataset: Dataset, protocol: Protocol) -> str:
    chosen, simulation = dataset.select(protocol.split), dataset.manifest.simulation
    periods = len(set(dataset.campaigns.period[chosen]))
    market = f"Simulated {simulation.market} market" if simulation else "Your impression logs"
    played = "replayed" if protocol.auction == "replay" else "played live against simulated opponents"
    scales = {"prices": protocol.price_scale, "caps": protocol.cap_scale}
    changes = "".join(f", at {scale:g} times the logged {what}" for what, scale in scales.items() if scale != 1)
    constraint = dataset.constraint
    terms = f" They maximise {constraint.value} under a {constraint.name}." * (constraint.kind != "cpa")
    return (
        f"{market}: {len(chosen):,} campaigns of the {protocol.split} split, from {periods} "
        f"period{'s' * (periods > 1)}, {played} with {protocol.seeds} seed{'s' * (protocol.seeds > 1)}{changes}.{terms}"
    )


def protocol_warnings(dataset: Dataset, protocol: Protocol) -> list[str]:
    warnings = []
    if "advertiser" in dataset.manifest.split.by:
        warnings.append("The logs have too few periods to hold out whole ones, so advertisers were held out.")
    if protocol.auction == "live":
        warnings.append("The oracle and its share are those of the replay, which is kinder than the live auction.")
    return warnings


def rivals_in(dataset: Dataset, protocol: Protocol, chosen: np.ndarray) -> Bidder:
    if protocol.price_scale != 1:
        raise InputError("--price-scale needs --auction replay: in the live auction, the bids make the prices.")
    if dataset.manifest.simulation:
        return opponents_of(dataset.manifest.simulation)
    dataset.traffic(dataset.campaigns.period[chosen[0]])
    baselines = Baselines(dataset)
    baselines.check("The live auction's opponent mix")
    return Opponents(baselines.outlooks[0], "mixed", seed=0)
