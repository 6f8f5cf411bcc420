"""Simulated periods as impression logs in AuctionNet's own 18 columns."""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
from pyarrow import csv

from probid_ray import storage
from probid_ray.market.auction import Sales
from probid_ray.market.auctionnet import SIGMA_OVER_P, STEPS
from probid_ray.market.campaigns import Campaigns
from probid_ray.simulation.live import Round

COLUMNS = (
    *("deliveryPeriodIndex", "advertiserNumber", "advertiserCategoryIndex", "budget", "CPAConstraint"),
    *("timeStepIndex", "remainingBudget", "pvIndex", "pValue", "pValueSigma", "bid", "xi", "adSlot", "cost"),
    *("isExposed", "conversionAction", "leastWinningCost", "isEnd"),
)
_SCHEMA = pa.schema([(name, pa.float64()) for name in COLUMNS])


@contextlib.contextmanager
def raw_log(location: str, campaigns: Campaigns) -> Iterator[Callable[[Round, Sales], None]]:
    """A function that appends one step. The file is CSV or Parquet, by its name."""
    with storage.writing(location) as stream:
        if location.partition("?")[0].endswith(".csv"):
            stream.write(f"{','.join(COLUMNS)}\n".encode())
            options = csv.WriteOptions(include_header=False, quoting_style="none", batch_size=1 << 14)
            yield lambda now, sales: csv.write_csv(_as_text(_rows(campaigns, now, sales)), stream, options)
        else:
            with pq.ParquetWriter(stream, _SCHEMA) as writer:
                yield lambda now, sales: writer.write_table(_rows(campaigns, now, sales))


def _as_text(rows: pa.Table) -> pa.Table:
    """AuctionNet writes whole numbers as 3.0. Most columns repeat a few values, so each is spelled once."""

    def spelled(values: pa.Array) -> pa.Array:
        text = values.cast(pa.string())
        whole = pc.equal(pc.floor(values), values)
        return pc.replace_with_mask(text, whole, pc.binary_join_element_wise(text.filter(whole), "0", "."))

    def column(name: str) -> pa.Array:
        values = rows[name].combine_chunks()
        if name in ("pValue", "pValueSigma", "bid"):
            return spelled(values)
        codes = values.dictionary_encode()
        return spelled(codes.dictionary).take(codes.indices)

    return pa.table({name: column(name) for name in COLUMNS})


def _rows(campaigns: Campaigns, now: Round, sales: Sales) -> pa.Table:
    """One row for each impression and advertiser, impression by impression."""
    results = [sales.of(a) for a in range(len(campaigns))]
    columns: dict[str, Any] = {name: np.stack([result[name] for result in results], axis=1) for name in results[0]} | {
        "deliveryPeriodIndex": campaigns.period.astype(float),
        "advertiserNumber": campaigns.advertiser.astype(float),
        "advertiserCategoryIndex": campaigns.category.astype(float),
        "budget": campaigns.budget,
        "CPAConstraint": campaigns.cap,
        "timeStepIndex": now.t,
        "remainingBudget": now.remaining,
        "pvIndex": np.arange(now.p.shape[1])[:, None],
        "pValue": now.p.T,
        "pValueSigma": now.p.T * np.float32(SIGMA_OVER_P),
        "bid": now.bids.T,
        "leastWinningCost": sales.price[-1][:, None],
        "isEnd": ~now.active | (now.t == STEPS - 1),
    }
    return pa.table(
        [np.broadcast_to(columns[name], now.p.T.shape).astype(float, order="C").ravel() for name in COLUMNS],
        _SCHEMA.names,
    )
