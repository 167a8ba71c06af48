"""Taking image and text columns from a table, untouched by what is done to numbers and categories."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

from demur_model.views import ImageView, TextView, View
from demur_training.data.column_names import tidy
from demur_training.data.columns.known import ReadView
from demur_training.data.columns.spellings import as_text
from demur_training.data.labels import Labelled
from demur_training.data.media.rows import ImageRows, MediaCells, MediaRows, TextRows, learn_image, learn_text
from demur_training.data.media.spool import Spool
from demur_training.data.selection import Selection
from demur_training.data.table import Chunk, Table


def learn_views(selection: Selection, table: Table, labelled: Labelled) -> list[ReadView]:
    """The selection's images and texts, for training."""
    found: list[MediaRows[Any]] = []
    for name, given in selection.images.items():
        column = tidy(given)
        found.append(learn_image(name, column, _images(table, column, labelled), table.folder, labelled.rows))
    for name, pair in selection.texts.items():
        columns = [tidy(column) for column in pair]
        found.append(learn_text(name, columns, _texts(table, columns, labelled), labelled.rows))
    return [ReadView(rows.view, rows, rows.present) for rows in found]


def read_views(views: Sequence[View], table: Table, labelled: Labelled) -> list[ReadView]:
    """A model's images and texts."""
    found: list[MediaRows[Any]] = []
    for view in views:
        if isinstance(view, ImageView):
            found.append(ImageRows(view, _images(table, view.column, labelled), table.folder, labelled.rows))
        elif isinstance(view, TextView):
            found.append(TextRows(view, _texts(table, view.columns, labelled), labelled.rows))
    return [ReadView(rows.view, rows, rows.present) for rows in found]


def read_chunk(views: Sequence[View], chunk: Chunk, folder: Path) -> list[ReadView]:
    """A model's images and texts in these rows alone."""
    found: list[MediaRows[Any]] = []
    for view in views:
        if isinstance(view, ImageView):
            found.append(ImageRows(view, _spooled([chunk], view.column), folder, chunk.rows))
        elif isinstance(view, TextView):
            found.append(
                TextRows(view, [as_text(chunk[name]).to_list() for name in view.columns], chunk.rows)
            )
    return [ReadView(rows.view, rows, rows.present) for rows in found]


def _texts(table: Table, columns: Sequence[str], labelled: Labelled) -> list[MediaCells]:
    chunk = labelled.whole(table, columns)
    return [as_text(chunk[column]) for column in columns]


def _images(table: Table, column: str, labelled: Labelled) -> MediaCells:
    return _spooled(labelled.chunks(table, [column]), column)


def _spooled(chunks: Iterable[Chunk], column: str) -> MediaCells:
    spool = Spool()
    for chunk in chunks:
        spool.extend(chunk[column])
    return spool
