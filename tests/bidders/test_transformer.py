import pytest
import torch

from probid_ray.bidders.nn.cache import Cache
from probid_ray.bidders.nn.transformer import StepTransformer, TransformerConfig
from tests import reference

SIZES, STEPS = {"goal": 2, "state": 3, "action": 1}, 5


@pytest.fixture(params=[True, False], ids=["fused", "apart"])
def backbone(request):
    torch.manual_seed(0)
    return StepTransformer(TransformerConfig(layers=3, heads=2, width=8, fused=request.param), SIZES, STEPS).double()


@pytest.fixture
def inputs():
    return {name: torch.randn(4, STEPS, size, dtype=torch.float64) for name, size in SIZES.items()}


def test_a_step_cannot_see_later_ones(backbone, inputs):
    changed = {name: torch.cat([x[:, :3], x[:, 3:] + 1], dim=1) for name, x in inputs.items()}
    torch.testing.assert_close(backbone(changed)[:, :3], backbone(inputs)[:, :3])
    assert not torch.allclose(backbone(changed)[:, 3], backbone(inputs)[:, 3])


@torch.no_grad()
def test_cached_steps_equal_the_whole_pass(backbone, inputs):
    cache = Cache(STEPS)
    stepped = [backbone.step({name: x[:, t] for name, x in inputs.items()}, t, cache) for t in torch.arange(STEPS)]
    torch.testing.assert_close(torch.stack(stepped, dim=1), backbone(inputs))


def test_counterfactuals_on_shared_keys_equal_a_pass_for_each(backbone, inputs):
    cache, steps, others = {}, torch.tensor([4, 0, 2]), torch.randn(4, 3, 6, 1, dtype=torch.float64)
    backbone(inputs, cache)
    shared = backbone.alternatives({name: x[:, steps] for name, x in inputs.items()} | {"action": others}, steps, cache)
    torch.testing.assert_close(shared, reference.alternatives(backbone, inputs, steps, others))
