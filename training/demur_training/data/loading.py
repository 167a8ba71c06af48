"""From a file or an object in memory to rows that a model takes."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import DataError
from demur_model.guarantees import MODEL_LABELLED
from demur_model.manifest import Manifest
from demur_model.views import View
from demur_training.data import limits
from demur_training.data.cautions import cautions
from demur_training.data.column_names import is_numbered, listed, quoted, tidy
from demur_training.data.columns.known import KnownColumns, ReadView
from demur_training.data.columns.learning import learn_columns
from demur_training.data.columns.new import NewColumns
from demur_training.data.columns.spellings import as_text, distinct
from demur_training.data.columns.times import read_times
from demur_training.data.dataset import Dataset
from demur_training.data.exports import LABELLED_BY, RANDOM_SAMPLE, in_sample, outside_sample, own_columns
from demur_training.data.formats import Data as Data
from demur_training.data.labels import Labelled, RowLabels, check_learnable, read_groups, read_labels
from demur_training.data.media import reading as media
from demur_training.data.overview import show_overview
from demur_training.data.selection import ROW_ORDER, ColumnRoles, Selection, lay_out
from demur_training.data.signals import reading as signals
from demur_training.data.signals.advice import signal_advice
from demur_training.data.signals.columns import as_held_by
from demur_training.data.sources import open_sources, require_in_each
from demur_training.data.table import Table
from demur_training.reporter import Reporter


class OpenedRows(NamedTuple):
    table: Table
    roles: ColumnRoles
    labelled: Labelled
    dataset: Dataset
    """It has the labels, groups and times, and no views yet."""


def open_labelled(
    data: "Data | Sequence[Data]", selection: Selection, encoding: str, reporter: Reporter
) -> OpenedRows:
    images = list(selection.images.values())
    table = open_sources(
        data, selection.label, images, selection.names, encoding, reporter, selection.has_header
    )
    roles = lay_out(replace(selection, drop=(*selection.drop, *own_columns(table))), table)
    names = [name for name in (roles.label, roles.group, roles.time) if name]
    require_in_each(table, [*names, *selection.media_columns])
    keys = table.whole([*names, *roles.unnamed, *filter(table.has, [RANDOM_SAMPLE])])
    if unnamed := [name for name in roles.unnamed if (as_text(keys[name]).str.strip_chars() != "").any()]:
        reporter.note(f"Left out as a saved index, or for having no name: {listed(unnamed)}.")
    labels = read_labels(keys, roles.label, reporter, as_written=roles.label in roles.categories)
    keys = keys.filter(labels.labelled.mask)
    times = np.arange(len(keys)) if selection.time == ROW_ORDER else None
    dataset = Dataset(
        views=(),
        inputs={},
        present=np.empty((len(keys), 0), np.bool_),
        classes=labels.classes,
        labels=labels.indices,
        groups=None if roles.group is None else read_groups(keys, roles.group),
        times=times if roles.time is None else read_times(keys, roles.time, semicolons=table.semicolons),
        outside_sample=outside_sample(keys),
        origin=(table, labels.labelled),
        label_column=tidy(selection.label),
        group_column=selection.group and tidy(selection.group),
        time_column=selection.time and tidy(selection.time),
    )
    return OpenedRows(table, roles, labels.labelled, dataset)


def with_views(dataset: Dataset, views: Sequence[ReadView]) -> Dataset:
    return replace(
        dataset,
        views=tuple(read.view for read in views),
        inputs={read.view.name: read.rows for read in views},
        present=np.column_stack([read.present for read in views]),
    )


def load_training(
    data: "Data | Sequence[Data]",
    selection: Selection,
    *,
    encoding: str = "utf-8",
    reporter: Reporter,
    for_wrapping: bool = False,
) -> Dataset:
    """Read rows to train on, and say what was understood. After a split, learn the columns again."""
    table, roles, labelled, dataset = open_labelled(data, selection, encoding, reporter)
    if not for_wrapping:
        check_learnable(dataset.classes, dataset.labels, roles.label, table.origin)
    columns = NewColumns(roles, table, labelled, reporter)
    views = _collect(table, columns, labelled)
    views += media.read_new(selection, table, labelled)
    views += signals.read_new(roles.signals, table, labelled)
    used = [name for read in views for name in read.view.column_names]
    require_in_each(table, used, ", which another file has (--drop leaves a column out)")
    if not any(read.present.any() for read in views):
        raise DataError(f"{table.origin} has no values left to learn from, beside the label.")
    dataset = replace(with_views(dataset, views), dates=tuple(columns.dates))
    dataset = learn_columns(dataset, np.arange(len(dataset)))
    show_overview(dataset, table, roles.unused, reporter)
    if dataset.outside_sample is not None:
        reporter.note(
            f"{dataset.outside_sample.sum():,} exported rows aren't in the random sample, and may have been "
            "picked for being hard. They are fitted, but no figure, guarantee or policy rests on them."
        )
    for caution in () if for_wrapping else (*cautions(dataset), *signal_advice(dataset)):
        reporter.warn(caution)
    return dataset


def load_labelled(
    data: Data, manifest: Manifest, *, group: str | None = None, encoding: str = "utf-8", reporter: Reporter
) -> Dataset:
    """Read rows to assess a model on. `group` takes the place of the model's own."""
    group = tidy(group) if group else manifest.group
    table = open_for_model(data, manifest, encoding, reporter, [manifest.label, *filter(None, [group])])
    label = table.single(manifest.label, "the model's label")
    group_column = table.single(group, "the group") if group else None
    keys = table.whole(name for name in (label, group_column, RANDOM_SAMPLE) if name and table.has(name))
    labels = every = read_labels(keys, label, reporter, manifest.classes)
    if (outside := outside_sample(keys)) is not None and outside[every.labelled.mask].any():
        labels = _random_sample(every, outside, table, reporter)
    groups = read_groups(keys.filter(labels.labelled.mask), group_column) if group_column else None
    dataset = _read_for_model(table, manifest, labels, reporter)
    return replace(dataset, groups=groups, group_column=group, unlabelled=len(keys) - len(every.indices))


def unlabelled_sample(dataset: Dataset, manifest: Manifest) -> Dataset | None:
    """The rows of an export's random sample that have no label. Their `labels` mean nothing."""
    if dataset.origin is None or not dataset.origin[0].has(RANDOM_SAMPLE):
        return None
    table, labelled = dataset.origin
    keys = table.whole([RANDOM_SAMPLE])
    if not (wanted := in_sample(keys) & ~labelled.mask).any():
        return None
    rows = RowLabels(dataset.classes, np.zeros(wanted.sum(), np.int64), Labelled(wanted, keys.rows[wanted]))
    return _read_for_model(table, manifest, rows, Reporter(quiet=True))


def labeller(dataset: Dataset) -> str | None:
    """The fallback, if the file says that it gave any of the labels."""
    if dataset.origin is None or not dataset.origin[0].has(LABELLED_BY):
        return None
    table, labelled = dataset.origin
    names, _ = distinct(labelled.whole(table, [LABELLED_BY])[LABELLED_BY])
    return MODEL_LABELLED if MODEL_LABELLED in names else None


def _read_for_model(table: Table, manifest: Manifest, labels: RowLabels, reporter: Reporter) -> Dataset:
    found = _collect(table, KnownColumns(manifest.views, table, reporter), labels.labelled)
    found += media.read_known(manifest.views, partial(labels.labelled.chunks, table), table.folder)
    found += signals.read_known(manifest.views, table, labels.labelled)
    views = {read.view.name: read for read in found}
    return Dataset(
        views=manifest.views,
        inputs={name: read.rows for name, read in views.items()},
        present=np.column_stack([views[view.name].present for view in manifest.views]),
        classes=labels.classes,
        labels=labels.indices,
        origin=(table, labels.labelled),
        label_column=manifest.label,
    )


def model_columns(views: Sequence[View]) -> list[str]:
    return list(dict.fromkeys(name for view in views for name in view.column_names))


def open_for_model(
    data: Data, manifest: Manifest, encoding: str, reporter: Reporter, also: Sequence[str] = ()
) -> Table:
    """A table that has every column of the model's views. It is expected to have `also` too."""
    columns = model_columns(manifest.views)
    images = [name for view in manifest.views for name, kind in view.column_kinds.items() if kind == "image"]
    has_header = None if all(map(is_numbered, columns)) else True
    table = open_sources(data, manifest.label, images, [*also, *columns], encoding, reporter, has_header)
    table.accept_other_case([*also, *columns])
    columns = model_columns(as_held_by(table, manifest.views))
    table.require(columns, ", which the model needs")
    needed = set(columns)
    for view in manifest.views:
        for name, cause in view.refused_columns.items():
            if table.has(name):
                raise DataError(f"{table.origin}: the column {quoted(name)} {cause}.")
        held = table.arrays.get(view.name, ())
        if len(held) > 1 and held[0] in needed and held[-1] not in needed:
            reporter.warn(
                f"The array {quoted(view.name)} has {len(held):,} columns, "
                f"and the model reads only {len(needed.intersection(held)):,} of them."
            )
    return table


def _random_sample(
    labels: RowLabels, outside: NDArray[np.bool_], table: Table, reporter: Reporter
) -> RowLabels:
    drawn = ~outside[labels.labelled.mask]
    if not drawn.any():
        raise DataError(
            f"None of the {len(drawn):,} labelled rows of {table.origin} is in the random sample, and rows "
            "that were picked for being hard or wrong can't measure a model. Label the audit rows in the "
            "review queue, and export again."
        )
    reporter.note(
        f"Using the random sample alone: {drawn.sum():,} of the {len(drawn):,} labelled rows. "
        "The others may have been picked for being hard or wrong."
    )
    labelled = Labelled(labels.labelled.mask & ~outside, labels.labelled.rows[drawn])
    return replace(labels, indices=labels.indices[drawn], labelled=labelled)


def _collect(table: Table, columns: NewColumns | KnownColumns, labelled: Labelled) -> list[ReadView]:
    if not columns.columns:
        return []
    limits.check(table.origin, len(labelled.rows) * len(columns.columns), limits.CELLS, "cells to read")
    for chunk in labelled.chunks(table, columns.columns):
        columns.add(chunk)
    return columns.finish()
