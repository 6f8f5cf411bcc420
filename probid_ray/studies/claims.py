"""A paper's claim, as intervals that must lie on one side of a bound."""

import math
from collections.abc import Iterable
from typing import Literal, NamedTuple

from pydantic import BaseModel

from probid_ray.evaluation.estimates import Measure
from probid_ray.report.tables import Metric

Verdict = Literal["does not hold", "unclear", "partly tested", "holds", "not tested"]
RULE = (
    "A claim holds if each of its 95% intervals lies wholly on the claimed side, and does not hold if any lies wholly "
    "on the other. Otherwise it is unclear. It is partly tested if it holds as far as it goes, but names bidders that "
    "the study lacks."
)


class Check(NamedTuple):
    verdict: Verdict
    text: str
    missing: tuple[str, ...] = ()


class Claim(BaseModel):
    source: str
    text: str
    verdict: Verdict
    evidence: list[str]


def check(
    what: str, measure: Measure, form: Metric, above: float = -math.inf, below: float = math.inf, sign: str = "+"
) -> Check:
    if measure.missing:
        return Check("not tested", "", measure.missing)
    found = measure.estimate
    verdict: Verdict = "unclear"
    if found.low is not None and found.high is not None:
        if above < found.low and found.high < below:
            verdict = "holds"
        elif found.high <= above or found.low >= below:
            verdict = "does not hold"
    bounds = {"above": above, "below": below}
    claimed = " and ".join(f"{side} {form(x) if x else 0}" for side, x in bounds.items() if math.isfinite(x))
    answer = {"holds": "yes", "does not hold": "no"}.get(verdict, verdict)
    return Check(verdict, f"{what}: {form.estimated(found, sign)}. Claimed {claimed}: {answer}.")


def claim(source: str, text: str, checks: Iterable[Check], lacking: Iterable[str] = ()) -> Claim:
    checks = list(checks)
    made = [one for one in checks if not one.missing]
    missing = list(dict.fromkeys([*lacking, *(name for one in checks for name in one.missing)]))
    verdict: Verdict = "not tested" if not made else "partly tested" if missing else "holds"
    for worse in ("unclear", "does not hold"):
        verdict = next((one.verdict for one in made if one.verdict == worse), verdict)
    evidence = [one.text for one in made] + [f"The study lacks {', '.join(missing)}."] * bool(missing)
    return Claim(source=source, text=text, verdict=verdict, evidence=evidence)
