"""`probid rlbp ips`: the estimators on any table of logged bandit decisions."""

import contextlib
from typing import Any

import numpy as np

from probid_ray.data import labels
from probid_ray.data.logs.table import Column, read_table
from probid_ray.errors import InputError
from probid_ray.rlbp.columns import DECISION, check_propensities
from probid_ray.rlbp.estimators import Interval, Terms, sums, support


def ips(
    file: str,
    reward: str,
    propensity: str,
    target: str,
    campaign: str | None = None,
    q_logged: str | None = None,
    q_target: str | None = None,
    decimal_comma: bool = False,
) -> dict[str, Any]:
    """`target` is a column, one probability for all rows, or COLUMN=VALUE for the policy that always picks VALUE."""
    if (q_logged is None) != (q_target is None):
        raise InputError("The doubly robust estimate needs both --q-logged and --q-target.")
    constant, (name, is_always, action) = _constant(target), target.partition("=")
    wanted = {
        "reward": (reward, Column("number")),
        "propensity": (propensity, DECISION["propensity"]),
        "target": (name if constant is None else None, Column("label") if is_always else Column("probability")),
        "campaign": (campaign, Column("label")),
        "q_logged": (q_logged, Column("number")),
        "q_target": (q_target, Column("number")),
    }
    columns = {ours: column for ours, (theirs, column) in wanted.items() if theirs is not None}
    renames = [f"{ours}={wanted[ours][0]}" for ours in columns]
    table = read_table([file], columns, "a table of logged decisions", renames=renames, decimal_comma=decimal_comma)
    check_propensities(table)

    chance = table["target"] == labels.clean(action) if is_always else table.columns.get("target", constant)
    weight, rows = chance / table["propensity"], len(table)
    unit = np.unique(table["campaign"], return_inverse=True)[1] if campaign else np.arange(rows)
    terms = Terms.of(weight, table["reward"], table.columns.get("q_logged", 0.0), table.columns.get("q_target", 0.0))
    estimates, held = Terms(*sums(np.stack(terms), unit)).estimates(), support(weight, unit)

    found: dict[str, Any] = {}
    for estimator in ("ips", "snips", *["dr"] * bool(q_logged)):
        figures = Interval.of(estimates[estimator]).flat(estimator)
        found |= figures if weight.any() or estimator != "snips" else dict.fromkeys(figures)
    return found | {
        "ips_standard_error": terms.weighted.std(ddof=1) / np.sqrt(rows) if rows > 1 and not campaign else None,
        **held.model_dump(exclude={"unsupported", "problem"}),
        "rewards_with_weight": int(np.count_nonzero(terms.weighted)),
        "conclusive": held.problem is None,
        "warning": held.problem,
    }


def _constant(target: str) -> float | None:
    with contextlib.suppress(ValueError):
        if not 0 <= float(target) <= 1:
            raise InputError(f"--target {target} must be a column, or a probability from 0 to 1.")
        return float(target)
    return None
