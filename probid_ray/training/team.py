"""The workers of one run. With no torch process group, it is a team of one."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.distributed as dist
from torch import Tensor


class Team:
    def __init__(self, alone: bool = False) -> None:
        joined = dist.is_initialized() and not alone
        self.rank, self.size = (dist.get_rank(), dist.get_world_size()) if joined else (0, 1)

    def gather(self, mine: Any) -> list[Any]:
        everyone = [mine] * self.size
        if self.size > 1:
            dist.all_gather_object(everyone, mine)
        return everyone

    def add_up(self, tensors: Sequence[Tensor]) -> None:
        """Sum each tensor over the workers, in place and in one message."""
        if self.size > 1:
            flat = torch.cat([tensor.flatten() for tensor in tensors])
            dist.all_reduce(flat)
            for tensor, summed in zip(tensors, flat.split([tensor.numel() for tensor in tensors]), strict=True):
                tensor.copy_(summed.view_as(tensor))
