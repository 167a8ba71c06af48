"""From an encoded file or an array to a picture, and from a picture to pixels of one size and depth."""

import io
import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import numpy as np
import webp
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageFile, UnidentifiedImageError

from demur_model.errors import InstanceError

FORMATS = ("PNG", "JPEG", "WEBP")
MAX_PIXELS = 64_000_000
MAX_ANIMATED_PIXELS = 25_000_000
MAX_SIDE = 65_535
WHITE_16 = 65_535
_STEPS_PER_8_BIT_LEVEL = 257
# Shrinking by whole factors first is far quicker, and looks the same while this many times the size is left.
_REDUCING_GAP = 3
_STRIP_PIXELS = 2**19

_Crop = Callable[[tuple[int, int, int, int]], Image.Image]
_Turn = Image.Transpose
_TURNS = {
    2: _Turn.FLIP_LEFT_RIGHT,
    3: _Turn.ROTATE_180,
    4: _Turn.FLIP_TOP_BOTTOM,
    5: _Turn.TRANSPOSE,
    6: _Turn.ROTATE_270,
    7: _Turn.TRANSVERSE,
    8: _Turn.ROTATE_90,
}
"""What makes a picture upright, by its EXIF orientation."""
_SIDEWAYS = (_Turn.TRANSPOSE, _Turn.ROTATE_270, _Turn.TRANSVERSE, _Turn.ROTATE_90)
_FROM_THE_FAR_END = (_Turn.ROTATE_180, _Turn.FLIP_TOP_BOTTOM, _Turn.TRANSVERSE, _Turn.ROTATE_90)

# What one process may spend on decoding. A megabyte of PNG can be 256 of pixels.
BUDGET_BYTES = 320 * 2**20
_UNCOUNTED_BYTES = 8 * 2**20
_PIXEL_BYTES = 4
# A lossless WebP file is decoded into a canvas of libwebp's own first, and an animation needs three more.
_WEBP_PIXEL_BYTES, _ANIMATION_PIXEL_BYTES = 8, 20
_COEFFICIENT_BYTES = 2

# glibc keeps freed blocks of up to 32 MiB for their thread, so each would hold on to its largest picture.
Image.core.set_block_size(max(Image.core.get_block_size(), 64 * 2**20))  # type: ignore[attr-defined]


class Budget:
    """Pictures are let in by turn while they fit. One that could never fit is decoded alone."""

    def __init__(self, size: int) -> None:
        self._size, self._spent = size, 0
        self._turn, self._freed = threading.Lock(), threading.Condition()

    @contextmanager
    def spending(self, size: int) -> Iterator[None]:
        if size <= _UNCOUNTED_BYTES:
            yield
            return
        with self._turn, self._freed:
            self._freed.wait_for(lambda: not self._spent or self._spent + size <= self._size)
            self._spent += size
        try:
            yield
        finally:
            with self._freed:
                self._spent -= size
                self._freed.notify()


BUDGET = Budget(BUDGET_BYTES)


def decoding_bytes(picture: Image.Image, full_pixels: int) -> int:
    """About the most that loading takes. `full_pixels` is from before `draft` made the picture smaller."""
    webp_bytes = _ANIMATION_PIXEL_BYTES if _is_animated_webp(picture) else _WEBP_PIXEL_BYTES
    size = picture.width * picture.height * (webp_bytes if picture.format == "WEBP" else _PIXEL_BYTES)
    if picture.info.get("progressive"):  # such a JPEG is held whole until its last scan
        size += full_pixels * len(picture.getbands()) * _COEFFICIENT_BYTES
    return size


def open_encoded(content: bytes, max_pixels: int = MAX_PIXELS) -> Image.Image:
    """Read the header alone, so that a picture that is too large is never decoded."""
    with _decoding(max_pixels):
        picture = Image.open(io.BytesIO(content), formats=FORMATS)
    _check_size(picture.size, max_pixels)
    if _is_animated_webp(picture) and picture.width * picture.height > MAX_ANIMATED_PIXELS:
        raise InstanceError(
            f"the animation has too many pixels: the limit is {MAX_ANIMATED_PIXELS:,} a frame"
        )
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


def to_pixels(
    picture: Image.Image,
    shape: tuple[int, int, int],
    bits: int,
    centre: float | None,
    resampling: Image.Resampling,
) -> NDArray[Any]:
    """Upright, laid on white, and stretched to [H, W, C]: uint8, or float32 levels for 16 bits.

    It closes the picture, whose memory is another's to use from then on.
    """
    height, width, channels = shape
    mode = "F" if is_16_bit(picture) else "RGB" if channels == 3 else "L"
    with _decoding(MAX_PIXELS):
        full_pixels = picture.width * picture.height
        picture.draft(None, (_REDUCING_GAP * max(height, width),) * 2)
        with BUDGET.spending(decoding_bytes(picture, full_pixels)), closing(picture):
            pixels = np.asarray(_resized(picture, mode, width, height, centre, resampling))
    if mode == "F":
        levels = pixels.clip(0, WHITE_16)
        pixels = levels if bits == 16 else np.rint(levels / _STEPS_PER_8_BIT_LEVEL).astype(np.uint8)
        return np.repeat(pixels[:, :, None], channels, 2)
    pixels = pixels.reshape(shape)
    return pixels.astype(np.float32) * _STEPS_PER_8_BIT_LEVEL if bits == 16 else pixels


def _resized(
    picture: Image.Image,
    mode: str,
    width: int,
    height: int,
    centre: float | None,
    resampling: Image.Resampling,
) -> Image.Image:
    """What `resize` with a reducing gap gives. Each step makes a copy, so they go by strips."""
    crop = _loaded(picture)
    turn = _TURNS.get(picture.getexif().get(ExifTags.Base.Orientation, 1))
    across, down = picture.size[::-1] if turn in _SIDEWAYS else picture.size
    factors = max(1, int(across / width / _REDUCING_GAP)), max(1, int(down / height / _REDUCING_GAP))
    factors = (min(factors), min(factors)) if centre else factors
    reduced = Image.new(mode, (-(-across // factors[0]), -(-down // factors[1])))
    rows = factors[1] * max(1, _STRIP_PIXELS // (across * factors[1]))
    for top in range(0, down, rows):
        strip = _upright_rows(crop, picture.size, turn, top, min(top + rows, down))
        reduced.paste(_opaque(strip, mode).reduce(factors), (0, top // factors[1]))
    del crop
    picture.close()
    (left, right), (upper, lower) = (
        _span(side, min(across, down), pixels, centre) / factor
        for side, pixels, factor in zip((across, down), (width, height), factors, strict=True)
    )
    return reduced.resize((width, height), resampling, (left, upper, right, lower))


def _span(side: int, shorter: int, pixels: int, centre: float | None) -> NDArray[np.float64]:
    """What is kept of a side. It is rounded as if the picture were first resized, and then cut."""
    resized = int(pixels / centre + 1e-6) * side // shorter if centre else pixels
    start = (resized - pixels) // 2
    return np.array([start * side / resized, (start + pixels) * side / resized])


def _loaded(picture: Image.Image) -> _Crop:
    if picture.format != "WEBP" or _is_animated_webp(picture):
        picture.load()
        return picture.crop
    # Pillow decodes every WebP file as an animation, in over twice the memory.
    mode = webp.WebPColorMode.RGBA if picture.has_transparency_data else webp.WebPColorMode.RGB
    pixels = webp.WebPData.from_buffer(_content(picture)).decode(mode)
    return lambda box: Image.fromarray(pixels[box[1] : box[3], box[0] : box[2]])


def _is_animated_webp(picture: Image.Image) -> bool:
    """By the header's flag, since an animation may have one frame."""
    if picture.format != "WEBP":
        return False
    content = _content(picture)
    return content[12:16] == b"VP8X" and bool(content[20] & 2)


def _content(picture: Image.Image) -> bytes:
    assert isinstance(picture, ImageFile.ImageFile) and isinstance(picture.fp, io.BytesIO)
    return picture.fp.getvalue()


def _upright_rows(
    crop: _Crop, size: tuple[int, int], turn: Image.Transpose | None, top: int, bottom: int
) -> Image.Image:
    width, height = size
    if turn in _FROM_THE_FAR_END:
        end = width if turn in _SIDEWAYS else height
        top, bottom = end - bottom, end - top
    strip = crop((top, 0, bottom, height) if turn in _SIDEWAYS else (0, top, width, bottom))
    return strip if turn is None else strip.transpose(turn)


def _opaque(picture: Image.Image, mode: str) -> Image.Image:
    if mode != "F" and picture.has_transparency_data:
        layer, picture = picture.convert("RGBA"), Image.new("RGB", picture.size, "white")
        picture.paste(layer, mask=layer)
    return picture if picture.mode == mode else picture.convert(mode)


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
