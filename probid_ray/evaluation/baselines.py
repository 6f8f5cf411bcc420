"""The rules that have settings: fitted on the training campaigns, and tuned on the validation ones."""

from functools import cached_property
from itertools import product
from typing import get_args

from probid_ray.bidders.base import Bidder
from probid_ray.bidders.outlook import Grouping, Outlook
from probid_ray.bidders.pid import Gains, PidPacer
from probid_ray.bidders.planners import Lp, OnlineLp
from probid_ray.bidders.rules import Constant, Flat
from probid_ray.data.dataset import Dataset
from probid_ray.errors import InputError
from probid_ray.evaluation.validation import Validation

NAMES = ("constant", "flat", "pid", "online-lp", "lp")
_LATEST_CAMPAIGNS = 20_000
_EPISODES = 768


class Baselines:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset

    @cached_property
    def outlooks(self) -> list[Outlook]:
        """The whole market's first."""
        dataset = self._dataset
        chosen = dataset.select("train")[-_LATEST_CAMPAIGNS:]
        past = ((dataset.campaigns[run], dataset.curves(run)) for run in dataset.by_part(chosen))
        return Outlook.fit(past, dataset.rules.centre, get_args(Grouping))

    def check(self, name: str) -> None:
        if not len(self._dataset.select("train")):
            raise InputError(f"{name} learns from training campaigns, and {self._dataset.location} has none.")

    def tuned(self, name: str) -> Bidder:
        candidates = self._candidates(name)
        if not len(self._dataset.select("validation")):
            return candidates[0]
        return self._validation.best(candidates)

    @cached_property
    def _validation(self) -> Validation:
        return Validation(self._dataset, _EPISODES)

    def _candidates(self, name: str) -> list[Bidder]:
        slack = self._dataset.constraint.slack
        if name == "constant":
            return [Constant(round(1.05**k, 2)) for k in sorted(range(-20, 25), key=abs)]
        if name == "flat":
            return [Flat(self._dataset.rules.centre * 1.05**k) for k in sorted(range(-40, 15), key=abs)]
        if name == "lp":
            return [Lp(*choice, slack=slack) for choice in product(self.outlooks, (1.0, 0.95, 0.9, 1.05))]
        if name == "online-lp":
            return [OnlineLp(*choice, slack=slack) for choice in product(self.outlooks, (1.5, 1.25, 1.1, 2.0))]
        budget_gains = [Gains(*gains) for gains in product((1.0, 0.5, 2.0, 4.0), (0.0, 0.03, 0.2), (0.0, 2.0))]
        cap_gains = [Gains(*gains) for gains in product((1.0, 0.3, 3.0), (0.3, 0.1, 1.0))]
        return [PidPacer(self.outlooks[0], *gains, slack=slack) for gains in product(budget_gains, cap_gains)]


def describe(bidder: Bidder) -> str:
    if isinstance(bidder, Constant):
        return f"always {bidder.times_cap:g} times the cap"
    if isinstance(bidder, Flat):
        return f"always {bidder.multiplier:.3g}, for every campaign"
    if isinstance(bidder, PidPacer):
        return f"(Kp, Ki, Kd) = {tuple(bidder.budget_gains)} for the budget and {tuple(bidder.cap_gains)} for the cap"
    if isinstance(bidder, Lp):
        return f"curves by {bidder.outlook.by}, planning for {bidder.margin:g} times the cap"
    assert isinstance(bidder, OnlineLp)
    return f"curves by {bidder.outlook.by}, clipped at {bidder.clip:g} times the cap"
