"""Pixels as a file to send. Only a caller who has pixels, and so NumPy or Pillow, comes to import this."""

from io import BytesIO

from demur_model.views.image import open_picture


def to_png(pixels: object) -> bytes | None:
    """The array or Pillow image, read as a model in this process would read it. None if it is missing."""
    if (picture := open_picture(pixels)) is None:
        return None
    if picture.mode in ("CMYK", "YCbCr"):  # a JPEG's, which PNG lacks
        picture = picture.convert("RGB")
    file = BytesIO()
    picture.save(file, "PNG", compress_level=1, exif=picture.getexif())
    return file.getvalue()
