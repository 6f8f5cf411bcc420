"""The three kinds of log and the four constraints: which columns each needs, and how a header tells them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal, Self, get_args

from probid_ray.data.constraint import Constraint, ConstraintKind, Value
from probid_ray.data.logs.columns import Column, Layout, Schema, parse_renames, placed
from probid_ray.errors import InputError
from probid_ray.market.state import FEATURES

LogKind = Literal["impressions", "trajectories", "steps"]
DESCRIPTIONS = {
    "impressions": "an impression log",
    "trajectories": "a trajectory log",
    "steps": "a step table",
    "simulated": "a simulated market",
}

_AMOUNT, _OPTIONAL_AMOUNT = Column("amount"), Column("amount", required=False)
_CAMPAIGN = {
    "period": Column("label", also=("deliveryPeriodIndex",)),
    "advertiser": Column("label", also=("advertiserNumber",)),
    "budget": Column("positive"),
    "step": Column("step", also=("timeStepIndex",)),
    "category": Column("label", required=False, may_be_empty=True, also=("advertiserCategoryIndex",)),
}
_TARGETS: dict[ConstraintKind, dict[str, Column]] = {
    "cpa": {"cpa_target": Column("positive", also=("CPAConstraint",))},
    "cpc": {"cpc_target": Column("positive")},
    "roas": {"roas_target": Column("positive")},
    "budget": {},
}
_OWN: dict[LogKind, dict[str, Column]] = {
    "impressions": {
        "pValue": Column("probability"),
        "leastWinningCost": _AMOUNT,
        "pvIndex": Column("id", required=False),
        "pValueSigma": _OPTIONAL_AMOUNT,
        "isEnd": Column("flag", required=False),
    },
    "trajectories": {
        "state": Column("state"),
        "action": _AMOUNT,
        "reward": _AMOUNT,
        "realAllCost": _AMOUNT,
        "reward_continuous": _OPTIONAL_AMOUNT,
        "done": Column("flag", required=False),
    },
    "steps": {
        "action": Column("amount", may_be_empty=True),  # as are the means, on a step with no traffic
        "cost": _AMOUNT,
        "impressions": _OPTIONAL_AMOUNT,
        "wins": _OPTIONAL_AMOUNT,
        "mean_price": Column("amount", required=False, may_be_empty=True),
        "mean_p": Column("probability", required=False, may_be_empty=True),
    },
}
# What the logging policy did, beside the value. An impression log has all of them, or none.
_OUTCOMES = {"bid": _AMOUNT, "xi": Column("flag"), "cost": _AMOUNT, "isExposed": Column("flag")}
# The columns of the value that was won, and of its prediction.
_VALUES: dict[LogKind, dict[Value, tuple[str, ...]]] = {
    "impressions": {"conversions": ("conversionAction",), "clicks": ("clicks",)},
    "trajectories": dict.fromkeys(get_args(Value), ("reward", "reward_continuous")),
    "steps": {value: (value, f"expected_{value}") for value in get_args(Value)},
}
# The column of a step table that each optional field of the state comes from.
_STEP_FIELDS = {"volume": "impressions", "wins": "wins", "price": "mean_price", "p": "mean_p", "bid": "mean_p"}


@dataclass(frozen=True)
class LogLayout(Layout):
    """Whatever their names in the file, the constraint's columns are `target`, `value` and `expected`."""

    kind: LogKind
    constraint: Constraint

    @property
    def description(self) -> str:
        return describe(self.kind, self.constraint)

    @property
    def contents(self) -> dict[str, Any]:
        """The fields of `dataset.json` that the columns settle."""
        has = self.position.keys()
        absent = {field for field, name in _STEP_FIELDS.items() if self.kind == "steps" and name not in has}
        return {
            "kind": self.kind,
            "constraint": self.constraint,
            "missing_features": [name for name, needs in FEATURES.items() if absent.intersection(needs)],
            "has_actions": "bid" in has or "action" in has,
            "played_bids": "bid" not in has and "action" not in has,
            "has_expected_conversions": self.kind == "impressions" or "expected" in has,
        }


@dataclass(frozen=True)
class LogSchema(Schema):
    constraint: ConstraintKind | None  # None lets the header tell

    @classmethod
    def of(cls, pairs: Sequence[str], constraint: ConstraintKind | None) -> Self:
        columns = {
            name: column
            for kind, values in _VALUES.items()
            for limit in _TARGETS
            for value in values
            for name, column in _columns(kind, Constraint(kind=limit, value=value), outcomes=True).items()
        }
        return cls("a log", columns, parse_renames(pairs, columns), constraint)

    def layout(self, file: str, header: Sequence[str]) -> LogLayout:
        found = self.find(file, header)
        limit = self.constraint or _named_constraint(file, found)

        def columns_of(kind: LogKind, constraint: Constraint) -> dict[str, Column]:
            return _columns(kind, constraint, any(name in found for name in (*_OUTCOMES, "conversionAction")))

        def fit(form: tuple[LogKind, Constraint]) -> tuple[bool, int, bool]:
            least = [name for name, column in _columns(*form, outcomes=False).items() if column.required]
            return all(name in found for name in least), len(columns_of(*form).keys() & found), form[0] == "steps"

        def value_of(kind: LogKind) -> Value:
            """A replay draws whole events, so an impression log's ROAS floor counts conversions of a known worth."""
            fixed: dict[str, Value] = {"cpa": "conversions", "cpc": "clicks", "roas": "revenue"}
            present = [value for value, names in _VALUES[kind].items() if names[0] in found]
            value = fixed.get(limit) or (present[0] if present else "conversions")
            return value if value in _VALUES[kind] else "conversions"

        kind, constraint = max(((kind, Constraint(kind=limit, value=value_of(kind))) for kind in _OWN), key=fit)
        advice = ""
        if not self.constraint and not found.keys() & _TARGETS[limit]:
            advice = " For another constraint, give cpc_target or roas_target, or pass --constraint budget."
        position, columns = placed(
            file, header, found, columns_of(kind, constraint), describe(kind, constraint), advice
        )
        general = dict(zip(_VALUES[kind][constraint.value], ("value", "expected"), strict=False))
        general |= dict.fromkeys(_TARGETS[limit], "target")
        return LogLayout(
            tuple(header),
            {general.get(name, name): at for name, at in position.items()},
            {general.get(name, name): column for name, column in columns.items()},
            kind,
            constraint,
        )

    def check_alike(self, file: str, layout: Layout, other_file: str, other: Layout) -> None:
        assert isinstance(layout, LogLayout) and isinstance(other, LogLayout)
        if (layout.kind, layout.constraint) != (other.kind, other.constraint):
            raise InputError(
                f"{file} is {layout.description} and {other_file} is {other.description}. Ingest each kind apart."
            )
        super().check_alike(file, layout, other_file, other)


def _named_constraint(file: str, found: Mapping[str, list[int]]) -> ConstraintKind:
    """No target column may be a cap under a name that we do not know, so a budget alone is never assumed."""
    named = [kind for kind, target in _TARGETS.items() if target.keys() & found]
    if len(named) > 1:
        raise InputError(
            f"{file} has the columns {' and '.join(f'{kind}_target' for kind in named)}, but a data set has one "
            f"constraint. Choose it with {' or '.join(f'--constraint {kind}' for kind in named)}."
        )
    return named[0] if named else "cpa"


def _columns(kind: LogKind, constraint: Constraint, outcomes: bool) -> dict[str, Column]:
    columns = _CAMPAIGN | _TARGETS[constraint.kind] | _OWN[kind]
    value = dict(zip(_VALUES[kind][constraint.value], (_AMOUNT, _OPTIONAL_AMOUNT), strict=False))
    if kind == "impressions":
        worth = {"conversion_value": Column("positive")} if constraint.kind == "roas" else {}
        return columns | worth | (_OUTCOMES | value if outcomes else {})
    if kind == "steps" and constraint.value == "revenue":  # p is then the predicted revenue of an impression
        columns["mean_p"] = replace(columns["mean_p"], type="amount")
    return columns | value


def describe(kind: str, constraint: Constraint) -> str:
    return f"{DESCRIPTIONS[kind]} with a {constraint.name}" + f" on {constraint.value}" * (not constraint.has_cap)
