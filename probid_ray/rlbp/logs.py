"""Daily campaign logs, checked, and with a baseline for each reward."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from probid_ray import outputs, storage
from probid_ray.data import labels
from probid_ray.data.logs.table import Table
from probid_ray.errors import InputError
from probid_ray.rlbp import choice, columns, simulate
from probid_ray.rlbp.columns import DECISION, KEY, OUTCOMES, REPLAYS, Reading, optional, refuse
from probid_ray.rlbp.controller import ACTIONS, DEFAULT_ACTION
from probid_ray.rlbp.decisions import Counts, Decisions, Log, States
from probid_ray.rlbp.platform import PlatformSpec

_ROUNDING = 0.01  # how far written probabilities may be from adding up


def read_log(paths: Sequence[str], features: Sequence[str] = (), reading: Reading = columns.AS_OURS) -> Log:
    """A path may be the folder of `probid rlbp simulate`. By default the features are budget and each feature_."""
    paths, features = [storage.absolute(path) for path in paths], [name.casefold() for name in features]
    table, platform = _read(paths, features, reading)
    found = sorted(name for name in table.columns if name == "budget" or name.startswith(columns.FEATURE_PREFIX))
    features = list(dict.fromkeys(["days_left", *(features or found)]))

    columns.check_mornings(table)
    action, propensities = _decisions(table)
    days = columns.days_of(table)
    unit = _positions(table["campaign"], sorted(set(table["campaign"]), key=labels.natural))
    day = _positions(table["day"], days)
    order = np.lexsort((day, unit))

    outcome, given = _outcomes(table), _given_baselines(table)
    derived, earlier = np.isnan(given[:, choice.UTILIZATION]), np.empty_like(outcome)
    earlier[order] = mean_of_earlier_days(outcome[order], action[order] == DEFAULT_ACTION, unit[order])
    baseline = np.where(derived[:, None], earlier, given)
    refuse(
        table,
        baseline[:, choice.UTILIZATION] == 0,
        "the baseline is 0, and a reward divides by it: the campaign spent nothing on its earlier days on default "
        "gains. Remove those earlier days, or give default_utilization and default_cpc.",
    )
    usable = ~np.isnan(baseline[:, choice.UTILIZATION])
    if not usable.any():
        raise InputError(
            f"{', '.join(paths)}: no row has a baseline. Give the columns default_utilization and default_cpc, "
            f"or logs in which campaigns have earlier days on the default gains (action {DEFAULT_ACTION})."
        )

    replayed = np.broadcast_to(np.float32(np.nan), (len(table), ACTIONS, 2))
    if platform:
        each = np.stack([_block(table, f"utilization_{k}", f"cpc_{k}") for k in range(ACTIONS)], axis=1)
        replayed = choice.rewards(each, baseline[:, None])
    decisions = Decisions(
        states=States.of(table.columns, features),
        unit=unit,
        day=day,
        action=action,
        propensity=table["propensity"],
        propensities=propensities,
        reward=choice.rewards(outcome, baseline),
        clickless=np.isnan(outcome + baseline)[:, choice.CPC],
        default_spend=baseline[:, choice.UTILIZATION] * optional(table, "budget"),
        replayed=replayed,
    )[order[usable[order]]]
    counts = Counts(
        rows=len(table),
        campaigns=unit.max() + 1,
        derived_baselines=(derived & usable).sum(),
        without_baseline=(~usable).sum(),
        without_clicks=decisions.clickless.sum(),
    )
    return Log(paths, features, days, decisions, counts, platform)


def mean_of_earlier_days(values: np.ndarray, counted: np.ndarray, unit: np.ndarray) -> np.ndarray:
    """[N, 2] for rows in campaign and day order, the mean of the campaign's earlier counted values, or NaN."""
    frame = pl.DataFrame(np.where(counted[:, None], values, np.nan), orient="row").fill_nan(None)
    mean = (pl.all().fill_null(0).cum_sum() / pl.all().cum_count()).shift().over(pl.Series(unit))
    return frame.select(mean).to_numpy()


def _read(paths: list[str], features: list[str], reading: Reading) -> tuple[Table, PlatformSpec | None]:
    if not paths:
        raise InputError("--logs needs at least one file or folder.")
    if late := [name for name in features if name in KEY | DECISION | OUTCOMES | REPLAYS]:
        raise InputError(f"{late[0]} cannot be a feature: features are numbers that are known before the day begins.")
    platforms, tables = list(map(_platform_of, paths)), []
    platform = platforms[0] if len(paths) == 1 else None
    wanted = columns.morning_columns(features) | DECISION | OUTCOMES | (REPLAYS if platform else {})
    for path, simulated in zip(paths, platforms, strict=True):
        tables.append(reading.table([storage.join(path, simulate.LOGS) if simulated else path], wanted, "a daily log"))
        columns.require_outcomes(tables[-1])
    return columns.stacked(tables), platform


def _platform_of(path: str) -> PlatformSpec | None:
    if storage.info(path).is_file or not storage.exists(storage.join(path, outputs.REQUEST)):
        return None
    return storage.read_manifest(path, simulate.MANIFEST, simulate.Simulated, "`probid rlbp simulate`").spec


def _positions(values: np.ndarray, among: list[str]) -> np.ndarray:
    code = {name: k for k, name in enumerate(among)}
    return np.fromiter(map(code.__getitem__, values), np.int64, len(values))


def _block(table: Table, *names: str) -> np.ndarray:
    return np.column_stack([optional(table, name) for name in names])


def _decisions(table: Table) -> tuple[np.ndarray, np.ndarray]:
    """The actions [N], and every action's propensity [N, 9]."""
    refuse(
        table,
        ~np.isin(table["action"], range(ACTIONS)),
        f"the action is unknown. Number the actions from 0 to {ACTIONS - 1}, with {DEFAULT_ACTION} for default gains.",
    )
    columns.check_propensities(table)
    action, each = table["action"].astype(np.int64), _block(table, *(f"propensity_{k}" for k in range(ACTIONS)))
    logged = each[np.arange(len(table)), action]
    refuse(
        table,
        (abs(each.sum(axis=1) - 1) > _ROUNDING) | (abs(logged - table["propensity"]) > _ROUNDING),
        "propensity_0 to propensity_8 must add up to 1, and the logged action's must equal propensity. "
        "Correct them, or leave those nine columns out.",
    )
    return action, each


def _outcomes(table: Table) -> np.ndarray:
    """[N, 2] utilisation and CPC as they are given, or else from spend, budget and clicks."""
    utilization, cpc, spend, budget, clicks = _block(table, "utilization", "cpc", "spend", "budget", "clicks").T
    utilization = np.where(np.isnan(utilization), spend / budget, utilization)
    cpc = np.where(clicks == 0, np.nan, np.where(np.isnan(cpc), spend / np.where(clicks > 0, clicks, np.nan), cpc))
    refuse(table, cpc == 0, "the CPC is 0. On a day with no clicks, leave cpc empty or set clicks to 0.")
    return np.column_stack([utilization, cpc])


def _given_baselines(table: Table) -> np.ndarray:
    utilization, cpc = (given := _block(table, "default_utilization", "default_cpc")).T
    zero = "the baseline {} is 0, and a reward divides by it. {}"
    refuse(table, utilization == 0, zero.format("default_utilization", "Remove the row, or empty both baselines."))
    refuse(table, cpc == 0, zero.format("default_cpc", "If the baseline had no clicks, leave it empty."))
    refuse(table, np.isnan(utilization) & ~np.isnan(cpc), "default_cpc has no default_utilization. Fill that in.")
    return given
