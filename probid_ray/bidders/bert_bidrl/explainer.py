"""Eq. 11: a GPT decoder that reads the encoder's state h_t as a prefix, and writes a sentence."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from probid_ray.bidders.bert_bidrl.config import Shape
from probid_ray.bidders.bert_bidrl.encoder import Encoder
from probid_ray.bidders.bert_bidrl.sentences import MARGINS
from probid_ray.bidders.nn.cache import Cache

PADDING = -100
_READER = 192


class Explainer(nn.Module):
    """It keeps only the tokens that its sentences use: GPT's other 50,000 would be most of its weights and its work."""

    centre: Tensor
    whitening: Tensor

    def __init__(self, state_width: int, shape: Shape, vocabulary: list[str], length: int) -> None:
        super().__init__()
        self.vocabulary, self.length = vocabulary, length
        self.register_buffer("centre", torch.zeros(state_width))
        self.register_buffer("whitening", torch.eye(state_width))
        self.reader = nn.Sequential(nn.Linear(state_width, _READER), nn.SiLU(), nn.Linear(_READER, _READER), nn.SiLU())
        self.facts = nn.Linear(_READER, len(MARGINS))
        self.prefix = nn.Linear(2 * len(MARGINS), shape.width)
        self.tokens, self.gpt = nn.Embedding(len(vocabulary), shape.width), Encoder(shape, length)

    def calibrate(self, states: Tensor) -> None:
        """A bid's move of 2% is a faint direction of h_t. Whitened, it is as easy to learn as the others."""
        self.centre.copy_(states.mean(dim=0))
        variance, directions = torch.linalg.eigh(states.T.cov(correction=0))
        self.whitening.copy_(directions / (variance.clamp(min=0) + 1e-2 * variance.mean() + 1e-8).sqrt())

    def read(self, state: Tensor) -> Tensor:
        """[B, 6] the step's facts as far as h_t holds them, each as asinh(fact / margin)."""
        return self.facts(self.reader((state - self.centre) @ self.whitening))

    def loss(self, state: Tensor, sentence: Tensor) -> Tensor:
        """Cross-entropy of the tokens [B, L], which end in PADDING."""
        embedded = torch.cat([self._prefix(state)[:, None], self.tokens(sentence[:, :-1].clamp(min=0))], dim=1)
        return F.cross_entropy(self._logits(self.gpt(embedded)).mT, sentence, ignore_index=PADDING)

    @torch.inference_mode()
    def write(self, state: Tensor) -> list[str]:
        """Greedily, and with no rule of grammar imposed."""
        cache, embedded, tokens = Cache(self.length), self._prefix(state), []
        for place in torch.arange(self.length, device=state.device):
            tokens.append(self._logits(self.gpt.step(embedded, place, cache)).argmax(dim=-1))
            embedded = self.tokens(tokens[-1])
        texts = ("".join(self.vocabulary[token] for token in row) for row in torch.stack(tokens, dim=1).tolist())
        return ["".join(text.partition(".")[:2]) for text in texts]

    def _prefix(self, state: Tensor) -> Tensor:
        read = self.read(state)
        return self.prefix(torch.cat([read / 2, (2 * read).tanh()], dim=-1))

    def _logits(self, hidden: Tensor) -> Tensor:
        return hidden @ self.tokens.weight.T
