"""`probid export`: a run as a folder that a bidding service can load."""

from probid_ray import outputs, storage
from probid_ray.bidders import runs
from probid_ray.bidders.runs import Run
from probid_ray.serving.manifest import GRAPH, MANIFEST, STRATEGY, Export, Format

_STRATEGY = '''"""A bidder from `probid export`, with AuctionNet's strategy interface. It needs probid-ray installed."""

from pathlib import Path

from probid_ray.serving.strategy import ExportedStrategy


class ProBidStrategy(ExportedStrategy):
    folder = Path(__file__).parent  # holds the weights and the scalers
'''


def export(run: Run, kind: Format, out: str) -> Export:
    out, method, memory = storage.absolute(out), run.model(), None
    with outputs.claim(out, {"command": "export", "format": kind, "run": run.fingerprint}):
        if kind == "onnx":
            from probid_ray.serving.graph import graph_of

            graph, memory = graph_of(method, run.manifest.chosen.setting)
            storage.write_bytes(storage.join(out, GRAPH), graph)
        else:
            storage.write_bytes(storage.join(out, STRATEGY), _STRATEGY.encode())
            for name in (runs.WEIGHTS, runs.TRAINED_ON, runs.MANIFEST):
                storage.write_bytes(storage.join(out, name), storage.read_bytes(storage.join(run.location, name)))
        exported = Export(kind=kind, run=run.manifest, memory=memory)
        storage.write_json(storage.join(out, MANIFEST), exported.model_dump())
    return exported
