"""From the spilled shares of some campaigns to one part of the data set."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from probid_ray.data import writer
from probid_ray.data.dataset import campaign_keys
from probid_ray.data.episodes import Episodes, before
from probid_ray.data.logs.spill import Columns, Shares, gather
from probid_ray.data.manifest import Contents
from probid_ray.errors import InputError
from probid_ray.market.campaigns import Campaigns
from probid_ray.market.curves import curves_of
from probid_ray.market.impressions import Impressions
from probid_ray.market.state import FEATURES, STEP_FIELDS

_ROUNDING = 1e-9  # of the budget: less than this is left only because sums of floats round


@dataclass(frozen=True)
class Part:
    number: int
    campaigns: Campaigns
    shares: Shares
    owner: np.ndarray  # each share's campaign


@dataclass(frozen=True)
class Assembled:
    written: writer.Written
    most_left_when_done: float  # these two bracket the logs' stop level
    least_left_when_bidding: float


@dataclass(frozen=True)
class Assembler:
    out: str
    scratch: str
    contents: Contents
    first_step: int
    whole: frozenset[str]

    def __call__(self, part: Part) -> Assembled:
        shares = list(gather(part.shares, self.scratch, "steps"))
        rows = _joined([columns for _, columns in shares])
        share = np.concatenate([np.full(len(columns["step"]), k) for k, columns in shares])
        cell = part.owner[share] * self.contents.steps + rows.pop("step") - self.first_step
        if self.contents.kind != "impressions":
            self._refuse_repeats(part, cell, share)
        grid = {
            key: self._on_grid(part, cell, values) for key, values in (rows | {"logged": np.ones(len(cell))}).items()
        }

        if self.contents.kind == "trajectories":
            episodes = _from_trajectories(part.campaigns, grid)
        else:
            fields = _from_impressions(grid) if self.contents.kind == "impressions" else _from_table(grid)
            steps = np.stack([fields.get(name, 0 * grid["logged"]) for name in STEP_FIELDS], axis=-1)
            episodes = Episodes.from_steps(part.campaigns, steps, _ROUNDING * part.campaigns.budget.min())
            episodes.state[..., [name in self.contents.missing_features for name in FEATURES]] = 0
        if "done" in grid:
            flagged = np.maximum.accumulate(np.where(grid["logged"] > 0, np.arange(self.contents.steps), 0), axis=1)
            done = np.take_along_axis(grid["done"] > 0, flagged, axis=1)  # a flag holds over steps with no rows
            episodes = replace(episodes, done=episodes.done | done)
        if self.contents.replay:
            self._write_replay(part, shares, grid["volume"].astype(np.int64), self.contents.replay.centre)

        budget = part.campaigns.budget[:, None]
        left, done = (budget - before(episodes.cost))[:, :-1], episodes.done[:, :-1]
        return Assembled(
            writer.write_steps(self.out, part.number, episodes, self.whole),
            most_left_when_done=left.max(initial=0, where=done & (left < 0.01 * budget)),
            least_left_when_bidding=left.min(initial=np.inf, where=~done & (episodes.cost[:, :-1] > 0)),
        )

    def _on_grid(self, part: Part, cell: np.ndarray, values: np.ndarray) -> np.ndarray:  # [E, T, ...]
        grid = np.zeros((len(part.campaigns) * self.contents.steps, *values.shape[1:]))
        if self.contents.kind == "impressions":
            np.add.at(grid, cell, values)
        else:
            grid[cell] = values
        return grid.reshape(len(part.campaigns), self.contents.steps, *values.shape[1:])

    def _refuse_repeats(self, part: Part, cell: np.ndarray, share: np.ndarray) -> None:
        if (counts := np.bincount(cell)).max() > 1:
            campaign, step = divmod(int(counts.argmax()), self.contents.steps)
            raise self._repeated(part, share[cell == counts.argmax()], campaign, f"step {step + self.first_step}")

    def _repeated(self, part: Part, shares: np.ndarray, campaign: int, what: str) -> InputError:
        files = " and ".join(self.contents.sources[k] for k in np.unique(part.shares.source[shares]))
        return InputError(
            f"{files}: period {part.campaigns.period[campaign]}, advertiser {part.campaigns.advertiser[campaign]}, "
            f"{what} is logged more than once, which would double its counts. Remove the repeated rows or file."
        )

    def _write_replay(self, part: Part, steps: list[tuple[int, Columns]], volume: np.ndarray, centre: float) -> None:
        pieces: list[list[Columns]] = [[] for _ in range(len(part.campaigns))]
        for (share, rows), (_, sums) in zip(gather(part.shares, self.scratch, "impressions"), steps, strict=True):
            pieces[part.owner[share]].append(rows | {"step": sums["step"].repeat(sums["volume"])})

        campaigns = []
        for k, key in enumerate(campaign_keys(part.campaigns)):
            rows = _joined(pieces[k])
            p, price = rows["pValue"], rows["leastWinningCost"]
            order = self._in_order(part, k, rows) if "pvIndex" in rows else np.lexsort((price, p, rows["step"]))
            sigma = rows["pValueSigma"][order] if "pValueSigma" in rows else np.zeros_like(p)
            campaigns.append(Impressions(key, volume[k], np.abs(p[order]), np.abs(price[order]), sigma))  # no -0
        writer.write_impressions(self.out, part.number, campaigns)
        traffic = np.stack([one.traffic for one in campaigns])
        writer.write_curves(self.out, part.number, traffic, np.stack([curves_of(one, centre) for one in campaigns]))

    def _in_order(self, part: Part, campaign: int, rows: Columns) -> np.ndarray | slice:
        """By step and pvIndex, so that a campaign's luck does not depend on the order of the files' rows."""
        step, index = rows["step"], rows["pvIndex"]
        if ((step[1:] > step[:-1]) | ((step[1:] == step[:-1]) & (index[1:] > index[:-1]))).all():
            return slice(None)
        order = np.lexsort((index, step))
        if len(twice := order[1:][(np.diff(step[order]) == 0) & (np.diff(index[order]) == 0)]):
            what = f"step {step[twice[0]]}, pvIndex {index[twice[0]]:.0f}"
            raise self._repeated(part, np.flatnonzero(part.owner == campaign), campaign, what)
        return order


def _joined(blocks: Sequence[Columns]) -> Columns:
    return {key: np.concatenate([block[key] for block in blocks]) for key in blocks[0]}


def _from_impressions(sums: Columns) -> Columns:
    means = {key: sums[key] / sums["volume"].clip(min=1) for key in ("p", "price", "bid") if key in sums}
    action = np.divide(sums.get("bid", 0), sums["p"], out=np.zeros_like(sums["p"]), where=sums["p"] > 0)
    return sums | means | {"action": action}


def _from_table(grid: Columns) -> Columns:
    p = grid.get("mean_p", 0 * grid["logged"])
    return grid | {
        "volume": grid.get("impressions", grid["logged"]),
        "p": p,
        "price": grid.get("mean_price", 0 * p),
        "bid": grid["action"] * p,
        "expected": grid.get("expected_conversions", grid["conversions"]),
    }


def _from_trajectories(campaigns: Campaigns, grid: Columns) -> Episodes:
    """A step's cost is the fall in budget_left until the next logged step, or else until realAllCost."""
    logged, length = grid["logged"] > 0, grid["logged"].shape[1]
    total = grid["realAllCost"].max(axis=1, keepdims=True)
    spent = np.where(logged, campaigns.budget[:, None] * (1 - grid["state"][..., 1]), np.inf)
    spent = np.minimum.accumulate(np.concatenate([spent, total], axis=1)[:, ::-1], axis=1)[:, ::-1]
    done = np.broadcast_to(np.arange(length) == length - 1, logged.shape)
    expected = grid.get("reward_continuous", grid["reward"])
    state = grid["state"].astype(np.float32)
    return Episodes(campaigns, state, grid["action"], np.diff(spent, axis=1), grid["reward"], expected, done)
