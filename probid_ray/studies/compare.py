"""`compare`: PRO-Bid's Tables 1 and 2, and BERT-BidRL's Table 1."""

from functools import partial
from itertools import pairwise

from probid_ray.evaluation.estimates import Measure
from probid_ray.report import plots, tables
from probid_ray.report.tables import METRICS, Mark, Table, budget, number
from probid_ray.studies.claims import Claim, check, claim
from probid_ray.studies.outcome import PAIRED, Figure, Outcome, Reading, signed

PAPER_ORDER = ("pro-bid", "gave", "gas", "cdt", "dt", "iql", "cql", "bcq", "diffbid")  # on both sets, at 100% budget
BERT_RIVALS = ("dt", "diffbid", "reinforce")
_SCORE = METRICS["score"]


def read(outcome: Outcome) -> Reading:
    at, leaders = budget(outcome.headline_point), _leaders(outcome)
    panels = [outcome.panel(f"Score at {at} budget", outcome, outcome.ranked())]
    if others := [name for name in outcome.ranked() if name != leaders[0]]:
        label = f"Paired difference from {leaders[0]}"
        panels.append(outcome.panel(label, lambda name: outcome(name) - outcome(leaders[0]), others, level=0))
    blocks = [
        Figure("The ranking", plots.dots(panels, outcome.names), f"{outcome.intervals} {PAIRED}"),
        _scores(outcome),
        _tests(outcome) if "pro-bid" in outcome.names and _baselines(outcome) else None,
        _metrics(outcome),
        _by_budget(outcome) if len(outcome.points) > 1 and others else None,
        _bert(outcome) if "bert-bidrl" in outcome.names else None,
        _gains(outcome) if len(leaders) > 1 else None,
    ]
    return Reading(_answer(outcome), _claims(outcome), [block for block in blocks if block])


def _leaders(outcome: Outcome) -> list[str]:
    return [name for name in outcome.ranked() if name != "oracle"] or ["oracle"]


def _from_logs(outcome: Outcome, point: float | None = None) -> list[str]:
    return [name for name in outcome.ranked(point=point) if outcome.learns_from(name) == "logged steps"]


def _baselines(outcome: Outcome, point: float | None = None) -> list[str]:
    """PRO-Bid's rivals, best first: the other methods that learn from the logged steps alone."""
    return [name for name in _from_logs(outcome, point) if not name.startswith("pro-bid")]


def _over_best_baseline(outcome: Outcome, point: float) -> tuple[str, Measure]:
    best = _baselines(outcome, point)[0]
    return best, outcome("pro-bid", "score", point) - outcome(best, "score", point)


def _answer(outcome: Outcome) -> list[str]:
    best, *others = _leaders(outcome)
    share = outcome(best, "oracle_share").mean
    sentences = [
        f"At {budget(outcome.headline_point)} budget, {outcome.label(best)} scores {number(outcome(best).mean)}, "
        f"{share:.0%} of the hindsight oracle's."
    ]
    if others:
        gain = (outcome(best) - outcome(others[0])).estimate
        sentences.append(tables.lead(outcome.label(others[0]), gain.mean, gain.low, gain.high))
    if len(logs := _from_logs(outcome)) > 1 and logs[:2] != [best, *others[:1]]:
        gap = signed(outcome(logs[0]) - outcome(logs[1]))
        sentences.append(f"From the logged steps alone, {logs[0]} comes first, by {gap} over {logs[1]}.")
    return sentences


def _claims(outcome: Outcome) -> list[Claim]:
    lacking = [name for name in PAPER_ORDER if name not in outcome.names]
    over_best, rivals = [], _baselines(outcome)
    for point in outcome.points if rivals else ():
        best, gain = _over_best_baseline(outcome, point)
        over_best.append(check(f"Score at {budget(point)} budget, pro-bid minus {best}", gain, _SCORE, above=0))
    present = [name for name in PAPER_ORDER if name in outcome.names]
    safest = sorted(rivals, key=lambda name: outcome(name, "er").mean)[:1]
    return [
        claim("PRO-Bid, Table 1", "PRO-Bid beats the best offline baseline at every budget.", over_best, lacking),
        claim(
            "PRO-Bid, Table 1",
            f"The order by Score is {', '.join(PAPER_ORDER)}.",
            [outcome.above(*pair) for pair in pairwise(present)],
            lacking,
        ),
        claim(
            "PRO-Bid, Table 2",
            "PRO-Bid keeps its mean CPA under the cap.",
            [check("AR of pro-bid", outcome("pro-bid", "ar"), METRICS["ar"], below=1, sign="")],
        ),
        claim(
            "PRO-Bid, Table 2",
            "PRO-Bid breaks the cap less often than any offline baseline.",
            [outcome.below("pro-bid", name, "er") for name in safest],
            lacking,
        ),
        *(
            claim("BERT-BidRL, Table 1", f"BERT-BidRL has {what} than dt, diffbid and reinforce.", checks)
            for what, checks in {
                "a higher CR": [outcome.above("bert-bidrl", name, "cr") for name in BERT_RIVALS],
                "a lower CPA deviation": [outcome.below("bert-bidrl", name, "cpa_deviation") for name in BERT_RIVALS],
                "more conversions": [outcome.above("bert-bidrl", name, "value") for name in BERT_RIVALS],
            }.items()
        ),
    ]


def _grouped(outcome: Outcome) -> list[str]:
    order = ("logged steps", "impressions", "", "the future")
    return sorted(outcome.ranked(), key=lambda name: order.index(outcome.learns_from(name)))


def _scores(outcome: Outcome) -> Table:
    names, marks = _grouped(outcome), dict[tuple[int, int], Mark]()
    for column, point in enumerate(outcome.points, 2):
        for name in _baselines(outcome, point)[:1]:
            marks[names.index(name), column] = "second"
        for name in _from_logs(outcome, point)[:1]:
            tested = name == "pro-bid" and _baselines(outcome)
            p_value = _over_best_baseline(outcome, point)[1].estimate.p_value if tested else None
            marks[names.index(name), column] = "significant" if p_value is not None and p_value < 0.05 else "best"
    rows = [
        [outcome.label(name), outcome.learns_from(name)]
        + [number(outcome(name, "score", point).mean) for point in outcome.points]
        for name in names
    ]
    note = (
        "Among the methods that learn from logged steps, the best is bold, and the best baseline is underlined. "
        "A star marks p < 0.05 in the t-test of pro-bid against that baseline."
    )
    header = ["Bidder", "Learns from", *map(budget, outcome.points)]
    return Table("Score by budget (PRO-Bid's Table 1)", header, rows, note, marks, text_columns=2)


def _tests(outcome: Outcome) -> Table:
    rows = []
    for point in outcome.points:
        best, gain = _over_best_baseline(outcome, point)
        theirs = outcome(best, "score", point).mean
        improvement = f"{gain.mean / theirs:+.1%}" if theirs else "n/a"
        cells = [_SCORE.estimated(gain.estimate, "+"), improvement, tables.p_value(gain.estimate)]
        rows.append([budget(point), outcome.label(best), *cells])
    header = ["Budget", "Best baseline", "Gain in Score", "Improvement", "p"]
    note = f"p is from a two-sided t-test. {outcome.intervals} {PAIRED}"
    return Table("pro-bid against the best baseline", header, rows, note, text_columns=2)


def _metrics(outcome: Outcome) -> Table:
    shown, rows, several = ("value", "ar", "er", "score", "oracle_share"), [], outcome.options.training_seeds > 1
    for name in _grouped(outcome):
        by_seed = outcome.samples[name, outcome.headline_point].metrics["score"].mean(axis=1)
        seeds = [_SCORE.interval(by_seed.min(), by_seed.max()) * (len(by_seed) > 1)] * several
        rows.append([outcome.label(name), *(METRICS[one](outcome(name, one).mean) for one in shown), *seeds])
    header = ["Bidder", *(METRICS[one].name for one in shown)] + ["Training seeds' Scores"] * several
    title = f"Metrics at {budget(outcome.headline_point)} budget (PRO-Bid's Table 2)"
    return Table(title, header, rows, outcome.metrics_note)


def _by_budget(outcome: Outcome) -> Figure:
    leader = _leaders(outcome)[0]

    def behind(point: float, name: str) -> Measure:
        return outcome(name, "score", point) - outcome(leader, "score", point)

    others = [name for name in outcome.ranked() if name != leader]
    panels = [outcome.panel(f"At {budget(at)}", partial(behind, at), others, level=0) for at in outcome.points]
    return Figure(
        f"Score minus {leader}'s, at each budget", plots.dots(panels, outcome.names), f"{outcome.intervals} {PAIRED}"
    )


def _bert(outcome: Outcome) -> Table:
    names, title = outcome.ranked(("bert-bidrl", *BERT_RIVALS)), "CR and CPA deviation (BERT-BidRL's Table 1)"
    note = f"{outcome.rates_note} diffbid stands for Decision Diffusion, and reinforce for ReinforceBid."
    return outcome.table(title, names, ("cr", "cpa_deviation", "score"), note)


def _gains(outcome: Outcome) -> Table:
    leaders = _leaders(outcome)
    against = list(dict.fromkeys([leaders[0], *outcome.ranked(["lp", "constant", "flat"])]))

    def cell(name: str, other: str) -> str:
        return "" if name == other else _SCORE.estimated((outcome(name) - outcome(other)).estimate, "+")

    rows = [[outcome.label(name), *(cell(name, other) for other in against)] for name in leaders]
    title = f"Differences in Score at {budget(outcome.headline_point)} budget"
    return Table(title, ["Bidder", *(f"Minus {other}" for other in against)], rows, f"{outcome.intervals} {PAIRED}")
