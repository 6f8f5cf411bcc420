"""The sentences that explain a bid: how they are generated from a step's facts, and how one is checked.

A reason is a fact of the trace that points the same way as the bid moved. It is not an attribution inside the network.
"""

from itertools import permutations, product

import numpy as np

from probid_ray.data.episodes import Episodes
from probid_ray.market.state import FEATURES

# Each fact is a signed number, and its clauses stand for (below 0, above 0). Above 0 calls for a higher bid.
CLAUSES = (
    ("spending is ahead of the clock", "spending is behind the clock"),
    ("the last step spent fast", "the last step spent slowly"),
    ("the CPA is over the cap", "the CPA is under the cap"),
    ("conversions just fell short", "conversions just beat the forecast"),
    ("impressions look worse than before", "impressions look better than before"),
)
# A generated sentence mentions a fact that is at least so far from 0. The first is for the bid's own move.
MARGINS = np.array([0.02, 0.04, 0.3, 0.08, 0.5, 0.12])
STEADY = 0.04  # "barely moved" is true within this change of log λ
_MOVES = {-1: "fell", 0: "barely moved", 1: "rose"}
Claim = tuple[int, int]  # a fact's number, and its sign


def explained(episodes: Episodes) -> np.ndarray:
    """[E, T] the steps with a bid and an earlier one to compare it with."""
    return episodes.valid & (episodes.observed().last_action > 0)


def facts(episodes: Episodes, has_cap: bool = True) -> np.ndarray:
    """[E, T, 6] the bid's move, and then one fact for each pair of CLAUSES. All are known when the bid is made."""
    seen, length = episodes.observed(), episodes.action.shape[1]
    budget, cap = episodes.campaigns.budget[:, None], episodes.campaigns.cap[:, None]
    even_share = (budget - seen.spent) / (length - seen.step)  # of the money left

    def relative(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Near 0 it is log(first / second), but it stays finite."""
        return np.divide(2 * (first - second), first + second, out=np.zeros(first.shape), where=first + second > 0)

    columns = [
        relative(episodes.action, seen.last_action),
        seen.step / length - seen.spent / budget,
        relative(even_share, seen.last_cost),
        relative(seen.conversions * cap, seen.spent) * has_cap,  # nothing is true of a cap that is not there
        (seen.last_conversions - seen.last_expected) / np.sqrt(seen.last_expected + 1),
        relative(*(episodes.state[..., list(FEATURES).index(f"p_mean_{when}")] for when in ("now", "last3"))),
    ]
    return np.stack(columns, axis=-1)


def _worded(move: int, reasons: tuple[Claim, ...]) -> str:
    clauses = " and ".join(CLAUSES[fact - 1][sign > 0] for fact, sign in reasons)
    link = "" if not reasons else " while " if not move else " because " if reasons[0][1] == move else " although "
    return f"The bid {_MOVES[move]}{link}{clauses}."


def generated(step: np.ndarray) -> str:
    """The move and its two clearest reasons, or else the clearest fact, from one step's [6] facts."""
    clarity = np.abs(step) / MARGINS
    move, *signs = (np.sign(step) * (clarity >= 1)).astype(int).tolist()
    clear = [(fact, signs[fact - 1]) for fact in (1 + np.argsort(-clarity[1:])).tolist() if signs[fact - 1]]
    return _worded(move, tuple([claim for claim in clear if claim[1] == move][:2] or clear[:1]))


def _language() -> dict[str, tuple[int, tuple[Claim, ...]]]:
    numbers = range(1, len(CLAUSES) + 1)
    alone: list[tuple[Claim, ...]] = [(), *((claim,) for claim in product(numbers, (-1, 1)))]
    meanings = list(product(_MOVES, alone))
    meanings += [(move, ((a, move), (b, move))) for move in (-1, 1) for a, b in permutations(numbers, 2)]
    return {_worded(*meaning): meaning for meaning in meanings}


LANGUAGE = _language()  # every sentence that can be checked, with what it claims


def agrees(sentence: str, step: np.ndarray) -> bool:
    """Whether each claim is true of the step. Anything else that a decoder says cannot be checked, and so fails."""
    if sentence not in LANGUAGE:
        return False
    move, reasons = LANGUAGE[sentence]
    moved = move * step[0] > 0 if move else abs(step[0]) < STEADY
    return bool(moved and all(sign * step[fact] > 0 for fact, sign in reasons))
