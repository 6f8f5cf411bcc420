"""Small inputs that several test modules build."""

import numpy as np
import polars as pl
import torch

from probid_ray.bidders.nn.method import OnlineConfig
from probid_ray.bidders.registry import METHODS, method_named
from probid_ray.data.logs.ingest import ingest, open_logs
from probid_ray.market.campaigns import Campaigns, Ledger
from probid_ray.market.draws import key_of
from probid_ray.market.impressions import Impressions
from probid_ray.training.loop import Trainer
from probid_ray.training.task import Task, configure

TINY = {"steps": 6, "validations": 2, "validation_episodes": 16, "batch_size": 6, "width": 16, "feed_forward": 16}
EAGER = {"regret_after": 1}  # so that six steps reach every term
NARROW = dict.fromkeys(["hidden", "vae_hidden", "value_hidden", "critic_hidden", "policy_hidden"], (16, 16))
NARROW |= {"widths": (16,), "diffusion_steps": 2, "critics": 2}


OFFLINE = [name for name in METHODS if not issubclass(method_named(name).config_type, OnlineConfig)]


def known_to(method, changes):
    """Those of the changes that are settings of this method."""
    return {name: value for name, value in changes.items() if name in method_named(method).config_type.model_fields}


def tiny_task(method, data, seed=0, eval_data=None, **changes):
    config = configure(method, "quick", known_to(method, TINY | EAGER | NARROW) | changes)
    return Task(method, config, seed, data, eval_data)


def trained(method, data, folder, **changes):
    """A trainer after all the steps of a tiny task. Nothing is validated or written."""
    trainer = Trainer(tiny_task(method, data, **changes), str(folder / "unwritten"))
    for step in range(1, trainer.task.config.steps + 1):
        trainer.update(step)
    return trainer


def drawn(trainer, size=8):
    """The same batch, with the same noise, at every call."""
    return trainer.sampler.draw(size, seed=0, step=1, progress=0.0)


def gradient(term, network):
    weights = [weight for weight in network.parameters() if weight.requires_grad]
    slopes = torch.autograd.grad(term, weights, retain_graph=True, materialize_grads=True)
    return torch.cat([slope.flatten() for slope in slopes])


def campaigns(budget, cap):
    names = np.array([str(k) for k in range(len(budget))], dtype=object)
    return Campaigns(
        np.full(len(names), "0", dtype=object), names, names, np.array(budget, float), np.array(cap, float)
    )


def impressions(seed, volume, p_scale=0.2):
    random, count = np.random.default_rng(seed), int(np.sum(volume))
    p = (random.random(count) * p_scale * (random.random(count) > 0.1)).astype(np.float32)
    return Impressions(key_of(seed), np.array(volume), p, random.uniform(0.5, 1.5, count).astype(np.float32), 0.1 * p)


def play(bidder, who, costs):
    """The multipliers [B, T] of a bidder whose steps cost `costs` [T], whatever it bids."""
    ledger, played = Ledger.empty(who.budget, len(costs), 0.0), []
    bidder.start(who)
    for t, cost in enumerate(costs):
        played.append(bidder.bid(ledger.open(t, 100, np.full(len(who), 0.01))))
        ledger.close(t, 1.0, played[-1] * 0.01, np.tile([1.0, cost, 0.0, 0.01], (len(who), 1)))
    return np.array(played).T


def step_table(periods=4, advertisers=5, steps=6, seed=0):
    random = np.random.default_rng(seed)
    period, advertiser, step = np.indices((periods, advertisers, steps)).reshape(3, -1)
    action = random.uniform(5, 15, len(step))
    columns = {"period": period, "advertiser": advertiser, "step": step, "budget": 100.0 + 10 * advertiser}
    columns |= {"cpa_target": 8.0 + advertiser, "action": action, "cost": action * random.uniform(0.5, 1, len(step))}
    return pl.DataFrame(columns | {"conversions": random.poisson(action / 10)})


def ingested(folder, *tables, **options):
    """Each table is a data frame, or a file's bytes."""
    folder.mkdir(parents=True, exist_ok=True)
    files = [folder / f"log{k}.csv" for k in range(len(tables))]
    for file, table in zip(files, tables, strict=True):
        file.write_bytes(table if isinstance(table, bytes) else table.write_csv().encode())
    return ingest(open_logs(list(map(str, files)), **options), str(folder / "data"))


def all_episodes(dataset):
    return dataset.episodes(dataset.select("all"))


def assert_same_steps(first, second, rtol=1e-6):
    for name in ("state", "action", "cost", "conversions", "expected"):
        np.testing.assert_allclose(getattr(first, name), getattr(second, name), rtol=rtol, atol=1e-7, err_msg=name)
    np.testing.assert_array_equal(first.done, second.done)
