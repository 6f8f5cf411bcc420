"""What a GPU needs of the training step, as far as a CPU can show it. tests/gpu runs the real thing."""

import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from torch.overrides import TorchFunctionMode

from probid_ray.training.loop import Trainer
from tests.helpers import OFFLINE, tiny_task


class NoBlockingCopies(TorchFunctionMode):
    def __torch_function__(self, function, types, arguments=(), options=None):
        assert function not in (torch.tensor, torch.as_tensor, torch.Tensor.new_tensor), "this copy waits for a GPU"
        return function(*arguments, **(options or {}))


@pytest.mark.parametrize("method", [name for name in OFFLINE if name != "pro-bid-replay"])  # its replay is on the CPU
def test_a_step_never_waits_for_the_device(method, market, tmp_path):
    """The meta device holds no numbers, so reading one back raises."""
    trainer = Trainer(tiny_task(method, market), str(tmp_path))
    batch, model = trainer.sampler.draw(6, seed=0, step=1, progress=0.9), trainer.model.to("meta")
    examples = {name: values.to("meta") for name, values in batch.examples.items()}
    with NoBlockingCopies():
        loss = model.losses(replace(batch, examples=examples, valid=batch.valid.to("meta")))["loss"]
        loss.backward()
        model.after_update(1)
    assert loss.is_meta


@pytest.mark.parametrize("method", ["pro-bid", "pro-bid-replay", "dt"])
def test_bf16_changes_the_loss_only_a_little(method, market, tmp_path):
    def losses(precision):
        trainer = Trainer(tiny_task(method, market, precision=precision), str(tmp_path))
        return [trainer.update(step)["loss"] for step in (1, 2, 3)]

    exact, halved = torch.stack(losses("float32")), torch.stack(losses("bf16"))
    assert halved.dtype == torch.float32
    assert not torch.equal(halved, exact)
    torch.testing.assert_close(halved, exact, rtol=0.05, atol=0.01)


def test_the_compiled_pass_is_one_graph_with_the_same_loss(market, tmp_path, monkeypatch):
    graphs, compile_module = [], torch.nn.Module.compile

    def backend(graph, inputs):
        graphs.append(graph)
        return graph

    monkeypatch.setattr(torch.nn.Module, "compile", lambda self: compile_module(self, backend=backend, fullgraph=True))
    plain, compiled = (Trainer(tiny_task("pro-bid", market, compile=on), str(tmp_path)) for on in (False, True))
    for step in (1, 2):
        torch.testing.assert_close(compiled.update(step)["loss"], plain.update(step)["loss"])
    assert graphs
    assert compiled.model.state_dict().keys() == plain.model.state_dict().keys()


def test_training_and_its_benchmark_import_no_ray():
    check = "import sys, benchmarks.gpu, probid_ray.training.loop; assert 'ray' not in sys.modules"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
