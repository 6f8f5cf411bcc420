"""Plain networks, twin critics and target copies."""

import contextlib
import copy
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Annotated, TypeVar

import torch
from pydantic import Field, PositiveInt
from torch import Tensor, nn

Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]  # of the hidden layers
Network = TypeVar("Network", bound=nn.Module)


def mlp(inputs: int, hidden: Sequence[int], outputs: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    layers = [layer for sizes in pairwise([inputs, *hidden]) for layer in (nn.Linear(*sizes), activation())]
    return nn.Sequential(*layers, nn.Linear(hidden[-1], outputs))


def paired(state: Tensor, others: Tensor) -> Tensor:
    """[..., D] beside each of [..., J, K], as [..., J, D + K]."""
    return torch.cat([state.unsqueeze(-2).expand(*others.shape[:-1], -1), others], dim=-1)


class Critics(nn.Module):
    """Q1 and Q2. They score J actions at each state: [..., D] and [..., J], to [2, ..., J]."""

    def __init__(self, state_size: int, hidden: Sequence[int]) -> None:
        super().__init__()
        self.q1, self.q2 = mlp(state_size + 1, hidden, 1), mlp(state_size + 1, hidden, 1)

    def forward(self, state: Tensor, actions: Tensor) -> Tensor:
        pairs = paired(state, actions[..., None])
        return torch.stack([self.q1(pairs), self.q2(pairs)])[..., 0]

    def first(self, state: Tensor, actions: Tensor) -> Tensor:  # [..., J]
        return self.q1(paired(state, actions[..., None]))[..., 0]


@contextlib.contextmanager
def frozen(network: nn.Module) -> Iterator[None]:
    """What is computed inside sends a gradient through the network, but none into its weights."""
    network.requires_grad_(False)
    try:
        yield
    finally:
        network.requires_grad_(True)


def target_of(network: Network) -> Network:
    return copy.deepcopy(network).requires_grad_(False)


@torch.no_grad()
def follow(target: nn.Module, network: nn.Module, rate: float) -> None:
    """w' ← (1 - τ) · w' + τ · w."""
    for old, new in zip(target.parameters(), network.parameters(), strict=True):
        old.lerp_(new, rate)
