"""BERT-BidRL's settings, with the paper's symbols."""

from typing import Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from probid_ray.bidders.nn.method import OnlineConfig, PracticeConfig


class AgentConfig(OnlineConfig, PracticeConfig):
    """For a policy that first imitates the logs, and then learns from its own play.

    A step of the first phase is one update on `batch_size` logged episodes. A step of the second plays
    `rollouts` days, and learns from them.
    """

    steps: int = Field(320, ge=1)
    batch_size: int = Field(16, ge=1)
    supervised_share: float = Field(0.5, ge=0, le=1)  # of the steps
    rl: bool = True  # false is the paper's "w/o RL": every step is supervised
    auction: Literal["replay", "live"] = "replay"

    reward: Literal["score", "penalised"] = "score"  # the step's change in the Score, or Eq. 4
    expected_reward: bool = True  # count a step's conversions at their expectation
    conversion_weight: float = Field(1.0, gt=0)  # α, Eq. 4
    overshoot_weight: float = Field(1.0, ge=0)  # β, Eq. 4

    rollouts: int = Field(256, ge=1)
    copies: int = Field(4, ge=1)  # rollouts that play the same day, and so can tell the bids' effect from the day's
    epochs: int = Field(2, ge=1)
    minibatches: int = Field(16, ge=1)  # updates in each epoch
    clip: float = Field(0.2, gt=0)  # ε, Eq. 5
    gae_lambda: float = Field(0.95, ge=0, le=1)
    luck_baseline: bool = True  # take what the critic ascribes to lucky conversions out of the advantage
    exploration: float = Field(0.25, gt=0)  # the policy's σ in log(λ / cap), at first
    final_exploration: float = Field(0.1, gt=0)  # and at the end
    policy_rate: float = Field(3e-4, gt=0)  # the learning rates of the second phase
    critic_rate: float = Field(3e-3, gt=0)
    critic_width: int = Field(96, ge=1)

    @model_validator(mode="after")
    def _rollouts_divide(self) -> Self:
        if self.rollouts % self.copies or self.rollouts % self.minibatches:
            raise ValueError(
                f"rollouts ({self.rollouts}) must be a multiple of copies ({self.copies}) "
                f"and of minibatches ({self.minibatches})"
            )
        return self

    @property
    def supervised_steps(self) -> int:
        return round(self.supervised_share * self.steps) if self.rl else self.steps

    @property
    def logged_episodes(self) -> int:
        """In each minibatch of the second phase."""
        return 0


class Shape(BaseModel):
    """A language model's architecture. A run keeps it, and so opens without the model."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    family: Literal["bert", "gpt"]  # BERT normalises after each residual sum, and GPT before
    width: int = Field(ge=1)
    heads: int = Field(ge=1)
    feed_forward: int = Field(ge=1)
    layers: int = Field(ge=1)
    activation: Literal["gelu", "gelu_new", "relu"] = "gelu"
    epsilon: float = Field(1e-12, gt=0)

    @model_validator(mode="after")
    def _heads_divide_width(self) -> Self:
        if self.width % self.heads:
            raise ValueError(f"width ({self.width}) must be a multiple of heads ({self.heads})")
        return self


class BertBidRlConfig(AgentConfig):
    learning_rate: float = Field(1e-3, gt=0)  # of the supervised phase

    # Dynamic state encoder (Sec. 3.2)
    encoder: str = Field("google/bert_uncased_L-2_H-128_A-2", min_length=1)  # a Hugging Face name, or a folder
    layers: int = Field(1, ge=1)  # at most so many of its first layers are kept
    pretrained: bool = True  # false is the paper's "w/o PT": the same network from random weights
    shape: Shape | None = None  # read from `encoder` if it is not given

    # Losses (Sec. 5)
    constraint: bool = True  # false is the paper's "w/o CM": no constraint loss
    constraint_weight: float = Field(0.02, ge=0)  # γ, Eq. 19
    sparsity_weight: float = Field(0.005, ge=0)  # η, Eq. 20
    supervised_weight: float = Field(0.005, ge=0)  # of Eq. 16 during PPO
    logged_share: float = Field(0.06, gt=0, le=1)  # logged episodes for each rollout, for that term

    @property
    def logged_episodes(self) -> int:
        return max(round(self.logged_share * self.rollouts / self.minibatches), 1) if self.supervised_weight else 0


PRESETS: dict[str, dict[str, Any]] = {
    "quick": {"steps": 192, "supervised_share": 0.667, "validations": 6, "rollouts": 128, "minibatches": 8},
    # The paper gives no sizes or rates. This is its reward and its unweighted sum of losses, on BERT-base.
    "paper": {"encoder": "google-bert/bert-base-uncased", "layers": 12, "steps": 20_000, "validations": 40}
    | {"learning_rate": 1e-4, "policy_rate": 3e-5, "rollouts": 1024, "supervised_share": 0.25}
    | {"reward": "penalised", "expected_reward": False, "copies": 1, "luck_baseline": False}
    | {"constraint_weight": 1.0, "sparsity_weight": 1.0, "supervised_weight": 1.0},
}
