"""Writing a data set: its parts in any order and on any worker, then the manifest."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import safetensors.numpy

from probid_ray import storage
from probid_ray.data import labels
from probid_ray.data.constraint import Constraint
from probid_ray.data.episodes import Episodes, campaigns_to_table
from probid_ray.data.manifest import Contents, Manifest
from probid_ray.data.splits import split_campaigns
from probid_ray.market.campaigns import Campaigns, Rows
from probid_ray.market.impressions import Impressions
from probid_ray.market.traffic import DrawnTraffic

IMPRESSION_SCHEMA = pa.schema([(name, pa.float32()) for name in ("p", "price", "sigma")])
_SUFFIX = {"steps": "parquet", "curves": "safetensors", "drawn": "safetensors", "impressions": "arrow"}


def part_file(root: str, folder: str, part: int) -> str:
    return storage.join(root, folder, f"part-{part:05d}.{_SUFFIX[folder]}")


@dataclass(frozen=True)
class Written(Rows):
    """Where campaigns were stored."""

    campaigns: Campaigns
    part: np.ndarray
    row: np.ndarray  # within the part
    digest: np.ndarray

    @classmethod
    def of(cls, part: int, episodes: Episodes) -> "Written":
        return cls(episodes.campaigns, np.full(len(episodes), part), np.arange(len(episodes)), episodes.digests())


def write_steps(root: str, part: int, episodes: Episodes, whole: frozenset[str]) -> Written:
    """The last file of a part, so its presence means that the part is complete."""
    storage.write_table(part_file(root, "steps", part), episodes.to_table(whole))
    return Written.of(part, episodes)


def write_curves(root: str, part: int, traffic: np.ndarray, won: np.ndarray) -> None:
    storage.write_bytes(part_file(root, "curves", part), safetensors.numpy.save({"traffic": traffic, "won": won}))


def write_drawn(root: str, part: int, traffic: DrawnTraffic, price: np.ndarray) -> None:
    arrays = {"key": np.array([traffic.key]), "mean": traffic.mean, "deviation": traffic.deviation}
    content = safetensors.numpy.save(arrays | {"volume": traffic.volume, "price": price})
    storage.write_bytes(part_file(root, "drawn", part), content)


def write_impressions(root: str, part: int, campaigns: Sequence[Impressions]) -> None:
    """One record batch for each campaign, so that a reader can take any one alone."""
    location = part_file(root, "impressions", part)
    with storage.writing(location) as stream, pa.ipc.new_file(stream, IMPRESSION_SCHEMA) as file:
        for one in campaigns:
            file.write_batch(pa.record_batch([one.p, one.price, one.sigma], IMPRESSION_SCHEMA))


def finish(
    root: str,
    contents: Contents,
    parts: Sequence[Written],
    test_periods: Sequence[str] = (),
    earlier_split: np.ndarray | None = None,  # of the first campaigns, if the data set had them before
) -> None:
    written = Written.concatenate(parts)
    rank = {period: k for k, period in enumerate(labels.in_time_order(written.campaigns.period))}
    order = np.lexsort((written.row, written.part, np.array([rank[p] for p in written.campaigns.period])))
    written = written[order]
    campaigns = written.campaigns
    assigned, split = split_campaigns(campaigns, test_periods)

    table = campaigns_to_table(campaigns, labels.whole_columns(campaigns))
    for name, values in {
        "split": assigned,
        "part": written.part,
        "row": written.row,
        "digest": written.digest,
    }.items():
        table = table.append_column(name, pa.array(values))
    if earlier_split is not None:  # until the new manifest is written, this column gives the old data set
        earlier = np.concatenate([earlier_split, np.full(len(written) - len(earlier_split), None)])
        table = table.append_column("earlier_split", pa.array(earlier[order]))
    storage.write_table(storage.join(root, "campaigns.parquet"), table)

    identity = [written.digest, campaigns.budget, campaigns.cap, assigned.astype("S1")]
    if contents.constraint != Constraint():
        identity.append(np.array([contents.constraint.kind, contents.constraint.value], "S"))
    manifest = Manifest(
        **dict(contents),
        fingerprint=hashlib.blake2b(b"".join(x.tobytes() for x in identity), digest_size=12).hexdigest(),
        periods=len(rank),
        advertisers=len(set(campaigns.advertiser)),
        campaigns={name: int((assigned == name).sum()) for name in ("train", "validation", "test")},
        split=split,
    )
    storage.write_json(storage.join(root, "dataset.json"), manifest.model_dump())
