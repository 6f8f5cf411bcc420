"""All that a run needs to resume, in one file that is replaced whole."""

from dataclasses import dataclass, field

import safetensors.torch
import torch
from pydantic import TypeAdapter
from torch import Tensor, nn

from probid_ray import storage
from probid_ray.bidders.runs import MANIFEST, Run, Validated, best_of

FILE = "checkpoint.safetensors"
_HISTORY = TypeAdapter(list[Validated])


@dataclass
class Checkpoint:
    model: nn.Module
    optimizer: torch.optim.Optimizer
    history: list[Validated] = field(default_factory=list)
    best_weights: dict[str, Tensor] = field(default_factory=dict)

    @property
    def step(self) -> int:
        return self.history[-1].step if self.history else 0

    @property
    def best(self) -> Validated:
        return best_of(self.history)

    def add(self, validated: Validated) -> None:
        self.history.append(validated)
        if self.best is validated:
            self.best_weights = {name: x.detach().cpu().clone() for name, x in self.model.state_dict().items()}

    def save(self, out: str) -> None:
        groups = {"model": self.model.state_dict(), "best": self.best_weights}
        groups |= {str(number): state for number, state in self.optimizer.state_dict()["state"].items()}
        tensors = {f"{group}/{name}": x.cpu() for group, named in groups.items() for name, x in named.items()}
        tensors["history/json"] = torch.frombuffer(bytearray(_HISTORY.dump_json(self.history)), dtype=torch.uint8)
        storage.write_bytes(storage.join(out, FILE), safetensors.torch.save(tensors))

    def restore(self, out: str) -> None:
        """Does nothing if no checkpoint was written."""
        if not storage.exists(storage.join(out, FILE)):
            return
        groups, self.history = _read(out)
        self.model.load_state_dict(groups.pop("model"))
        self.best_weights = groups.pop("best")
        state = {int(number): named for number, named in groups.items()}
        self.optimizer.load_state_dict(self.optimizer.state_dict() | {"state": state})


def history_of(out: str) -> list[Validated]:
    """The validations of a run so far, whether it is finished or not."""
    if storage.exists(storage.join(out, MANIFEST)):
        return Run.open(out).manifest.history
    return _read(out)[1] if storage.exists(storage.join(out, FILE)) else []


def _read(out: str) -> tuple[dict[str, dict[str, Tensor]], list[Validated]]:
    groups: dict[str, dict[str, Tensor]] = {}
    for key, tensor in safetensors.torch.load(storage.read_bytes(storage.join(out, FILE))).items():
        group, _, name = key.partition("/")
        groups.setdefault(group, {})[name] = tensor
    return groups, _HISTORY.validate_json(groups.pop("history")["json"].numpy().tobytes())
