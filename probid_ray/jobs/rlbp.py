"""`probid rlbp simulate` and `probid rlbp backtest`, on a pool of actors."""

from typing import TYPE_CHECKING

from probid_ray import outputs, storage
from probid_ray.jobs.actors import actors
from probid_ray.rlbp import simulate as simulation
from probid_ray.rlbp.platform import PlatformSpec

if TYPE_CHECKING:
    from probid_ray.rlbp.backtest import Plan
    from probid_ray.rlbp.results import Backtest


def simulate(spec: PlatformSpec, out: str, workers: int | None = None) -> simulation.Simulated:
    outputs.check(storage.absolute(out), simulation.request_of(spec))
    with actors(workers) as pool:
        return simulation.simulate(spec, out, pool)


def backtest(plan: "Plan", out: str, workers: int | None = None) -> "Backtest":
    from probid_ray.report import rlbp_report
    from probid_ray.rlbp.backtest import backtest  # simulating needs no torch
    from probid_ray.rlbp.results import MANIFEST, Backtest

    out = storage.absolute(out)
    with outputs.claim(out, plan.request):
        if not storage.exists(storage.join(out, MANIFEST)):
            with actors(workers) as pool:
                results = backtest(plan, pool)
            rlbp_report.write(out, results)
    return storage.read_manifest(out, MANIFEST, Backtest, "`probid rlbp backtest`")
