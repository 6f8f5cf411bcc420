"""`case`: one campaign's pacing (PRO-Bid's Figure 8), and whether all campaigns are paced that way."""

from functools import partial

import numpy as np

from probid_ray.data.episodes import before
from probid_ray.errors import InputError
from probid_ray.evaluation.estimates import Measure
from probid_ray.evaluation.metrics import Sample, achievement_ratio, share_of
from probid_ray.evaluation.results import Day, Pacing
from probid_ray.report import results_plots
from probid_ray.report.tables import METRICS, Metric, Table, number, percent
from probid_ray.studies.claims import check, claim
from probid_ray.studies.outcome import Figure, Outcome, Reading, signed
from probid_ray.studies.plan import Market, Options

SHARP = 2.0  # a burst costs over this many times the even pace, and a stall under its inverse
_CHANGE = Metric("Change", percent(1))


def campaign_shown(market: Market, options: Options) -> int:
    """Its place in the split. Of those that fit the flags, it has the median size, so no outcome picks it."""
    campaigns = market.data.campaigns[market.data.select(options.split)]
    fits = np.ones(len(campaigns), bool)
    for flag, wanted in {"period": options.period, "advertiser": options.advertiser}.items():
        if wanted is not None:
            known = list(dict.fromkeys(getattr(campaigns, flag)[fits]))
            fits &= getattr(campaigns, flag) == wanted
            if not fits.any():
                raise InputError(
                    f"--{flag} {wanted} is not in the {options.split} split of {market.data.location}, which has: "
                    f"{', '.join(known[:12])}{', ...' * (len(known) > 12)}."
                )
    by_size = np.flatnonzero(fits)[(campaigns.budget / campaigns.cap)[fits].argsort(kind="stable")]
    return int(by_size[len(by_size) // 2])


def days_of(sample: Sample) -> np.ndarray:
    """[S, C, 3, T] each step's multiplier, cost and conversions, at evaluation seed 0."""
    return np.array([table["pacing"].drop_null().to_pylist() for table in sample.tables])


def reaction(days: np.ndarray, budget: np.ndarray, burst: bool) -> np.ndarray:
    """[S, C] whose mean is the mean change in log λ that follows a burst, or a stall."""
    multiplier, cost, length = days[..., 0, :], days[..., 1, :], days.shape[-1]
    even = (budget[..., None] - np.stack(list(map(before, cost)))) / (length - np.arange(length))
    happened = (cost > SHARP * even if burst else cost < even / SHARP)[..., :-1]
    happened &= (multiplier[..., :-1] > 0) & (multiplier[..., 1:] > 0)
    change = np.diff(np.log(np.where(multiplier > 0, multiplier, 1)))
    return share_of((change * happened).sum(axis=-1), happened.sum(axis=-1))


def read(outcome: Outcome) -> Reading:
    market, subject, k = outcome.market, outcome.subject, campaign_shown(outcome.market, outcome.options)
    samples = {name: outcome.samples[name, 1.0] for name in outcome.names}
    days = {name: days_of(sample) for name, sample in samples.items()}
    who = market.data.campaigns[market.data.select(outcome.options.split)[k]]
    pacing = Pacing(
        period=str(who.period),
        advertiser=str(who.advertiser),
        budget=float(who.budget),
        cpa_target=float(who.cap),
        days={name: Day(**dict(zip(Day.model_fields, days[name][0, k].tolist(), strict=True))) for name in days},
    )

    def after(name: str, burst: bool) -> Measure:
        sample = samples.get(name)
        return sample.measure(reaction(days[name], sample.grid("budget")[..., 0], burst)) if sample else outcome(name)

    def totals(name: str) -> list[str]:
        cost, value, score = (samples[name].grid(column)[0, k, 0] for column in ("cost", "conversions", "score"))
        ratio, last = achievement_ratio(cost, value, who.cap)[0], np.flatnonzero(days[name][0, k, 1])
        spent = METRICS["budget_spent"](cost / who.budget)
        return [spent, str(last[-1]) if len(last) else "n/a", f"{value:,.0f}", number(float(ratio)), number(score)]

    figure_8, name_of = partial(claim, "PRO-Bid, Figure 8"), f"advertiser {who.advertiser} in period {who.period}"
    claims = [
        figure_8(
            "After a burst of spending, PRO-Bid lowers its multiplier.",
            [check("Its next change, over all campaigns", after("pro-bid", True), _CHANGE, below=0)],
        ),
        figure_8(
            "When spending stalls, it raises its multiplier.",
            [check("Its next change, over all campaigns", after("pro-bid", False), _CHANGE, above=0)],
        ),
    ]
    spent, _, value, ratio, _ = totals(subject)
    answer = [
        f"For {name_of}, {subject} spends {spent} of the budget and wins {value} {market.data.constraint.value}, "
        f"at a cost of {ratio} times the cap for each.",
        f"Over all campaigns, its multiplier changes by {signed(after(subject, True), 'er')} after a burst of "
        f"spending, and by {signed(after(subject, False), 'er')} after a stall.",
    ]
    note = (
        f"Its budget is {who.budget:g} and its cap {who.cap:g}. This is the first training and evaluation seed. "
        "A multiplier's line ends where the budget does."
    )
    reactions = [
        [outcome.label(name), *(_CHANGE.estimated(after(name, burst).estimate, "+") for burst in (True, False))]
        for name in outcome.names
    ]
    blocks: list[Figure | Table] = [
        Figure(f"The day of {name_of}", results_plots.pacing(pacing, market.data.constraint), note),
        Table(
            "That day's totals (PRO-Bid's Figure 8)",
            ["Bidder", "Budget spent", "Last step with a cost", "Value", "AR", "Score"],
            [[outcome.label(name), *totals(name)] for name in outcome.names],
        ),
        Table(
            "The next change in the multiplier, over all campaigns",
            ["Bidder", "After a burst", "After a stall"],
            reactions,
            f"The even pace is the budget left over the steps left. A burst is a step that costs over {SHARP:g} times "
            f"that, and a stall one that costs under {1 / SHARP:g} times. Changes are in the logarithm. "
            f"{outcome.intervals}",
        ),
    ]
    return Reading(answer, claims, blocks)
