"""`probid rlbp publish` and `probid rlbp join`: the day's table, and the log that its outcomes make of it."""

import contextlib
from collections.abc import Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from probid_ray import storage
from probid_ray.bidders.pid import Gains
from probid_ray.data import labels
from probid_ray.data.logs.table import Column, read_table
from probid_ray.errors import InputError
from probid_ray.market.draws import key_of
from probid_ray.rlbp import lookup
from probid_ray.rlbp.columns import (
    AS_OURS,
    DECISION,
    KEY,
    OUTCOMES,
    Reading,
    check_mornings,
    morning_columns,
    require_outcomes,
)
from probid_ray.rlbp.controller import ACTIONS, draw_actions, multipliers, scaled
from probid_ray.rlbp.decisions import States
from probid_ray.rlbp.simulate import as_table

if TYPE_CHECKING:
    from probid_ray.rlbp.bandit import Bandit


class Published(NamedTuple):
    day: str
    campaigns: int
    new: int  # that the bandit has never seen
    action_mix: list[float]


class Joined(NamedTuple):
    rows: int
    without_outcome: int
    not_in_table: int


def publish(
    bandit: "Bandit",
    campaigns: str,
    out: str,
    default: Gains,
    day: str | None = None,
    seed: int = 0,
    reading: Reading = AS_OURS,
) -> Published:
    """An action follows from the seed, the day and the campaign, so publishing again gives the same table."""
    _ending(out)
    _check_replaceable(out)
    spec = morning_columns(bandit.features)
    spec["day"] = replace(spec["day"], required=day is None)
    table = reading.table([campaigns], spec, "a morning's list of campaigns")
    if "day" not in table:
        table.columns["day"] = np.full(len(table), labels.clean(str(day)), object)
    check_mornings(table)
    days = sorted(set(table["day"]), key=labels.natural)
    day = labels.clean(day) if day else days[0] if len(days) == 1 else None
    if day is None or day not in days:
        shown = ", ".join(days[:5]) + ", ..." * (len(days) > 5)
        raise InputError(f"{campaigns} has campaigns for day {shown}. A table is for one day: name one with --day.")

    today = table["day"] == day
    columns = {name: table[name][today] for name in spec if name in table}
    states = States.of(columns, bandit.features)
    probabilities = bandit.policy(states)
    keys = np.fromiter((key_of(seed, day, name) for name in states.campaign), np.uint64, len(states))
    action = draw_actions(probabilities, (keys >> np.uint64(11)) * 2.0**-53)
    by = multipliers(bandit.config.alpha)[action]
    gains = scaled(default, by)
    decided = {
        "action": action,
        "p_multiplier": by[:, 0],
        "i_multiplier": by[:, 1],
        "kp": np.asarray(gains.p),
        "ki": np.asarray(gains.i),
        "kd": np.full(len(action), float(gains.d)),
        "propensity": probabilities[np.arange(len(action)), action],
        **{f"propensity_{k}": probabilities[:, k] for k in range(ACTIONS)},
        "format": np.full(len(action), lookup.FORMAT),
    }
    _write(out, {name: columns[name] for name in KEY} | decided | columns)
    mix = np.bincount(action, minlength=ACTIONS) / len(action)
    return Published(day, len(action), bandit.count_new(states.campaign), mix.tolist())


def join(
    published: str, outcomes: Sequence[str], out: str, features: Sequence[str] = (), reading: Reading = AS_OURS
) -> Joined:
    """Each campaign-day that has both a decision and an outcome becomes a row of the log."""
    decided = read_table(
        [published], morning_columns([name.casefold() for name in features]) | DECISION, "a published table"
    )
    happened = reading.table(outcomes, KEY | OUTCOMES, "a table of outcomes")
    happened.refuse_repeats("campaign", "day")
    require_outcomes(happened, decided.columns)
    row = {key: k for k, key in enumerate(zip(happened["campaign"], happened["day"], strict=True))}
    found = np.array([row.get(key, -1) for key in zip(decided["campaign"], decided["day"], strict=True)])
    if not (both := found >= 0).any():
        raise InputError(
            f"{', '.join(outcomes)} has no campaign-day of {published}, such as campaign {decided['campaign'][0]} "
            f"on day {decided['day'][0]}. Spell campaigns and days the same way in both."
        )
    columns = {name: values[both] for name, values in decided.columns.items()}
    columns |= {name: values[found[both]] for name, values in happened.columns.items()}
    columns["action"] = columns["action"].astype(np.int64)
    if storage.exists(out):
        raise InputError(f"{out} exists, and a log is never replaced. Remove it, or choose another --out.")
    _write(out, columns)
    return Joined(int(both.sum()), int((~both).sum()), len(happened) - int(both.sum()))


def _check_replaceable(out: str) -> None:
    if storage.exists(out):
        with contextlib.suppress(InputError):
            if storage.info(out).is_file and read_table([out], {"p_multiplier": Column("positive")}, "a table"):
                return
        raise InputError(f"{out} exists and is not a published table, so it is left as it is. Choose another --out.")


def _write(out: str, columns: dict[str, np.ndarray]) -> None:
    """The file appears whole or not at all. Ids that are whole numbers stay numbers, so that users' joins work."""
    table = as_table(columns)
    is_csv = _ending(out) == "csv"
    for name in KEY:
        if pc.all(pc.match_substring_regex(table[name], "^(0|-?[1-9][0-9]{0,17})$")).as_py():
            table = table.set_column(table.column_names.index(name), name, table[name].cast(pa.int64()))
        elif is_csv and pc.any(pc.match_substring_regex(table[name], "^[-=+@]")).as_py():
            raise InputError(f"A {name} begins with one of = + - @, which a spreadsheet would run. Write .parquet.")
    if is_csv:
        with storage.writing(out) as stream:
            pyarrow.csv.write_csv(table, stream)
    else:
        storage.write_table(out, table)


def _ending(out: str) -> str:
    if (ending := out.partition("?")[0].rpartition(".")[2].lower()) not in ("csv", "parquet"):
        raise InputError(f"--out {out} must be a file whose name ends in .parquet or .csv.")
    return ending
