"""Watching a run: the check for divergence, TensorBoard curves and the progress file."""

import tempfile
import time
from pathlib import Path

import torch
from tensorboardX import RecordWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar
from torch import Tensor

from probid_ray import storage
from probid_ray.errors import DivergedError
from probid_ray.training.team import Team

PROGRESS = "_progress.json"
READ_EVERY = 25  # steps. Reading a loss waits for the device, so losses are read in bunches


class Monitor:
    def __init__(self, out: str, team: Team) -> None:
        self._out, self._team = out, team
        self._terms: list[Tensor] = []
        self._names: list[str] = []
        self._events: list[Event] = []
        self._shown: dict[str, float] = {}
        self._told = 0.0

    def record(self, step: int, terms: dict[str, Tensor], flush: bool) -> None:
        if self._terms and list(terms) != self._names:  # the method has begun another phase
            self._read(step - 1)
        self._names = list(terms)
        self._terms.append(torch.stack([term.detach().float() for term in terms.values()]))
        if flush or step % READ_EVERY == 0:
            self._read(step)

    def _read(self, step: int) -> None:
        values, self._terms = torch.stack(self._terms), []  # [steps, terms]
        self._team.add_up([values])
        if len(broken := (~values.isfinite()).nonzero()):
            row, term = broken[0].tolist()
            raise DivergedError(
                f"Training diverged at step {step - len(values) + row + 1}: the {self._names[term]} term is "
                f"{values[row, term]}. The last good checkpoint, if there was one, is kept in {self._out}. "
                "Lower learning_rate, and train into a new --out."
            )
        self.note(step, {f"train/{name}": x for name, x in zip(self._names, values.mean(dim=0).tolist(), strict=True)})

    def note(self, step: int, scalars: dict[str, float]) -> None:
        if self._team.rank:
            return
        self._events += [Event(wall_time=time.time(), step=step, summary=scalar(*named)) for named in scalars.items()]
        self._shown |= scalars
        if time.monotonic() > self._told + 1:
            self._told = time.monotonic()
            storage.write_json(storage.join(self._out, PROGRESS), {"step": step, **self._shown})

    def save_curves(self, step: int) -> None:
        """One event file for each checkpoint, so a resumed run neither repeats nor loses a point."""
        with tempfile.TemporaryDirectory() as folder:
            writer = RecordWriter(f"{folder}/events")
            for event in self._events:
                writer.write(event.SerializeToString())
            writer.close()
            name = f"events.out.tfevents.{step:010d}.probid"
            storage.write_bytes(storage.join(self._out, "tensorboard", name), Path(folder, "events").read_bytes())
        self._events = []
