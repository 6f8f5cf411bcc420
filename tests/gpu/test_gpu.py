"""Training on CUDA. These tests need no Ray."""

import pytest
import torch
import torch.distributed as dist

from probid_ray.evaluation.validation import Validation
from probid_ray.training.batches import Shard
from probid_ray.training.loop import Trainer, train
from tests.helpers import OFFLINE, tiny_task

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")


@pytest.mark.parametrize("method", OFFLINE)
def test_a_run_from_a_gpu_bids_the_same_on_a_cpu(method, market, tmp_path):
    run = train(tiny_task(method, market), str(tmp_path), device="cuda")
    assert Validation(market, 16).score(run.bidder()) == pytest.approx(run.manifest.chosen.merit, rel=0.02)


def test_a_checkpoint_from_a_gpu_resumes_on_a_cpu(market, tmp_path):
    task = tiny_task("pro-bid", market)
    next(Trainer(task, str(tmp_path), device="cuda").train())
    assert [validated.step for validated in Trainer(task, str(tmp_path)).train()] == [6]


@pytest.mark.parametrize("method", [name for name in OFFLINE if name != "pro-bid-replay"])
def test_a_step_does_not_synchronise(method, market, tmp_path):
    trainer = Trainer(tiny_task(method, market), str(tmp_path), device="cuda")
    trainer.update(5)
    torch.cuda.set_sync_debug_mode("error")
    try:
        loss = trainer.update(6)["loss"]
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert loss.isfinite()


@pytest.mark.parametrize("changes", [{"precision": "bf16"}, {"compile": True}], ids=str)
def test_the_fast_forms_give_the_cpus_loss(changes, market, tmp_path):
    plain = Trainer(tiny_task("pro-bid", market), str(tmp_path))
    fast = Trainer(tiny_task("pro-bid", market, **changes), str(tmp_path), device="cuda")
    for step in (1, 2, 3):
        assert fast.update(step)["loss"].item() == pytest.approx(plain.update(step)["loss"].item(), rel=0.05)


def _work(rank, task, folder):
    torch.cuda.set_device(rank)
    dist.init_process_group("nccl", f"file://{folder}/rendezvous", rank=rank, world_size=2)
    shard = Shard.read(task.data, task.data.select("train")[rank::2])
    list(Trainer(task, f"{folder}/two", shard, torch.device("cuda", rank)).train())
    dist.destroy_process_group()


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="there are not two GPUs")
def test_two_gpus_over_nccl_match_one(market, tmp_path):
    task = tiny_task("dt", market, precision="float32")
    torch.multiprocessing.start_processes(_work, (task, tmp_path), nprocs=2)
    one, two = (train(task, str(tmp_path / name), device="cuda").model().state_dict() for name in ("one", "two"))
    torch.testing.assert_close(two, one, rtol=1e-2, atol=1e-3)
