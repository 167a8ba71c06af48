"""From a table's rows to a model's predictions."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl

from demur_model.answers import Record, to_records
from demur_model.names import VIEWS_PRESENT
from demur_model.runtime import Model
from demur_training.data.columns.known import KnownColumns
from demur_training.data.loading import model_columns
from demur_training.data.media import media_views
from demur_training.data.table import Table
from demur_training.reporter import Reporter


@dataclass(frozen=True)
class Batch:
    kept: list[pl.Series]
    """The input's columns that are carried through."""
    records: list[Record]


def predict_batches(model: Model, table: Table, keep: Sequence[str], reporter: Reporter) -> Iterator[Batch]:
    views = model.manifest.views
    columns = KnownColumns(views, table, reporter)
    for chunk in table.chunks([*model_columns(model.manifest), *keep]):
        found = [*columns.encode(chunk), *media_views.read_chunk(views, chunk, table.folder)]
        by_name = {read.view.name: read for read in found}
        present = np.column_stack([by_name[view.name].present for view in views])
        for start in range(0, len(chunk), model.batch_rows):
            rows = np.arange(start, min(start + model.batch_rows, len(chunk)))
            inputs = {name: read.rows[rows] for name, read in by_name.items()}
            outputs = model.run({**inputs, VIEWS_PRESENT: present[rows]})
            kept = [chunk[name].slice(start, len(rows)) for name in keep]
            yield Batch(kept, to_records(model.manifest, outputs, present[rows]))
