"""A trained bidder behind AuctionNet's strategy interface."""

import os
from functools import cache
from typing import ClassVar

import numpy as np

from probid_ray.serving.campaign import Campaign
from probid_ray.serving.model import Model

History = list[np.ndarray]  # an array for each earlier step, with a row for each impression
_opened = cache(Model)  # a simulator may make many strategies of one class


class ExportedStrategy:
    folder: ClassVar[str | os.PathLike[str]]

    def __init__(self, budget: float = 100, name: str = "probid", cpa: float = 2, category: int = 1) -> None:
        self.budget, self.name, self.cpa, self.category = budget, name, cpa, category
        self._model = _opened(os.fspath(self.folder))
        self.reset()

    def reset(self) -> None:
        self.remaining_budget = self.budget
        self._campaign: Campaign | None = None

    def bidding(
        self,
        timeStepIndex: int,
        pValues: np.ndarray,
        pValueSigmas: np.ndarray,
        historyPValueInfo: History,
        historyBid: History,
        historyAuctionResult: History,
        historyImpressionResult: History,
        historyLeastWinningCost: History,
    ) -> np.ndarray:
        if self._campaign is None or timeStepIndex <= self._campaign.step:
            model = self._model
            cap = model.manifest.scales.constraint.stand_in or self.cpa  # with a budget alone, `cpa` means nothing
            self._campaign = Campaign(model.bidder(), model.manifest, self.budget, cap)
        else:
            histories = (historyPValueInfo, historyAuctionResult, historyImpressionResult, historyLeastWinningCost)
            self._record(self._campaign, *(np.asarray(history[-1], float) for history in histories))
        while self._campaign.step < timeStepIndex:  # it is not asked at a step without traffic
            self._campaign.bid(impressions=0, mean_p=0)
            self._campaign.record(cost=0, conversions=0, wins=0, expected_conversions=0, mean_price=0)
        p = np.asarray(pValues, float)
        return self._campaign.bid(impressions=len(p), mean_p=_mean(p)) * p

    def _record(
        self, campaign: Campaign, p: np.ndarray, auction: np.ndarray, shown: np.ndarray, price: np.ndarray
    ) -> None:
        (won, _, paid), (exposed, converted) = auction.reshape(-1, 3).T, shown.reshape(-1, 2).T
        # AuctionNet's offline evaluator shows every win, but writes the conversions into both columns.
        # The budget tells the two apart: there, all wins were paid for.
        spent = campaign.remaining - self.remaining_budget
        if abs(paid @ won - spent) < abs(paid @ exposed - spent):
            exposed = won
        campaign.record(
            cost=paid @ exposed,
            conversions=converted.sum(),
            wins=won.sum(),
            expected_conversions=p.reshape(-1, 2)[:, 0] @ exposed,
            mean_price=_mean(price),
        )


def _mean(values: np.ndarray) -> float:
    return values.sum() / max(len(values), 1)
