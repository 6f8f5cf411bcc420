"""Ray Train on a cluster that lies on one machine, where nothing may listen beyond this machine."""

from dataclasses import dataclass
from typing import Any

import ray.train
from ray.train.backend import Backend, BackendConfig
from ray.train.v2._internal.callbacks.placement_group_callback import PlacementGroupCleanerCallback
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer


class PrivateTrainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """The cleaner waits 12 s where there is no API server, and Ray frees a job's CPUs when its driver ends."""
        callbacks = super()._create_default_callbacks()
        return [callback for callback in callbacks if not isinstance(callback, PlacementGroupCleanerCallback)]


@dataclass
class FileRendezvous(BackendConfig):
    """torch's own rendezvous listens on every interface. On one machine, a private file does its work."""

    file: str

    @property
    def backend_cls(self) -> type[Backend]:
        return _FileBackend


class _FileBackend(Backend):
    share_cuda_visible_devices = True

    def on_start(self, worker_group: Any, backend_config: FileRendezvous) -> None:
        if len(worker_group) > 1:
            worker_group.execute(_join_group, backend_config.file)


def _join_group(file: str) -> None:
    import torch.distributed  # only in the workers: the controller imports this module too

    context, backend = ray.train.get_context(), "nccl" if ray.get_gpu_ids() else "gloo"
    torch.distributed.init_process_group(
        backend, f"file://{file}", rank=context.get_world_rank(), world_size=context.get_world_size()
    )
