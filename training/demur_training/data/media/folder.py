"""A folder of images, with one subfolder a class, as a table."""

from pathlib import Path

import polars as pl

from demur_model.errors import DataError
from demur_training.data.column_names import listed
from demur_training.data.formats.frames import PolarsTable
from demur_training.data.table import Table

_SUFFIXES = frozenset({".png", ".jpg", ".jpeg", ".jfif", ".webp"})
# A request can't hold these either, so a model of them would be of no use.
_OTHER_IMAGE_SUFFIXES = frozenset({".avif", ".bmp", ".gif", ".heic", ".tif", ".tiff"})
_CONVERT = " Convert other formats to PNG."


def read_folder(path: Path, label: str, column: str) -> Table:
    """`column` holds each image's path from the folder, and `label` its subfolder, if it is in one."""
    if label == column:
        raise DataError(f"The label and the images of a folder can't both be called {label!r}.")
    # Listing each subfolder on its own follows the ones that are links.
    found = (file for entry in path.iterdir() for file in (entry.rglob("*") if entry.is_dir() else [entry]))
    images = sorted(name for file in found if _is_image(name := file.relative_to(path)) and not file.is_dir())
    others = [image for image in images if image.suffix.lower() not in _SUFFIXES]
    if not (images := [image for image in images if image.suffix.lower() in _SUFFIXES]):
        raise DataError(f"The folder {path} holds no PNG, JPEG or WebP image." + _CONVERT * bool(others))
    try:
        frame = pl.DataFrame(
            {
                column: [image.as_posix() for image in images],
                label: [image.parts[0] if len(image.parts) > 1 else None for image in images],
            },
            schema={column: pl.String, label: pl.String},
        )
    except (UnicodeError, TypeError) as error:
        raise DataError(f"A file in {path} has a name that isn't valid UTF-8.") from error
    table = PolarsTable(frame, str(path))
    table.folder = path
    if others:
        table.notes.append(
            f"{path}: left out {len(others):,} of {len(others) + len(images):,} images, "
            f"for not being PNG, JPEG or WebP: {listed(others, 3)}.{_CONVERT}"
        )
    return table


def _is_image(name: Path) -> bool:
    hidden = any(part.startswith(".") or part == "__MACOSX" for part in name.parts)
    return not hidden and name.suffix.lower() in _SUFFIXES | _OTHER_IMAGE_SUFFIXES
