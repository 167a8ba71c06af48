"""What a store says of labels, shaped as the HTTP bodies."""

from datetime import datetime
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from demur_model.prediction import ModelIdentity


class Conflict(BaseModel):
    """A label that the sender hadn't seen, and that still stands."""

    position: int = Field(description="Which of the request's labels met it, counted from 0.")
    prediction_id: str
    label: str
    by: str | None
    time: datetime


class Accepted(BaseModel):
    accepted: int
    changed: int = Field(description="The predictions of which something new was said.")
    new_classes: list[str] = Field(description="The labels that the model has no class for.")
    conflicts: list[Conflict] = Field([], exclude_if=lambda conflicts: not conflicts)

    def __str__(self) -> str:
        return f"Labels accepted: {self.accepted:,}. Predictions changed by them: {self.changed:,}."


class GivenLabel(BaseModel):
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    prediction_id: str
    id: Any = Field(alias="_id")
    model: ModelIdentity
    kind: Literal["label", "cant_tell", "undo"]
    label: str | None
    by: str | None
    time: datetime


class GivenLabels(BaseModel):
    labels: list[GivenLabel]
    next: str = Field(description="Pass it as `after` to get only what comes later.")
