"""Strategy classes with AuctionNet's interface, as a user would write them."""

import numpy as np


class AtCap:
    def __init__(self, budget=100, name="at-cap", cpa=2, category=1):
        self.budget, self.remaining_budget, self.name, self.cpa, self.category = budget, budget, name, cpa, category

    def reset(self):
        self.remaining_budget = self.budget

    def bidding(self, step, p, sigma, values, bids, auctions, impressions, prices):
        assert len(values) == len(bids) == len(auctions) == len(impressions) == len(prices) == step
        paid = sum((auction[:, 2] * shown[:, 0]).sum() for auction, shown in zip(auctions, impressions, strict=True))
        assert np.isclose(self.budget - paid, self.remaining_budget, atol=1e-3)
        return self.cpa * p


class Random(AtCap):
    def bidding(self, step, p, *rest):
        return self.cpa * p * np.random.uniform(0.5, 1.5, len(p))


class Nan(AtCap):
    def bidding(self, step, p, *rest):
        return p * np.nan


class Crashes(AtCap):
    def bidding(self, *arguments):
        raise KeyError("weights")
