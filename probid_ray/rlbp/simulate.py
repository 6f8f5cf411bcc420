"""`probid rlbp simulate`: the platform's logs under an exploring policy. It runs in one process, or on `Workers`."""

from functools import partial
from typing import Any, Literal

import numpy as np
import pyarrow as pa
from pydantic import BaseModel

from probid_ray import outputs, storage
from probid_ray.bidders.pid import Gains
from probid_ray.data.workers import InProcess, Workers
from probid_ray.market.curves import CurveReplay
from probid_ray.rlbp.controller import ACTIONS, DEFAULT_ACTION, draw_actions, multipliers, scaled
from probid_ray.rlbp.platform import Platform, PlatformSpec, market_of

MANIFEST, LOGS, CAMPAIGNS = "platform.json", "logs", "campaigns.parquet"
EXPLORING = np.where(np.arange(ACTIONS) == DEFAULT_ACTION, 0.2, 0.1)
_PART = 1250  # campaigns in a file, and in a piece of work
_MORNINGS = "_mornings"


class Simulated(BaseModel):
    format: Literal[1] = 1
    spec: PlatformSpec
    rows: int


def parts_of(numbers: range) -> list[range]:
    return [numbers[first : first + _PART] for first in range(0, len(numbers), _PART)]


def explore(spec: PlatformSpec, market: CurveReplay, numbers: range) -> tuple[pa.Table, pa.Table]:
    """These campaigns' log, with each day replayed under all nine actions; and the morning after its last day."""
    platform, gains, days = Platform(spec, market, numbers), Gains(*spec.gains), []
    for day in range(platform.calendar.start, spec.days):
        action = draw_actions(EXPLORING[None], platform.draws(day))
        if day < 0:
            platform.run(day, scaled(gains, multipliers()[action]))
            continue
        columns, replayed = platform.morning(day), platform.play(day, scaled(gains, multipliers()))
        taken = np.arange(len(action)), action
        platform.close(day, replayed[taken])
        columns |= {"action": action, "propensity": EXPLORING[action]}
        columns |= {"spend": replayed.spend[taken], "clicks": replayed.clicks[taken].astype(np.int64)}
        outcomes = {"utilization": replayed.spend / columns["budget"][:, None], "cpc": replayed.cpc}
        for name, values in outcomes.items():
            columns |= {name: values[taken], f"default_{name}": values[:, DEFAULT_ACTION]}
        for name, values in (outcomes | {"propensity": np.tile(EXPLORING, (len(action), 1))}).items():
            columns |= {f"{name}_{k}": values[:, k] for k in range(ACTIONS)}
        days.append(as_table(columns))
    return pa.concat_tables(days).combine_chunks(), as_table(platform.morning(spec.days))


def as_table(columns: dict[str, np.ndarray]) -> pa.Table:
    """NaN becomes an empty cell."""
    return pa.table({name: pa.array(values, from_pandas=True) for name, values in columns.items()})


def request_of(spec: PlatformSpec) -> dict[str, Any]:
    return {"command": "rlbp simulate", **spec.model_dump()}


def simulate(spec: PlatformSpec, out: str, workers: Workers | None = None) -> Simulated:
    out, workers = storage.absolute(out), workers or InProcess()
    with outputs.claim(out, request_of(spec)):
        if not storage.exists(storage.join(out, MANIFEST)):
            store, parts = partial(_store, spec, market_of(spec, workers), out), parts_of(range(spec.campaigns))
            rows, mornings = zip(*workers.map(store, parts, "Simulating campaigns"), strict=True)
            storage.write_table(storage.join(out, CAMPAIGNS), pa.concat_tables(mornings))
            storage.write_json(storage.join(out, MANIFEST), Simulated(spec=spec, rows=sum(rows)).model_dump())
        storage.remove(storage.join(out, _MORNINGS))
    return storage.read_manifest(out, MANIFEST, Simulated, "`probid rlbp simulate`")


def _store(spec: PlatformSpec, market: CurveReplay, out: str, numbers: range) -> tuple[int, pa.Table]:
    files = [storage.join(out, folder, f"part-{numbers.start // _PART:05d}.parquet") for folder in (LOGS, _MORNINGS)]
    if storage.exists(files[-1]):
        log, morning = map(storage.read_table, files)
    else:
        log, morning = tables = explore(spec, market, numbers)
        for file, table in zip(files, tables, strict=True):
            storage.write_table(file, table)
    return len(log), morning
