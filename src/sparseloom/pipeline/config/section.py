"""What every section of the settings is made of."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, model_validator


def _not_a_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("must be a number")
    return float(value) if isinstance(value, str) and "e" in value.lower() and value[:1].isdigit() else value


def as_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def as_range(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value, value]


Number = Annotated[float, BeforeValidator(_not_a_flag)]
Whole = Annotated[int, BeforeValidator(_not_a_flag), Field(ge=0, le=10**10)]
Count = Annotated[Whole, Field(ge=1)]
Sigma = Annotated[Number, Field(gt=0, le=255)]
Share = Annotated[Number, Field(gt=0, lt=1)]
Text = Annotated[str, Field(min_length=1)]
Names = Annotated[list[Text], BeforeValidator(as_list)]


def setting(default: Any, description: str, **limits: Any) -> Any:
    return Field(default, description=description, **limits)


class Section(BaseModel):
    model_config = ConfigDict(
        extra="forbid", frozen=True, allow_inf_nan=False, coerce_numbers_to_str=True, validate_default=True
    )

    @model_validator(mode="before")
    @classmethod
    def _spelled_null(cls, values: Any) -> Any:
        """Snakemake hands over nested `--config` values as text."""
        return {k: None if v == "null" else v for k, v in values.items()} if isinstance(values, dict) else values
