"""The results as rows of text, and the sentence that leads them. The terminal and the page share both."""

from typing import NamedTuple

from probid_ray.evaluation.metrics import Paired
from probid_ray.evaluation.results import Results


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def budget(ratio: float) -> str:
    return f"{100 * ratio:g}%"


def number(value: float, sign: str = "") -> str:
    return f"{value:{sign},.{0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 2}f}"


def interval(low: float | None, high: float | None) -> str:
    return "n/a" if low is None or high is None else f"{number(low)} to {number(high)}"


def p_value(test: Paired) -> str:
    return "n/a" if test.p_value is None else "< 0.001" if test.p_value < 0.001 else f"{test.p_value:.3f}"


def leaders(results: Results) -> list[str]:
    """The bidders that do not see the future, best first at the headline budget."""
    return [row.bidder for row in results.at(results.protocol.headline_budget) if row.bidder not in results.hindsight]


def headline(results: Results) -> str:
    ratio, ranked = results.protocol.headline_budget, leaders(results) or results.hindsight
    best = next(row for row in results.at(ratio) if row.bidder == ranked[0])
    share = "" if best.oracle_share is None else f", {best.oracle_share:.0%} of the hindsight oracle's"
    text = f"At {budget(ratio)} budget, {best.bidder} scores {number(best.score)}{share}."
    if len(ranked) > 1:
        test = results.comparison(best.bidder, ranked[1], ratio)
        verb = "leads" if test.low is not None and test.low > 0 else "cannot be told apart from"
        text += (
            f" It {verb} {ranked[1]}: {number(test.difference, '+')} (95% interval {interval(test.low, test.high)})."
        )
    return text


def metrics(results: Results, ratio: float) -> Table:
    rows = [
        [
            row.bidder,
            number(row.score),
            interval(row.score_low, row.score_high),
            "n/a" if row.oracle_share is None else f"{row.oracle_share:.1%}",
            number(row.value),
            f"{row.ar:.2f}",
            f"{row.er:.0%}",
            f"{row.cr:.3%}",
            f"{row.cpa_deviation:+.0%}",
        ]
        for row in results.at(ratio)
    ]
    header = ["Bidder", "Score", "95% interval", "Of oracle", "Value", "AR", "ER", "CR", "CPA dev."]
    return Table(f"At {budget(ratio)} budget", header, rows)


def scores(results: Results) -> Table:
    found = {(row.bidder, row.budget_ratio): number(row.score) for row in results.summary}
    budgets, order = results.protocol.budgets, results.at(results.protocol.headline_budget)
    rows = [[row.bidder, *(found[row.bidder, ratio] for ratio in budgets)] for row in order]
    return Table("Score by budget", ["Bidder", *map(budget, budgets)], rows)


def paired(results: Results, ratios: tuple[float, ...]) -> Table | None:
    """The leader against each of the others."""
    ranked = leaders(results)
    if len(ranked) < 2:
        return None
    tests = [results.comparison(ranked[0], other, ratio) for other in ranked[1:] for ratio in ratios]
    rows = [
        [
            test.against,
            budget(test.budget_ratio),
            number(test.difference, "+"),
            interval(test.low, test.high),
            p_value(test),
        ]
        for test in tests
    ]
    return Table(f"Paired gain of {ranked[0]}", ["Over", "Budget", "Score", "95% interval", "p"], rows)
