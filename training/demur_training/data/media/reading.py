"""Taking image and text columns from a table, untouched by what is done to numbers and categories."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from demur_model.errors import DataError
from demur_model.views import ImageView, TextView, View
from demur_model.views.image_decoding import is_16_bit, is_grey
from demur_model.views.text import LONGEST_INPUT
from demur_training.data.column_names import tidy
from demur_training.data.columns.known import ReadView
from demur_training.data.columns.spellings import as_text
from demur_training.data.labels import Labelled
from demur_training.data.media.rows import ImageRows, MediaRows, TextRows
from demur_training.data.media.spool import Spool
from demur_training.data.selection import Selection
from demur_training.data.table import Chunk, Table

# Until an encoder chooses the size, a view has its images' own, up to this.
_LARGEST_OWN_SIDE = 224

Chunks = Callable[[Sequence[str]], Iterable[Chunk]]
"""Gives some rows of the columns that it is asked for."""


def read_new(selection: Selection, table: Table, labelled: Labelled) -> list[ReadView]:
    """The selection's images and texts. A text gets its tokenizer and its length later, from its encoder."""
    chunks, found = partial(labelled.chunks, table), list[MediaRows[Any]]()
    for name, column in selection.images.items():
        unknown = ImageView(name=name, column=tidy(column), height=1, width=1)
        found.append(_with_own_shape(read_images(unknown, chunks, table.folder)))
    for name, pair in selection.texts.items():
        if len(pair) not in (1, 2):
            raise DataError(f"The text view {name!r} has {len(pair)} columns; it takes one text or a pair.")
        found.append(
            _read_texts(TextView(name=name, columns=tuple(map(tidy, pair)), length=LONGEST_INPUT), chunks)
        )
        if not found[-1].present.any():
            raise DataError(f"The text view {name!r} is empty in every row.")
    return [ReadView(rows.view, rows, rows.present) for rows in found]


def read_known(views: Sequence[View], chunks: Chunks, folder: Path) -> list[ReadView]:
    """A model's images and texts."""
    found: list[MediaRows[Any]] = [
        read_images(view, chunks, folder) if isinstance(view, ImageView) else _read_texts(view, chunks)
        for view in views
        if isinstance(view, ImageView | TextView)
    ]
    return [ReadView(rows.view, rows, rows.present) for rows in found]


def read_images(view: ImageView, chunks: Chunks, folder: Path) -> ImageRows:
    spool, row_numbers = Spool(), []
    for chunk in chunks([view.column]):
        spool.extend(chunk[view.column])
        row_numbers.append(chunk.rows)
    return ImageRows(view, spool, folder, np.concatenate(row_numbers))


def _read_texts(view: TextView, chunks: Chunks) -> TextRows:
    chunk = Chunk.joined(list(chunks(view.columns)))
    return TextRows(view, [as_text(chunk[column]) for column in view.columns], chunk.rows)


def _with_own_shape(rows: ImageRows) -> ImageRows:
    """Read every header, to find faults early and to learn whether the view is colour, grey or depth."""
    if not rows.present.any():
        raise DataError(f"The column {rows.view.column!r} holds no image.")
    facts = np.array([(p.height, p.width, is_grey(p), is_16_bit(p)) for p in rows.headers()])
    size = np.median(facts[:, :2], 0)
    height, width = np.ceil(size * min(1, _LARGEST_OWN_SIDE / size.max()) - 1e-6).astype(int).tolist()
    grey, deep = facts[:, 2].all(), facts[:, 3].any()
    shape = {
        "height": height,
        "width": width,
        "channels": 1 if grey else 3,
        "bits": 16 if grey and deep else 8,
    }
    return rows.with_view(rows.view.model_copy(update=shape))
