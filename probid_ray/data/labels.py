"""Names of periods, advertisers and categories: whole numbers, dates or any text."""

import contextlib
import itertools
import math
import re
import unicodedata
from collections.abc import Iterable
from datetime import UTC, datetime
from decimal import Decimal
from functools import cache

import numpy as np
import pyarrow as pa
from dateutil import parser

from probid_ray.errors import InputError
from probid_ray.market.campaigns import Campaigns

NAMES = ("period", "advertiser", "category")


def clean(label: str) -> str:
    """AuctionNet writes whole numbers as floats, so 14.0 is 14."""
    return re.sub(r"^(-?\d+)[.,]0+$", r"\1", unicodedata.normalize("NFKC", label).strip().rstrip("\0"))


def natural(label: str) -> tuple[int, str]:
    """A sort key under which 2 comes before 10."""
    return len(label), label


def whole_columns(campaigns: Campaigns) -> frozenset[str]:
    """The label columns that can be stored as 64-bit integers with nothing lost."""
    number = re.compile(r"0|-?[1-9][0-9]{0,17}")
    return frozenset(name for name in NAMES if all(map(number.fullmatch, set(getattr(campaigns, name)))))


def refuse_near_twins(where: str, campaigns: Campaigns) -> None:
    """Acme and ACME may be two ids. With one budget and cap in one period, they may also be one campaign."""
    seen: dict[tuple, str] = {}
    for period, name, *terms in zip(
        campaigns.period, campaigns.advertiser, campaigns.budget, campaigns.cap, strict=True
    ):
        if (other := seen.setdefault((period, name.casefold().rstrip("."), *terms), name)) != name:
            raise InputError(
                f"{where}: the advertisers {other} and {name} have the same budget and cap in period {period}. "
                "If they are one, spell it one way; if they are two, rename one."
            )


def to_column(values: np.ndarray, whole: bool) -> pa.Array:
    return pa.array(values, pa.string()).cast(pa.int64() if whole else pa.string())


def from_column(column: pa.ChunkedArray) -> np.ndarray:
    return column.cast(pa.string()).to_numpy()


@cache
def luck_name(period: str) -> str:
    """What seeds a period's luck: the same for any spelling of a date, whichever of day and month comes first."""
    if len(re.findall(r"\d+|[^\W\d]+", period)) >= 3:
        with contextlib.suppress(ValueError, OverflowError):
            date = parser.parse(period, default=datetime.min, ignoretz=True)
            return f"{date.year} {sorted((date.month, date.day))} {date.time()}"
    return period


def in_time_order(periods: Iterable[str]) -> list[str]:
    """Periods are numbers, numbered names such as day-7, or dates in one unambiguous spelling."""
    unique = sorted(set(periods))
    if len(unique) == 1:
        return unique
    with contextlib.suppress(ValueError):
        if all(math.isfinite(float(period)) for period in unique):
            return _by_number({period: Decimal(period) for period in unique})
    numbered = [re.fullmatch(r"(\D*)(\d+)", period) for period in unique]
    if all(numbered) and len({found[1] for found in numbered if found}) == 1:
        return _by_number({found[0]: Decimal(found[2]) for found in numbered if found})

    orders = {tuple(order) for day_first in (False, True) if (order := _by_date(unique, day_first))}
    if len(orders) != 1:
        cause = "can be read day first or month first" if orders else "are neither numbers nor distinct dates"
        raise InputError(
            f"The periods ({', '.join(unique[:4])}, ...) {cause}, so their time order is unknown. "
            "Write them as numbers, or as dates like 2026-01-31."
        )
    return list(orders.pop())


def _by_number(numbers: dict[str, Decimal]) -> list[str]:
    order = sorted(numbers, key=numbers.__getitem__)
    for first, second in itertools.pairwise(order):
        if numbers[first] == numbers[second]:
            raise InputError(f"The periods {first} and {second} are the same number. Spell each period one way.")
    return order


def _by_date(periods: list[str], day_first: bool) -> list[str] | None:
    """The order under one reading, or None if some period cannot be read that way."""
    dates: dict[datetime, str] = {}
    for period in periods:
        short = re.match(r"(\d\d?)[./-](\d\d?)[./-]", period)
        if short and int(short[2 if day_first else 1]) > 12:
            return None
        try:
            date = parser.parse(period, dayfirst=day_first and bool(short))
        except (ValueError, OverflowError):
            return None
        dates[date if date.tzinfo else date.replace(tzinfo=UTC)] = period
    return [dates[date] for date in sorted(dates)] if len(dates) == len(periods) else None
