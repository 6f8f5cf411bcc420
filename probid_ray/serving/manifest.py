"""`export.json`: what an exported folder holds."""

from typing import Literal

from pydantic import BaseModel

from probid_ray.bidders.runs import RunManifest

MANIFEST, GRAPH, STRATEGY = "export.json", "bidder.onnx", "probid_strategy.py"
Format = Literal["onnx", "auctionnet"]


class Export(BaseModel):
    format: Literal[1] = 1
    kind: Format
    run: RunManifest
    memory: int | None = None  # M, the numbers that the ONNX graph remembers of each step
