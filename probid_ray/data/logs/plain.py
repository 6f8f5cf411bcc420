"""The fast path for large exports: unquoted lines that have all their fields, and plain numbers in them.

It gives up at anything else, and never reports an error. `frames.py` then reads the piece, and is its reference.
"""

from collections.abc import Collection

import numpy as np
import pyarrow as pa
from numba import njit, uint64

_SKIP, _NUMBER, _LABEL = range(3)
_NEWLINE, _RETURN, _QUOTE, _POINT, _PLUS, _MINUS, _ZERO, _E = b'\n\r".+-0e'
_SLOT_BITS = 16  # a column may have half as many labels as there are slots
# Each power of ten as the sum of two floats.
_TENS = np.array([(float(10**k), float(10**k - int(float(10**k)))) for k in range(64)])
_inlined = njit(cache=True, forceinline=True, error_model="numpy", _nrt=False)  # counting references costs a fifth


def scan(
    text: bytes, delimiter: str, width: int, numbers: Collection[int], labels: Collection[int]
) -> dict[int, np.ndarray | pa.DictionaryArray] | None:
    """The columns at these positions, or None if the text is not plain."""
    if not text.endswith(b"\n"):
        return None
    roles = np.array([_NUMBER if k in numbers else _LABEL if k in labels else _SKIP for k in range(width)], np.uint8)
    data = np.frombuffer(text, np.uint8)
    count = _count_lines(data)
    if count * width > len(data):
        return None
    values, codes = np.empty((len(numbers), count)), np.empty((len(labels), count), np.int32)
    spans, found = np.empty((len(labels), 1 << _SLOT_BITS, 2), np.int64), np.zeros(len(labels), np.int64)
    if not _scan(data, ord(delimiter), roles, values, codes, spans, found):
        return None
    columns: dict = dict(zip(sorted(numbers), values, strict=True))
    for k, position in enumerate(sorted(labels)):
        names = [text[start:end].decode(errors="replace") for start, end in spans[k, : found[k]].tolist()]
        columns[position] = pa.DictionaryArray.from_arrays(codes[k], names, safe=False)
    return columns


@njit(cache=True)
def _count_lines(data: np.ndarray) -> int:
    count = np.int32(0)
    for i in range(len(data)):
        count = np.int32(count + (data[i] == _NEWLINE))
    return int(count)


@njit(cache=True, error_model="numpy")
def _scan(
    data: np.ndarray,  # it ends in a newline, at which every loop below stops
    delimiter: int,
    roles: np.ndarray,  # [width]
    values: np.ndarray,  # [numbers, lines]
    codes: np.ndarray,  # [labels, lines]
    spans: np.ndarray,  # [labels, slots, 2]  the bytes of each code's text
    found: np.ndarray,  # [labels]  how many codes there are
) -> bool:
    hashes, code_at = np.zeros(spans.shape[:2], np.uint64), np.empty(spans.shape[:2], np.int32)
    i, one = uint64(0), uint64(1)
    for line in range(values.shape[1]):
        number = label = 0
        for field in range(len(roles)):
            if roles[field] == _NUMBER:
                values[number, line], i, is_plain = _number(data, i)
                if not is_plain:
                    return False
                number += 1
            else:
                start, key = i, uint64(1)
                while data[i] != delimiter and data[i] != _NEWLINE and data[i] != _RETURN and data[i] != _QUOTE:
                    key, i = (key ^ uint64(data[i]) ^ (key >> uint64(32))) * uint64(0x9E3779B97F4A7C15), i + one
                if roles[field] == _LABEL:
                    slot, key = np.int64(key >> uint64(64 - _SLOT_BITS)), key | one
                    while hashes[label, slot] != key:
                        if hashes[label, slot]:
                            slot = (slot + 1) & ((1 << _SLOT_BITS) - 1)
                        elif found[label] >> (_SLOT_BITS - 1):
                            return False
                        else:
                            hashes[label, slot], code_at[label, slot] = key, found[label]
                            spans[label, found[label], 0], spans[label, found[label], 1] = start, i
                            found[label] += 1
                    codes[label, line] = code_at[label, slot]
                    label += 1
            if field == len(roles) - 1:
                i += uint64(data[i] == _RETURN)
            if data[i] != (_NEWLINE if field == len(roles) - 1 else delimiter):
                return False
            i += one
    return True


@_inlined
def _number(data: np.ndarray, i: np.uint64) -> tuple[float, np.uint64, bool]:
    """Such as -1.5e-07, from byte i on: its value, its end, and whether it is one that this code can read."""
    one, negative = uint64(1), data[i] == _MINUS
    start = i + uint64(negative)
    digits, point, fits = _digits(data, start, uint64(0))
    end, shift = point, np.int64(0)
    if data[point] == _POINT:
        digits, end, still_fits = _digits(data, point + one, digits)
        shift, fits = np.int64(end - point - one), fits & still_fits
    is_short = end - start <= uint64(15)
    if data[end] | 32 == _E:
        sign = data[end + one]
        first = end + one + uint64((sign == _MINUS) | (sign == _PLUS))
        exponent, end, _ = _digits(data, first, uint64(0))
        shift += np.int64(exponent) if sign == _MINUS else -np.int64(exponent)
        is_short, fits = False, fits & (first < end <= first + uint64(3))
    if not (fits and point > start and 0 <= shift < len(_TENS)):
        return 0.0, end, False
    value = _divide(np.int64(digits), shift, is_short)
    return -value if negative else value, end, True


@_inlined
def _digits(data: np.ndarray, i: np.uint64, digits: np.uint64) -> tuple[np.uint64, np.uint64, bool]:
    """`digits` with those from byte i on added, their end, and whether they fit an int64."""
    passed = uint64(0)
    while True:
        digit = uint64(data[i]) - uint64(_ZERO)
        if digit > uint64(9):
            return digits, i, passed < uint64(1 << 59)
        digits, passed, i = digits * uint64(10) + digit, passed | digits, i + uint64(1)


@_inlined
def _divide(digits: np.int64, shift: np.int64, is_short: bool) -> float:
    """The float nearest to digits / 10^shift. If both are exact as floats, so is one division's rounding."""
    high, ten = float(digits), _TENS[shift, 0]
    quotient = high / ten
    if is_short:
        return quotient
    # Otherwise the remainder corrects it. Dekker's split gives what the product below loses to rounding.
    product = quotient * ten
    (a, b), (c, d) = _halves(quotient), _halves(ten)
    lost = ((a * c - product) + a * d + b * c) + b * d
    remainder = (high - product) - lost + float(digits - np.int64(high)) - quotient * _TENS[shift, 1]
    return quotient + remainder / ten


@_inlined
def _halves(x: float) -> tuple[float, float]:
    scaled = x * (2.0**27 + 1)
    high = scaled - (scaled - x)
    return high, x - high
