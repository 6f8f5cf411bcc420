"""The results as rows of text, and the sentence that leads them. The terminal and the page share both."""

from collections.abc import Callable, Iterable, Mapping
from typing import Literal, NamedTuple

from probid_ray.data.constraint import Constraint
from probid_ray.evaluation.estimates import Estimate
from probid_ray.evaluation.metrics import Paired
from probid_ray.evaluation.results import Results

Mark = Literal["best", "significant", "second"]  # bold; bold with a star; underlined


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    note: str = ""
    marks: Mapping[tuple[int, int], Mark] = {}  # by row and column
    text_columns: int = 1  # these come first, and are set flush left


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def budget(ratio: float) -> str:
    return f"{100 * ratio:g}%"


def number(value: float, sign: str = "") -> str:
    return f"{value:{sign}z,.{0 if abs(value) >= 1000 else 1 if abs(value) >= 100 else 2}f}"


def percent(decimals: int) -> Callable[[float, str], str]:
    return lambda value, sign: f"{value:{sign}z.{decimals}%}"


class Metric(NamedTuple):
    name: str
    form: Callable[[float, str], str] = number  # of a value, and "+" where it must show its sign

    def __call__(self, value: float | None, sign: str = "") -> str:
        return "n/a" if value is None else self.form(value, sign)

    def interval(self, low: float | None, high: float | None, sign: str = "") -> str:
        return "n/a" if low is None else f"{self(low, sign)} to {self(high, sign)}"

    def estimated(self, found: Estimate, sign: str = "") -> str:
        return f"{self(found.mean, sign)} ({self.interval(found.low, found.high, sign)})"


METRICS = {
    "score": Metric("Score"),
    "oracle_share": Metric("Of oracle", percent(1)),
    "value": Metric("Value"),
    "ar": Metric("AR"),
    "er": Metric("ER", percent(1)),
    "cr": Metric("CR", percent(4)),
    "cpa_deviation": Metric("CPA deviation", lambda value, sign: percent(1)(value, "+")),
    "budget_spent": Metric("Budget spent", percent(1)),
}
interval = METRICS["score"].interval


def metrics_note(constraint: Constraint) -> str:
    if not constraint.has_cap:
        return f"Value is {constraint.value}. There is no cap, so the Score is the Value."
    ratio = "ROAS floor over the ROAS reached" if constraint.kind == "roas" else f"{constraint.ratio} over its cap"
    return (
        f"Value is {constraint.value}. AR is the {ratio}, and ER the share of episodes with an AR above 1. "
        "Score is Value, divided by the square of AR where that is above 1."
    )


def rates_note(constraint: Constraint) -> str:
    deviation = f" {constraint.ratio} deviation is AR minus 1." * constraint.has_cap
    return f"CR is {constraint.value} over won impressions.{deviation}"


def heading(metric: str, constraint: Constraint) -> str:
    return METRICS[metric].name.replace("CPA", constraint.ratio)


def p_value(test: Paired | Estimate) -> str:
    return "n/a" if test.p_value is None else "< 0.001" if test.p_value < 0.001 else f"{test.p_value:.3f}"


def flagged(bidder: str, flags: Iterable[str]) -> str:
    """A flag stands beside the name, so that it travels with any table or sentence that is copied."""
    return f"{bidder} ({text})" if (text := ", ".join(flags)) else bidder


def lead(over: str, gain: float, low: float | None, high: float | None) -> str:
    verb = "leads" if low is not None and low > 0 else "cannot be told apart from"
    return f"It {verb} {over}: {number(gain, '+')} (95% interval {interval(low, high, '+')})."


def _name(results: Results, bidder: str) -> str:
    return flagged(bidder, results.flags.get(bidder, ()))


def leaders(results: Results) -> list[str]:
    """The bidders that do not see the future, best first at the headline budget."""
    return [row.bidder for row in results.at(results.protocol.headline_budget) if row.bidder not in results.hindsight]


def answer(results: Results) -> list[str]:
    """Which bidder; and then by how much, and how sure."""
    ratio, ranked = results.protocol.headline_budget, leaders(results) or results.hindsight
    best = next(row for row in results.at(ratio) if row.bidder == ranked[0])
    share = "" if best.oracle_share is None else f", {best.oracle_share:.0%} of the hindsight oracle's"
    sentences = [f"At {budget(ratio)} budget, {_name(results, best.bidder)} scores {number(best.score)}{share}."]
    if len(ranked) > 1:
        test = results.comparison(best.bidder, ranked[1], ratio)
        sentences.append(lead(_name(results, ranked[1]), test.difference, test.low, test.high))
    return sentences


def headline(results: Results) -> str:
    return " ".join(answer(results))


def metrics(results: Results, ratio: float) -> Table:
    constraint, origin = results.constraint, "Simulated. " * results.simulated
    others: tuple[str, ...] = ("oracle_share", "value", "ar", "er", "cr", "cpa_deviation")
    others = others if constraint.has_cap else ("oracle_share", "value", "cr", "budget_spent")
    rows = [
        [
            _name(results, row.bidder),
            number(row.score),
            interval(row.score_low, row.score_high),
            *(METRICS[name](getattr(row, name)) for name in others),
        ]
        for row in results.at(ratio)
    ]
    header = ["Bidder", "Score", "95% interval", *(heading(name, constraint) for name in others)]
    return Table(
        f"At {budget(ratio)} budget", header, rows, f"{origin}{metrics_note(constraint)} {rates_note(constraint)}"
    )


def scores(results: Results) -> Table:
    found = {(row.bidder, row.budget_ratio): number(row.score) for row in results.summary}
    budgets, order = results.protocol.budgets, results.at(results.protocol.headline_budget)
    rows = [[_name(results, row.bidder), *(found[row.bidder, ratio] for ratio in budgets)] for row in order]
    return Table("Score by budget", ["Bidder", *map(budget, budgets)], rows)


def paired(results: Results, ratios: tuple[float, ...]) -> Table | None:
    """The leader against each of the others."""
    ranked = leaders(results)
    if len(ranked) < 2:
        return None
    tests = [results.comparison(ranked[0], other, ratio) for other in ranked[1:] for ratio in ratios]
    rows = [
        [
            _name(results, test.against),
            budget(test.budget_ratio),
            number(test.difference, "+"),
            interval(test.low, test.high, "+"),
            p_value(test),
        ]
        for test in tests
    ]
    return Table(f"Paired gain of {_name(results, ranked[0])}", ["Over", "Budget", "Score", "95% interval", "p"], rows)
