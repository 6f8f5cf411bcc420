"""A study from end to end. It runs in one process, or by any `Means`."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

from probid_ray import outputs, storage
from probid_ray.data.dataset import Dataset
from probid_ray.errors import InputError
from probid_ray.evaluation.episodes import Protocol
from probid_ray.evaluation.evaluate import describe_play, protocol_warnings
from probid_ray.evaluation.exposure import Cautions, warnings_of
from probid_ray.evaluation.metrics import Sample
from probid_ray.report import page
from probid_ray.report.tables import Table, count
from probid_ray.studies import case, findings
from probid_ray.studies.designs import DESIGNS
from probid_ray.studies.findings import Findings, MarketFindings, Row
from probid_ray.studies.outcome import Figure, Outcome
from probid_ray.studies.plan import Arm, Market, Options, arms_of, check_configs, markets_of
from probid_ray.studies.shelf import Means, Played, Shelf, key_of

ONE_SEED = "There is one training seed, so intervals and verdicts cover the campaigns alone. Another may differ."


class Report(NamedTuple):
    findings: Findings
    blocks: list[list[Figure | Table]]  # for each market


@dataclass(frozen=True)
class Study:
    name: str
    options: Options
    markets: list[Market]
    arms: list[list[Arm]]  # for each market

    @classmethod
    def prepare(cls, name: str, data: Sequence[Dataset], options: Options, train_data: Sequence[Dataset] = ()) -> Self:
        """Checks all that can be checked before training."""
        if name not in DESIGNS:
            raise InputError(f"There is no study {name}. Choose from: {', '.join(DESIGNS)}.")
        design, markets = DESIGNS[name], markets_of(data, train_data)
        has_bids = all(one.manifest.has_actions for one in data)
        usual = tuple(bidder for bidder in design.bidders if bidder != "logged" or has_bids)
        names, points = list(dict.fromkeys((options.methods or usual) + options.also)), design.points(options)
        check_configs(options, names, markets)
        arms = [arms_of(market, names, design.axis, points, options) for market in markets]
        if name != "case" and (options.period or options.advertiser):
            raise InputError("--period and --advertiser choose the campaign of `case`, and no other study takes them.")
        for market in markets:
            case.campaign_shown(market, options)
        return cls(name, options, markets, arms)

    @property
    def request(self) -> dict[str, Any]:
        arms = [arm for mine in self.arms for arm in mine]
        return {
            "command": "study",
            "study": self.name,
            "data": [market.data.manifest.fingerprint for market in self.markets],
            "methods": list(dict.fromkeys(arm.name for arm in arms)),
            "points": sorted({arm.point for arm in arms}),
            "training": key_of([task.request for arm in arms for task in arm.tasks]),
            **self.options.model_dump(include={"preset", "training_seeds", "seeds", "split", "period", "advertiser"}),
        }

    def run(self, out: str, runs: str | None = None, means: Means | None = None) -> Report:
        """`runs` is the folder that studies share. Repeating the call does only what is left."""
        out, means = storage.absolute(out), means or Means()
        shelf = Shelf(storage.absolute(runs) if runs else storage.join(out, "runs"))
        if storage.info(shelf.location).is_file:
            raise InputError(f"--runs {shelf.location} is a file. Give a folder, new or of earlier studies.")
        with outputs.claim(out, self.request), outputs.locked(shelf.location):
            pass  # from here on the folder is not new, so a later failure does not clear the runs in it
        with outputs.claim(out, self.request), outputs.locked(shelf.location):
            shelf.train((task for mine in self.arms for arm in mine for task in arm.tasks), means)
            played = [self._play(*part, shelf, out, means) for part in zip(self.markets, self.arms, strict=True)]
            report = self._read(played, shelf)
            findings.write(out, *report)
        return report

    @property
    def _protocol(self) -> Protocol:
        return Protocol(split=self.options.split, seeds=self.options.seeds)

    def _play(self, market: Market, arms: list[Arm], shelf: Shelf, out: str, means: Means) -> list[list[Played]]:
        """For each arm, each training seed's episodes."""
        found = {}
        for cap_scale in sorted({arm.cap_scale for arm in arms}):
            mine = [arm for arm in arms if arm.cap_scale == cap_scale]
            bidders = list(dict.fromkeys(bidder for arm in mine for bidder in _bidders(arm, shelf)))
            changes = {"cap_scale": cap_scale, "budgets": tuple(sorted({arm.budget for arm in mine}))}
            found[cap_scale] = shelf.play(bidders, market.data, self._protocol.model_copy(update=changes), out, means)
        return [[found[arm.cap_scale][bidder, arm.budget] for bidder in _bidders(arm, shelf)] for arm in arms]

    def _read(self, played: list[list[list[Played]]], shelf: Shelf) -> Report:
        options, design = self.options, DESIGNS[self.name]
        trains = any(arm.tasks for arm in self.arms[0])
        warnings, markets, blocks = [ONE_SEED] * (trains and options.training_seeds == 1), [], []
        for market, arms, mine in zip(self.markets, self.arms, played, strict=True):
            cautions: dict[str, Cautions] = defaultdict(dict)
            about: dict[str, list[str]] = defaultdict(list)
            samples = {}
            for arm, seeds in zip(arms, mine, strict=True):
                samples[arm.name, arm.point] = Sample(tuple(_bidders(arm, shelf)), [one.episodes for one in seeds])
                for one in seeds:
                    cautions[arm.name] |= one.record.cautions
                    about[arm.name] += [one.record.about] * (one.record.about not in about[arm.name])
            place = f"{market.name}: " * (len(self.markets) > 1)
            warnings += [
                place + text for text in warnings_of(cautions) + protocol_warnings(market.data, self._protocol)
            ]

            outcome = Outcome(market, options, {(arm.name, arm.point): arm for arm in arms}, samples, cautions)
            reading = design.read(outcome)
            blocks.append(reading.blocks)
            markets.append(
                MarketFindings(
                    name=market.name,
                    data=market.data.location,
                    data_fingerprint=market.data.manifest.fingerprint,
                    simulated=market.data.manifest.simulation is not None,
                    about=describe_play(market.data, self._protocol)
                    + f" Logged steps come from {market.logs.location}." * (market.logs is not market.data),
                    bidders=about,
                    answer=reading.answer,
                    claims=reading.claims,
                    summary=[_row(outcome, arm, shelf) for arm in arms],
                )
            )
        steps = f" at {options.steps:,} steps" if options.steps else ""
        changed = f" Configs were given for {', '.join(options.configs)}." * bool(options.configs)
        found = Findings(
            study=self.name,
            title=design.title,
            command=page.command(),
            options=options,
            axis=design.axis,
            runs=shelf.location,
            simulated=any(market.simulated for market in markets),
            about=f"The {options.setting} setting: the {options.preset} preset{steps}, "
            f"{count(options.training_seeds, 'training seed')} and {count(options.seeds, 'evaluation seed')}.{changed}",
            warnings=warnings,
            markets=markets,
        )
        return Report(found, blocks)


def _bidders(arm: Arm, shelf: Shelf) -> list[str]:
    return [shelf.folder(task) for task in arm.tasks] or [arm.name]


def _row(outcome: Outcome, arm: Arm, shelf: Shelf) -> Row:
    sample = outcome.samples[arm.name, arm.point]
    return Row(
        bidder=arm.name,
        point=arm.point,
        runs=[shelf.folder(task) for task in arm.tasks],
        flags=list(outcome.flags[arm.name]),
        metrics={metric: sample[metric].estimate for metric in sample.metrics},
    )
