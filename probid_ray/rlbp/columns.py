"""The columns of a daily campaign log, and the reading and refusing of its rows."""

from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from probid_ray.data import labels
from probid_ray.data.logs.table import Column, Table, read_table
from probid_ray.errors import InputError
from probid_ray.rlbp.controller import ACTIONS

FEATURE_PREFIX = "feature_"
KEY = {"campaign": Column("label"), "day": Column("label")}
MORNING = KEY | {"days_left": Column("count"), "budget": Column("positive", required=False)}
# These two are checked after reading, so that a refusal can name more rows than the first.
DECISION = {
    "action": Column("number", may_be_empty=True),
    "propensity": Column("number", may_be_empty=True, also=("propensity_score",)),
} | {f"propensity_{k}": Column("probability", required=False, may_be_empty=True) for k in range(ACTIONS)}
_OUTCOME = Column("amount", required=False, may_be_empty=True)
OUTCOMES = dict.fromkeys(("utilization", "cpc", "spend", "clicks", "default_utilization", "default_cpc"), _OUTCOME)
REPLAYS = {f"{name}_{k}": _OUTCOME for name in ("utilization", "cpc") for k in range(ACTIONS)}
_ROWS_NAMED = 5


@dataclass(frozen=True)
class Reading:
    """How a user's files differ from ours."""

    renames: Sequence[str] = ()
    decimal_comma: bool = False

    def table(self, paths: Sequence[str], columns: Mapping[str, Column], what: str) -> Table:
        return read_table(paths, columns, what, self.renames, self.decimal_comma)


AS_OURS = Reading()


def morning_columns(features: Sequence[str]) -> dict[str, Column]:
    """With these features required. With none named, any feature_ column is read."""
    if not features:
        return MORNING | {f"{FEATURE_PREFIX}*": Column("number", required=False, may_be_empty=True)}
    named = {name: Column("number", may_be_empty=True) for name in features if name not in MORNING}
    return MORNING | named | ({"budget": Column("positive")} if "budget" in features else {})


def stacked(tables: Sequence[Table]) -> Table:
    """One below another. A column that some of them lack is empty there."""
    names = dict.fromkeys(name for table in tables for name in table.columns)
    before = np.cumsum([0, *(len(table.sources) for table in tables)])
    return Table(
        {name: np.concatenate([optional(table, name) for table in tables]) for name in names},
        [source for table in tables for source in table.sources],
        np.concatenate([table.source + before[k] for k, table in enumerate(tables)]),
        np.concatenate([table.line for table in tables]),
    )


def optional(table: Table, name: str) -> np.ndarray:
    return table[name] if name in table else np.full(len(table), np.nan)


def refuse(table: Table, bad: np.ndarray, problem: str) -> None:
    """If any row is bad, name the first few, and count the rest."""
    if len(rows := np.flatnonzero(bad)):
        first, *others = map(table.where, rows[:_ROWS_NAMED])
        places = [first, *(place.removeprefix(first.rpartition(", ")[0] + ", ") for place in others)]
        more = f" and {len(rows) - _ROWS_NAMED:,} more" * (len(rows) > _ROWS_NAMED)
        raise InputError(f"{', '.join(places)}{more}: {problem}")


def check_mornings(table: Table) -> None:
    table.refuse_repeats("campaign", "day")
    refuse(table, table["days_left"] == 0, "days_left is 0, but it counts the day itself: the last day has 1. Add 1.")


def check_propensities(table: Table) -> None:
    propensity, fix = table["propensity"], "Export the logging policy's probability of the action, without rounding."
    refuse(table, np.isnan(propensity), f"the propensity is missing. {fix}")
    refuse(table, propensity == 0, f"the propensity is 0, and IPS divides by it. {fix}")
    refuse(table, (propensity < 1e-30) | (propensity > 1), f"the propensity must be above 0 and at most 1. {fix}")


def require_outcomes(table: Table, besides: Container[str] = ()) -> None:
    """`besides` names the columns that another table supplies."""
    for name, parts in (("utilization", ("spend", "budget")), ("cpc", ("spend", "clicks"))):
        if name not in table and not all(part in table or part in besides for part in parts):
            raise InputError(
                f"{table.files[0]} needs the column {name}, or both {' and '.join(parts)}. "
                f"If it has another name there, pass --column {name}=NAME."
            )
    if ("default_utilization" in table) != ("default_cpc" in table):
        raise InputError(f"{table.files[0]} needs both of the columns default_utilization and default_cpc, or neither.")
    empty = {name: np.isnan(optional(table, name)) for name in ("utilization", "spend", "clicks")}
    no_spend = empty["spend"] | ("budget" not in table and "budget" not in besides)
    refuse(
        table,
        empty["utilization"] & no_spend,
        "the day has neither utilization nor spend. Fill one in, or remove the row.",
    )
    if "cpc" not in table:
        refuse(table, empty["spend"] | empty["clicks"], "spend or clicks is empty. Write 0 for a day with none.")


def days_of(table: Table) -> list[str]:
    """In time order."""
    try:
        return labels.in_time_order(set(table["day"]))
    except InputError as error:
        raise InputError(f"{table.files[0]}: {str(error).replace('period', 'day')}") from None
