"""A trained bidder in production. It needs no Ray, and an ONNX export needs no torch either."""

from probid_ray.serving.campaign import Campaign
from probid_ray.serving.model import Model

__all__ = ["Campaign", "Model"]
