"""From a table's rows to a model's predictions."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import chain, compress
from typing import Any, TypeVar

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.answers import Record, to_records
from demur_model.cpu_limit import usable_cores
from demur_model.instances import Row, Tensors
from demur_model.manifest import Manifest
from demur_model.names import VIEWS_PRESENT
from demur_model.prediction import Prediction
from demur_model.runtime import Model
from demur_training.data.columns.known import KnownColumns
from demur_training.data.dataset import Indices, Rows
from demur_training.data.loading import model_columns
from demur_training.data.media import reading as media
from demur_training.data.signals.columns import as_held_by
from demur_training.data.signals.reading import SignalColumns
from demur_training.data.table import Table
from demur_training.reporter import Reporter

_Job = TypeVar("_Job")
_REASON = "abstain_"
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

    def started() -> Iterator[tuple[list[pl.Series], NDArray[np.bool_], Iterator[Any]]]:
        for chunk in table.chunks([*model_columns(views), *keep]):
            found = [*columns.encode(chunk), *media.read_known(views, chunk.chunks, table.folder)]
            by_name = {read.view.name: read for read in (*found, *signals.encode(chunk))}
            present = np.column_stack([by_name[view.name].present for view in manifest.views])
            run = partial(_run, model, {name: read.rows for name, read in by_name.items()}, present, explain)
            for start in range(0, len(chunk), size):
                rows = np.arange(start, min(start + size, len(chunk)))
                kept = [chunk[name].slice(start, len(rows)) for name in keep]
                yield kept, present[rows], pool.map(run, np.split(rows, range(step, len(rows), step)))

    pool = ThreadPoolExecutor(at_once)
    try:
        for kept, present, results in one_ahead(started()):
            runs, told = zip(*results, strict=True)
            outputs = {name: np.concatenate([each[name] for each in runs]) for name in runs[0]}
            answers, explanations = _answer_frame(manifest, outputs, present), [*chain(*told)]
            yield Batch(kept, _with_explanations(answers, explanations) if explain else answers, explanations)
    finally:
        pool.shutdown(cancel_futures=True)


def one_ahead(jobs: Iterable[_Job]) -> Iterator[_Job]:
    """Each job comes once the next has been started, which so goes on while this one's result is used."""
    waiting: list[_Job] = []
    for job in jobs:
        yield from waiting
        waiting = [job]
    yield from waiting


def no_answers(model: Model, explain: bool) -> pl.DataFrame:
    """The columns of a batch, without a row."""
    inputs = model.packer.stack([model.packer.blank])
    answers = _answer_frame(model.manifest, model.run(inputs), inputs[VIEWS_PRESENT]).clear()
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


def _answer_frame(manifest: Manifest, outputs: Tensors, present: NDArray[np.bool_]) -> pl.DataFrame:
    """It has the fields of `Prediction`. Those that are no output of the graph are worked out here."""
    classes, label = manifest.classes, outputs["label_index"]
    reasons = {
        name.removeprefix(_REASON): flags for name, flags in outputs.items() if name.startswith(_REASON)
    }
    ends = [outputs[name][np.arange(len(label)), label] for name in ("belief", "plausibility")]
    fields: dict[str, Any] = outputs | {
        "label": _names(classes, label),
        "reasons": _names_where(list(reasons), np.column_stack(list(reasons.values()))),
        "interval": np.where(label[:, None] < 0, np.array([0, 1], np.float32), np.column_stack(ends)),
        "prediction_set": _names_where(classes, outputs["prediction_set"])
        if manifest.has_sets
        else pl.Series(dtype=pl.List(pl.String)).clear(len(label)),
        "sources": _sources(manifest, outputs, present),
    }
    return pl.DataFrame({name: _series(fields[name]) for name in Prediction.model_fields if name in fields})


def _sources(manifest: Manifest, outputs: Tensors, present: NDArray[np.bool_]) -> pl.Series:
    belief, opinions = outputs["source_belief"], {}
    labels = belief.argmax(2)
    labels[np.take_along_axis(belief, labels[:, :, None], 2)[:, :, 0] == 0] = -1
    for index, source in enumerate(manifest.sources):
        opinion = {
            "present": present[:, [view.name in source.views for view in manifest.views]].any(1),
            "label": _names(manifest.classes, labels[:, index]),
            "vacuity": outputs["source_vacuity"][:, index],
            "trust": outputs["source_trust"][:, index],
        }
        opinions[source.name] = pl.DataFrame(opinion).to_struct()
    return pl.DataFrame(opinions).to_struct()


def _series(values: pl.Series | NDArray[Any]) -> pl.Series:
    series = pl.Series(values)
    return series.cast(pl.List(series.dtype.inner)) if isinstance(series.dtype, pl.Array) else series


def _names(names: Sequence[str], indices: NDArray[Any]) -> pl.Series:
    """Null for the index -1."""
    return pl.Series([*names, None], dtype=pl.String).gather((indices % (len(names) + 1)).astype(np.intp))


def _names_where(names: Sequence[str], flags: NDArray[np.bool_]) -> pl.Series:
    # Rows have few different sets of flags, so each list is made once.
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    _, first, which = np.unique(packed.view(f"S{packed.shape[1]}")[:, 0], True, True)
    lists = [list(compress(names, row)) for row in flags[first].tolist()]
    return pl.Series(lists, dtype=pl.List(pl.String))[which]
