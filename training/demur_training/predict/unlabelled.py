"""The file of `demur label`: each row's cells to send, and the same rows with their labels."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from demur_model.errors import DataError
from demur_model.guarantees import MODEL_LABELLED
from demur_model.manifest import Manifest
from demur_model.views import ImageView, tables_of
from demur_training.data.columns.known import KnownColumns
from demur_training.data.exports import LABELLED_BY, own_columns
from demur_training.data.formats import Data
from demur_training.data.loading import model_columns, open_for_model
from demur_training.data.media.reading import read_images
from demur_training.data.sources import open_sources
from demur_training.predict.outputs import write_table
from demur_training.reporter import Reporter

LABEL, EARLIER_LABEL = "label", "_input_label"


class Unlabelled:
    """`columns` are the ones to send: the texts and images, or else the model's, or else all but a label."""

    def __init__(
        self,
        data: Data,
        manifest: Manifest | None,
        texts: Sequence[str],
        images: Sequence[str],
        encoding: str,
        reporter: Reporter,
    ) -> None:
        views = manifest.views if manifest and not (texts or images) else ()
        if manifest and views:
            table, self.columns = open_for_model(data, manifest, encoding, reporter), model_columns(views)
            images = [view.column for view in views if isinstance(view, ImageView)]
        else:
            table = open_sources(data, LABEL, images, [*texts, *images], encoding, reporter)
            images = [table.single(name, "--image") for name in images]
            unsent = ("", LABEL, *own_columns(table))
            self.columns = [*(table.single(name, "--text") for name in texts), *images] or [
                name for name in table.columns if name.lower() not in unsent
            ]
        self._table, self._reporter = table, reporter
        whole, sent = table.whole(filter(None, table.columns)), table.whole(self.columns)
        self._frame, self._sent = whole.frame, sent.frame.drop(images)
        # A model's numbers are sent as it reads them, whatever the file's decimal mark.
        for view, read in zip(
            tables_of(views), KnownColumns(views, table, reporter).encode(sent), strict=True
        ):
            cells = read.rows[np.arange(len(sent))]
            self._sent = self._sent.with_columns(
                pl.Series(column.name, [column.from_cell(cell) for cell in cells[:, index]], pl.Float64)
                for index, column in enumerate(view.columns)
                if column.kind == "number"
            )
        self._images = {
            name: read_images(
                ImageView(name="image", column=name, height=1, width=1), sent.chunks, table.folder
            )
            for name in images
        }
        if bulky := [column.name for column in self._sent if column.dtype in (pl.Binary, pl.Object)]:
            raise DataError(f"The column {bulky[0]!r} holds bytes. If they are images, use --image NAME=COL.")

    def __len__(self) -> int:
        return len(self._frame)

    def cells(self, row: int) -> dict[str, Any]:
        cells = self._sent.row(row, named=True) if self._sent.width else {}
        cells = {
            name: cell.strip() or None if isinstance(cell, str) else cell for name, cell in cells.items()
        }
        return cells | {name: images.original(row) for name, images in self._images.items()}

    def is_blank(self, row: int) -> bool:
        return all(cell is None for cell in self.cells(row).values())

    def write(self, labels: Sequence[str | None], output: Path) -> pl.DataFrame:
        frame = self._frame
        if LABEL in frame.columns and frame[LABEL].cast(pl.String).str.strip_chars().ne("").any():
            self._reporter.note(f"The file's own {LABEL!r} is kept as {EARLIER_LABEL!r}.")
            frame = frame.with_columns(frame[LABEL].alias(EARLIER_LABEL))
        for name in self._images:  # paths start from the file's folder
            if name in frame.columns and frame[name].dtype == pl.String:
                folder = self._table.folder
                paths = [path and os.path.relpath(folder / path, output.parent) for path in frame[name]]
                frame = frame.with_columns(pl.Series(name, paths, pl.String))
        frame = frame.with_columns(
            pl.Series(LABEL, labels, pl.String),
            pl.Series(LABELLED_BY, [label and MODEL_LABELLED for label in labels], pl.String),
        )
        write_table(frame, output, ";" if self._table.semicolons else ",")
        return frame
