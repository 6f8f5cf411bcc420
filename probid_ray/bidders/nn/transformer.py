"""The causal transformer that every sequence bidder uses, with its key-value cache."""

from collections.abc import Callable, Mapping
from contextlib import nullcontext
from functools import partial
from typing import Literal

import torch
import torch.nn.functional as F
from pydantic import Field, model_validator
from torch import Tensor, nn

from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Config

Inputs = Mapping[str, Tensor]  # a step's tokens by name, in order
Attend = Callable[[Tensor, Tensor, Tensor], Tensor]  # queries, keys and values, each [B, H, L, D]


class TransformerConfig(Config):
    layers: int = Field(1, ge=1)
    heads: int = Field(1, ge=1)
    width: int = Field(48, ge=1)
    feed_forward: int = Field(96, ge=1)
    dropout: float = Field(0.0, ge=0, lt=1)
    fused: bool = True  # sum a step's tokens into one; the papers keep them apart
    # Of the blocks, in training; `auto` is bf16 on a GPU. Heads, losses and validation stay float32.
    precision: Literal["auto", "float32", "bf16"] = "auto"
    compile: bool = False  # torch.compile the pass over whole episodes

    @model_validator(mode="after")
    def _heads_divide_width(self) -> "TransformerConfig":
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class Block(nn.Module):
    def __init__(self, config: TransformerConfig) -> None:
        super().__init__()
        width, self.heads = config.width, config.heads
        self.norm_attention, self.norm_mlp = nn.LayerNorm(width), nn.LayerNorm(width)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, config.feed_forward), nn.Linear(config.feed_forward, width)
        self.dropout = nn.Dropout(config.dropout)

    def forward(self, x: Tensor, attend: Attend) -> Tensor:  # [B, L, W]
        q, k, v = self.qkv(self.norm_attention(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        x = x + self.dropout(self.out(attend(q, k, v).transpose(1, 2).flatten(2)))
        return x + self.dropout(self.down(F.gelu(self.up(self.norm_mlp(x)))))


def attend_on_cache(cache: Cache, name: str, layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
    """Causal attention of one step's n tokens, each [B, H, n, D], over themselves and all earlier steps."""
    keys, values = cache.extend(f"{name}_{layer}_keys", k), cache.extend(f"{name}_{layer}_values", v)
    visible = None
    if (n := q.shape[2]) > 1:
        place = torch.arange(keys.shape[2], device=q.device)
        visible = place <= place[-n:, None]
    return F.scaled_dot_product_attention(q, keys, values, attn_mask=visible)


class StepTransformer(nn.Module):
    """Reads a few named tokens at each step, and gives the hidden state h_t of the step's last token."""

    def __init__(self, config: TransformerConfig, sizes: Mapping[str, int], steps: int) -> None:
        super().__init__()
        self.fused, self.steps, self.precision = config.fused, steps, config.precision
        self.embed = nn.ModuleDict({name: nn.Linear(size, config.width) for name, size in sizes.items()})
        self.position = nn.Embedding(steps, config.width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.norm = nn.LayerNorm(config.width)
        nn.init.normal_(self.position.weight, std=0.1)

    def forward(self, inputs: Inputs, keep: dict[int, tuple[Tensor, Tensor]] | None = None) -> Tensor:
        """Whole episodes at once: [B, T, size] for each token, to [B, T, W]."""

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            if keep is not None:
                keep[layer] = k.detach(), v.detach()
            return F.scaled_dot_product_attention(q, k, v, is_causal=True)

        tokens = self._tokens(inputs, self.position.weight)  # [B, T, n, W]
        return self._run(tokens.flatten(1, 2), attend).view(tokens.shape)[:, :, -1]

    def step(self, inputs: Inputs, t: Tensor, cache: Cache, name: str = "layer") -> Tensor:
        """Step t alone, on the cache of the earlier ones: [B, size] for each token, to [B, W].

        Transformers that share a cache need a `name` each.
        """
        tokens = self._tokens(inputs, self.position(t))  # [B, n, W]
        return self._run(tokens, partial(attend_on_cache, cache, name))[:, -1]

    def alternatives(
        self,
        inputs: Inputs,  # [B, S, size] for each token, but [B, S, K, size] for the last
        steps: Tensor,  # [S]  which steps those are
        kept: dict[int, tuple[Tensor, Tensor]],  # by `forward`: the real episode's keys and values
    ) -> Tensor:  # [B, S, K, W]
        """h_t as it would be with each of K other last tokens. They all share the history's keys and values."""
        *earlier, last = inputs
        varied = {name: inputs[name][:, :, None] for name in earlier if self.fused} | {last: inputs[last]}
        tokens = self._tokens(varied, self.position(steps)[:, None])[..., -1, :]  # [B, S, K, W]
        n = 1 if self.fused else len(inputs)
        replaced = (steps * n + n - 1).repeat_interleave(tokens.shape[2])  # [S·K]
        hidden = torch.arange(self.steps * n, device=steps.device) >= replaced[:, None]  # [S·K, L]
        bias = tokens.new_zeros(hidden.shape).masked_fill(hidden, -torch.inf)

        def attend(layer: int, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
            q, (keys, values) = q * q.shape[-1] ** -0.5, kept[layer]
            logits = torch.cat([q @ keys.mT + bias, (q * k).sum(-1, keepdim=True)], dim=-1)
            weights = logits.softmax(dim=-1)  # [B, H, S·K, L + 1]  over the history, then the token itself
            return weights[..., :-1] @ values + weights[..., -1:] * v

        return self._run(tokens.flatten(1, 2), attend).view(tokens.shape)

    def _tokens(self, inputs: Inputs, position: Tensor) -> Tensor:  # [..., n, W]
        embedded = [self.embed[name](values) for name, values in inputs.items()]
        if self.fused:
            return sum(embedded, position).unsqueeze(-2)
        return torch.stack(embedded, dim=-2) + position.unsqueeze(-2)

    def _run(self, x: Tensor, attend: Callable[[int, Tensor, Tensor, Tensor], Tensor]) -> Tensor:
        halved = self.precision == "bf16" or (self.precision == "auto" and x.is_cuda)
        with torch.autocast(x.device.type, torch.bfloat16) if halved and self.training else nullcontext():
            for layer, block in enumerate(self.blocks):
                x = block(x, partial(attend, layer))  # the residual stream stays float32
        return self.norm(x)
