"""The settings of images, text, signals and fine-tuning, which every recipe has."""

from typing import Annotated

from pydantic import BaseModel, Field

from demur_model.views.image import LARGEST_INPUT_SIDE
from demur_model.views.text import LONGEST_INPUT

Prefix = Annotated[str, Field(max_length=1000)]


class EncoderSettings(BaseModel):
    image_size: Annotated[int, Field(ge=8, le=LARGEST_INPUT_SIDE)] | None = None
    camera_check: bool = True
    sensor_check: bool = True
    text_length: Annotated[int, Field(ge=8, le=LONGEST_INPUT)] | None = None
    """None fits it to the training texts."""
    text_prefix: Prefix | dict[str, Prefix] | None = None
    """For all text views, or by view. None takes the encoder's default prompt, if it has one."""
    fine_tune: bool = False
    fine_tune_epochs: int = Field(3, ge=1, le=10_000)
    fine_tune_batch_size: int = Field(32, ge=1, le=10_000)
    fine_tune_learning_rate: float = Field(2e-5, gt=0)
