"""The pacing loop, and the nine actions that change its gains. Nothing here needs torch."""

from itertools import product

import numpy as np

from probid_ray.bidders.pid import Gains, Pid

ACTIONS, DEFAULT_ACTION = 9, 4
ALPHA = 0.2
TUNED_GAINS = Gains(1.2, 0.1, 1.0)  # for the simulated platform, by `python -m benchmarks.rlbp gains`
_REACH = 2.0  # the loop moves a bid by a factor of at most exp(±2)


def multipliers(alpha: float = ALPHA) -> np.ndarray:
    """[9, 2] Eq. 3's m_P and m_I. Action 3 · j + k has the j-th level for P and the k-th for I."""
    return np.array(list(product((1 - alpha, 1.0, 1 + alpha), repeat=2)))


def action_name(action: int, alpha: float = ALPHA) -> str:
    return "P ×{:g}, I ×{:g}".format(*multipliers(alpha)[action])


def scaled(default: Gains, by: np.ndarray) -> Gains:
    """Eq. 3, k = m · k⁰, for multipliers [..., 2]. D is never changed."""
    return Gains(default.p * by[..., 0], default.i * by[..., 1], default.d)


def draw_actions(probabilities: np.ndarray, draws: np.ndarray) -> np.ndarray:
    """[N] from probabilities [N, 9] and uniform draws [N] in [0, 1). An action of probability 0 is never drawn."""
    reached = probabilities.cumsum(axis=1)
    return (reached / reached[:, -1:] <= draws[:, None]).sum(axis=1)


class PacingLoop:
    """One day of a batch of campaigns. The error is planned minus actual spend, over the budget."""

    def __init__(self, gains: Gains) -> None:
        self._pid = Pid(gains, reference=0.0, low=-_REACH, high=_REACH)

    def factor(self, planned: np.ndarray | float, spent: np.ndarray) -> np.ndarray:
        """What to multiply each bid by for the next step. Both arguments are shares of the day's budget."""
        output = self._pid.update(spent - planned)
        self._pid.prevent_windup()
        return np.exp(output)
