"""The short table of what was understood, shown before training."""

from collections import Counter
from collections.abc import Sequence

import numpy as np
from rich.table import Table as Grid
from rich.text import Text

from demur_model.views import SignalView, View, tables_of
from demur_model.views.signal import size_in_words
from demur_training.data.column_names import listed
from demur_training.data.dataset import Dataset
from demur_training.data.table import Table
from demur_training.reporter import Reporter

_CLASSES_SHOWN = 12
_COLUMNS_SHOWN = 6


def show_overview(dataset: Dataset, table: Table, unused: Sequence[str], reporter: Reporter) -> None:
    counts = np.bincount(dataset.labels).tolist()
    classes = [f"{_printable(name)} ({count:,})" for name, count in zip(dataset.classes, counts, strict=True)]
    shown = ", ".join(classes[:_CLASSES_SHOWN] + ["…"] * (len(classes) > _CLASSES_SHOWN))
    groups = "" if dataset.groups is None else f" in {len(np.unique(dataset.groups)):,} groups"
    reporter.note(f"{table.origin}: {len(dataset):,} rows{groups}, {len(classes)} classes: {shown}")
    grid = Grid(box=None, pad_edge=False)
    for title in ("View", "Columns"):
        grid.add_column(title, overflow="fold")
    grid.add_column("Rows without", justify="right")
    for view, present in zip(dataset.views, dataset.present.T, strict=True):
        grid.add_row(Text(_printable(view.name)), Text(_contents(view)), f"{int((~present).sum()):,}")
    reporter.console.print(grid)
    if unused:
        reporter.note(f"Not used: {listed(_by_array(unused, table), 30)}.")


def _contents(view: View) -> str:
    if isinstance(view, SignalView):
        first, *others = map(_printable, view.columns)
        names = [first, *others] if len(others) < _COLUMNS_SHOWN else [first, "…", others[-1]]
        return f"a signal of {size_in_words(*view.row_shape)}: {', '.join(names)}"
    values = {column.name: len(column.categories) for table in tables_of([view]) for column in table.columns}
    lines = []
    for kind, count in Counter(view.column_kinds.values()).items():
        names = [
            _printable(name) + (f" ({values[name]} values)" if kind == "category" else "")
            for name, held in view.column_kinds.items()
            if held == kind
        ]
        if count > _COLUMNS_SHOWN:
            names = [*names[:3], "…", names[-1]]
        plural = "categories" if kind == "category" else f"{kind}s"
        lines.append(f"{count:,} {kind if count == 1 else plural}: {', '.join(names)}")
    return "\n".join(lines)


def _by_array(columns: Sequence[str], table: Table) -> list[str]:
    """An array's name stands for all of its columns."""
    given = set(columns)
    whole = {name: held for name, held in table.arrays.items() if given.issuperset(held)}
    covered = {column for held in whole.values() for column in held}
    return [*whole, *(column for column in columns if column not in covered)]


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)
