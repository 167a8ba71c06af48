"""A view that is a picture: colour, grey or depth."""

import base64
import binascii
import io
import re
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Literal

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from PIL import Image
from pydantic import Field

from demur_model.errors import InstanceError
from demur_model.views.base import BaseView
from demur_model.views.image_decoding import MAX_PIXELS, WHITE_16, open_array, open_encoded, to_pixels

LARGEST_INPUT_SIDE = 2048
_DATA_URL_START = re.compile(r"data:[\w/+.-]{0,40};base64,")
_EXAMPLE_SIDE = 16


class ImageView(BaseView):
    costly: ClassVar[bool] = True

    kind: Literal["image"] = "image"
    column: str
    height: int = Field(ge=1, le=LARGEST_INPUT_SIDE)
    width: int = Field(ge=1, le=LARGEST_INPUT_SIDE)
    channels: Literal[1, 3] = 3
    bits: Literal[8, 16] = 8
    centre: float | None = Field(None, gt=0, le=1)
    """If set, a picture is cut to the square at its centre that has this share of its shorter side."""
    resampling: Literal["bicubic", "bilinear"] = "bicubic"
    max_pixels: int = MAX_PIXELS
    encoder: str | None = None
    """What the network inside the graph was made from."""

    @property
    def row_shape(self) -> tuple[int, int, int]:
        return (self.height, self.width, self.channels)

    @property
    def row_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.uint8 if self.bits == 8 else np.float32)

    @property
    def column_names(self) -> tuple[str, ...]:
        return (self.column,)

    def from_columns(self, cells: Sequence[Any]) -> Any:
        return None if isinstance(cells[0], str) and not cells[0].strip() else cells[0]

    def to_row(self, value: object) -> NDArray[Any] | None:
        picture = open_picture(value, self.max_pixels)
        if picture is None:
            return None
        resampling = Image.Resampling[self.resampling.upper()]
        return to_pixels(picture, self.row_shape, self.bits, self.centre, resampling)

    def check_tensor(self, tensor: NDArray[Any]) -> NDArray[np.bool_]:
        if self.bits == 8:
            return super().check_tensor(tensor)
        if np.isinf(tensor).any():
            raise InstanceError("a pixel is infinite")
        return np.asarray(~np.isnan(tensor).all((1, 2, 3)))

    def with_noise(self, tensor: NDArray[Any], strength: float, random: Generator) -> NDArray[Any]:
        """Pixels move by their own image's deviation."""
        spread = tensor.std((1, 2, 3), np.float32, keepdims=True)
        noisy = tensor + strength * spread * random.standard_normal(tensor.shape, np.float32)
        return np.asarray(noisy.clip(0, 2**self.bits - 1).round(), tensor.dtype)

    def from_row(self, row: NDArray[Any]) -> dict[str, str]:
        levels = row if self.bits == 8 else np.nan_to_num(row).clip(0, WHITE_16).round().astype(np.uint16)
        return _as_png(open_array(levels))

    def example(self) -> dict[str, str]:
        return _as_png(Image.linear_gradient("L").resize((_EXAMPLE_SIDE, _EXAMPLE_SIDE)))

    def json_schema(self) -> dict[str, Any]:
        content = {"type": "string", "contentEncoding": "base64", "description": "A PNG, JPEG or WebP file."}
        return {
            "type": "object",
            "properties": {"b64": content},
            "required": ["b64"],
            "additionalProperties": False,
        }


def open_picture(value: object, max_pixels: int = MAX_PIXELS) -> Image.Image | None:
    """A picture that may not be decoded yet, or None for a missing one. A string is never a path or a URL."""
    if isinstance(value, Mapping) and value.keys() == {"b64"}:
        return open_encoded(_from_base64(value["b64"]), max_pixels)
    if isinstance(value, bytes):
        return open_encoded(value, max_pixels)
    if isinstance(value, Image.Image):
        # `to_pixels` would otherwise close the caller's own picture.
        return value.copy()
    if is_all_nan(value):
        return None
    if isinstance(value, np.ndarray):
        return open_array(value, max_pixels)
    raise InstanceError('must be {"b64": "<the file in base64>"} or null; paths and URLs are never opened')


def is_all_nan(value: object) -> bool:
    if isinstance(value, np.ndarray):
        return value.dtype.kind == "f" and bool(np.isnan(value).all())
    return isinstance(value, float) and value != value


def _as_png(picture: Image.Image) -> dict[str, str]:
    picture.save(content := io.BytesIO(), "PNG")
    return {"b64": base64.b64encode(content.getvalue()).decode()}


def _from_base64(text: object) -> bytes:
    if not isinstance(text, str):
        raise InstanceError("b64 must be a string")
    if start := _DATA_URL_START.match(text):
        text = text[start.end() :]
    try:
        # The base64 command wraps its lines. A text that is one line is read with no copy of it.
        return binascii.a2b_base64("".join(text.split()), strict_mode=True)
    except ValueError:
        raise InstanceError("b64 isn't valid base64") from None
