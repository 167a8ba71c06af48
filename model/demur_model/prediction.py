"""The typed answer, shaped as the HTTP body."""

from typing import Any

from pydantic import BaseModel, ConfigDict, Field


class _Answer(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)


class SourceOpinion(_Answer):
    """One source's own opinion, before trust."""

    present: bool
    label: str | None
    vacuity: float
    trust: float


class Prediction(_Answer):
    id: Any = Field(default=None, alias="_id", exclude_if=lambda value: value is None)
    label: str | None = Field(description="The class of largest belief; null only with no belief at all.")
    abstain: bool
    reasons: list[str] = Field(description="Why the model abstains: `vacuity`, `risk`, or both.")
    belief: list[float]
    plausibility: list[float]
    interval: tuple[float, float] = Field(description="[Bel, Pl] of `label`.")
    vacuity: float = Field(description="The mass on “any class”, m(Θ).")
    conflict: float
    probability: list[float]
    prediction_set: list[str] | None = Field(description="Null unless the model has a coverage guarantee.")
    sources: dict[str, SourceOpinion]


class ModelIdentity(_Answer):
    name: str
    version: str


class Predictions(_Answer):
    model: ModelIdentity
    classes: list[str]
    predictions: list[Prediction]
