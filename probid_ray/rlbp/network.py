"""The two Q-heads, and their targets."""

from itertools import pairwise

import torch
from torch import Tensor, nn

from probid_ray.rlbp.choice import CPC, UTILIZATION
from probid_ray.rlbp.config import BanditConfig
from probid_ray.rlbp.controller import ACTIONS

NEW_CAMPAIGN = 0  # the encoding that all campaigns outside the training logs share
_FURTHEST = 6.0  # standard deviations; a feature that is further out counts as this far


class QNetwork(nn.Module):
    """A campaign's encoding and its batch-normalised features, through one trunk, to two heads of nine values."""

    fill: Tensor  # [F]  stands in for a missing feature
    unit: Tensor  # [F]  a feature's usual size
    scale: Tensor  # [2]  the rewards' usual size

    def __init__(self, config: BanditConfig, campaigns: int, features: int) -> None:
        super().__init__()
        self.dropout = config.campaign_dropout
        self.register_buffer("fill", torch.zeros(features))
        self.register_buffer("unit", torch.ones(features))
        self.register_buffer("scale", torch.ones(2))
        self.encoding = nn.Embedding(campaigns + 1, config.encoding)
        nn.init.zeros_(self.encoding.weight)  # so a campaign differs from a new one only by what was learned
        self.norm = nn.BatchNorm1d(features, affine=False)
        widths = [config.encoding + 2 * features, *[config.width] * config.layers]
        self.trunk = nn.Sequential(*(layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), nn.SiLU())))
        self.utilization_head, self.cpc_head = nn.Linear(config.width, ACTIONS), nn.Linear(config.width, ACTIONS)

    def calibrate(self, features: Tensor, rewards: Tensor) -> None:
        """From the training rows [N, F] and [N, 2], so that neither the currency nor the effects' size matters."""
        self.fill.copy_(features.nanmedian(dim=0).values.nan_to_num(0.0))
        self.unit.copy_(features.abs().where(features != 0, torch.nan).nanmedian(dim=0).values.nan_to_num(1.0))
        self.scale.copy_(rewards.square().mean(dim=0).sqrt().clamp(min=1e-6))  # a reward that never moves has no say

    def forward(self, campaign: Tensor, features: Tensor) -> Tensor:
        """Q [B, 9, 2] from campaigns' numbers [B] and features [B, F], in which NaN is a missing value."""
        if self.training:
            campaign = campaign.where(torch.rand(len(campaign)) >= self.dropout, NEW_CAMPAIGN)
        missing = features.isnan()
        tamed = torch.asinh(torch.where(missing, self.fill, features) / self.unit)  # budgets have long tails
        normal = self.norm(tamed).clamp(-_FURTHEST, _FURTHEST)
        hidden = self.trunk(torch.cat([self.encoding(campaign), normal, missing], dim=1))
        return torch.stack([self.utilization_head(hidden), self.cpc_head(hidden)], dim=-1) * self.scale


def backups(
    reward: Tensor,  # [B, 2]
    next_q: Tensor,  # [B, 9, 2]  of the frozen network
    goes_on: Tensor,  # [B]  False on a campaign's last day
    discount: float,
) -> Tensor:
    """Eqs. 4 and 5: y^bu = r^bu + γ · max Q^bu(s', ·), and y^cpc = r^cpc + γ · min Q^cpc(s', ·)."""
    best = torch.stack([next_q[..., UTILIZATION].amax(dim=1), next_q[..., CPC].amin(dim=1)], dim=-1)
    return reward + discount * goes_on[:, None] * best


def q_loss(q: Tensor, action: Tensor, target: Tensor, scale: Tensor) -> Tensor:
    """Eq. 6: both heads' squared errors at the logged action, each in units of its reward's usual size."""
    return ((q[torch.arange(len(q)), action] - target) / scale).square().mean()
