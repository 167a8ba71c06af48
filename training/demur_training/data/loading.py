"""From a file or an object in memory to rows that a model takes."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_model.manifest import Manifest
from demur_model.views import TableView
from demur_training.data import limits, media_views
from demur_training.data.cautions import cautions
from demur_training.data.column_names import listed, quoted, tidy
from demur_training.data.dataset import Dataset
from demur_training.data.formats import Data as Data
from demur_training.data.formats import open_table
from demur_training.data.known_columns import KnownColumns
from demur_training.data.labels import read_groups, read_labels
from demur_training.data.new_columns import NewColumns
from demur_training.data.overview import show_overview
from demur_training.data.selection import ROW_ORDER, Selection, lay_out
from demur_training.data.spellings import as_text
from demur_training.data.table import Table
from demur_training.data.times import read_times
from demur_training.data.view_readers import Collector, ReadView, ViewReader
from demur_training.reporter import Reporter


def load_training(
    data: Data, selection: Selection, *, encoding: str = "utf-8", reporter: Reporter
) -> Dataset:
    """Read rows to train on, and tell the user what was understood."""
    table = open_table(data, selection.names, encoding, reporter)
    layout = lay_out(selection, table)
    keys = table.whole(name for name in (layout.label, layout.group, layout.time, *layout.unnamed) if name)
    if unnamed := [name for name in layout.unnamed if (as_text(keys[name]).str.strip_chars() != "").any()]:
        reporter.note(f"Left out as a saved index, or for having no name: {listed(unnamed)}.")
    labels = read_labels(keys, layout.label, reporter)
    if len(labels.classes) < 2:
        raise DataError(
            f"The label column {quoted(selection.label)} of {table.origin} has one class, "
            f"{quoted(labels.classes[0])}. Training needs at least two."
        )
    keys = keys.filter(labels.labelled)
    groups = None if layout.group is None else read_groups(keys, layout.group)
    times = np.arange(len(keys)) if selection.time == ROW_ORDER else None
    if layout.time is not None:
        times = read_times(keys, layout.time, semicolons=table.semicolons)
    columns = NewColumns(layout, table, labels.labelled, reporter)
    views = _collect(table, [columns, *media_views.collectors(selection, table)], labels.labelled)
    if not any(read.present.any() for read in views):
        raise DataError(f"{table.origin} has no values left to learn from, beside the label.")
    dataset = Dataset(
        views=tuple(read.view for read in views),
        inputs={read.view.name: read.rows for read in views},
        present=np.column_stack([read.present for read in views]),
        classes=labels.classes,
        labels=labels.indices,
        groups=groups,
        times=times,
        label_column=tidy(selection.label),
        group_column=selection.group and tidy(selection.group),
        time_column=selection.time and tidy(selection.time),
    )
    show_overview(dataset, table, layout.unused, reporter)
    for caution in cautions(dataset):
        reporter.warn(caution)
    return dataset


def load_labelled(
    data: Data, manifest: Manifest, *, group: str | None = None, encoding: str = "utf-8", reporter: Reporter
) -> Dataset:
    """Read rows to assess a model on. `group` takes the place of the model's own."""
    group = tidy(group) if group else manifest.group
    keys_named = [name for name in (manifest.label, group) if name]
    table = open_table(data, [*keys_named, *model_columns(manifest)], encoding, reporter)
    label = table.single(manifest.label, "the model's label")
    group_column = table.single(group, "the group") if group else None
    readers = model_readers(manifest, table, reporter)
    keys = table.whole(name for name in (label, group_column) if name)
    labels = read_labels(keys, label, reporter, manifest.classes)
    groups = read_groups(keys.filter(labels.labelled), group_column) if group_column else None
    views = {read.view.name: read for read in _collect(table, readers, labels.labelled)}
    return Dataset(
        views=manifest.views,
        inputs={name: read.rows for name, read in views.items()},
        present=np.column_stack([views[view.name].present for view in manifest.views]),
        classes=labels.classes,
        labels=labels.indices,
        groups=groups,
        label_column=manifest.label,
        group_column=group,
    )


def model_columns(manifest: Manifest) -> list[str]:
    return list(dict.fromkeys(name for view in manifest.views for name in media_views.columns_of(view)))


def model_readers(manifest: Manifest, table: Table, reporter: Reporter) -> list[ViewReader]:
    table.require(model_columns(manifest), ", which the model needs")
    tables = [view for view in manifest.views if isinstance(view, TableView)]
    return [KnownColumns(tables, table, reporter), *media_views.readers(manifest.views, table)]


def _collect(table: Table, collectors: Sequence[Collector], labelled: NDArray[np.bool_]) -> list[ReadView]:
    collectors = [collector for collector in collectors if collector.columns]
    names = [name for collector in collectors for name in collector.columns]
    limits.check(table.origin, int(labelled.sum()) * len(names), limits.CELLS, "cells to read")
    start = 0
    for chunk in table.chunks(names):
        wanted = labelled[start : start + len(chunk)]
        start += len(chunk)
        if start <= len(labelled) and wanted.any():
            kept = chunk.filter(wanted)
            for collector in collectors:
                collector.add(kept)
    if start != len(labelled):
        raise DataError(f"{table.origin} changed while it was read. Use a copy that nothing writes to.")
    return [read for collector in collectors for read in collector.finish()]
