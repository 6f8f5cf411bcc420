"""The three-slot generalised second-price auction."""

from typing import NamedTuple

import numpy as np
from numba import njit

from probid_ray.market.draws import bits, uniform

SLOTS = 3
SECOND_SHOWN, THIRD_SHOWN = 0.8, 0.6  # the first slot is always shown, the third only after the second
_TILE = 512  # impressions ranked at a time, so that their running top four stay in the L1 cache


class Sales(NamedTuple):
    """One step's auctions."""

    winner: np.ndarray  # [3, N]  -1 where the slot is unsold
    price: np.ndarray  # [3, N]  the next bid, at least the reserve; the last row is the least winning cost
    exposed: np.ndarray  # [3, N]
    converted: np.ndarray  # [3, N]
    outcome: np.ndarray  # [A, 4]  wins, cost, conversions, expected conversions

    def of(self, advertiser: int) -> dict[str, np.ndarray]:
        """One advertiser's result for each impression, under AuctionNet's column names."""
        mine = self.winner == advertiser
        return {
            "xi": mine.any(axis=0),
            "adSlot": (mine * np.arange(1, SLOTS + 1, dtype=np.int8)[:, None]).max(axis=0),
            "cost": (mine * self.price).max(axis=0),
            "isExposed": (mine & self.exposed).any(axis=0),
            "conversionAction": (mine & self.converted).any(axis=0),
        }


def run_auction(
    bids: np.ndarray,  # [A, N]  a bid that its owner cannot pay for is set to 0, in place
    p: np.ndarray,  # [A, N]
    remaining: np.ndarray,  # [A]
    reserve: float,
    key: np.uint64,
) -> Sales:
    """Sell a step's impressions in order. Nobody overspends: such a win is dropped, and others move up."""
    top, winner = _rank(bids)
    exposed, converted, outcome = _settle(bids, p, top, winner, remaining, bids.dtype.type(reserve), key)
    return Sales(winner, top[1:], exposed, converted, outcome)


@njit(cache=True, fastmath=True)
def _insert(top: np.ndarray, who: np.ndarray, bids: np.ndarray, bidder: np.int32) -> None:
    """Put one bidder's bids among each impression's four highest. The earlier bidder wins a tie.

    Every choice is a select of two values, which compiles to branch-free vector code.
    """
    for i in range(len(bids)):
        bid = bids[i]
        first, second, third, fourth = top[i], top[_TILE + i], top[2 * _TILE + i], top[3 * _TILE + i]
        best, next_best, third_best = who[i], who[_TILE + i], who[2 * _TILE + i]
        new_second, new_next = (bid if bid > second else second), (bidder if bid > second else next_best)
        new_third, new_third_best = (bid if bid > third else third), (bidder if bid > third else third_best)
        new_fourth = bid if bid > fourth else fourth
        top[i] = bid if bid > first else first
        top[_TILE + i] = first if bid > first else new_second
        top[2 * _TILE + i] = second if bid > second else new_third
        top[3 * _TILE + i] = third if bid > third else new_fourth
        who[i] = bidder if bid > first else best
        who[_TILE + i] = best if bid > first else new_next
        who[2 * _TILE + i] = next_best if bid > second else new_third_best


@njit(cache=True)
def _rank(bids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The four highest bids [4, N] and the three highest bidders [3, N]."""
    advertisers, count = bids.shape
    top, winner = np.empty((4, count), bids.dtype), np.empty((SLOTS, count), np.int32)
    tile_top, tile_who = np.empty(4 * _TILE, bids.dtype), np.empty(SLOTS * _TILE, np.int32)
    for start in range(0, count, _TILE):
        width = min(_TILE, count - start)
        tile_top[:], tile_who[:] = 0, -1
        for a in range(advertisers):
            _insert(tile_top, tile_who, bids[a, start : start + width], np.int32(a))
        for i in range(width):
            for slot in range(SLOTS):
                top[slot, start + i] = tile_top[slot * _TILE + i]
                winner[slot, start + i] = tile_who[slot * _TILE + i]
            top[SLOTS, start + i] = tile_top[SLOTS * _TILE + i]
    return top, winner


@njit(cache=True)
def _settle(
    bids: np.ndarray,
    p: np.ndarray,
    top: np.ndarray,  # [4, N]  becomes prices, in place
    winner: np.ndarray,  # [3, N]  corrected in place
    remaining: np.ndarray,
    reserve: float,
    key: np.uint64,
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    advertisers, count = bids.shape
    exposed, converted = np.zeros((SLOTS, count), np.bool_), np.zeros((SLOTS, count), np.bool_)
    outcome = np.zeros((advertisers, 4))
    again_top, again_who = np.empty(4 * _TILE, bids.dtype), np.empty(SLOTS * _TILE, np.int32)
    for i in range(count):
        slot = 0
        while slot < SLOTS:
            a, price = winner[slot, i], top[slot + 1, i]
            if price <= reserve or outcome[a, 1] + price <= remaining[a]:
                slot += 1
                continue
            bids[a, i] = 0
            again_top[::_TILE], again_who[::_TILE] = 0, -1
            for rival in range(advertisers):
                _insert(again_top, again_who, bids[rival, i : i + 1], np.int32(rival))
            top[:, i], winner[:, i] = again_top[::_TILE], again_who[::_TILE]

        luck = bits(key, i)
        depth = uniform(luck, 0)
        shown = 1 + (depth < SECOND_SHOWN) + (depth < SECOND_SHOWN * THIRD_SHOWN)
        for slot in range(SLOTS):
            a, price = winner[slot, i], top[slot + 1, i]
            if price <= reserve:
                winner[slot, i], top[slot + 1, i] = -1, reserve
                continue
            is_shown = slot < shown
            converts = is_shown & (uniform(luck, 1 + a) < p[a, i])
            exposed[slot, i], converted[slot, i] = is_shown, converts
            outcome[a, 0] += 1
            outcome[a, 1] += is_shown * price
            outcome[a, 2] += converts
            outcome[a, 3] += is_shown * p[a, i]
    return exposed, converted, outcome
