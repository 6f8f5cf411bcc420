"""`probid rlbp backtest`: train on the earlier days, and judge on the last ones."""

from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from probid_ray.data.workers import InProcess, Workers
from probid_ray.errors import InputError
from probid_ray.rlbp import choice
from probid_ray.rlbp.bandit import Bandit, BanditRun, one_day
from probid_ray.rlbp.compare import Judge
from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.controller import ACTIONS, ALPHA, DEFAULT_ACTION
from probid_ray.rlbp.decisions import Decisions, Log, States
from probid_ray.rlbp.learn import check_learnable, fit
from probid_ray.rlbp.lifetimes import Arm, Policy, ab_test
from probid_ray.rlbp.results import Backtest, Slice, Summary, Tradeoff

BETA_FACTORS = (0.0, 0.5, 1.0, 1.5, 2.0, 3.0, 4.0, 8.0)
_DAYS_LEFT = {"1": 1, "2–3": 2, "4–7": 4, "8–14": 8, "15–21": 15, "22+": 22}  # where each band begins
_MOST_AB_CAMPAIGNS = 5000


@dataclass(frozen=True)
class Plan:
    """What to backtest, checked before any worker starts."""

    run: BanditRun
    log: Log
    seeds: int = 5
    held_out_days: int | None = None
    retrain: bool = True  # otherwise the run's own weights are judged

    def __post_init__(self) -> None:
        earlier, held_out = self.parts()
        if self.retrain:
            check_learnable(earlier)
        elif seen := [day for day in held_out.days if day in self.run.manifest.days]:
            raise InputError(
                f"{self.run.location} was trained on day {seen[0]}, which is held out here, so its own weights would "
                "look better than they are. Leave out --as-is, or give logs of later days."
            )
        if self.log.platform and self.run.manifest.config.alpha != ALPHA:
            raise InputError(f"{self.run.location} has another alpha than the simulated logs' {ALPHA}.")

    @property
    def request(self) -> dict[str, Any]:
        run = self.run.manifest.model_dump(include={"config", "seed", "logs_fingerprint"})
        options = {"seeds": self.seeds, "held_out_days": self.held_out_days, "retrain": self.retrain}
        return {"command": "rlbp backtest", "run": run, "logs": self.log.fingerprint, **options}

    def parts(self) -> tuple[Log, Log]:
        return self.log.split(self.held_out_days)


def backtest(plan: Plan, workers: Workers | None = None) -> Backtest:
    """The bandit that is judged follows each seed's policy equally often."""
    workers, config, first = workers or InProcess(), plan.run.manifest.config, plan.run.manifest.seed
    earlier, held_out = plan.parts()
    seeds = range(first, first + (plan.seeds if plan.retrain else 1))
    bandits = workers.map(partial(_fit, earlier, config), seeds, "Training") if plan.retrain else [plan.run.bandit()]

    rows, days_left = held_out.decisions, held_out.decisions.states.days_left
    qs = [bandit.q(rows.states) for bandit in bandits]
    judge = Judge(rows, config, one_day(np.mean(qs, axis=0), config))

    def policies(factors: list[float]) -> np.ndarray:  # [seeds, N, 9]
        return np.stack([choice.policy(q, days_left, config, k) for q, k in zip(qs, factors, strict=True)])

    own = policies(factors := [bandit.beta_factor for bandit in bandits])
    policy, fixed = own.mean(axis=0), best_fixed_action(earlier.decisions, config)
    rivals = {"default": choice.always(DEFAULT_ACTION, len(rows)), "best-fixed": choice.always(fixed, len(rows))}
    if judge.knows_truth:
        rivals["hindsight"] = choice.always(judge.fused(rows.replayed).argmax(axis=1), len(rows))

    def slices(chosen: dict[str, np.ndarray]) -> list[Slice]:
        return [
            Slice(name=name, comparison=judge[mask].compare(policy[mask]), action_mix=policy[mask].mean(0).tolist())
            for name, mask in chosen.items()
            if mask.any()
        ]

    def tradeoff(factor: float) -> Tradeoff:
        found = judge.compare(policies([factor] * len(qs)).mean(axis=0))
        return Tradeoff(beta_factor=factor, changes=found.best, valid=Summary.of("rlbp", found).valid)

    groups = {one.name: one for one in slices({"all": days_left > 0, "ended": days_left == 1})}
    compared = {"rlbp": groups["all"].comparison} | {name: judge.compare(one) for name, one in rivals.items()}
    band = np.digitize(days_left, list(_DAYS_LEFT.values())) - 1
    return Backtest(
        simulated=plan.log.platform is not None,
        run=plan.run.location,
        logs=plan.log.sources,
        logs_fingerprint=plan.log.fingerprint,
        counts=plan.log.counts,
        config=config,
        retrained=plan.retrain,
        train_days=earlier.days if plan.retrain else plan.run.manifest.days,
        held_out_days=held_out.days,
        beta_factors=factors,
        best_fixed_action=fixed,
        summary=[Summary.of(name, comparison) for name, comparison in compared.items()],
        groups=groups,
        over_best_fixed=judge.compare(policy, rivals["best-fixed"]),
        seeds={seed: judge.compare(one).best for seed, one in zip(seeds, own, strict=True)},
        by_day=slices({name: rows.day == k for k, name in enumerate(held_out.days)}),
        by_days_left=slices({name: band == k for k, name in enumerate(_DAYS_LEFT)}),
        tradeoff=[tradeoff(factor) for factor in BETA_FACTORS],
        ab_test=_ab_test(plan.log, bandits, fixed, workers),
    )


def best_fixed_action(rows: Decisions, config: BanditConfig) -> int:
    """By the true rewards where they are known, and otherwise by SNIPS."""
    weight = choice.beta(rows.states.days_left, config)
    if not np.isnan(rows.replayed).any():
        return int(choice.fuse(rows.replayed, weight).mean(axis=0).argmax())
    reward = choice.fuse(rows.reward[:, None], weight)[:, 0]
    total, count = (np.bincount(rows.action, terms / rows.propensity, ACTIONS) for terms in (reward, 1.0))
    return int(np.divide(total, count, out=np.full(ACTIONS, -np.inf), where=count > 0).argmax())


def _fit(log: Log, config: BanditConfig, seed: int) -> Bandit:
    return fit(log, config, seed).finished()


def _ab_test(log: Log, bandits: list[Bandit], fixed: int, workers: Workers) -> list[Arm]:
    if not log.platform:
        return []

    def learned(morning: dict[str, np.ndarray]) -> np.ndarray:
        states = States.of(morning | {"campaign": morning["campaign"].astype(str)}, log.features)
        return np.mean([bandit.policy(states) for bandit in bandits], axis=0)

    def held(action: int) -> Policy:
        return lambda morning: choice.always(action, len(morning["campaign"]))

    policies = {"default": held(DEFAULT_ACTION), "rlbp": learned, "best-fixed": held(fixed)}
    return ab_test(log.platform, policies, min(log.platform.campaigns, _MOST_AB_CAMPAIGNS), workers)
