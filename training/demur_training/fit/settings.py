"""Training settings: what every recipe has, and reading a user's own."""

import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import ConfigDict, Field, ValidationError, field_validator

from demur_model.errors import SettingsError
from demur_model.nn.fusion import RULES
from demur_training.fit.encoders.settings import EncoderSettings

Count = Annotated[int, Field(ge=1, le=1_000_000)]
Width = Annotated[int, Field(ge=0, le=16_384)]
Positive = Annotated[float, Field(gt=0)]
Weight = Annotated[float, Field(ge=0)]
Chance = Annotated[float, Field(ge=0, lt=1)]
Share = Annotated[float, Field(gt=0, lt=1)]


class RecipeSettings(EncoderSettings):
    """Each recipe subclasses this with its own defaults and additions."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    seed: int = Field(0, ge=0, lt=2**32)
    fusion: str = "dempster"
    epochs: Count
    batch_size: Count
    learning_rate: Positive
    weight_decay: Weight
    hidden: Width
    dropout: Chance
    calibration_share: Share | None = None

    @field_validator("fusion")
    @classmethod
    def _known_rule(cls, name: str) -> str:
        if name not in RULES:
            raise ValueError(f"the rules are {', '.join(RULES)}")
        return name


Chosen = TypeVar("Chosen", bound=RecipeSettings)


def read_config(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"{path} can't be read: {error.strerror}.") from error
    except ValueError as error:
        raise SettingsError(f"{path} isn't TOML in UTF-8: {error}.") from error


def parse_settings(kind: type[Chosen], values: Mapping[str, Any], recipe: str) -> Chosen:
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        fault = error.errors()[0]
        name, cause = ".".join(map(str, fault["loc"])), fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            known = ", ".join(sorted(kind.model_fields))
            raise SettingsError(f"The recipe {recipe} has no setting {name!r}; it has {known}.") from None
        subject = f"The setting {name!r} is" if name else "The settings are"
        raise SettingsError(f"{subject} invalid: {cause}.") from None
