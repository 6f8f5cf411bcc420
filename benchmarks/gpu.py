"""The training step of a `paper` preset on one device, in each precision. It needs no Ray."""

import argparse
import tempfile
import time

import torch

from probid_ray.data.manifest import SimulatedMarket
from probid_ray.simulation.simulate import simulate
from probid_ray.training.loop import Trainer
from probid_ray.training.task import Task, configure

FORMS = {
    "float32": {"precision": "float32"},
    "bf16": {"precision": "bf16"},
    "bf16, compiled": {"precision": "bf16", "compile": True},
}


def seconds_a_step(trainer: Trainer, steps: int) -> float:
    def run(count: int) -> float:
        start = time.perf_counter()
        for step in range(trainer.task.config.steps - count, trainer.task.config.steps):  # every term is on by then
            loss = trainer.update(step)["loss"]
        loss.item()  # waits for the device
        return (time.perf_counter() - start) / count

    run(max(steps // 10, 1))
    return run(steps)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--method", default="pro-bid")
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--steps", type=int, default=50)
    parser.add_argument("--batch-size", type=int, default=128)
    parser.add_argument("--forms", nargs="+", choices=FORMS, default=FORMS)
    flags = parser.parse_args()
    if (on_gpu := flags.device != "cpu") and not torch.cuda.is_available():
        print("Skipped: there is no GPU.")
        return
    print(f"{torch.cuda.get_device_name() if on_gpu else 'CPU'}, torch {torch.__version__}\n")
    print("| Form | A step | Campaign steps a second | The whole schedule | Peak GPU memory |\n|" + " --- |" * 5)
    with tempfile.TemporaryDirectory() as folder:
        data = simulate(SimulatedMarket(periods=8, impressions=20_000), folder)
        for name in flags.forms:
            config = configure(flags.method, "paper", FORMS[name] | {"batch_size": flags.batch_size})
            if on_gpu:
                torch.cuda.reset_peak_memory_stats()
            trainer = Trainer(Task(flags.method, config, 0, data), f"{folder}/unwritten", device=flags.device)
            seconds = seconds_a_step(trainer, flags.steps)
            rate, hours = config.batch_size * data.manifest.steps / seconds, config.steps * seconds / 3600
            memory = f"{torch.cuda.max_memory_allocated() / 2**30:.1f} GiB" if on_gpu else "n/a"
            print(f"| {name} | {1000 * seconds:.1f} ms | {rate:,.0f} | {hours:.1f} h | {memory} |", flush=True)


if __name__ == "__main__":
    main()
