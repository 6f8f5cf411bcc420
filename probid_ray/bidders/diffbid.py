"""DiffBid (Guo et al., 2024): diffusion plans the coming states for a high Score, and an inverse model bids."""

import math
from typing import Annotated, Any, ClassVar, Literal

import numpy as np
import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt, field_validator
from torch import Tensor, nn

from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Batch, Group, Setting, Totals
from probid_ray.bidders.nn.mlp import Widths, mlp
from probid_ray.bidders.nn.scales import Scales
from probid_ray.bidders.nn.transitions import AS_PUBLISHED, STATE_SIZE, StepConfig, StepMethod, apart, at, draw_steps
from probid_ray.bidders.nn.unet import GROUP, UNet
from probid_ray.bidders.nn.view import View
from probid_ray.data.episodes import Episodes
from probid_ray.market.score import score

REACH = 3.0  # the deviations of a feature that fit in [-1, 1]
Y_GAIN = 4.0  # y lies in [0, 1], and most days in its lowest third
PAST = 3  # s_(t-2), s_(t-1) and s_t, which the inverse model reads


class DiffBidConfig(StepConfig):
    steps: PositiveInt = 1500
    batch_size: PositiveInt = 32
    learning_rate: PositiveFloat = 2.7e-3
    validation_episodes: PositiveInt = 384
    validations: PositiveInt = 4
    window: int = Field(6, ge=2)  # the steps of a plan, half of them past. One as long as the day plans all of it
    widths: tuple[Annotated[int, Field(ge=GROUP, multiple_of=GROUP)], ...] = Field((16, 32), min_length=1)
    blocks: PositiveInt = 1  # at each level
    kernel: PositiveInt = 3
    embedding: PositiveInt = 16  # of the diffusion step, and of y
    predicts: Literal["noise", "plan"] = "plan"  # ε; or x_0, as a change from s_t
    diffusion_steps: PositiveInt = 3  # K
    condition_dropout: float = Field(0.25, ge=0, lt=1)
    inverse_hidden: Widths = (64, 64)
    inverse_noise: NonNegativeFloat = 0.44  # in deviations: added to s_(t+1) in training, since a plan is not exact
    guidance: NonNegativeFloat = 1.2  # ω
    temperature: NonNegativeFloat = 0.5  # times the noise in sampling
    target_scale: PositiveFloat = 0.74  # it plans for a Score of k · budget / cap, or for y = 1 if that is less

    @field_validator("kernel")
    @classmethod
    def _is_odd(cls, kernel: int) -> int:
        if kernel % 2 == 0:
            raise ValueError("it must be odd")
        return kernel


def cosine_schedule(steps: int) -> np.ndarray:
    """[K + 1] ᾱ_k, from ᾱ_0 = 1."""
    level = np.cos((np.linspace(0, 1, steps + 1) + 0.008) / 1.008 * np.pi / 2) ** 2
    return np.concatenate([[1.0], (level[1:] / level[:-1]).clip(min=0.001).cumprod()])


class DiffBid(StepMethod):
    config_type = DiffBidConfig
    presets: ClassVar[dict[str, dict[str, Any]]] = {
        "quick": {"steps": 550, "validations": 1},
        "paper": AS_PUBLISHED
        | {
            "steps": 10_000,
            "batch_size": 1000,
            "learning_rate": 1e-4,
            "window": 48,
            "widths": (128, 256, 512),
            "blocks": 2,
            "kernel": 5,
            "embedding": 128,
            "predicts": "noise",
            "diffusion_steps": 10,
            "inverse_hidden": (256, 256, 256),
            "inverse_noise": 0.0,
            "guidance": 1.2,
            "temperature": 0.5,
            "target_scale": 1e6,  # so y = 1
        },
    }
    signal: Tensor
    bid_noise: Tensor

    def __init__(self, config: DiffBidConfig, scales: Scales) -> None:
        super().__init__(config, scales)
        size, levels = config.embedding, config.diffusion_steps
        self.unet = UNet(STATE_SIZE + 1, STATE_SIZE, config.widths, config.blocks, config.kernel, 2 * size)
        self.embed_level, self.embed_score = nn.Embedding(levels, size), mlp(1, [size], size, nn.Mish)
        self.inverse = mlp((PAST + 1) * STATE_SIZE, config.inverse_hidden, 1)
        self.schedule = cosine_schedule(levels).tolist()
        self.register_buffer("signal", torch.tensor(self.schedule[1:]), persistent=False)
        self.register_buffer("bid_noise", torch.randn(scales.steps, levels, config.window, STATE_SIZE))

    def groups(self) -> list[Group]:
        return apart(nn.ModuleList([self.unet, self.embed_level, self.embed_score]), self.inverse)

    def places(self, t: Tensor) -> Tensor:
        """[..., W] the steps of the plan that is made at step t."""
        window = self.config.window
        first = (t + 1 - window // 2).clamp(0, max(self.scales.steps - window, 0))
        return first[..., None] + torch.arange(window, device=t.device)

    def denoise(self, x: Tensor, known: Tensor, now: Tensor, level: Tensor, condition: Tensor) -> Tensor:
        """ε or x_0, for plans x [N, W, 16] at `level` k - 1 [N], whose `known` [N, W, 1] states end with `now`."""
        condition = torch.cat([self.embed_level(level), condition], dim=-1)
        if self.config.predicts == "noise":
            return self.unet(torch.cat([x, known.to(x.dtype)], dim=-1), condition)
        # The small network reads the history at full size, and the noisy part as far as it holds any signal.
        seen = x * torch.where(known, REACH, self.signal[level, None, None].sqrt())
        return now[:, None] + self.unet(torch.cat([seen, known.to(x.dtype)], dim=-1), condition) / REACH

    def infer(self, past: Tensor, following: Tensor) -> Tensor:
        """a_t, from [..., 3, 16] and s_(t+1)."""
        return self.inverse(REACH * torch.cat([past.flatten(-2), following], dim=-1))[..., 0]

    def examples(self, episodes: Episodes) -> dict[str, Tensor]:
        examples, totals = super().examples(episodes), Totals.of(episodes)
        limit = self.scales.constraint.slack * totals.cap
        y = score(totals.conversions, totals.cost, limit) / self.scales.largest_return
        return examples | {"state": _boxed(examples["state"]), "y": examples["state"].new_tensor(y[:, None])}

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Each drawn step t gives a plan with its history left clean, as it is when bidding."""
        config, draws = self.config, self.config.draws
        t, drawn = draw_steps(batch, draws)  # [b, S]
        states = F.pad(batch.examples["state"], (0, 0, 0, config.window))
        places = self.places(t).flatten(1)  # [b, S·W]
        clean = at(states, places).view(-1, config.window, STATE_SIZE)  # [N, W, 16]
        known = places.view(-1, config.window, 1) <= t.view(-1, 1, 1)
        counted = at(F.pad(batch.valid, (0, config.window)), places).view(known.shape) & ~known

        level = (batch.uniform(draws) * config.diffusion_steps).long().flatten()
        noise, signal = batch.normal(draws, config.window, STATE_SIZE).flatten(0, 1), self.signal[level, None, None]
        x = clean.where(known, signal.sqrt() * clean + (1 - signal).sqrt() * noise)
        told = batch.uniform(draws, 1) >= config.condition_dropout
        condition = (self.embed_score(Y_GAIN * batch.examples["y"])[:, None] * told).flatten(0, 1)
        output = self.denoise(x, known, at(states, t).flatten(0, 1), level, condition)
        error = (output - (noise if config.predicts == "noise" else clean)).square().where(counted, 0)
        denoiser = drawn.mean(error.mean(dim=(1, 2)).view(t.shape))

        behind = (t[..., None] + torch.arange(PAST, device=t.device)).flatten(1)
        past = at(F.pad(states, (0, 0, PAST - 1, 0)), behind).unflatten(1, (draws, PAST))
        following = at(states, t + 1) + config.inverse_noise / REACH * batch.normal(draws, STATE_SIZE)
        missed = (self.infer(past, following) - at(batch.examples["action"], t)).square()
        inverse = drawn.mean(missed.where(t < self.scales.steps - 1, 0))
        return {"denoiser": denoiser, "inverse": inverse, "imitation": denoiser + inverse, "loss": denoiser + inverse}

    def plan(self, history: Tensor, t: Tensor, y: Tensor) -> Tensor:
        """[B, W, 16] guided DDPM sampling, with the `history` [B, t + 1, 16] written into the plan at every turn."""
        config, places = self.config, self.places(t)
        observed, now = history.index_select(1, places.minimum(t)), history[:, -1]
        known = (places <= t)[:, None].expand(history.shape[0], -1, -1)
        noise = config.temperature * self.bid_noise.index_select(0, t.reshape(1))[0]  # [K, W, 16]
        condition = self.embed_score(Y_GAIN * y[:, None])

        x = observed.where(known, noise[0])
        for k in range(config.diffusion_steps, 0, -1):
            level, signal, before = torch.full_like(y, k - 1, dtype=torch.long), self.schedule[k], self.schedule[k - 1]
            clean = self.denoise(x, known, now, level, condition)
            if config.guidance != 1:
                free = self.denoise(x, known, now, level, torch.zeros_like(condition))
                clean = free + config.guidance * (clean - free)
            if config.predicts == "noise":
                clean = (x - math.sqrt(1 - signal) * clean) / math.sqrt(signal)
            x = observed.where(known, posterior_step(x, clean.clamp(-1, 1), noise[k - 1], signal, before))
        return x

    def act(self, view: View, t: Tensor, cache: Cache, setting: Setting) -> Tensor:
        history = cache.extend("states", _boxed(view.state)[:, None])
        y = (self.config.target_scale * view.budget / view.cap / self.scales.largest_return).clamp(max=1)
        place = (t + 1 - self.places(t)[0]).clamp(max=self.config.window - 1)
        following = self.plan(history, t, y).index_select(1, place.reshape(1))[:, 0]
        past = F.pad(history, (0, 0, PAST - 1, 0)).index_select(1, t + torch.arange(PAST, device=t.device))
        # The last step has no next state, so it repeats the action before it.
        repeats = (t == self.scales.steps - 1) & (view.last_action > 0)
        return view.last_action.where(repeats, self.decode(self.infer(past, following)))


def posterior_step(x: Tensor, clean: Tensor, noise: Tensor, signal: float, before: float) -> Tensor:
    """A draw from q(x_(k-1) | x_k, x_0), where ᾱ_k is `signal` and ᾱ_(k-1) is `before`."""
    beta = 1 - signal / before
    mean = (math.sqrt(before) * beta * clean + math.sqrt(1 - beta) * (1 - before) * x) / (1 - signal)
    return mean + math.sqrt(beta * (1 - before) / (1 - signal)) * noise


def _boxed(state: Tensor) -> Tensor:
    return (state / REACH).clamp(-1, 1)
