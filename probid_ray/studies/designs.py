"""The studies. Each plays some bidders at some points of one axis, and reads the outcome in its own way."""

from collections.abc import Callable
from typing import NamedTuple

from probid_ray.bidders.registry import METHODS
from probid_ray.errors import InputError
from probid_ray.evaluation.validation import BUDGETS
from probid_ray.studies import ablation, case, compare, pareto, sweeps
from probid_ray.studies.outcome import Outcome, Reading
from probid_ray.studies.plan import ABLATIONS, Axis, Options

# For each axis: the fewest points that say anything, what a point must be, and that in words.
_POINTS: dict[Axis, tuple[int, Callable[[float], bool], str]] = {
    "budget": (1, lambda x: x > 0, "ratios to the logged budget, above 0"),
    "cap": (2, lambda x: x > 0, "at least 2 ratios to the logged cap, above 0"),
    "noise": (2, lambda x: 0 <= x <= 1, "at least 2 shares of the training episodes, from 0 to 1"),
    "counterfactuals": (3, lambda x: x >= 1 and x == int(x), "at least 3 whole values of K, from 1 up"),
}


class Design(NamedTuple):
    title: str
    read: Callable[[Outcome], Reading]
    bidders: tuple[str, ...]
    axis: Axis = "budget"
    quick: tuple[float, ...] = ()  # the points; with none, it plays at the logged budget alone
    full: tuple[float, ...] = ()

    def points(self, options: Options) -> list[float]:
        usual = self.quick if options.setting == "quick" else self.full
        if options.points and not usual:
            raise InputError("This study plays at the logged budget and cap alone, so it takes no --points.")
        points = sorted(set(map(float, options.points or usual or [1])))
        fewest, is_allowed, rule = _POINTS[self.axis]
        if len(points) < fewest or not all(map(is_allowed, points)):
            raise InputError(f"--points {' '.join(f'{x:g}' for x in options.points)}: this study takes {rule}.")
        return points


DESIGNS = {
    "compare": Design(
        "Every method, side by side: PRO-Bid's Tables 1 and 2, and BERT-BidRL's Table 1",
        compare.read,
        (*METHODS, "lp", "online-lp", "pid", "constant", "flat", "logged", "oracle"),
        quick=BUDGETS,
        full=BUDGETS,
    ),
    "ablation": Design(
        "What each part is worth: PRO-Bid's Table 3, and BERT-BidRL's Table 2",
        ablation.read,
        tuple(dict.fromkeys(name for ablated, (whole, _) in ABLATIONS.items() for name in (whole, ablated))),
    ),
    "cpa-sensitivity": Design(
        "The response to the cap: PRO-Bid's Figure 2",
        sweeps.read_caps,
        ("pro-bid", "dt", "dt-cap", "lp", "oracle"),
        "cap",
        quick=(0.5, 1, 1.5),
        full=(0.5, 0.75, 1, 1.25, 1.5),
    ),
    "noise": Design(
        "Robustness to noisy logs: PRO-Bid's Figure 3",
        sweeps.read_noise,
        ("pro-bid", "pro-bid-no-cdpr", "dt"),
        "noise",
        quick=(0, 0.25, 0.5),
        full=(0, 0.25, 0.5),
    ),
    "k-sweep": Design(
        "The number of counterfactual actions: PRO-Bid's Figure 7",
        sweeps.read_counterfactuals,
        ("pro-bid",),
        "counterfactuals",
        quick=(1, 8, 32),
        full=(1, 2, 4, 8, 16, 32, 64),
    ),
    "pareto": Design(
        "The Pareto frontier and the sampling weights: PRO-Bid's Figures 4 and 6",
        pareto.read,
        ("pro-bid", "dt", "logged"),
    ),
    "case": Design("One campaign's pacing: PRO-Bid's Figure 8", case.read, ("pro-bid", "dt", "lp", "oracle")),
}
