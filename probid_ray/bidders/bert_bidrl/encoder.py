"""A BERT or GPT-2 stack with causal attention and a key-value cache (Eqs. 1-2).

It computes what Hugging Face's models do on `inputs_embeds`. Unlike them, it can be opened and exported without
`transformers`.
"""

from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor, nn

from probid_ray.bidders.bert_bidrl.config import Shape
from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.transformer import Attend, attend_on_cache

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "gelu": F.gelu,
    "gelu_new": partial(F.gelu, approximate="tanh"),
    "relu": F.relu,
}


class Layer(nn.Module):
    def __init__(self, shape: Shape) -> None:
        super().__init__()
        self.shape, width = shape, shape.width
        self.norm_attention, self.norm_mlp = nn.LayerNorm(width, shape.epsilon), nn.LayerNorm(width, shape.epsilon)
        self.qkv, self.out = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.up, self.down = nn.Linear(width, shape.feed_forward), nn.Linear(shape.feed_forward, width)

    def forward(self, x: Tensor, attend: Attend) -> Tensor:  # [B, L, W]
        if self.shape.family == "bert":
            x = self.norm_attention(x + self._attention(x, attend))
            return self.norm_mlp(x + self._mlp(x))
        x = x + self._attention(self.norm_attention(x), attend)
        return x + self._mlp(self.norm_mlp(x))

    def _attention(self, x: Tensor, attend: Attend) -> Tensor:
        q, k, v = self.qkv(x).unflatten(-1, (3, self.shape.heads, -1)).permute(2, 0, 3, 1, 4)
        return self.out(attend(q, k, v).transpose(1, 2).flatten(2))

    def _mlp(self, x: Tensor) -> Tensor:
        return self.down(_ACTIVATIONS[self.shape.activation](self.up(x)))


class Encoder(nn.Module):
    def __init__(self, shape: Shape, length: int) -> None:
        super().__init__()
        self.shape = shape
        self.position = nn.Embedding(length, shape.width)
        self.layers = nn.ModuleList(Layer(shape) for _ in range(shape.layers))
        self.norm = nn.LayerNorm(shape.width, shape.epsilon)  # BERT's first step, and GPT's last
        for module in self.modules():  # as both families start their own training
            if isinstance(module, nn.Linear | nn.Embedding):
                nn.init.normal_(module.weight, std=0.02)
            if isinstance(module, nn.Linear):
                nn.init.zeros_(module.bias)

    def forward(self, embedded: Tensor) -> Tensor:
        """Whole sequences at once, [B, L, W]."""
        x = embedded + self.position.weight[: embedded.shape[1]]
        return self._run(x, lambda _, q, k, v: F.scaled_dot_product_attention(q, k, v, is_causal=True))

    def step(self, embedded: Tensor, t: Tensor, cache: Cache) -> Tensor:
        """Position t alone, [B, W], on the cache of the earlier ones."""
        return self._run((embedded + self.position(t))[:, None], partial(attend_on_cache, cache, "encoder"))[:, 0]

    def _run(self, x: Tensor, attend: Callable[[int, Tensor, Tensor, Tensor], Tensor]) -> Tensor:
        is_bert = self.shape.family == "bert"
        x = self.norm(x) if is_bert else x
        for number, layer in enumerate(self.layers):
            x = layer(x, partial(attend, number))
        return x if is_bert else self.norm(x)
