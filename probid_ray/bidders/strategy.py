"""A user's own class with AuctionNet's strategy interface. It bids freely on each impression."""

import contextlib
import importlib
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from probid_ray.errors import InputError
from probid_ray.market.campaigns import Campaigns


@dataclass(frozen=True)
class Strategy:
    name: str  # module:Class
    folder: str  # searched for the module, after the installed packages

    def create(self) -> Any:
        module, _, attribute = self.name.partition(":")
        if self.folder not in sys.path:
            sys.path.append(self.folder)
        with self.blamed("failed to import"):
            kind = getattr(importlib.import_module(module), attribute)
        with self.blamed("cannot be created without arguments"):
            agent = kind()
        if missing := [name for name in ("bidding", "reset") if not callable(getattr(agent, name, None))]:
            raise InputError(f"The bidder {self.name} has no method {missing[0]}, which AuctionNet's interface needs.")
        return agent

    @contextlib.contextmanager
    def blamed(self, what: str) -> Iterator[None]:
        try:
            yield
        except (Exception, SystemExit) as error:
            raise InputError(f"The bidder {self.name} {what}: {type(error).__name__}: {error}") from None


class Seat:
    """One strategy object in one campaign, with the history lists that its interface passes."""

    def __init__(self, strategy: Strategy, agent: Any, campaigns: Campaigns, row: int) -> None:
        self._strategy, self._agent = strategy, agent
        self._history: tuple[list[np.ndarray], ...] = ([], [], [], [], [])
        category = campaigns.category[row]
        agent.budget = agent.remaining_budget = float(campaigns.budget[row])
        agent.cpa, agent.category = (
            float(campaigns.cap[row]),
            int(category) if category.isdecimal() else category,
        )
        with strategy.blamed("failed in reset()"):
            agent.reset()

    def bids(self, t: int, p: np.ndarray, sigma: np.ndarray, remaining: float) -> np.ndarray:  # [N_t]
        self._agent.remaining_budget = float(remaining)
        with self._strategy.blamed(f"failed at step {t}"):
            bids = self._agent.bidding(t, p.astype(float), sigma.astype(float), *map(list, self._history))
            bids = np.asarray(bids, float).reshape(-1)
        if bids.shape != p.shape or not np.isfinite(bids).all():
            found = f"{len(bids)} bids" if bids.shape != p.shape else "a NaN or an infinite bid"
            raise InputError(
                f"The bidder {self._strategy.name} returned {found} at step {t}. "
                f"It must return one finite bid for each of the step's {len(p)} impressions."
            )
        return bids.clip(min=0)

    def record(
        self,
        p: np.ndarray,
        sigma: np.ndarray,
        bids: np.ndarray,
        result: dict[str, np.ndarray],
        price: np.ndarray,
    ) -> None:
        def columns(*arrays: np.ndarray) -> np.ndarray:
            return np.array(arrays, float).T

        auction = columns(result["xi"], result["adSlot"], result["cost"])
        shown = columns(result["isExposed"], result["conversionAction"])
        step = (columns(p, sigma), bids.astype(float), auction, shown, price.astype(float))
        for history, entry in zip(self._history, step, strict=True):
            history.append(entry)
