"""Fitting the two heads to a log. It takes seconds, so an interrupted run starts again and gives the same result."""

import copy
import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa
import torch
from torch import Tensor

from probid_ray import __version__, outputs, storage
from probid_ray.errors import DivergedError, InputError
from probid_ray.rlbp.bandit import MANIFEST, Bandit, BanditManifest, BanditRun, Validation
from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.controller import ACTIONS
from probid_ray.rlbp.decisions import Log
from probid_ray.rlbp.goal import beta_factor_for_goal
from probid_ray.rlbp.network import QNetwork, backups, q_loss

_HELD_OUT = 0.1  # of the rows, from every day, so that the latest days are learned from too
_LEAST_ROWS = 20


def check_learnable(log: Log) -> None:
    """Nothing would hold the value of an action that was never taken, and the bandit might then prefer it."""
    where, rows = ", ".join(log.sources), log.decisions
    if len(rows) < _LEAST_ROWS:
        raise InputError(f"{where}: {len(rows)} rows to train on are too few. Give at least {_LEAST_ROWS}.")
    if untried := sorted(set(range(ACTIONS)) - set(rows.action.tolist())):
        raise InputError(
            f"{where}: no row to train on takes action {', '.join(map(str, untried))}, so its value cannot be "
            "learned. Add logs of a policy that explores all nine actions."
        )


class Learner:
    def __init__(self, log: Log, config: BanditConfig, seed: int) -> None:
        check_learnable(log)
        self._log, self._config, self._seed = log, config, seed
        rows, self._random = log.decisions, np.random.default_rng(seed)
        torch.manual_seed(seed)

        following, ends = rows.following(), rows.states.days_left == 1
        # With a discount, a row whose next day is not in the log has no target. It does not count as an ending.
        usable = self._random.permutation(np.flatnonzero((following >= 0) | ends | (config.discount == 0)))
        if len(usable) < _LEAST_ROWS:
            raise InputError(f"{', '.join(log.sources)}: a discount needs campaigns that are logged day after day.")
        self._held_out, self._train = np.split(usable, [math.ceil(_HELD_OUT * len(usable))])

        campaigns = pa.array(rows.states.campaign, pa.string()).unique()
        self._network = QNetwork(config, len(campaigns), len(log.features))
        self._live = Bandit(config, log.features, campaigns, self._network)
        self._campaign, self._features = self._live.numbers(rows.states.campaign), torch.tensor(rows.states.features)
        self._action, self._reward = torch.tensor(rows.action), torch.tensor(rows.reward, dtype=torch.float32)
        self._next, self._goes_on = torch.tensor(following), torch.tensor(~ends)
        self._network.calibrate(self._features[self._train], self._reward[self._train])
        self._frozen = copy.deepcopy(self._network).eval()
        self.history: list[Validation] = []
        self.best = self._live

    @property
    def chosen(self) -> Validation:
        """With a discount the targets move, so earlier losses cannot be compared with later ones."""
        return self.history[-1] if self._config.discount else min(self.history, key=lambda one: one.loss)

    def train(self) -> Iterator[Validation]:
        """After each validation, `best` is the bandit so far, with β as it is given."""
        config, network = self._config, self._network
        shared = [weight for weight in network.parameters() if weight is not network.encoding.weight]
        groups: list[dict[str, Any]] = [
            {"params": shared},
            {"params": [network.encoding.weight], "lr": config.encoding_rate * config.learning_rate},
        ]
        optimizer = torch.optim.AdamW(groups, config.learning_rate, weight_decay=config.weight_decay, fused=True)
        schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, config.steps)
        stops = {math.ceil(config.steps * (k + 1) / config.validations) for k in range(config.validations)}
        network.train()
        for step in range(1, config.steps + 1):
            optimizer.zero_grad()
            self._loss(self._random.choice(self._train, config.batch)).backward()
            torch.nn.utils.clip_grad_norm_(shared, 1.0)  # a day of one click can double the CPC
            optimizer.step()
            schedule.step()
            if config.discount and step % config.target_every == 0:
                self._frozen.load_state_dict(network.state_dict())
            if step in stops:
                yield self._validate(step)

    def finished(self) -> Bandit:
        return replace(self.best, beta_factor=beta_factor_for_goal(self.best, self._log.decisions))

    def write(self, out: str) -> BanditRun:
        log, bandit, rule = self._log, self.finished(), "the last" if self._config.discount else "the lowest"
        manifest = BanditManifest(
            config=self._config,
            seed=self._seed,
            versions={"probid-ray": __version__, "torch": torch.__version__},
            logs=log.sources,
            logs_fingerprint=log.fingerprint,
            days=log.days,
            features=log.features,
            counts=log.counts,
            simulated_gains=log.platform.gains if log.platform else None,
            beta_factor=bandit.beta_factor,
            why=f"Step {self.chosen.step} has {rule} held-out loss, {self.chosen.loss:.3f}.",
            history=self.history,
        )
        return BanditRun.write(out, bandit, manifest)

    def _loss(self, positions: np.ndarray) -> Tensor:
        rows = torch.from_numpy(positions)
        target = self._reward[rows]
        if self._config.discount:
            with torch.no_grad():
                next_q = self._frozen(self._campaign[self._next[rows]], self._features[self._next[rows]])
            target = backups(target, next_q, self._goes_on[rows], self._config.discount)
        q = self._network(self._campaign[rows], self._features[rows])
        return q_loss(q, self._action[rows], target, self._network.scale)

    @torch.no_grad()
    def _validate(self, step: int) -> Validation:
        self._network.eval()
        loss = self._loss(self._held_out).item()
        if not math.isfinite(loss):
            raise DivergedError(f"The bandit's loss is {loss} at step {step}. Lower learning_rate.")
        self.history.append(validation := Validation(step=step, loss=loss))
        if self.chosen is validation:
            self.best = replace(self._live, network=copy.deepcopy(self._network))
        self._network.train()
        return validation


def fit(log: Log, config: BanditConfig, seed: int) -> Learner:
    learner = Learner(log, config, seed)
    for _ in learner.train():
        pass
    return learner


def train(log: Log, config: BanditConfig, seed: int, out: str) -> BanditRun:
    out = storage.absolute(out)
    request: dict[str, Any] = {"command": "rlbp train", "logs": log.fingerprint, "seed": seed, **config.model_dump()}
    with outputs.claim(out, request):
        if not storage.exists(storage.join(out, MANIFEST)):
            fit(log, config, seed).write(out)
    return BanditRun.open(out)
