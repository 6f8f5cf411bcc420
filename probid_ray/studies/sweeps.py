"""`cpa-sensitivity`, `noise` and `k-sweep`: PRO-Bid's Figures 2, 3 and 7."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import pairwise

from probid_ray.evaluation.estimates import Measure
from probid_ray.report import plots, tables
from probid_ray.report.tables import METRICS, Table
from probid_ray.studies import noisy
from probid_ray.studies.claims import check, claim
from probid_ray.studies.outcome import PAIRED, Figure, Outcome, Reading, signed

ROBUST, SATURATED = 0.05, 0.02  # the changes, as shares of the Score, that still count as none
_SCORE, _VALUE = METRICS["score"], METRICS["value"]


def _change(outcome: Outcome, name: str, start: float, end: float, metric: str = "score") -> Measure:
    return outcome(name, metric, end) - outcome(name, metric, start)


def _table(outcome: Outcome, title: str, axis: str, ticks: Mapping[float, str], metrics: Sequence[str]) -> Table:
    first, rows = outcome.points[0], []
    for name in outcome.ranked():
        for point, tick in ticks.items():
            change = _SCORE.estimated(_change(outcome, name, first, point).estimate, "+") if point != first else ""
            means = [METRICS[metric](outcome(name, metric, point).mean) for metric in metrics]
            rows.append([outcome.label(name), tick, *means, change])
    header = ["Bidder", axis, *(METRICS[metric].name for metric in metrics), f"Change in Score from {ticks[first]}"]
    return Table(title, header, rows, f"{outcome.metrics_note} {outcome.intervals}")


def _score_curves(outcome: Outcome, axis: str, ticks: Mapping[float, str], log: bool = False) -> str:
    first = outcome.points[0]
    panels = [
        outcome.along("Score", lambda name, point: outcome(name, "score", point)),
        outcome.along(
            f"Paired change from {ticks[first]}", lambda name, point: _change(outcome, name, first, point), level=0
        ),
    ]
    return plots.curves(axis, ticks, panels, outcome.names, log)


def read_caps(outcome: Outcome) -> Reading:
    ticks, subject = {point: tables.budget(point) for point in outcome.points}, outcome.subject
    tight, loose = outcome.points[0], outcome.points[-1]
    span = f"from {ticks[tight]} to {ticks[loose]} of the logged cap"
    response = partial(_change, outcome, start=tight, end=loose, metric="value")

    def cpa(name: str, point: float) -> Measure:
        sample = outcome.samples[name, point]
        return sample.measure(sample.metrics["ar"] * point)

    panels = [
        outcome.along("Conversions", lambda name, point: outcome(name, "value", point)),
        outcome.along("CPA over the logged cap", cpa),
        outcome.along("Score", lambda name, point: outcome(name, "score", point)),
        outcome.along("Episodes that break the cap", lambda name, point: outcome(name, "er", point), percent=True),
    ]
    note = (
        "The same trained bidders play the same campaigns and budgets under other caps. A bidder that ignored the cap "
        f"would have flat lines in the upper row, though its Score would still rise. {outcome.intervals}"
    )
    claims = [
        claim(
            "PRO-Bid, Figure 2",
            "As the cap is loosened, PRO-Bid wins more conversions, and its Score rises.",
            [
                check(
                    f"{METRICS[metric].name} of pro-bid, from {ticks[a]} to {ticks[b]}",
                    _change(outcome, "pro-bid", a, b, metric),
                    METRICS[metric],
                    above=0,
                )
                for metric in ("value", "score")
                for a, b in pairwise(outcome.points)
            ],
        ),
        claim(
            "PRO-Bid, Figure 2",
            "The baseline is more rigid: a looser cap gains it fewer conversions than it gains PRO-Bid.",
            [
                check(
                    f"Value gained {span}, pro-bid's minus dt's", response("pro-bid") - response("dt"), _VALUE, above=0
                )
            ],
        ),
    ]
    answer = [f"{span.capitalize()}, {subject}'s conversions change by {signed(response(subject), 'value')}."]
    answer += [f"{name}'s conversions change by {signed(response(name), 'value')}." for name in _beside(outcome)]
    blocks: list[Figure | Table] = [
        Figure("The response to the cap", plots.curves("Cap, of the logged one", ticks, panels, outcome.names), note),
        _table(outcome, "Under other caps (PRO-Bid's Figure 2)", "Cap", ticks, ("value", "ar", "er", "score")),
    ]
    return Reading(answer, claims, blocks)


def read_noise(outcome: Outcome) -> Reading:
    ticks, subject = {point: tables.budget(point) for point in outcome.points}, outcome.subject
    clean, worst = outcome.points[0], outcome.points[-1]
    span = f"from {ticks[clean]} to {ticks[worst]} noise"
    change, margin = partial(_change, outcome, start=clean), ROBUST * outcome("pro-bid", "score", clean).mean
    figure_3 = partial(claim, "PRO-Bid, Figure 3")

    def suffers_less_than(other: str) -> list:
        gain = change("pro-bid", end=worst) - change(other, end=worst)
        return [check(f"Change in Score {span}, pro-bid's minus {other}'s", gain, _SCORE, above=0)]

    claims = [
        figure_3(
            f"PRO-Bid keeps its Score, to within {ROBUST:.0%}, at every level of noise.",
            [
                check(f"Change in pro-bid's Score at {ticks[point]}", change("pro-bid", end=point), _SCORE, -margin)
                for point in outcome.points[1:]
            ],
        ),
        figure_3(
            "A baseline that samples uniformly loses Score, and more than PRO-Bid does.",
            [check(f"Change in dt's Score {span}", change("dt", end=worst), _SCORE, below=0), *suffers_less_than("dt")],
        ),
        figure_3("It is CDPR that protects PRO-Bid.", suffers_less_than("pro-bid-no-cdpr")),
    ]
    answer = [f"{span.capitalize()}, {subject}'s Score changes by {signed(change(subject, end=worst))}."]
    answer += [f"{name}'s Score changes by {signed(change(name, end=worst))}." for name in _beside(outcome)]
    drawn = _score_curves(outcome, "Noisy training episodes", ticks)
    blocks: list[Figure | Table] = [
        Figure("Training on noisy logs", drawn, f"{noisy.ABOUT} {outcome.intervals}"),
        _table(outcome, "With noise (PRO-Bid's Figure 3)", "Noise", ticks, ("value", "ar", "er", "score")),
    ]
    return Reading(answer, claims, blocks)


def read_counterfactuals(outcome: Outcome) -> Reading:
    points, subject = outcome.points, outcome.subject
    ticks = {point: f"{point:g}" for point in points}
    few, some, many = points[0], points[len(points) // 2], points[-1]
    change, margin = partial(_change, outcome), SATURATED * outcome("pro-bid", "score", some).mean
    claims = [
        claim(
            "PRO-Bid, Figure 7",
            "While K is small, more counterfactuals raise the Score.",
            [check(f"Change in Score from K = {few:g} to {some:g}", change("pro-bid", few, some), _SCORE, above=0)],
        ),
        claim(
            "PRO-Bid, Figure 7",
            f"Then it saturates: still more add under {SATURATED:.0%}.",
            [
                check(
                    f"Change in Score from K = {some:g} to {many:g}",
                    change("pro-bid", some, many),
                    _SCORE,
                    below=margin,
                )
            ],
        ),
    ]
    answer = [
        f"From K = {few:g} to {some:g}, {subject}'s Score changes by {signed(change(subject, few, some))}.",
        f"From there to {many:g}, it changes by {signed(change(subject, some, many))}.",
    ]
    drawn = _score_curves(outcome, "Counterfactual actions, K", {k: f"K = {k:g}" for k in points}, log=True)
    blocks: list[Figure | Table] = [
        Figure("The number of counterfactual actions", drawn, f"{outcome.intervals} {PAIRED}"),
        _table(outcome, "By K (PRO-Bid's Figure 7)", "K", ticks, ("value", "ar", "er", "score")),
    ]
    return Reading(answer, claims, blocks)


def _beside(outcome: Outcome) -> list[str]:
    """The paper's baseline, for the answer."""
    return [name for name in outcome.ranked(["dt"]) if name != outcome.subject]
