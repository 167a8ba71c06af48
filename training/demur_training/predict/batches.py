"""From a table's rows to a model's predictions."""

from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.answers import Record, to_records
from demur_model.cpu_limit import usable_cores
from demur_model.instances import Row, Tensors
from demur_model.names import VIEWS_PRESENT
from demur_model.runtime import Model
from demur_training.data.columns.known import KnownColumns
from demur_training.data.dataset import Indices, Rows
from demur_training.data.loading import model_columns
from demur_training.data.media import media_views
from demur_training.data.signals.columns import as_held_by
from demur_training.data.signals.reading import SignalColumns
from demur_training.data.table import Table
from demur_training.predict.answer_frame import answer_frame
from demur_training.reporter import Reporter

_RUNS_A_BATCH = 32
_CELLS_A_BATCH = 500_000
_COLUMN = pl.Struct({"view": pl.String, "column": pl.String, "usual": pl.List(pl.Float64)})
# A Parquet column has one type, so there a driver's value is text.
_DRIVER = pl.Struct({"view": pl.String, "column": pl.String, "value": pl.String, "effect": pl.Float64})
_EXPLANATION = pl.Struct(
    {
        "text": pl.String,
        "causes": pl.List(pl.String),
        "columns": pl.List(_COLUMN),
        "drivers": pl.List(_DRIVER),
    }
)


@dataclass(frozen=True)
class Batch:
    kept: list[pl.Series]
    """The input's columns that are carried through."""
    answers: pl.DataFrame
    explanations: list[Record]
    """Those in `answers`, with each value in its own type."""


def predict_batches(
    model: Model, table: Table, keep: Sequence[str], explain: bool, reporter: Reporter
) -> Iterator[Batch]:
    """Each batch joins several runs of the model, to be worth a call of Polars."""
    manifest = model.manifest
    is_costly = any(view.costly for view in manifest.views)
    # An encoder keeps every core busy by itself. A table's small operators don't, so several runs go at once.
    step, at_once = (model.batch_rows, 1) if is_costly else (4 * model.batch_rows, usable_cores())
    width = len(manifest.classes) * (4 + len(manifest.sources))
    size = step * max(1, min(_RUNS_A_BATCH, _CELLS_A_BATCH // (width * step)))
    columns = KnownColumns(manifest.views, table, reporter)
    signals = SignalColumns(views := as_held_by(table, manifest.views), table)
    for chunk in table.chunks([*model_columns(views), *keep]):
        found = [*columns.encode(chunk), *media_views.read_chunk(manifest.views, chunk, table.folder)]
        by_name = {read.view.name: read for read in (*found, *signals.encode(chunk))}
        present = np.column_stack([by_name[view.name].present for view in manifest.views])
        run = partial(_run, model, {name: read.rows for name, read in by_name.items()}, present, explain)
        for start in range(0, len(chunk), size):
            rows = np.arange(start, min(start + size, len(chunk)))
            with ThreadPoolExecutor(at_once) as pool:
                runs, told = zip(*pool.map(run, np.split(rows, range(step, len(rows), step))), strict=True)
            outputs = {name: np.concatenate([each[name] for each in runs]) for name in runs[0]}
            answers = answer_frame(manifest, outputs, present[rows])
            kept = [chunk[name].slice(start, len(rows)) for name in keep]
            explanations = [*chain(*told)]
            yield Batch(kept, _with_explanations(answers, explanations) if explain else answers, explanations)


def no_answers(model: Model, explain: bool) -> pl.DataFrame:
    """The columns of a batch, without a row."""
    inputs = model.packer.stack([model.packer.blank])
    answers = answer_frame(model.manifest, model.run(inputs), inputs[VIEWS_PRESENT]).clear()
    return _with_explanations(answers, []) if explain else answers


def _run(
    model: Model, views: dict[str, Rows], present: NDArray[np.bool_], explain: bool, rows: Indices
) -> tuple[Tensors, list[Record]]:
    inputs = {view.name: views[view.name][rows] for view in model.manifest.views}
    outputs = model.run(inputs := inputs | {VIEWS_PRESENT: present[rows]})
    return outputs, _explanations(model, inputs, outputs) if explain else []


def _explanations(model: Model, inputs: Tensors, outputs: Tensors) -> list[Record]:
    rows: list[Row] = [[cells.tobytes() for cells in row] for row in zip(*inputs.values(), strict=True)]
    records = to_records(model.manifest, outputs, inputs[VIEWS_PRESENT])
    model.add_explanations(records, rows)
    return [record["explanation"] for record in records]


def _with_explanations(answers: pl.DataFrame, explanations: list[Record]) -> pl.DataFrame:
    spelled = [each | {"drivers": list(map(_with_value_as_text, each["drivers"]))} for each in explanations]
    return answers.with_columns(pl.Series("explanation", spelled, _EXPLANATION))


def _with_value_as_text(driver: Record) -> Record:
    return driver if driver["value"] is None else driver | {"value": str(driver["value"])}
