"""Simulating AuctionNet's market into a data set. It runs in one process, or on any `Workers`."""

import contextlib
from functools import partial
from typing import Any, Literal

import numpy as np

from probid_ray import outputs, storage
from probid_ray.data import labels, writer
from probid_ray.data.dataset import Dataset, campaign_keys
from probid_ray.data.episodes import Episodes
from probid_ray.data.manifest import Contents, ReplayRules, SimulatedMarket
from probid_ray.data.workers import InProcess, Workers
from probid_ray.market import auctionnet
from probid_ray.market.auction import Sales
from probid_ray.market.campaigns import Campaigns, Ledger
from probid_ray.market.curves import curves_of
from probid_ray.market.draws import key_of
from probid_ray.market.impressions import Impressions
from probid_ray.market.traffic import DrawnTraffic, draw_traffic
from probid_ray.simulation.live import LiveMarket, Round, Sell
from probid_ray.simulation.opponents import Opponents, hearsay
from probid_ray.simulation.raw_logs import raw_log

RawFormat = Literal["csv", "parquet"]


def rules_of(spec: SimulatedMarket) -> ReplayRules:
    centre = auctionnet.TYPICAL_PRICE / auctionnet.MEAN_P[spec.market]
    return ReplayRules(reserve=auctionnet.RESERVE, stop_level=auctionnet.STOP_LEVEL, centre=centre)


def opponents_of(spec: SimulatedMarket) -> Opponents:
    return Opponents(hearsay(spec.market, spec.impressions), spec.opponents, spec.seed)


def campaigns_of(spec: SimulatedMarket, period: int) -> Campaigns:
    """Budgets scale with the traffic."""
    number = np.arange(auctionnet.ADVERTISERS)
    names = (
        np.full_like(number, period),
        number,
        number // (auctionnet.ADVERTISERS // auctionnet.CATEGORIES),
    )
    budget = auctionnet.BUDGETS[spec.market] * spec.impressions / auctionnet.IMPRESSIONS
    period_name, advertiser, category = (name.astype(str).astype(object) for name in names)
    return Campaigns(period_name, advertiser, category, budget, auctionnet.CAPS[spec.market])


def simulate_period(
    spec: SimulatedMarket, period: int, raw: str | None = None
) -> tuple[DrawnTraffic, np.ndarray, Ledger]:
    """A period's traffic, its least winning costs [N] and its record. `raw` is a file for its full log."""
    campaigns, key = campaigns_of(spec, period), key_of(spec.seed, period)
    traffic = draw_traffic(key, auctionnet.MEAN_P[spec.market], spec.impressions)
    prices = []
    with raw_log(raw, campaigns) if raw else contextlib.nullcontext(None) as append:

        def host(now: Round, sell: Sell) -> Sales:
            sales = sell()
            prices.append(sales.price[-1])
            if append:
                append(now, sales)
            return sales

        ledger = LiveMarket(campaigns, traffic, rules_of(spec), opponents_of(spec), key).run(host)
    return traffic, np.concatenate(prices), ledger


def request_of(spec: SimulatedMarket, raw: RawFormat | None) -> dict[str, Any]:
    return {"command": "simulate", **spec.model_dump(), "raw": raw}


def simulate(spec: SimulatedMarket, out: str, raw: RawFormat | None = None, workers: Workers | None = None) -> Dataset:
    out, workers = storage.absolute(out), workers or InProcess()
    with outputs.claim(out, request_of(spec, raw)):
        if not storage.exists(storage.join(out, "dataset.json")):
            written = workers.map(partial(_store_period, spec, out, raw), range(spec.periods), "Simulating")
            rows = spec.periods * spec.impressions * auctionnet.ADVERTISERS
            contents = Contents(
                kind="simulated",
                simulation=spec,
                steps=auctionnet.STEPS,
                rows_read=rows,
                replay=rules_of(spec),
            )
            writer.finish(out, contents, written)
    return Dataset(out)


def _store_period(spec: SimulatedMarket, out: str, raw: RawFormat | None, period: int) -> writer.Written:
    if storage.exists(steps := writer.part_file(out, "steps", period)):
        return writer.Written.of(period, Episodes.from_table(storage.read_table(steps), auctionnet.STEPS))
    campaigns, rules = campaigns_of(spec, period), rules_of(spec)
    traffic, price, ledger = simulate_period(spec, period, raw and storage.join(out, "raw", f"period-{period}.{raw}"))
    means, won = [], []
    for advertiser, key in enumerate(campaign_keys(campaigns)):
        p = traffic.p_of(advertiser)
        impressions = Impressions(key, traffic.volume, p, price, sigma=p[:0])
        means.append(impressions.traffic)
        won.append(curves_of(impressions, rules.centre))
    writer.write_drawn(out, period, traffic, price)
    writer.write_curves(out, period, np.stack(means), np.stack(won))
    episodes = Episodes.from_steps(campaigns, ledger.steps, rules.stop_level)
    return writer.write_steps(out, period, episodes, frozenset(labels.NAMES))
