"""A one-dimensional U-Net, with a conditioning vector that enters every block."""

import math
from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor, nn

GROUP = 16  # channels at least, in each of at most 8 groups: fewer leave too little after they are normalised


def _convolution(inputs: int, outputs: int, kernel: int) -> nn.Sequential:
    return nn.Sequential(
        nn.Conv1d(inputs, outputs, kernel, padding=kernel // 2),
        nn.GroupNorm(math.gcd(outputs // GROUP, 8), outputs),
        nn.Mish(),
    )


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, kernel: int, condition: int) -> None:
        super().__init__()
        self.first, self.second = _convolution(inputs, outputs, kernel), _convolution(outputs, outputs, kernel)
        self.shift = nn.Linear(condition, outputs)
        self.skip = nn.Identity() if inputs == outputs else nn.Conv1d(inputs, outputs, 1)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:  # [B, C, L] and [B, E]
        return self.second(self.first(x) + self.shift(condition)[..., None]) + self.skip(x)


class Level(nn.ModuleList):
    def __init__(self, inputs: int, outputs: int, blocks: int, kernel: int, condition: int) -> None:
        super().__init__(Residual(outputs if k else inputs, outputs, kernel, condition) for k in range(blocks))

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        for block in self:
            x = block(x, condition)
        return x


class UNet(nn.Module):
    """[B, L, inputs] to [B, L, outputs], for any L. Each level halves the length. It starts as the zero function."""

    def __init__(self, inputs: int, outputs: int, widths: Sequence[int], blocks: int, kernel: int, condition: int):
        super().__init__()
        shape = blocks, kernel, condition
        self.down = nn.ModuleList(Level(*sizes, *shape) for sizes in pairwise([inputs, *widths]))
        self.halve = nn.ModuleList(nn.Conv1d(width, width, 3, stride=2, padding=1) for width in widths[:-1])
        self.widen = nn.ModuleList(nn.ConvTranspose1d(wide, narrow, 2, stride=2) for narrow, wide in pairwise(widths))
        self.up = nn.ModuleList(Level(2 * width, width, *shape) for width in widths[:-1])
        self.out = nn.Linear(widths[0], outputs)
        for parameter in self.out.parameters():
            nn.init.zeros_(parameter)

    def forward(self, x: Tensor, condition: Tensor) -> Tensor:
        x, skips = self.down[0](x.mT, condition), []
        for halve, level in zip(self.halve, self.down[1:], strict=True):
            skips.append(x)
            x = level(halve(x), condition)
        for widen, level, skip in reversed(list(zip(self.widen, self.up, skips, strict=True))):
            x = level(torch.cat([widen(x)[..., : skip.shape[-1]], skip], dim=1), condition)
        return self.out(x.mT)
