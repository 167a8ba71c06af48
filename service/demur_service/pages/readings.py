"""How the model reads each cell of an instance, for a page to show and to draw."""

import math
import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from demur_model.errors import InstanceError
from demur_model.views import Column, SignalView, TableView, View
from demur_model.views.column import UNSEEN_CATEGORY
from demur_model.views.numbers import either
from demur_model.views.signal_values import to_json


def readings_of(views: Sequence[View], instance: Mapping[str, Any]) -> dict[str, Any]:
    """By view: a table's reading of each cell, and a signal's channels."""
    found: dict[str, Any] = {}
    for view in views:
        if (value := instance.get(view.name)) is None:
            continue
        if isinstance(view, TableView):
            found[view.name] = list(map(_reading, view.columns, view.to_columns(value).values()))
        elif isinstance(view, SignalView):
            found[view.name] = _channels(view, value)
    return found


def likelier_number(column: Column, text: str) -> float | None:
    """Of 1.61 and 1610, the `1.610` or `1,610` that is nearer to what is usual in this column."""
    if not (re.match(either(".,"), text) and column.usual_range):
        return None
    low, high = column.usual_range

    def distance(number: float) -> float:
        return abs(math.asinh(number) - math.asinh(min(max(number, low), high)))

    small, large = float(text.replace(",", ".")), float(re.sub("[.,]", "", text))
    return None if distance(small) == distance(large) else min(small, large, key=distance)


def _channels(view: SignalView, value: object) -> list[Any] | None:
    """None for one that is missing, or that `/predict` will refuse."""
    try:
        row = view.to_row(value)
    except InstanceError:
        return None
    return None if row is None else to_json(row)


def _reading(column: Column, given: object) -> dict[str, Any]:
    """A `value`, which is None for a gap; or else `unseen` or `unreadable`. `likelier` is another reading."""
    try:
        cell = column.to_cell(given)
    except InstanceError:
        return {"unreadable": True}
    if cell != cell or cell == column.sentinel:
        return {"value": None}
    if column.kind == "category" and cell == UNSEEN_CATEGORY:
        return {"unseen": True}
    if column.kind in ("category", "boolean"):
        return {"value": column.from_cell(np.float32(cell))}
    if isinstance(given, str) and (likelier := likelier_number(column, given.strip())) not in (None, cell):
        return {"value": cell, "likelier": likelier}
    return {"value": cell if column.kind == "number" else given}
