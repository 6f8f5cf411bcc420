"""A bidder has the same colour and line on every page."""

import itertools
from collections.abc import Iterable
from typing import Any

_COLOURS = {  # each line style below marks one family, and within it the colours lie far apart
    "-": {
        "pro-bid": "#0072b2",
        "pro-bid-replay": "#d55e00",
        "bert-bidrl": "#b0127f",
        "reinforce": "#f4978e",
        "dt": "#e69f00",
        "dt-cap": "#7a5c00",
        "cdt": "#b5bd00",
        "gas": "#8b0000",
        "gave": "#7b52ab",
        "diffbid": "#17becf",
    },
    "-.": {"bc": "#8c564b", "bcq": "#e8384f", "cql": "#5a8f00", "iql": "#1b3a6b", "td3-bc": "#a48be0"},
    ":": {
        "lp": "#009e73",
        "online-lp": "#6fcf6f",
        "pid": "#00585e",
        "pacing-rule": "#6b7fd7",
        "constant": "#c49c74",
        "flat": "#8a6d2f",
        "logging-policy": "#a0a0a0",
        "logged": "#6f6f6f",
    },
    "--": {
        "oracle": "#222222",
        "pro-bid-no-cdpr": "#56b4e9",
        "pro-bid-no-cro": "#2a2a9c",
        "bert-bidrl-no-pt": "#e78ac3",
        "bert-bidrl-no-rl": "#9400d3",
        "bert-bidrl-no-cm": "#5c0a33",
    },
}
_KNOWN = {name: (colour, line) for line, family in _COLOURS.items() for name, colour in family.items()}
_SPARE = ("#3d8bff", "#ff7f0e", "#2ca02c", "#d62728", "#cc79a7", "#4d4d00", "#00a3a3", "#5d3fd3")


def styles(bidders: Iterable[str]) -> dict[str, dict[str, Any]]:
    """A method, or a folder named after it, has its colour on every page. Others take one that is still free."""
    names = list(bidders)
    owner = {name.rstrip("/").rpartition("/")[2]: name for name in names} | {name: name for name in names}
    found = {name: _KNOWN[method] for method, name in owner.items() if method in _KNOWN}
    taken = {colour for colour, _ in found.values()}
    free = itertools.cycle([*_SPARE, *(colour for colour, _ in _KNOWN.values() if colour not in taken)])
    chosen = {name: found.get(name) or (next(free), "-") for name in names}
    return {name: {"color": colour, "linestyle": line} for name, (colour, line) in chosen.items()}
