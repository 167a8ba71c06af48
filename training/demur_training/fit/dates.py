"""Adding a date's month, weekday and hour to its view, where they help to predict later rows."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from demur_model.views import Column, TableView, tables_of
from demur_model.views.dates import PARTS, Part, date_part
from demur_training.data.column_names import quoted
from demur_training.data.dataset import Dataset, DateColumn, Indices
from demur_training.fit.boosting import import_lightgbm
from demur_training.reporter import Reporter

_SAMPLED_ROWS, _SAMPLED_COLUMNS, _FEWEST_ROWS = 6000, 100, 50
_CUTS = (0.4, 0.6, 0.8, 1.0)
_STANDARD_ERRORS = 2.5
# Within one year a month only names a period, and the next January would be taken for the last.
_DAYS_FOR_MONTHS = 500


def add_dates(dataset: Dataset, fitting: Indices, reporter: Reporter) -> Dataset:
    """Only the `fitting` rows have a say."""
    for date in dataset.dates:
        name = quoted(date.column.name)
        if parts := _helpful_parts(dataset, date, fitting):
            column = Column.model_validate(
                date.column.model_dump()
                | {"date_parts": parts, "gap_share": float(np.isnan(date.codes[fitting]).mean())}
            )
            codes = np.sum([PARTS[part] * date_part(date.codes, part) for part in parts], 0)
            dataset = _with_column(dataset, date.view, column, codes)
            reporter.note(
                f"The column {name} gives its {' and '.join(parts)}, which helped to predict later rows. "
                "New rows need it too; --drop leaves it out."
            )
        else:
            reporter.warn(
                f"The column {name} looks like a timestamp (see --time), and is left out: "
                "its month, weekday and hour didn't help to predict later rows."
            )
    return replace(dataset, dates=())


def _helpful_parts(dataset: Dataset, date: DateColumn, fitting: Indices) -> list[Part]:
    rows = np.random.default_rng(0).permutation(fitting[~np.isnan(date.days[fitting])])[:_SAMPLED_ROWS]
    if len(rows) < _FEWEST_ROWS or not np.ptp(days := date.days[rows]):
        return []
    tables = [dataset.inputs[view.name][rows] for view in tables_of(dataset.views)]
    cells = np.column_stack([np.zeros(len(rows)), *tables])
    cells, labels = cells[:, :: 1 + cells.shape[1] // _SAMPLED_COLUMNS], dataset.labels[rows]
    losses, kept = _losses_on_later_rows(cells, labels, days), list[Part]()
    for part in reversed(PARTS):
        steps = date_part(date.codes[rows], part)
        if not np.ptp(steps) or (part == "month" and np.ptp(days) < _DAYS_FOR_MONTHS):
            continue
        wider = np.column_stack([cells, steps])
        gains = losses - (new_losses := _losses_on_later_rows(wider, labels, days))
        if gains.sum() > _STANDARD_ERRORS * gains.std() * len(gains) ** 0.5:
            cells, losses, kept = wider, new_losses, [part, *kept]
    return kept


def _losses_on_later_rows(
    cells: NDArray[np.float64], labels: NDArray[np.int64], days: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Each later row's Brier score, by a few coarse trees that were grown on the rows before its period."""
    lightgbm, classes = import_lightgbm(), int(labels.max()) + 1
    options = {"objective": "multiclass", "num_class": max(2, classes), "num_leaves": 8, "max_bin": 31}
    options |= {"learning_rate": 0.15, "lambda_l2": 5, "min_data_in_leaf": 10, "num_threads": 1}
    options |= {"force_col_wise": True, "verbose": -1}
    periods, losses = np.searchsorted(np.quantile(days, _CUTS), days), np.zeros(len(days))
    for period in np.unique(periods)[1:]:
        earlier, later = periods < period, periods == period
        rows = lightgbm.Dataset(cells[earlier], labels[earlier])
        trees = lightgbm.train(options, rows, max(5, min(30, 300 // classes)))
        chances = np.asarray(trees.predict(cells[later], num_threads=1))
        losses[later] = ((chances - (labels[later, None] == np.arange(chances.shape[1]))) ** 2).sum(1)
    return losses


def _with_column(dataset: Dataset, name: str, column: Column, codes: NDArray[np.float32]) -> Dataset:
    views = {view.name: view for view in dataset.views}
    present = dict(zip(views, dataset.present.T, strict=True))
    columns: tuple[Column, ...] = (column,)
    cells = codes[:, None]
    if view := {view.name: view for view in tables_of(dataset.views)}.get(name):
        columns = (*view.columns, *columns)
        cells = np.column_stack([dataset.inputs[name][np.arange(len(dataset))], cells])
    views[name], present[name] = TableView(name=name, columns=columns), ~np.isnan(cells).all(1)
    return replace(
        dataset,
        views=tuple(views.values()),
        inputs={**dataset.inputs, name: cells},
        present=np.column_stack(list(present.values())),
    )
