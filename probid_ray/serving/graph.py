"""A method's bidding step, with its scalers, as an ONNX graph that keeps no state of its own."""

import logging
import warnings

import torch
from torch import Tensor, nn

from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.method import Method, Setting
from probid_ray.bidders.nn.view import View, scaled
from probid_ray.market.state import FEATURES


class _Memory(Cache):
    """A cache that lives in one tensor [B, t, M]: a row for each earlier step, of all that the step stored."""

    def __init__(self, past: Tensor | None) -> None:  # None is the first step, which finds out M
        self.past, self.row = past, list[Tensor]()
        self._whole: dict[str, Tensor] = {}

    def __getitem__(self, name: str) -> Tensor:
        return self._whole[name]

    def extend(self, name: str, new: Tensor) -> Tensor:
        first = sum(piece.shape[2] for piece in self.row)
        self.row.append(rows := new.flatten(1)[:, None].float())
        if self.past is not None:
            rows = torch.cat([self.past[..., first : first + rows.shape[2]], rows], dim=1)
        self._whole[name] = rows.unflatten(2, new.shape[1:]).movedim(1, -3).flatten(-3, -2).to(new.dtype)
        return self._whole[name]


class _Step(nn.Module):
    def __init__(self, method: Method, setting: Setting) -> None:
        super().__init__()
        self.method, self.setting = method, setting

    def forward(self, raw: list[Tensor], step: Tensor, past: Tensor | None) -> tuple[Tensor, Tensor]:
        method, memory = self.method, _Memory(past)
        multiplier = method.act(scaled(View(*raw), method.scales), step, memory, self.setting)
        multiplier = multiplier.clamp(*map(float, method.multiplier_range))
        row = torch.cat([*memory.row, multiplier[:, None, None]], dim=2)  # so that M is never 0
        return multiplier, row if past is None else torch.cat([past, row], dim=1)


@torch.no_grad()
def graph_of(method: Method, setting: Setting) -> tuple[bytes, int]:
    """The ONNX file's content, and M."""
    module = _Step(method, setting).eval()
    raw = [torch.ones(3, len(FEATURES)) if name == "state" else torch.ones(3) for name in View._fields]
    width = module(raw, torch.tensor(0), None)[1].shape[2]
    free = torch.export.Dim.DYNAMIC
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"):
        program = torch.onnx.export(
            module,
            (raw, torch.tensor(0), torch.zeros(3, 5, width)),  # tracing would take sizes of 0 and 1 as fixed
            input_names=[*View._fields, "step", "memory"],
            output_names=["multiplier", "next_memory"],
            dynamic_shapes=([{0: free}] * len(raw), None, {0: free, 1: free}),
            dynamo=True,
            verbose=False,
        )
    assert program is not None
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    return program.model_proto.SerializeToString(), width
