"""From an encoded file or an array to a picture, and from a picture to pixels of one size and depth."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from demur_model.errors import InstanceError

FORMATS = ("PNG", "JPEG", "WEBP")
MAX_PIXELS = 64_000_000
MAX_SIDE = 65_535
WHITE_16 = 65_535
_STEPS_PER_8_BIT_LEVEL = 257
# Shrinking by whole factors first is far quicker, and looks the same while this many times the size is left.
_REDUCING_GAP = 3


def open_encoded(content: bytes, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """Read the header alone, so that a picture that is too large is never decoded."""
    with _decoding(max_pixels):
        picture = Image.open(io.BytesIO(content), formats=FORMATS)
    _check_size(picture.size, max_pixels)
    return picture


def open_array(pixels: NDArray[Any], max_pixels: int = MAX_PIXELS) -> Image.Image:
    if pixels.ndim == 3 and pixels.shape[2] > 4 >= pixels.shape[0]:
        pixels = pixels.transpose(1, 2, 0)
    if pixels.ndim == 3 and pixels.shape[2] == 1:
        pixels = pixels[:, :, 0]
    if not pixels.size or pixels.ndim not in (2, 3) or pixels.shape[2:] > (4,):
        raise InstanceError("an image array must be height × width, or height × width × 1 to 4 channels")
    _check_size((pixels.shape[1], pixels.shape[0]), max_pixels)
    return Image.fromarray(_levels(pixels))


def is_16_bit(picture: Image.Image) -> bool:
    return picture.mode.startswith("I")


def is_grey(picture: Image.Image) -> bool:
    return Image.getmodebase(picture.mode) == "L"


def to_pixels(picture: Image.Image, shape: tuple[int, int, int], bits: int) -> NDArray[Any]:
    """Upright, laid on white, and stretched to [H, W, C]: uint8, or float32 levels for 16 bits."""
    height, width, channels = shape
    with _decoding(MAX_PIXELS):
        picture.draft(None, (_REDUCING_GAP * max(height, width),) * 2)
        picture.load()
        ImageOps.exif_transpose(picture, in_place=True)
        if is_16_bit(picture):
            levels = _resized(picture.convert("F"), height, width).clip(0, WHITE_16)
            pixels = levels if bits == 16 else np.rint(levels / _STEPS_PER_8_BIT_LEVEL).astype(np.uint8)
            return np.repeat(pixels[:, :, None], channels, 2)
        pixels = _resized(_opaque(picture, "RGB" if channels == 3 else "L"), height, width).reshape(shape)
    return pixels.astype(np.float32) * _STEPS_PER_8_BIT_LEVEL if bits == 16 else pixels


def _opaque(picture: Image.Image, mode: str) -> Image.Image:
    if picture.has_transparency_data:
        layer, picture = picture.convert("RGBA"), Image.new("RGB", picture.size, "white")
        picture.paste(layer, mask=layer)
    return picture if picture.mode == mode else picture.convert(mode)


def _resized(picture: Image.Image, height: int, width: int) -> NDArray[Any]:
    return np.asarray(picture.resize((width, height), Image.Resampling.BICUBIC, reducing_gap=_REDUCING_GAP))


def _levels(pixels: NDArray[Any]) -> NDArray[Any]:
    kind = pixels.dtype.kind
    if pixels.dtype == np.uint8:
        return pixels
    if kind == "u" and pixels.itemsize == 2:
        # Like a 16-bit colour PNG, a 16-bit colour array keeps its upper 8 bits.
        return pixels.astype(np.uint16) if pixels.ndim == 2 else (pixels >> 8).astype(np.uint8)
    if kind in "iu" and pixels.min() >= 0 and pixels.max() <= 255:
        return pixels.astype(np.uint8)
    if kind in "fb" and pixels.min() >= 0 and pixels.max() <= 1:
        return np.asarray(np.rint(pixels * 255.0), np.uint8)
    raise InstanceError(
        f"the scale of this {pixels.dtype.name} image is unknown; "
        "convert it to uint8, to uint16 (such as depth in millimetres), or to floats from 0 to 1"
    )


def _check_size(size: tuple[int, int], max_pixels: int) -> None:
    if size[0] * size[1] > max_pixels or max(size) > MAX_SIDE:
        raise _too_large(max_pixels)


def _too_large(max_pixels: int) -> InstanceError:
    return InstanceError(
        f"the image has too many pixels: the limit is {max_pixels:,}, and {MAX_SIDE:,} a side"
    )


@contextmanager
def _decoding(max_pixels: int) -> Iterator[None]:
    try:
        yield
    except (Image.DecompressionBombError, Image.DecompressionBombWarning):
        raise _too_large(max_pixels) from None
    except UnidentifiedImageError:
        raise InstanceError("isn't a PNG, JPEG or WebP image, or its header is corrupt") from None
    except Exception as error:  # the decoders' errors share no base class
        raise InstanceError("the image is corrupt or cut short") from error
