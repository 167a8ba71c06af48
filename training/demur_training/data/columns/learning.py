"""What a model knows of its columns. It is learned from the rows that are fitted, and from no others."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from demur_model.views import Column, SignalView, TableView, tables_of
from demur_model.views.column import UNSEEN_CATEGORY, rounded_range
from demur_model.views.table import TYPICAL_CELLS
from demur_training.data.dataset import Dataset, Indices
from demur_training.data.signals.usual import learn_usual

_USUAL_QUANTILES = (0.005, 0.995)
_TYPICAL_CELLS_A_VIEW, _ROWS_FOR_TYPICAL = 500, 20_000
# Numbers that programs write for a gap.
_NINES = (999, 999.9, 999.99, 9999, 9999.9, 9999.99, 99999, 999999, 9999999, 99999999, 999999999)
_NEGATIVE = (99, 99.9, 99.99, 999.25, 32767, 32768, 2**31, 1e30, 3.4028235e38, *_NINES)
_POSITIVE = (32767, 65535, 2**31 - 1, 1e20, 1e30, 9.96921e36, 3.4028235e38, *_NINES)
_SENTINELS = {float(np.float32(code)): float(code) for code in (*(-code for code in _NEGATIVE), *_POSITIVE)}


def learn_columns(dataset: Dataset, rows: Indices) -> Dataset:
    """Describe the columns by these rows. In the others, a category that these lack becomes unseen."""
    views, inputs = {view.name: view for view in dataset.views}, dict(dataset.inputs)
    for view in tables_of(dataset.views):
        inputs[view.name] = cells = inputs[view.name][np.arange(len(dataset))]
        columns = (_learn(column, cells[:, place], rows) for place, column in enumerate(view.columns))
        views[view.name] = with_typical(TableView(name=view.name, columns=tuple(columns)), cells, rows)
    views |= {
        view.name: learn_usual(dataset, view, rows) for view in dataset.views if isinstance(view, SignalView)
    }
    return replace(dataset, views=tuple(views.values()), inputs=inputs)


def with_typical(view: TableView, cells: NDArray[np.float32], rows: Indices) -> TableView:
    """A wide view keeps fewer quantiles, as explaining a row has no time for more."""
    count = min(TYPICAL_CELLS, _TYPICAL_CELLS_A_VIEW // len(view.columns) | 1)
    sample = np.sort(cells[rows[:: 1 + len(rows) // _ROWS_FOR_TYPICAL]], 0)
    quantiles = sample[((np.arange(count) + 0.5) / count * len(sample)).astype(np.intp)]
    columns = (
        column.model_copy(update={"typical": tuple(None if c != c else float(str(c)) for c in own)})
        for column, own in zip(view.columns, quantiles.T, strict=True)
    )
    return TableView(name=view.name, columns=tuple(columns))


def hide_categories(dataset: Dataset, held: Indices) -> tuple[Dataset, Indices]:
    """The held rows as a model of the other rows would read them, and which of them that changes."""
    part, changed = dataset.take(held), np.zeros(len(held), np.bool_)
    inputs, others = dict(part.inputs), np.setdiff1d(np.arange(len(dataset)), held)
    for view in tables_of(dataset.views):
        if any(column.categories for column in view.columns):
            known, cells = (dataset.inputs[view.name][rows] for rows in (others, held))
            for place in np.flatnonzero([bool(column.categories) for column in view.columns]):
                unseen = (cells[:, place] >= 0) & ~np.isin(cells[:, place], known[:, place])
                cells[unseen, place], changed = UNSEEN_CATEGORY, changed | unseen
            inputs[view.name] = cells
    return replace(part, inputs=inputs), np.flatnonzero(changed)


def _learn(column: Column, cells: NDArray[np.float32], rows: Indices) -> Column:
    """Renumbers a category's `cells` in place."""
    values = cells[rows].astype(np.float64)
    values = values[~np.isnan(values)]
    learned: dict[str, object] = {}
    if column.kind == "category":
        seen = np.unique(values).astype(np.intp)
        codes = np.full(len(column.categories), UNSEEN_CATEGORY)
        codes[seen] = np.arange(len(seen))
        cells[cells >= 0] = codes[cells[cells >= 0].astype(np.intp)]
        learned = {"categories": tuple(column.categories[code] for code in seen)}
    elif column.kind == "number" and len(values):
        if (sentinel := _find_sentinel(values)) is not None:
            values = values[values != np.float32(sentinel)]
        usual = rounded_range(*np.quantile(values, _USUAL_QUANTILES, method="nearest").tolist())
        learned = {"mean": values.mean(), "spread": values.std(), "usual": usual, "sentinel": sentinel}
    learned["gap_share"] = 1 - len(values) / len(rows)
    return Column.model_validate(column.model_dump(exclude={"mean", "spread", "usual", "sentinel"}) | learned)


def _find_sentinel(values: NDArray[np.float64]) -> float | None:
    """A customary code that lies far beyond all other values. A positive one might be a price or a cap, so
    it must recur, and lie further out."""
    for end in (values.min(), values.max()):
        if end in _SENTINELS and len(others := values[values != end]):
            low, high = others.min(), others.max()
            if end < 0:
                is_apart = low >= 0 or low - end > high - low
            else:
                is_apart = len(others) < len(values) - 1 and end - high > 3 * (high - low)
            if is_apart and low < high:
                return _SENTINELS[end]
    return None
