"""Fine-tuning the explanation decoder on a run's own play, and keeping it on disk."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Self

import numpy as np
import safetensors.torch
import torch
import torch.nn.functional as F
from pydantic import BaseModel, ConfigDict, Field
from torch import Tensor, nn

from probid_ray import outputs, storage
from probid_ray.bidders.bert_bidrl import pretrained, sentences
from probid_ray.bidders.bert_bidrl.config import Shape
from probid_ray.bidders.bert_bidrl.explainer import PADDING, Explainer
from probid_ray.bidders.bert_bidrl.model import BertBidRl
from probid_ray.bidders.nn.method import Config
from probid_ray.bidders.runs import WEIGHTS, Run
from probid_ray.data.dataset import Dataset
from probid_ray.data.episodes import Episodes
from probid_ray.errors import InputError
from probid_ray.evaluation.validation import in_turn, spread_over
from probid_ray.market.curves import CurveReplay
from probid_ray.simulation.rollout import replay
from probid_ray.training.loop import learning_rate

MANIFEST = "explainer.json"
_READER_STEPS, _READER_BATCH = 20, 256  # for each of the decoder's steps
_BATCH = 32


class ExplainerConfig(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    decoder: str = Field("distilbert/distilgpt2", min_length=1)  # a Hugging Face name, or a folder
    layers: int = Field(1, ge=1)  # at most so many of its first layers are kept
    steps: int = Field(200, ge=1)
    learning_rate: float = Field(5e-4, gt=0)
    days: int = Field(1500, ge=1)  # played on the training campaigns, for the sentences to learn from
    checked: int = Field(1000, ge=1)  # steps of the validation campaigns, for its agreement


class Agreement(BaseModel):
    """The share of the decoder's own sentences that agree with the trace."""

    sentences: int
    own: float
    shuffled: float  # the control: each step is given another step's state


class ExplainerManifest(BaseModel):
    format: Literal[1] = 1
    config: ExplainerConfig
    run_fingerprint: str
    shape: Shape
    vocabulary: list[str]
    length: int
    agreement: Agreement | None  # on the validation campaigns, if there are any


class Steps(NamedTuple):
    """The steps that can be explained."""

    state: Tensor  # [N, W]  h_t
    facts: np.ndarray  # [N, 6]

    @classmethod
    @torch.no_grad()
    def of(cls, model: BertBidRl, episodes: Episodes) -> "Steps":
        state = torch.cat([model.encode(days) for days in model.examples(episodes)["features"].split(256)])
        explained = sentences.explained(episodes)
        return cls(state[explained], sentences.facts(episodes, model.scales.constraint.has_cap)[explained])

    @classmethod
    def played(cls, model: BertBidRl, dataset: Dataset, split: str, days: int) -> "Steps":
        chosen = spread_over(dataset.select(split), days)
        plays = in_turn(dataset.campaigns[chosen], days)
        market, stop_level = CurveReplay(dataset.curves(chosen), dataset.rules.centre), dataset.rules.stop_level
        ledger = replay(model.bidder({}), market, plays, stop_level)
        return cls.of(model, Episodes.from_steps(plays.campaigns, ledger.steps, stop_level))


def agreement(explainer: Explainer, steps: Steps, most: int) -> Agreement:
    random = np.random.default_rng(0)
    chosen = random.permutation(len(steps.facts))[:most]
    said = [sentence for state in steps.state[chosen].split(256) for sentence in explainer.write(state)]
    # A sentence depends on its state alone, so shuffling the sentences is shuffling the states.
    own, shuffled = (
        float(np.mean(list(map(sentences.agrees, said, steps.facts[order]))))
        for order in (chosen, random.permutation(chosen))
    )
    return Agreement(sentences=len(said), own=own, shuffled=shuffled)


@dataclass(frozen=True)
class Explaining:
    """A run, and the decoder that was fine-tuned for it."""

    model: BertBidRl
    explainer: Explainer
    manifest: ExplainerManifest

    @classmethod
    def open(cls, run: Run, folder: str) -> Self:
        manifest = storage.read_manifest(folder, MANIFEST, ExplainerManifest, "`probid explain`")
        if manifest.run_fingerprint != run.fingerprint:
            raise InputError(f"{folder} was fine-tuned for another run. Give another folder as --explainer.")
        model, weights = model_of(run), storage.join(folder, WEIGHTS)
        explainer = Explainer(model.encoder.shape.width, manifest.shape, manifest.vocabulary, manifest.length)
        try:
            explainer.load_state_dict(safetensors.torch.load(storage.read_bytes(weights)))
        except (OSError, RuntimeError, safetensors.SafetensorError) as error:
            raise InputError(f"{weights} cannot be loaded: {error}") from None
        return cls(model, explainer, manifest)


def model_of(run: Run) -> BertBidRl:
    if not isinstance(model := run.model(), BertBidRl):
        raise InputError(f"{run.location} is a run of {run.manifest.method}. Only bert-bidrl explains its bids.")
    return model


def fine_tune(
    run: Run, dataset: Dataset, folder: str, config: ExplainerConfig, advance: Callable[[], None] = lambda: None
) -> None:
    """Does nothing if `folder` already holds this decoder."""
    model = model_of(run)
    with outputs.claim(folder, {"command": "explain", "run": run.fingerprint, **config.model_dump()}):
        if storage.exists(storage.join(folder, MANIFEST)):
            return
        torch.manual_seed(0)
        explainer, spelt = _pretrained(config, model.encoder.shape.width)
        steps = Steps.played(model, dataset, "train", config.days) if len(dataset.select("train")) else None
        if steps is None or not len(steps.facts):
            raise InputError(f"{dataset.location} has no training campaign that bids twice, for the decoder to learn.")
        _fit(explainer, steps, spelt, config, advance)
        checked = None
        if len(dataset.select("validation")):
            checked = agreement(explainer, Steps.played(model, dataset, "validation", 256), config.checked)
        manifest = ExplainerManifest(
            config=config,
            run_fingerprint=run.fingerprint,
            shape=explainer.gpt.shape,
            vocabulary=explainer.vocabulary,
            length=explainer.length,
            agreement=checked,
        )
        storage.write_bytes(storage.join(folder, WEIGHTS), safetensors.torch.save(explainer.state_dict()))
        storage.write_json(storage.join(folder, MANIFEST), manifest.model_dump())


def _pretrained(config: ExplainerConfig, state_width: int) -> tuple[Explainer, dict[str, Tensor]]:
    """The decoder, and each sentence's tokens in its vocabulary."""
    name = config.decoder
    if (shape := pretrained.shape_of(name, config.layers)).family != "gpt":
        raise InputError(f"--decoder {name} is not a GPT-2 model. Give one that is, such as distilbert/distilgpt2.")
    with pretrained.reading(name) as transformers:
        tokenizer = transformers.AutoTokenizer.from_pretrained(os.path.expanduser(name), trust_remote_code=False)
        theirs = {text: tokenizer.encode(text, add_special_tokens=False) for text in sentences.LANGUAGE}
        used = sorted({token for tokens in theirs.values() for token in tokens})
        vocabulary = [tokenizer.decode([token]) for token in used]
        ours = {text: [used.index(token) for token in tokens] for text, tokens in theirs.items()}
        if any("".join(vocabulary[token] for token in tokens) != text for text, tokens in ours.items()):
            raise ValueError("its tokenizer is missing, or does not give back the text that it was given")
    explainer = Explainer(state_width, shape, vocabulary, max(map(len, ours.values())))
    explainer.tokens.load_state_dict({"weight": pretrained.load_into(explainer.gpt, name)[used]})
    return explainer, {text: torch.tensor(tokens) for text, tokens in ours.items()}


def _fit(
    explainer: Explainer, steps: Steps, spelt: dict[str, Tensor], config: ExplainerConfig, advance: Callable[[], None]
) -> None:
    """The prefix's reader learns first, from the facts. It is cheap, so it can see far more of them."""
    explainer.calibrate(steps.state)
    target = torch.tensor(np.arcsinh(steps.facts / sentences.MARGINS), dtype=torch.float32)

    def misread() -> Tensor:
        rows = torch.randint(len(target), (_READER_BATCH,))
        errors = F.smooth_l1_loss(explainer.read(steps.state[rows]), target[rows], beta=0.2, reduction="none")
        return errors.mean() + errors[:, 0].mean()  # the move is in every sentence

    def miswritten() -> Tensor:
        advance()
        rows = torch.randint(len(target), (_BATCH,))
        tokens = [spelt[sentences.generated(step)] for step in steps.facts[rows]]
        return explainer.loss(steps.state[rows], nn.utils.rnn.pad_sequence(tokens, True, PADDING))

    reader = nn.ModuleList([explainer.reader, explainer.facts])
    _descend(misread, {reader: 5e-3}, _READER_STEPS * config.steps)
    reader.requires_grad_(False)
    rate = config.learning_rate
    _descend(miswritten, {explainer.gpt: rate, explainer.tokens: 4 * rate, explainer.prefix: 4 * rate}, config.steps)


def _descend(loss: Callable[[], Tensor], rates: dict[Any, float], steps: int) -> None:
    optimizer = torch.optim.AdamW([{"params": part.parameters(), "lr": lr} for part, lr in rates.items()], fused=True)
    schedule = Config(steps=steps, learning_rate=1.0)
    scheduler = torch.optim.lr_scheduler.LambdaLR(optimizer, lambda done: learning_rate(schedule, done + 1))
    for _ in range(steps):
        optimizer.zero_grad()
        loss().backward()
        nn.utils.clip_grad_norm_([p for group in optimizer.param_groups for p in group["params"]], 1.0, foreach=True)
        optimizer.step()
        scheduler.step()
