"""The memory that one process may spend on decoding. A megabyte of PNG can be 256 of pixels."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager

from PIL import Image

BUDGET_BYTES = 320 * 2**20
_UNCOUNTED_BYTES = 8 * 2**20
_PIXEL_BYTES = 4
# libwebp keeps canvases of its own, and Pillow copies the frame twice.
_WEBP_PIXEL_BYTES = 16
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
    size = picture.width * picture.height * (_WEBP_PIXEL_BYTES if picture.format == "WEBP" else _PIXEL_BYTES)
    if picture.info.get("progressive"):  # such a JPEG is held whole until its last scan
        size += full_pixels * len(picture.getbands()) * _COEFFICIENT_BYTES
    return size
