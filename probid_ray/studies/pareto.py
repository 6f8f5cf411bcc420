"""`pareto`: outcomes against the logged frontier, and the sampling weights (PRO-Bid's Figures 4 and 6)."""

from functools import partial
from typing import NamedTuple

import numpy as np

from probid_ray.bidders.nn.method import Totals
from probid_ray.bidders.pro_bid.config import ProBidConfig
from probid_ray.bidders.pro_bid.pareto import frontier_distance, on_frontier, sampling_probability
from probid_ray.data.dataset import Dataset
from probid_ray.evaluation.estimates import Measure
from probid_ray.evaluation.metrics import share_of
from probid_ray.report import scatter
from probid_ray.report.colours import styles
from probid_ray.report.tables import METRICS, Metric, Table
from probid_ray.studies.claims import Claim, check, claim
from probid_ray.studies.outcome import Figure, Outcome, Reading, signed

INSIDE = 0.01  # the share of its episodes that a bidder may have beyond the frontier, and still be inside it
_SHARE, _DISTANCE = METRICS["er"], Metric("Distance", lambda value, sign: f"{value:{sign}.4f}")


class Frontier(NamedTuple):
    cost: np.ndarray  # [F]  rising
    value: np.ndarray  # [F]

    @classmethod
    def of(cls, cost: np.ndarray, value: np.ndarray) -> "Frontier":
        best = on_frontier(value, cost)
        return cls(np.sort(cost[best]), np.sort(value[best]))

    def at(self, cost: np.ndarray) -> np.ndarray:
        """The most that a logged episode won for no more than this cost; or else, what the cheapest won."""
        return self.value[(self.cost.searchsorted(cost * (1 + 1e-6), side="right") - 1).clip(min=0)]


class Weights(NamedTuple):
    """Eqs. 9-13 for each training episode, in the plane where the config measures them."""

    cost: np.ndarray
    value: np.ndarray
    distance: np.ndarray  # d(τ, F)
    breaks_cap: np.ndarray
    efficiency: np.ndarray  # S_eff
    compliance: np.ndarray  # S_com, over its largest
    probability: np.ndarray  # P(τ)

    @classmethod
    def of(cls, totals: Totals, config: ProBidConfig) -> "Weights":
        value = totals.expected if config.value == "expected" else totals.conversions
        allowed, ones = value * totals.cap, np.ones(len(totals))
        x, y = totals.cost, value
        if config.frontier == "relative":
            x, y = totals.cost / totals.budget, allowed / totals.budget
        distance, decay, exponent = frontier_distance(y, x), config.efficiency_decay, config.compliance_exponent
        compliance = sampling_probability(distance, allowed, totals.cost, ones, 0, exponent)
        probability = sampling_probability(distance, allowed, totals.cost, totals.length, decay, exponent)
        scores = np.exp(-decay * distance), compliance / compliance.max(), probability
        return cls(x, y, distance, totals.cost > allowed, *scores)

    def shift(self, values: np.ndarray) -> Measure:
        """Their mean as training samples them, minus their plain mean."""
        return Measure({"logs": (share_of(values * self.probability, self.probability) - values)[None]})


def training_totals(logs: Dataset) -> Totals:
    return Totals.concatenate([Totals.of(logs.episodes(run)) for run in logs.by_part(logs.select("train"))])


def read(outcome: Outcome) -> Reading:
    totals = training_totals(outcome.market.logs)
    is_expected = outcome.market.logs.manifest.has_expected_conversions
    logged, column = (totals.expected, "expected_conversions") if is_expected else (totals.conversions, "conversions")
    frontier, label = Frontier.of(totals.cost, logged), column.replace("_", " ").capitalize()

    def standing(name: str, beyond: bool) -> Measure:
        if (sample := outcome.samples.get((name, 1.0))) is None:
            return outcome(name)
        value, best = sample.grid(column), frontier.at(sample.grid("cost"))
        return sample.measure((value > best).mean(axis=2) if beyond else share_of(value.mean(2), best.mean(2)))

    beyond, reach = partial(standing, beyond=True), partial(standing, beyond=False)
    clouds = {
        name: tuple(outcome.samples[name, 1.0].grid(one)[0, :, 0] for one in ("cost", column)) for name in outcome.names
    }
    note = (
        "Pale points are the training logs, and the black line is their frontier. Each darker point is one campaign, "
        "at the first training and evaluation seed. Replay is kinder than the auction that made the logs, so the fair "
        "yardstick is the bidder named logged: the logged multipliers, in the same replay."
    )
    drawn = scatter.against_frontier((totals.cost, logged), frontier, clouds, label, styles(outcome.names))
    rows = [
        [outcome.label(name), *(_SHARE.estimated(measure(name).estimate) for measure in (reach, beyond))]
        for name in outcome.ranked()
    ]
    header = ["Bidder", "Value, of the frontier's at the same cost", "Episodes beyond the frontier"]
    blocks: list[Figure | Table] = [
        Figure("Outcomes against the logged frontier", drawn, note),
        Table("Against the frontier (PRO-Bid's Figure 4)", header, rows, outcome.intervals),
    ]
    figure_4, subject = partial(claim, "PRO-Bid, Figure 4"), outcome.subject
    closer, further = reach("pro-bid") - reach("dt"), beyond("pro-bid") - beyond("logged")
    claims = [
        figure_4(
            "PRO-Bid's outcomes lie nearer to the logged frontier than DT's.",
            [check("Value as a share of the frontier's, pro-bid minus dt", closer, _SHARE, above=0)],
        ),
        figure_4(
            "Some of PRO-Bid's outcomes lie beyond it, and more than replay alone puts there.",
            [check("Episodes beyond the frontier, pro-bid minus logged", further, _SHARE, above=0)],
        ),
        figure_4(
            "DT stays inside it.",
            [check("dt's episodes beyond the frontier", beyond("dt"), _SHARE, below=INSIDE, sign="")],
        ),
    ]
    answer = [
        f"{subject} wins {reach(subject).mean:.0%} of the logged frontier's value at the same cost, "
        f"and passes the frontier in {beyond(subject).mean:.1%} of its episodes."
    ]
    if not closer.missing:
        answer.append(
            f"For dt they are {reach('dt').mean:.0%} and {beyond('dt').mean:.1%}. "
            f"The first share differs by {signed(closer, 'er')}."
        )

    arm = outcome.arms.get(("pro-bid", 1.0))
    config = arm.tasks[0].config if arm else None
    weights = Weights.of(totals, config) if isinstance(config, ProBidConfig) and config.cdpr else None
    if weights and isinstance(config, ProBidConfig):
        blocks += _weight_blocks(weights, config)
    return Reading(answer, [*claims, _weights_claim(weights)], blocks)


def _weights_claim(weights: Weights | None) -> Claim:
    text = "Sampling favours the episodes that are near the frontier, and those that keep the cap."
    if weights is None:
        return claim("PRO-Bid, Figure 6", text, [], ["pro-bid"])
    nearer, safer = weights.shift(weights.distance), weights.shift(weights.breaks_cap)
    checks = [
        check("Mean distance to the frontier, as sampled minus as logged", nearer, _DISTANCE, below=0),
        check("Episodes that break the cap, as sampled minus as logged", safer, _SHARE, below=0),
    ]
    return claim("PRO-Bid, Figure 6", text, checks)


def _weight_blocks(weights: Weights, config: ProBidConfig) -> list[Figure | Table]:
    probability, count = weights.probability, len(weights.probability)
    axes = ("Cost over budget", "Value × cap over budget") if config.frontier == "relative" else ("Cost", "Value")
    shades = {
        "Sampling probability, over uniform": probability * count,
        "Efficiency score": weights.efficiency,
        "Compliance score": weights.compliance,
    }
    drawn = scatter.shaded((weights.cost, weights.value), Frontier.of(weights.cost, weights.value), shades, axes)
    note = (
        f"The {count:,} training episodes and their frontier, in the plane where pro-bid measures them, "
        f"with κ = {config.efficiency_decay:g} and ω = {config.compliance_exponent:g}."
    )
    rows = [
        [name, f"{1 / np.square(p).sum():,.0f}", _DISTANCE(p @ weights.distance), _SHARE(p @ weights.breaks_cap)]
        for name, p in {"Uniform": np.full(count, 1 / count), "Pareto-prioritised": probability}.items()
    ]
    header = ["Sampling", "Effective episodes", "Mean distance to the frontier", "Break the cap"]
    return [Figure("Sampling weights", drawn, note), Table("What training samples (PRO-Bid's Figure 6)", header, rows)]
