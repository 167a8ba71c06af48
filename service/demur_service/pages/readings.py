"""How the model reads each cell of an instance, for a page to show and to draw."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from demur_model.errors import InstanceError
from demur_model.views import Column, TableView, View
from demur_model.views.column import UNSEEN_CATEGORY


def readings_of(views: Sequence[View], instance: Mapping[str, Any]) -> dict[str, Any]:
    """By view, for those that have cells."""
    return {
        view.name: list(map(_reading, view.columns, view.to_columns(value).values()))
        for view in views
        if isinstance(view, TableView) and (value := instance.get(view.name)) is not None
    }


def _reading(column: Column, given: object) -> dict[str, Any]:
    """A `value`, which is None for a gap; or else `unseen` or `unreadable`."""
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
    return {"value": cell if column.kind == "number" else given}
