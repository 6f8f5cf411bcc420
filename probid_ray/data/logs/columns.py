"""The three kinds of log, and which of a file's columns is which."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from probid_ray.errors import InputError

LogKind = Literal["impressions", "trajectories", "steps"]
Type = Literal["label", "step", "positive", "amount", "probability", "flag", "state"]

_CAMPAIGN: dict[str, Type] = {
    "period": "label",
    "advertiser": "label",
    "budget": "positive",
    "cpa_target": "positive",
    "step": "step",
}
_AUCTIONNET_NAMES = {
    "period": "deliveryPeriodIndex",
    "advertiser": "advertiserNumber",
    "category": "advertiserCategoryIndex",
    "cpa_target": "CPAConstraint",
    "step": "timeStepIndex",
}
# What the logging policy did. Impression logs without any of these can be replayed, but not learned from.
OUTCOMES: dict[str, Type] = {
    "bid": "amount",
    "xi": "flag",
    "cost": "amount",
    "isExposed": "flag",
    "conversionAction": "amount",
}
REQUIRED: dict[LogKind, dict[str, Type]] = {
    "impressions": _CAMPAIGN | {"pValue": "probability", "leastWinningCost": "amount"},
    "trajectories": _CAMPAIGN | {"state": "state", "action": "amount", "reward": "amount", "realAllCost": "amount"},
    "steps": _CAMPAIGN | {"action": "amount", "cost": "amount", "conversions": "amount"},
}
OPTIONAL: dict[LogKind, dict[str, Type]] = {
    "impressions": OUTCOMES | {"category": "label", "pvIndex": "amount", "pValueSigma": "amount", "isEnd": "flag"},
    "trajectories": {"category": "label", "reward_continuous": "amount", "done": "flag"},
    "steps": {
        "category": "label",
        "impressions": "amount",
        "wins": "amount",
        "mean_price": "amount",
        "mean_p": "probability",
        "expected_conversions": "amount",
    },
}
TYPES = {kind: REQUIRED[kind] | OPTIONAL[kind] for kind in REQUIRED}
DESCRIPTIONS = {
    "impressions": "an impression log",
    "trajectories": "a trajectory log",
    "steps": "a step table",
}


def _plain(name: str) -> str:
    """Letter case, spaces and punctuation do not tell columns apart."""
    return re.sub(r"[\W_]", "", name).casefold()


_OURS = {_plain(name): name for types in TYPES.values() for name in types}
_OURS |= {_plain(theirs): ours for ours, theirs in _AUCTIONNET_NAMES.items()}


@dataclass(frozen=True)
class Layout:
    kind: LogKind
    header: tuple[str, ...]
    position: Mapping[str, int]  # of each of our columns that the file has


def parse_renames(pairs: Sequence[str]) -> dict[str, str]:
    renames = {}
    for pair in pairs:
        ours, _, theirs = pair.partition("=")
        if _plain(ours) not in _OURS or not theirs:
            raise InputError(
                f"--column {pair}: write OURS=THEIRS, where OURS is one of {', '.join(sorted(set(_OURS.values())))}."
            )
        renames[_OURS[_plain(ours)]] = theirs
    return renames


def recognise(header: Sequence[str], renames: Mapping[str, str]) -> dict[str, list[int]]:
    """Where each of our columns stands in a header."""
    found: dict[str, list[int]] = {}
    for position, name in enumerate(map(_plain, header)):
        renamed = [ours for ours, theirs in renames.items() if _plain(theirs) == name]
        for ours in renamed or ([_OURS[name]] if name in _OURS and _OURS[name] not in renames else []):
            found.setdefault(ours, []).append(position)
    return found


def layout_of(file: str, header: Sequence[str], renames: Mapping[str, str]) -> Layout:
    found = recognise(header, renames)
    shown = f"Its columns are: {', '.join(name[:40] for name in header[:40])}."
    if absent := [theirs for ours, theirs in renames.items() if ours not in found]:
        raise InputError(f"{file} has no column {', '.join(absent)}, which --column names. {shown}")

    def fit(kind: LogKind) -> tuple[bool, int, bool]:
        return REQUIRED[kind].keys() <= found.keys(), len(TYPES[kind].keys() & found), kind == "steps"

    kind = max(TYPES, key=fit)
    required = REQUIRED[kind] | (OUTCOMES if kind == "impressions" and OUTCOMES.keys() & found else {})
    if missing := [name for name in required if name not in found]:
        names = ", ".join(
            f"{name} (or {_AUCTIONNET_NAMES[name]})" if name in _CAMPAIGN.keys() & _AUCTIONNET_NAMES else name
            for name in missing
        )
        raise InputError(
            f"{file} is missing the column {names}, which {DESCRIPTIONS[kind]} needs. {shown} "
            f"If it has another name there, pass --column {missing[0]}=NAME."
        )
    used = [name for name in TYPES[kind] if name in found]
    for name in used:
        if len(found[name]) > 1:
            twins = " and ".join(header[position] for position in found[name])
            raise InputError(f"{file} has more than one column for {name}: {twins}. Remove or rename one.")
    return Layout(kind, tuple(header), {name: found[name][0] for name in used})
