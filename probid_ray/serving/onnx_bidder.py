"""An exported graph as a `Bidder`, on ONNX Runtime."""

import numpy as np
import onnxruntime

from probid_ray import storage
from probid_ray.errors import InputError
from probid_ray.market.campaigns import Campaigns, Observation


def session_of(location: str) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a step is too small to share out
    try:
        return onnxruntime.InferenceSession(storage.read_bytes(location), options, ["CPUExecutionProvider"])
    except Exception as error:  # ONNX Runtime's errors share no other base
        raise InputError(f"{location} cannot be loaded: {error}") from None


class OnnxBidder:
    def __init__(self, session: onnxruntime.InferenceSession, memory: int) -> None:
        self._session, self._width = session, memory

    def start(self, campaigns: Campaigns) -> None:
        self._fixed = {"budget": campaigns.budget, "cap": campaigns.cap}
        self._memory = np.zeros((len(campaigns), 0, self._width), np.float32)

    def bid(self, seen: Observation) -> np.ndarray:
        inputs = {name: np.asarray(values, np.float32) for name, values in (vars(seen) | self._fixed).items()}
        inputs |= {"step": np.array(seen.step[0], np.int64), "memory": self._memory}
        multiplier, self._memory = self._session.run(None, inputs)
        return multiplier.astype(float)
