"""Reading a data set. Campaigns are addressed by their position in `campaigns.parquet`."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import safetensors.numpy

from probid_ray import storage
from probid_ray.data import labels
from probid_ray.data.constraint import Constraint
from probid_ray.data.episodes import Episodes, campaigns_from_table
from probid_ray.data.manifest import Manifest, ReplayRules
from probid_ray.data.writer import part_file
from probid_ray.errors import InputError
from probid_ray.market.auction import SLOTS
from probid_ray.market.auctionnet import SIGMA_OVER_P
from probid_ray.market.campaigns import Campaigns
from probid_ray.market.curves import Curves
from probid_ray.market.draws import key_of
from probid_ray.market.impressions import Impressions
from probid_ray.market.traffic import DrawnTraffic, Traffic

NO_REPLAY = (
    "A Score needs impression logs with each impression's pValue and leastWinningCost, "
    "so that other bids can be replayed."
)


def campaign_keys(campaigns: Campaigns) -> np.ndarray:
    """[B] the root of each campaign's luck: its period and advertiser, wherever it is stored."""
    return np.array(list(map(key_of, map(labels.luck_name, campaigns.period), campaigns.advertiser)), np.uint64)


@dataclass(frozen=True)
class LoggedTraffic:
    """A `Traffic` read from impression logs."""

    volume: np.ndarray  # [T]
    p: np.ndarray  # [A, N]

    def p_at(self, t: int) -> np.ndarray:
        start = self.volume[:t].sum()
        return self.p[:, start : start + self.volume[t]].copy()


class Dataset:
    def __init__(self, location: str) -> None:
        self.location = storage.absolute(location)
        maker = "`probid simulate` or `probid ingest`"
        self.manifest = storage.read_manifest(self.location, "dataset.json", Manifest, maker)
        table = storage.read_table(storage.join(self.location, "campaigns.parquet"))
        split = "split"
        if len(table) > sum(self.manifest.campaigns.values()):  # an append has not yet written its manifest
            table = table.filter(table[split := "earlier_split"].is_valid())
        self.campaigns = self.constraint.scaled(campaigns_from_table(table))  # in time order
        self.split = labels.from_column(table[split])
        self.part, self.row, self.digest = (table[name].to_numpy() for name in ("part", "row", "digest"))

    @property
    def constraint(self) -> Constraint:
        return self.manifest.constraint

    @property
    def rules(self) -> ReplayRules:
        if self.manifest.replay is None:
            raise InputError(f"{self.location} was made from {self.manifest.kind}, and cannot be replayed. {NO_REPLAY}")
        return self.manifest.replay

    def select(self, split: str) -> np.ndarray:
        return np.flatnonzero((self.split == split) | (split == "all"))

    def by_part(self, chosen: np.ndarray) -> list[np.ndarray]:
        """`chosen` cut into runs that lie in one file each, in the same order."""
        return np.split(chosen, np.flatnonzero(np.diff(self.part[chosen])) + 1) if len(chosen) else []

    def episodes(self, chosen: np.ndarray) -> Episodes:
        def read(run: np.ndarray) -> Episodes:
            table = storage.read_table(part_file(self.location, "steps", self.part[run[0]]))
            return Episodes.from_table(table, self.manifest.steps)[self.row[run]]

        episodes = Episodes.concatenate([read(run) for run in self.by_part(chosen)])
        return replace(episodes, campaigns=self.constraint.scaled(episodes.campaigns))

    def curves(self, chosen: np.ndarray) -> Curves:
        def read(run: np.ndarray) -> Curves:
            arrays, rows = self._arrays("curves", run[0]), self.row[run]
            return Curves(campaign_keys(self.campaigns[run]), arrays["traffic"][rows], arrays["won"][rows])

        return Curves.concatenate([read(run) for run in self.by_part(chosen)])

    def impressions(self, chosen: np.ndarray) -> Iterator[Impressions]:
        for run in self.by_part(chosen):
            keys, rows = campaign_keys(self.campaigns[run]), self.row[run]
            if self.manifest.simulation:
                traffic, price = self._drawn(run[0])
                for key, row in zip(keys, rows, strict=True):
                    p = traffic.p_of(row)
                    yield Impressions(key, traffic.volume, p, price, p * np.float32(SIGMA_OVER_P))
                continue
            volume = self._arrays("curves", run[0])["traffic"][..., 0].astype(np.int64)
            with storage.open_file(part_file(self.location, "impressions", self.part[run[0]])) as file:
                reader = pa.ipc.open_file(file)
                for key, row in zip(keys, rows, strict=True):
                    columns = (np.array(column) for column in reader.get_batch(row).columns)
                    yield Impressions(key, volume[row], *columns)

    def traffic(self, period: str) -> tuple[np.ndarray, Traffic]:
        """A period's campaigns, and the impressions that they all bid on."""
        everyone = np.flatnonzero(self.campaigns.period == period)
        if self.manifest.simulation:
            return everyone, self._drawn(everyone[0])[0]
        first, *others = self.impressions(everyone)
        if len(others) < SLOTS or any(not np.array_equal(one.price, first.price) for one in others):
            raise InputError(
                f"{self.location}, period {period}: the live auction needs at least {SLOTS + 1} advertisers "
                "who all bid on the same impressions, matched by pvIndex. Use --auction replay."
            )
        return everyone, LoggedTraffic(first.volume, np.stack([one.p for one in (first, *others)]))

    def _drawn(self, campaign: int) -> tuple[DrawnTraffic, np.ndarray]:
        arrays = self._arrays("drawn", campaign)
        return DrawnTraffic(arrays["key"][0], arrays["volume"], arrays["mean"], arrays["deviation"]), arrays["price"]

    def _arrays(self, folder: str, campaign: int) -> dict[str, np.ndarray]:
        return safetensors.numpy.load(storage.read_bytes(part_file(self.location, folder, self.part[campaign])))


class LoadedDataset(Dataset):
    """Holds campaigns in memory, so that many runs can share one reading of them."""

    def __init__(self, location: str, episodes: np.ndarray, curves: np.ndarray) -> None:
        """Both arguments are sorted positions. Any other campaign is still read from its file."""
        super().__init__(location)
        self._episodes = (episodes, super().episodes(episodes) if len(episodes) else None)
        self._curves = (curves, super().curves(curves) if len(curves) else None)

    def episodes(self, chosen: np.ndarray) -> Episodes:
        held, episodes = self._episodes
        return (
            episodes[held.searchsorted(chosen)]
            if episodes and np.isin(chosen, held).all()
            else super().episodes(chosen)
        )

    def curves(self, chosen: np.ndarray) -> Curves:
        held, curves = self._curves
        return curves[held.searchsorted(chosen)] if curves and np.isin(chosen, held).all() else super().curves(chosen)
