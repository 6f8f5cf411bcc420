"""PRO-Bid's settings, with the paper's symbols."""

from typing import Any, Literal

from pydantic import Field, PositiveFloat, model_validator

from probid_ray.bidders.nn.sequence import SequenceConfig


class ProBidConfig(SequenceConfig):
    """The eight symbols' defaults are the winner of `probid tune tune_spaces/pro-bid.yaml`, rounded."""

    steps: int = Field(1500, ge=1)
    batch_size: int = Field(16, ge=1)
    target_scales: tuple[PositiveFloat, ...] = Field((1.0,), min_length=1)

    # Constraint-decoupled Pareto representation (Sec. 3.1)
    cdpr: bool = True  # false is Table 3's "w/o CDPR": no cost stream, and uniform sampling
    value: Literal["expected", "realised"] = "expected"  # what R_t counts
    frontier: Literal["relative", "absolute"] = "relative"  # outcomes over budget and cap, or as printed
    efficiency_decay: float = Field(0.8, ge=0)  # κ, Eq. 9
    compliance_exponent: float = Field(3.2, ge=1)  # ω, Eq. 10

    # Counterfactual regret optimisation (Sec. 3.2)
    cro: bool = True  # false is Table 3's "w/o CRO": no predictor and no regret
    predictor: Literal["held", "blind", "printed"] = "held"  # see predictors.py
    budget_range: float = Field(2.0, ge=1)  # `held` judges actions at budgets up to this factor off the logged
    penalty_exponent: float = Field(1.9, ge=1)  # γ, Eq. 18
    counterfactuals: int = Field(8, ge=1)  # K, Eq. 20
    temperature: float = Field(0.0125, gt=0)  # τ, Eq. 21, in units of budget / cap
    regret_weight: float = Field(240.0, ge=0)  # α, Eq. 23
    predictor_weight: float = Field(3.0, ge=0)  # β, Eq. 23
    entropy_weight: float = Field(0.3, ge=0, lt=1)  # η, Eq. 23; from 1 up, σ would grow without end
    widest_sample: float = Field(0.3, gt=0)  # the largest σ of the counterfactuals, in log(λ / cap)
    regret_after: int = Field(150, ge=0)  # steps that only warm the predictor up; a raw one leads the policy astray
    regret_steps: float = Field(0.25, gt=0, le=1)  # the share of a day's steps that each batch examines

    @model_validator(mode="before")
    @classmethod
    def _trust_the_other_predictors_less(cls, given: dict[str, Any]) -> dict[str, Any]:
        """At the α that suits `held`, the policy would follow their errors to a Score near 0."""
        careful = {} if given.get("predictor", "held") == "held" else {"regret_weight": 3.0, "widest_sample": 0.15}
        return careful | given


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"steps": 1000, "validations": 4},
    "paper": {"layers": 8, "heads": 16, "width": 512, "feed_forward": 1024, "fused": False}
    | {"steps": 200_000, "batch_size": 128, "learning_rate": 1e-5, "warmup": 0.0, "final_rate": 1.0}
    | {"predictor": "printed", "value": "realised", "frontier": "absolute", "regret_steps": 1.0}
    | {"regret_after": 20_000, "validations": 40},
}
