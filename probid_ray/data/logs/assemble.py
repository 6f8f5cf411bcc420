"""From the spilled records of some campaigns to one part of the data set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from probid_ray.data import writer
from probid_ray.data.dataset import campaign_keys
from probid_ray.data.episodes import Episodes, before
from probid_ray.data.logs.census import Part
from probid_ray.data.logs.explorer import explore
from probid_ray.data.logs.spill import Columns
from probid_ray.data.manifest import Contents
from probid_ray.errors import InputError
from probid_ray.market.campaigns import Campaigns
from probid_ray.market.curves import Curves, curves_of
from probid_ray.market.impressions import Impressions
from probid_ray.market.state import FEATURES, STEP_FIELDS

_ROUNDING = 1e-9  # of the budget: less than this is left only because sums of floats round
_COPIED_ROWS = 8  # fewer may agree by chance


@dataclass(frozen=True)
class Assembled:
    written: writer.Written
    cost: np.ndarray  # [E]  of each campaign's day
    expected: np.ndarray  # [E]
    most_left_when_done: float  # these two bracket the logs' stop level
    least_left_when_bidding: float
    unchecked: int  # campaign steps that were added up from several files, with no pvIndex to tell repeats by


@dataclass(frozen=True)
class _Records:
    """A part's `steps` records. An impression log may have several for one campaign step."""

    columns: Columns
    cell: np.ndarray  # campaign · T + step
    source: np.ndarray


@dataclass(frozen=True)
class Assembler:
    out: str
    files: Sequence[str]
    contents: Contents
    whole: frozenset[str]

    def __call__(self, part: Part) -> Assembled:
        contents, records, unchecked = self.contents, self._gather(part), 0
        logged = records.columns | {"logged": np.ones(len(records.cell))}
        grid = {name: self._on_grid(part, records.cell, values) for name, values in logged.items()}
        if contents.replay:
            curves, unchecked = self._write_replay(part, records, grid["volume"], contents.replay.centre)
        elif (twice := grid["logged"].ravel() > 1).any():
            raise self._repeated(part, records, int(twice.argmax()))

        budget = part.campaigns.budget[:, None]
        if contents.kind == "trajectories":
            episodes = _from_trajectories(part.campaigns, grid)
        elif contents.replay and contents.played_bids:
            steps = explore(part.campaigns, curves, contents.replay.centre)
            episodes = Episodes.from_steps(part.campaigns, steps, _ROUNDING * budget)
        else:
            fields = _from_impressions(grid) if contents.replay else _from_table(grid)
            steps = np.stack([fields.get(name, 0 * grid["logged"]) for name in STEP_FIELDS], axis=-1)
            episodes = Episodes.from_steps(part.campaigns, steps, _ROUNDING * budget)
            episodes.state[..., [name in contents.missing_features for name in FEATURES]] = 0
        if "done" in grid and not contents.played_bids:
            flagged = np.maximum.accumulate(np.where(grid["logged"] > 0, np.arange(contents.steps), 0), axis=1)
            done = np.take_along_axis(grid["done"] > 0, flagged, axis=1)  # a flag holds over steps with no rows
            episodes = replace(episodes, done=episodes.done | done)

        left, done = (budget - before(episodes.cost))[:, :-1], episodes.done[:, :-1]
        return Assembled(
            writer.write_steps(self.out, part.number, episodes, self.whole),
            episodes.cost.sum(axis=1),
            episodes.expected.sum(axis=1),
            most_left_when_done=left.max(initial=0, where=done & (left < 0.01 * budget)),
            least_left_when_bidding=left.min(initial=np.inf, where=~done & (episodes.cost[:, :-1] > 0)),
            unchecked=unchecked,
        )

    def _gather(self, part: Part) -> _Records:
        blocks = [extent.piece.read("steps", *extent.steps) for extent in part.extents]
        source = np.repeat([extent.piece.source for extent in part.extents], list(map(len, blocks)))
        columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0].dtype.names or ()}
        sorter = part.keys.argsort()
        campaign = sorter[part.keys.searchsorted(columns.pop("key"), sorter=sorter)]
        cell = campaign * self.contents.steps + columns.pop("step") - (self.contents.first_step or 0)
        return _Records(columns, cell, source)

    def _on_grid(self, part: Part, cell: np.ndarray, values: np.ndarray) -> np.ndarray:  # [E, T, ...]
        shape = (len(part.campaigns), self.contents.steps)
        if values.ndim == 1:
            return np.bincount(cell, values, shape[0] * shape[1]).reshape(shape)
        grid = np.zeros((shape[0] * shape[1], values.shape[1]))
        grid[cell] = values
        return grid.reshape(*shape, -1)

    def _repeated(self, part: Part, records: _Records, cell: int, detail: str = "") -> InputError:
        campaign, step = divmod(cell, self.contents.steps)
        files = " and ".join(self.files[k] for k in np.unique(records.source[records.cell == cell]))
        return InputError(
            f"{files}: period {part.campaigns.period[campaign]}, advertiser {part.campaigns.advertiser[campaign]}, "
            f"step {step + (self.contents.first_step or 0)}{detail} is logged more than once, "
            "which would double its counts. Remove the repeated rows or file."
        )

    def _write_replay(self, part: Part, records: _Records, volume: np.ndarray, centre: float) -> tuple[Curves, int]:
        length, volume, keys = self.contents.steps, volume.astype(np.int64), campaign_keys(part.campaigns)
        blocks = [extent.piece.read("impressions", *extent.impressions) for extent in part.extents]
        has_ids = "pvIndex" in (blocks[0].dtype.names or ())
        unchecked = 0 if has_ids else self._shared_steps(part, records)
        everything = np.concatenate([block.view(np.uint8) for block in blocks]).view(blocks[0].dtype)
        del blocks

        # Each record of `steps` stands for a run of impressions. In the order of their cells, the runs are the days.
        order, sizes = records.cell.argsort(kind="stable"), records.columns["volume"]
        starts, sizes = (sizes.cumsum() - sizes)[order], sizes[order]
        bounds = records.cell[order].searchsorted(np.arange(len(keys) + 1) * length)
        campaigns = []
        for k, key in enumerate(keys):
            start, size = starts[bounds[k] : bounds[k + 1]], sizes[bounds[k] : bounds[k + 1]]
            rows = everything.take((start - (size.cumsum() - size)).repeat(size) + np.arange(size.sum()))
            rows = self._in_order(part, records, k, rows, volume[k])
            p, price = np.abs(rows["pValue"]), np.abs(rows["leastWinningCost"])  # no -0
            sigma = rows["pValueSigma"].copy() if "pValueSigma" in (rows.dtype.names or ()) else np.zeros_like(p)
            campaigns.append(Impressions(key, volume[k], p, price, sigma))
        writer.write_impressions(self.out, part.number, campaigns)
        won = np.stack([curves_of(replace(one), centre) for one in campaigns])  # a copy, which takes its caches along
        curves = Curves(keys, np.stack([one.traffic for one in campaigns]), won)
        writer.write_curves(self.out, part.number, curves.traffic, curves.won)
        return curves, unchecked

    def _in_order(self, part: Part, records: _Records, k: int, rows: np.ndarray, volume: np.ndarray) -> np.ndarray:
        """Sorted within each step, so that a campaign's luck does not depend on the order of the files' rows."""
        step = np.arange(len(volume), dtype=np.int16).repeat(volume)
        if "pvIndex" not in (rows.dtype.names or ()):
            return rows.take(np.lexsort((rows["leastWinningCost"], rows["pValue"], step)))
        index, same_step = rows["pvIndex"], step[1:] == step[:-1]
        if not ((index[1:] <= index[:-1]) & same_step).any():
            return rows
        rows = rows.take(np.lexsort((index, step)))
        if len(twice := np.flatnonzero((np.diff(rows["pvIndex"]) == 0) & same_step)):
            shown = f"pvIndex {rows['pvIndex'][twice[0]]}" if rows["pvIndex"][twice[0]] < 2**53 else "one pvIndex"
            raise self._repeated(part, records, k * len(volume) + int(step[twice[0]]), f", {shown}")
        return rows

    def _shared_steps(self, part: Part, records: _Records) -> int:
        """How many campaign steps lie in several files. Files that mostly agree on such steps' sums are copies."""
        pairs, pair_of = np.unique(records.cell * len(self.files) + records.source, return_inverse=True)
        cell, (volume, p, price) = (
            pairs // len(self.files),
            (np.bincount(pair_of, records.columns[name]) for name in ("volume", "p", "price")),
        )
        order = np.lexsort((price.astype(np.float32), p.astype(np.float32), cell))
        cell, sums = cell[order], np.stack([volume, p, price])[:, order]
        shared = cell[1:] == cell[:-1]
        copied = shared & np.isclose(sums[:, 1:], sums[:, :-1], rtol=1e-9, atol=0).all(axis=0)
        if 2 * copied.sum() > shared.sum() and sums[0, 1:][copied].sum() >= _COPIED_ROWS:
            raise self._repeated(part, records, int(cell[copied.argmax()]))
        return len(np.unique(cell[1:][shared]))


def _from_impressions(sums: Columns) -> Columns:
    means = {key: sums[key] / sums["volume"].clip(min=1) for key in ("p", "price", "bid")}
    action = np.divide(sums["bid"], sums["p"], out=np.zeros_like(sums["p"]), where=sums["p"] > 0)
    return sums | means | {"action": action, "conversions": sums["value"]}


def _from_table(grid: Columns) -> Columns:
    p = grid.get("mean_p", 0 * grid["logged"])
    return grid | {
        "volume": grid.get("impressions", grid["logged"]),
        "p": p,
        "price": grid.get("mean_price", 0 * p),
        "bid": grid["action"] * p,
        "conversions": grid["value"],
        "expected": grid.get("expected", grid["value"]),
    }


def _from_trajectories(campaigns: Campaigns, grid: Columns) -> Episodes:
    """A step's cost is the fall in budget_left until the next logged step, or else until realAllCost."""
    logged, length = grid["logged"] > 0, grid["logged"].shape[1]
    total = grid["realAllCost"].max(axis=1, keepdims=True)
    spent = np.where(logged, campaigns.budget[:, None] * (1 - grid["state"][..., 1]), np.inf)
    spent = np.minimum.accumulate(np.concatenate([spent, total], axis=1)[:, ::-1], axis=1)[:, ::-1]
    done = np.broadcast_to(np.arange(length) == length - 1, logged.shape)
    expected = grid.get("expected", grid["value"])
    state = grid["state"].astype(np.float32)
    return Episodes(campaigns, state, grid["action"], np.diff(spent, axis=1), grid["value"], expected, done)
