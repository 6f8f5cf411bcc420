"""Flags that several commands share, and their checks."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal, TypeVar

from tyro.conf import UseAppendAction, arg

from probid_ray.errors import InputError

if TYPE_CHECKING:
    from pydantic import BaseModel

Model = TypeVar("Model", bound="BaseModel")

Out = Annotated[str, arg(metavar="DIR", help="A new folder or URI. Repeat the command to resume it.")]
Data = Annotated[str, arg(metavar="DIR", help="A data set from `probid simulate` or `probid ingest`.")]
EvalData = Annotated[str | None, arg(metavar="DIR", help="Validate by the Score on this data set instead.")]
Market = Annotated[
    Literal["sparse", "dense"], arg(help="Mean p is 0.0005 in the sparse market, and 0.005 in the dense.")
]
Periods = Annotated[int, arg(metavar="N", help="Days to simulate.")]
Impressions = Annotated[int, arg(metavar="N", help="In each simulated period. Budgets scale with it.")]
Seed = Annotated[int, arg(metavar="S", help="The same seed gives the same result.")]
Steps = Annotated[int | None, arg(metavar="N", help="Training steps, in place of the preset's.")]
Preset = Annotated[
    Literal["quick", "default", "paper"], arg(help="`quick` is a shorter `default`. `paper` needs a GPU.")
]
TestPeriods = Annotated[tuple[str, ...], arg(metavar="P [P ...]", help="By default, the latest eighth of the periods.")]
Columns = Annotated[
    UseAppendAction[tuple[tuple[str, ...], ...]],
    arg(metavar="OURS=THEIRS [...]", help="Your name for a column of ours."),
]
DecimalComma = Annotated[bool, arg(help="Numbers in the CSV files are written as 0,5.")]
Constraint = Annotated[
    Literal["cpa", "cpc", "roas", "budget"] | None,
    arg(
        metavar="{cpa,cpc,roas,budget}",
        help="By default, the one that has a column: cpa_target, cpc_target or roas_target.",
    ),
]


def flattened(repeated: Sequence[Sequence[str]]) -> list[str]:
    return [value for values in repeated for value in values]


def at_least(least: int, **flags: int | None) -> None:
    for name, value in flags.items():
        if value is not None and value < least:
            raise InputError(f"--{name} must be at least {least}, not {value}.")


def checked(model: type[Model], **flags: Any) -> Model:
    from pydantic import ValidationError

    try:
        return model(**flags)
    except ValidationError as error:
        first = error.errors()[0]
        raise InputError(f"--{str(first['loc'][0]).replace('_', '-')} {first['input']}: {first['msg']}.") from None
