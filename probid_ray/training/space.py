"""A search space, as its YAML file gives it."""

from typing import Any, ClassVar, Literal, Self

from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from probid_ray import storage
from probid_ray.errors import InputError
from probid_ray.training.task import configure, read_yaml

Value = bool | int | float | str


class Range(BaseModel):
    """Either `low` and `high`, or `choices`."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    low: float = 0.0
    high: float = 0.0
    log: bool = False
    choices: list[Value] = []

    @model_validator(mode="after")
    def _is_one_or_the_other(self) -> Self:
        if bool(self.choices) == (self.low < self.high):
            raise ValueError("give either choices, or a low that is below high")
        if self.log and self.low <= 0:
            raise ValueError("a log range needs a low above 0")
        return self

    def holds(self, value: Any) -> bool:
        return value in self.choices if self.choices else self.low <= value <= self.high


class Space(BaseModel):
    model_config = ConfigDict(extra="forbid")

    SHARED: ClassVar = {"validations", "validation_episodes"}  # trials that differ in these cannot be compared

    method: str
    preset: Literal["quick", "default", "paper"] = "quick"
    fixed: dict[str, Any] = {}  # changes to the preset that every trial shares
    grace: int = Field(2, ge=1)  # validations before which no trial is stopped
    parameters: dict[str, Range] = Field(min_length=1)

    @classmethod
    def read(cls, location: str) -> Self:
        """Every name, bound and choice is tried on the method's config."""
        content = read_yaml(location)
        try:
            space = cls.model_validate(content)
            if clash := space.parameters.keys() & {*space.fixed, *cls.SHARED}:
                raise InputError(f"{', '.join(sorted(clash))} must be the same in every trial, and cannot be searched.")
            for name, span in space.parameters.items():
                for value in span.choices or (span.low, span.high):
                    space.config({name: value})
        except (ValidationError, InputError) as error:
            cause = storage.describe(error) if isinstance(error, ValidationError) else error
            raise InputError(f"{location}: {cause}") from None
        return space

    def config(self, parameters: dict[str, Any]) -> Any:
        """A pydantic config that has `validations`. The space of anything but a bidder overrides this."""
        return configure(self.method, self.preset, self.fixed | parameters)

    def starting_point(self) -> dict[str, Value] | None:
        """The preset's own values, if the space holds them. They are tried first."""
        point = self.config({}).model_dump(include=set(self.parameters))
        return point if all(span.holds(point[name]) for name, span in self.parameters.items()) else None

    def distributions(self) -> dict[str, BaseDistribution]:
        fields = type(self.config({})).model_fields

        def distribution(name: str, span: Range) -> BaseDistribution:
            if span.choices:
                return CategoricalDistribution(span.choices)
            if fields[name].annotation is int:
                return IntDistribution(int(span.low), int(span.high), log=span.log)
            return FloatDistribution(span.low, span.high, log=span.log)

        return {name: distribution(name, span) for name, span in self.parameters.items()}
