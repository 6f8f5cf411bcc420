"""Counter-based random numbers: a draw depends on its key and position, and on nothing else.

So any slice of a period can be drawn again alone, on any worker. Simulated data sets are stored as
keys, which makes these functions part of the file format.
"""

import hashlib
from functools import cache
from statistics import NormalDist

import numpy as np
from numba import njit


def key_of(*parts: object) -> np.uint64:
    digest = hashlib.blake2b("\0".join(map(str, parts)).encode(), digest_size=8).digest()
    return np.uint64(int.from_bytes(digest, "little"))


@njit(cache=True, inline="always")
def bits(key: np.uint64, position: int) -> np.uint64:
    """The SplitMix64 stream of `key`, at `position`. The result can serve as a further key."""
    x = key + np.uint64(position + 1) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ (x >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    x = (x ^ (x >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return x ^ (x >> np.uint64(31))


@njit(cache=True, inline="always")
def uniform(key: np.uint64, position: int) -> float:
    """A draw from the open interval (0, 1)."""
    return (float(np.int64(bits(key, position) >> np.uint64(12))) + 0.5) * 2.0**-52


@njit(cache=True)
def _uniforms(key: np.uint64, count: int) -> np.ndarray:
    return np.array([uniform(key, i) for i in range(count)])


def uniforms(key: np.uint64, *shape: int) -> np.ndarray:
    return _uniforms(key, int(np.prod(shape))).reshape(shape)


@cache
def normal_quantiles() -> np.ndarray:
    """[65536] equally likely standard normal values, so that 16 random bits make one draw."""
    inverse = NormalDist().inv_cdf
    return np.array([inverse((i + 0.5) / 65536) for i in range(65536)], np.float32)


def normals(key: np.uint64, *shape: int) -> np.ndarray:
    return normal_quantiles()[(uniforms(key, *shape) * 65536).astype(int)].astype(float)
