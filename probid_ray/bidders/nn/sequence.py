"""What return-conditioned sequence bidders share: a target that is chosen on validation."""

from pydantic import Field, PositiveFloat

from probid_ray.bidders.nn.method import Method, Setting
from probid_ray.bidders.nn.transformer import TransformerConfig


class SequenceConfig(TransformerConfig):
    # Bidding asks for k · budget / cap conversions. Validation picks k; without a replay the first is used.
    target_scales: tuple[PositiveFloat, ...] = Field((1.0, 1.25, 1.5, 2.0), min_length=1)


class SequenceMethod(Method):
    def settings(self) -> list[Setting]:
        return [{"target_scale": k} for k in self.config.target_scales]
