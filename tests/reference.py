"""Plain versions of the fast paths. The tests compare against them, and the benchmarks time them."""

import numpy as np
import torch

from probid_ray.market.state import BID, CONVERSIONS, PRICE, VOLUME, WINS, P


def auction(bids, reserve):
    """Winners [3, N] and prices [3, N], with unlimited budgets."""
    order = np.argsort(-bids, axis=0, kind="stable")
    price = np.maximum(np.take_along_axis(bids, order[1:4], axis=0), reserve)
    return np.where(price > reserve, order[:3], -1), price


def state(steps, budget_left, t):
    """The 16 features of one campaign, from its [T, 9] steps."""

    def means(window):
        window = window[window[:, VOLUME] > 0]
        rates = (window[:, CONVERSIONS] / window[:, VOLUME], window[:, WINS] / window[:, VOLUME])
        return [x.mean() if len(x) else 0.0 for x in (window[:, BID], window[:, PRICE], window[:, P], *rates)]

    past, recent = steps[:t], steps[max(t - 3, 0) : t]
    ever, lately = means(past), means(recent)
    now = [steps[t, P], steps[t, VOLUME], recent[:, VOLUME].sum(), past[:, VOLUME].sum()]
    return np.array([1 - t / len(steps), budget_left, ever[0], lately[0], *ever[1:], *lately[1:], *now])


def alternatives(backbone, inputs, steps, others):
    """h_t under each other last token [B, S, K, size], with one whole pass for each."""
    last, hidden = list(inputs)[-1], []
    for s, t in enumerate(steps):
        for k in range(others.shape[2]):
            changed = inputs[last].clone()
            changed[:, t] = others[:, s, k]
            hidden.append(backbone(inputs | {last: changed})[:, t])
    return torch.stack(hidden, dim=1).unflatten(1, others.shape[1:3])


def frontier(value, cost):
    no_worse = (cost[None] <= cost[:, None]) & (value[None] >= value[:, None])
    better = (cost[None] < cost[:, None]) | (value[None] > value[:, None])
    return ~(no_worse & better).any(axis=1)
