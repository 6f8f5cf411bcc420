"""One market's results, and the tables and figures that several studies draw from them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

from probid_ray.evaluation.estimates import Measure
from probid_ray.evaluation.metrics import Sample
from probid_ray.report import plots, tables
from probid_ray.report.tables import METRICS, Table
from probid_ray.studies.claims import Check, Claim, check
from probid_ray.studies.plan import Arm, Market, Options

PAIRED = "Differences are paired: every bidder meets the same campaigns and the same luck."


class Figure(NamedTuple):
    title: str
    svg: str
    note: str


class Reading(NamedTuple):
    answer: list[str]  # the first sentence heads the page
    claims: list[Claim]
    blocks: list[Figure | Table]  # the claims stand after the first


@dataclass(frozen=True)
class Outcome:
    market: Market
    options: Options
    arms: Mapping[tuple[str, float], Arm]  # by name and point
    samples: Mapping[tuple[str, float], Sample]
    flags: Mapping[str, Iterable[str]]

    @cached_property
    def names(self) -> list[str]:
        return list(dict.fromkeys(name for name, _ in self.arms))

    @cached_property
    def points(self) -> list[float]:
        return sorted({point for _, point in self.arms})

    @property
    def headline_point(self) -> float:
        return min(self.points, key=lambda point: abs(point - 1))

    def __call__(self, name: str, metric: str = "score", point: float | None = None) -> Measure:
        sample = self.samples.get((name, self.headline_point if point is None else point))
        return sample[metric] if sample else Measure({}, (name,))

    @property
    def intervals(self) -> str:
        return f"Intervals are 95%, over campaigns{' and training seeds' * (self.options.training_seeds > 1)}."

    @property
    def metrics_note(self) -> str:
        return tables.metrics_note(self.market.data.constraint)

    @property
    def rates_note(self) -> str:
        return tables.rates_note(self.market.data.constraint)

    def label(self, name: str) -> str:
        return tables.flagged(name, self.flags.get(name, ()))

    def learns_from(self, name: str) -> str:
        return self.arms[name, self.points[0]].learns_from

    def ranked(self, names: Iterable[str] | None = None, point: float | None = None) -> list[str]:
        """Those of them that are here, best first."""
        present = [name for name in (self.names if names is None else names) if name in self.names]
        return sorted(present, key=lambda name: -self(name, "score", point).mean)

    @property
    def subject(self) -> str:
        """The bidder that a study of PRO-Bid is about, or whichever stands in for it."""
        return "pro-bid" if "pro-bid" in self.names else self.names[0]

    def above(self, name: str, other: str, metric: str = "score", point: float | None = None) -> Check:
        gain = self(name, metric, point) - self(other, metric, point)
        return check(f"{METRICS[metric].name}, {name} minus {other}", gain, METRICS[metric], above=0)

    def below(self, name: str, other: str, metric: str) -> Check:
        gain = self(name, metric) - self(other, metric)
        return check(f"{METRICS[metric].name}, {name} minus {other}", gain, METRICS[metric], below=0)

    def table(self, title: str, names: Sequence[str], metrics: Sequence[str], note: str) -> Table:
        """Means with their intervals, at the headline point."""
        rows = [
            [self.label(name), *(METRICS[metric].estimated(self(name, metric).estimate) for metric in metrics)]
            for name in names
        ]
        header = ["Bidder", *(tables.heading(metric, self.market.data.constraint) for metric in metrics)]
        return Table(title, header, rows, f"{note} {self.intervals}")

    def panel(self, label: str, measure: Callable[[str], Measure], names: Iterable[str], **style: float) -> plots.Panel:
        """For `plots.dots`."""
        return plots.Panel(label, {name: _ends(measure(name)) for name in names}, **style)  # type: ignore[arg-type]

    def along(self, label: str, measure: Callable[[str, float], Measure], **style: float) -> plots.Panel:
        """For `plots.curves`."""
        values = {name: [_ends(measure(name, point)) for point in self.points] for name in self.ranked()}
        return plots.Panel(label, values, **style)  # type: ignore[arg-type]


def _ends(measure: Measure) -> tuple[float, float | None, float | None]:
    return measure.estimate.mean, measure.estimate.low, measure.estimate.high


def signed(measure: Measure, metric: str = "score") -> str:
    """For a sentence."""
    form, found = METRICS[metric], measure.estimate
    return f"{form(found.mean, '+')} (95% interval {form.interval(found.low, found.high, '+')})"
