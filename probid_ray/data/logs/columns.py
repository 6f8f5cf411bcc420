"""The columns that a reader wants, and which of a file's columns is which."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

from probid_ray.errors import InputError

Type = Literal[
    "label", "id", "flag", "state", "step", "count", "number", "amount", "positive", "probability", "propensity"
]


@dataclass(frozen=True)
class Column:
    type: Type
    required: bool = True
    may_be_empty: bool = False  # an empty number is then NaN, and an empty label ""
    also: tuple[str, ...] = ()  # its other names


@dataclass(frozen=True)
class Layout:
    header: tuple[str, ...]
    position: Mapping[str, int]  # of each of our columns that the file has
    columns: Mapping[str, Column]


@dataclass(frozen=True)
class Schema:
    """A name that ends in * stands for every column that begins so."""

    description: str  # such as "a step table"
    columns: Mapping[str, Column]
    renames: Mapping[str, str]  # the user's name for a column of ours

    def recognise(self, header: Sequence[str]) -> dict[str, list[int]]:
        """Where each of our columns stands in a header."""
        known = {key: ours for key, ours in _spellings(self.columns).items() if ours not in self.renames}
        found: dict[str, list[int]] = {}
        for position, name in enumerate(map(_plain, header)):
            renamed = [ours for ours, theirs in self.renames.items() if _plain(theirs) == name]
            for ours in renamed or filter(None, [known.get(name) or _member(self.columns, name)]):
                found.setdefault(ours, []).append(position)
        return found

    def layout(self, file: str, header: Sequence[str]) -> Layout:
        found = self.find(file, header)
        columns: dict[str, Column] = {}
        for name, column in self.columns.items():
            members = [x for x in found if x not in self.columns and x.startswith(name[:-1])] * name.endswith("*")
            columns |= dict.fromkeys(members or [name], column)
        return Layout(tuple(header), *placed(file, header, found, columns, self.description))

    def check_alike(self, file: str, layout: Layout, other_file: str, other: Layout) -> None:
        if differing := sorted(layout.position.keys() ^ other.position.keys()):
            raise InputError(
                f"Of {file} and {other_file}, only one has {', '.join(differing)}. Every file needs the same columns."
            )

    def find(self, file: str, header: Sequence[str]) -> dict[str, list[int]]:
        found = self.recognise(header)
        if absent := [theirs for ours, theirs in self.renames.items() if ours not in found]:
            raise InputError(f"{file} has no column {', '.join(absent)}, which a flag names. {shown(header)}")
        return found


def parse_renames(pairs: Sequence[str], columns: Mapping[str, Column]) -> dict[str, str]:
    renames = {}
    for pair in pairs:
        name, _, theirs = pair.partition("=")
        ours = _spellings(columns).get(_plain(name)) or _member(columns, _plain(name))
        if not ours or not theirs:
            raise InputError(f"--column {pair}: write OURS=THEIRS, where OURS is one of {', '.join(sorted(columns))}.")
        renames[ours] = theirs
    return renames


def placed(
    file: str,
    header: Sequence[str],
    found: Mapping[str, list[int]],
    columns: Mapping[str, Column],
    description: str,
    advice: str = "",
) -> tuple[dict[str, int], dict[str, Column]]:
    """The position and the description of each of `columns` that the header has."""
    if missing := [name for name, column in columns.items() if column.required and name not in found]:
        names = ", ".join(name + "".join(f" (or {x})" for x in columns[name].also) for name in missing)
        raise InputError(
            f"{file} is missing the column {names}, which {description} needs. {shown(header)} "
            f"If it has another name there, pass --column {missing[0]}=NAME.{advice}"
        )
    used = {name: column for name, column in columns.items() if name in found}
    for name in used:
        if len(found[name]) > 1:
            twins = " and ".join(header[position] for position in found[name])
            raise InputError(f"{file} has more than one column for {name}: {twins}. Remove or rename one.")
    return {name: found[name][0] for name in used}, used


def shown(header: Sequence[str]) -> str:
    return f"Its columns are: {', '.join(name[:40] for name in header[:40])}."


def _plain(name: str) -> str:
    """Letter case, spaces and punctuation do not tell columns apart."""
    return re.sub(r"[\W_]", "", name).casefold()


def _spellings(columns: Mapping[str, Column]) -> dict[str, str]:
    return {_plain(x): name for name, column in columns.items() if name[-1] != "*" for x in (name, *column.also)}


def _member(columns: Mapping[str, Column], plain: str) -> str | None:
    """Under `feature_*`, the column "Feature CTR" is feature_ctr."""
    for name in columns:
        if name.endswith("*") and plain.startswith(_plain(name)) and plain != _plain(name):
            return name[:-1] + plain.removeprefix(_plain(name))
    return None
