"""Reading labelled rows for a user's model. The model, not the rows, says which columns are categories."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray

from demur_model.errors import ConversionError, DataError
from demur_model.views import Column, TableView, View
from demur_training.data.column_names import listed, quoted, tidy
from demur_training.data.columns.kinds import count_filled, kind_of
from demur_training.data.columns.known import KnownColumns
from demur_training.data.columns.learning import learn_columns, with_typical
from demur_training.data.columns.spellings import distinct
from demur_training.data.dataset import Dataset, Indices
from demur_training.data.formats import Data
from demur_training.data.loading import open_labelled, with_views
from demur_training.data.overview import show_overview
from demur_training.data.selection import Selection
from demur_training.data.sources import require_in_each
from demur_training.reporter import Reporter
from demur_training.wrap.inputs import Feature, GivenRows, Levels, Offered
from demur_training.wrap.layers import Cells, Pick, Slots


@dataclass(frozen=True)
class ModelRows:
    dataset: Dataset
    features: list[Feature]
    sample: GivenRows
    """Every row."""
    entry: torch.nn.Module
    """From the views' cells, side by side, to the cells of `sample`."""


def read_rows(
    data: "Data | Sequence[Data]",
    features_of: Callable[[Offered], list[Feature]],
    selection: Selection,
    encoding: str,
    reporter: Reporter,
) -> ModelRows:
    table, roles, labelled, dataset = open_labelled(data, selection, encoding, reporter)
    offered = sorted(
        {name for names in roles.views.values() for name in names}, key=table.position.__getitem__
    )
    first = next(labelled.chunks(table, offered))
    kinds = {
        name: "number" if first[name].dtype.is_numeric() else kind_of(count_filled(*distinct(first[name])))
        for name in offered
    }
    worded = {name for name, kind in kinds.items() if kind in ("category", "id", "time")}
    features = features_of(Offered(table.origin, offered, roles.views, worded))
    columns = {name: _column(name, levels, kinds[name]) for name, levels in features if name is not None}
    views = tuple(
        TableView(name=view, columns=taken)
        for view, names in roles.views.items()
        if (taken := tuple(columns[name] for name in names if name in columns))
    )

    require_in_each(table, list(columns))
    reader, exact = KnownColumns(views, table, reporter), dict[str, list[NDArray[Any]]]()
    for chunk in labelled.chunks(table, list(columns)):
        reader.add(chunk)
        for name in (name for name, column in columns.items() if column.kind == "number"):
            exact.setdefault(name, []).append(_exact_numbers(chunk[name]))
    read = reader.finish()
    dataset = with_views(dataset, read)
    show_overview(
        dataset, table, [*roles.unused, *(name for name in offered if name not in columns)], reporter
    )

    place = {name: index for index, name in enumerate(name for view in views for name in view.column_names)}
    # A column that the model ignores may hold anything.
    entry = torch.nn.Sequential(
        Pick([0 if each.column is None else place[each.column] for each in features]),
        Slots([each.levels for each in features]),
    )
    everything = np.column_stack([each.rows[np.arange(len(dataset))] for each in read])
    cells = entry(Cells(torch.from_numpy(everything))).values
    raw_columns = [
        _original(feature, column, exact.get(feature.column or ""))
        for feature, column in zip(features, cells.numpy().T, strict=True)
    ]
    return ModelRows(dataset, features, GivenRows(raw_columns, cells), entry)


def learn_numbers(dataset: Dataset, rows: Indices) -> Dataset:
    """Describe the columns of numbers by these rows. The categories stay all those that the model knows."""
    views: list[View] = []
    for own, learned in zip(dataset.views, learn_columns(dataset, rows).views, strict=True):
        if not isinstance(own, TableView) or not isinstance(learned, TableView):
            views.append(own)
            continue
        pairs = zip(own.columns, learned.columns, strict=True)
        view = TableView(
            name=own.name, columns=tuple(new if old.kind == "number" else old for old, new in pairs)
        )
        views.append(with_typical(view, dataset.inputs[own.name][rows], np.arange(len(rows))))
    return replace(dataset, views=tuple(views))


def _column(name: str, levels: Levels | None, kind: str) -> Column:
    if levels is None:
        # With no mean, a word would be read as a gap. The true one is learned after the split.
        return Column(name=name, kind="boolean") if kind == "boolean" else Column(name=name, mean=0, spread=0)
    if [repr(each) for each in levels.known] == ["False", "True"]:
        return Column(name=name, kind="boolean")
    texts = [text_of(each) for each in levels.known]
    if len(set(texts)) < len(texts):
        alike = [each for each, text in zip(levels.known, texts, strict=True) if texts.count(text) > 1]
        raise ConversionError(
            f"In the column {quoted(name)}, the model tells categories apart that Demur reads as one: "
            f"{', '.join(map(repr, alike[:4]))}."
        )
    if kind == "category" and not levels.has_words:
        raise DataError(
            f"The column {quoted(name)} holds words, and the model knows its categories as {listed(texts)}."
        )
    return Column(name=name, kind="category", categories=tuple(texts))


def text_of(value: object) -> str:
    """A model's category or class, as a file would have it."""
    return tidy(int(value) if isinstance(value, float) and value.is_integer() else value)


def _exact_numbers(cells: pl.Series) -> NDArray[Any]:
    if not cells.dtype.is_numeric():
        cells = cells.cast(pl.String, strict=False).str.strip_chars()
    return (cells if cells.dtype == pl.Float32 else cells.cast(pl.Float64, strict=False)).to_numpy()


def _original(feature: Feature, cells: NDArray[np.float32], exact: list[NDArray[Any]] | None) -> NDArray[Any]:
    if feature.levels is not None:
        return feature.levels.array()[cells.astype(np.intp)]
    if exact is None:
        return cells.astype(np.float64)
    # Where the plain reading differs, as with a decimal comma, Demur's is the right one.
    numbers = np.concatenate(exact)
    return np.where(numbers.astype(np.float32) == cells, numbers, cells)
