"""From a stored prediction to a flat row, with the training file's columns."""

import base64
import math
from collections.abc import Mapping, Sequence
from typing import Any, Literal

from msgspec.json import encode
from sqlalchemy import Row

from demur_model.guarantees import MODEL_LABELLED
from demur_model.manifest import Manifest
from demur_model.quoting import quoted
from demur_model.views import Column, ImageView, SignalView, TableView, View
from demur_service.store.identifiers import to_datetime
from demur_service.store.inputs import OTHER_COLUMNS, values_of
from demur_service.store.labels import LabelEntry

CellType = Literal["number", "boolean", "text", "image", "readings", "channels"]

_TYPE_OF_KIND: dict[str, CellType] = {"number": "number", "boolean": "boolean", "image": "image"}
_OWN_TYPES: dict[str, CellType] = {
    **dict.fromkeys(("_prediction_id", "_id", "_time", "_model", "_version", "_answer"), "text"),
    **dict.fromkeys(("_abstain", "_audit", "_random_sample"), "boolean"),
    **dict.fromkeys(("_labelled_by", "_fallback"), "text"),
}


class Columns:
    """Those of every version, the newest's first. A row has gaps in the ones that its version lacked."""

    def __init__(self, manifests: Mapping[str, Manifest]) -> None:
        self._manifests = manifests
        self.types: dict[str, CellType] = {}
        for manifest in manifests.values():
            for name, kind in _types_of(manifest):
                if self.types.setdefault(name, kind) != kind:
                    self.types[name] = "text"
        newest = next(iter(manifests.values()))
        self.label = newest.label
        # `--time rows` names no column.
        self._group, self._time = (
            None if name in self.types or name == "rows" else name for name in (newest.group, newest.time)
        )
        for name in filter(None, (self._group, self._time, self.label)):
            self.types[name] = "text"
        self.types |= _OWN_TYPES
        self.cells_a_row = len(self.types) + max(
            sum(math.prod(view.row_shape) for view in manifest.views if isinstance(view, SignalView))
            for manifest in manifests.values()
        )
        self.notes: dict[str, None] = {}

    def row(self, stored: Row[Any], history: Sequence[LabelEntry] | None, in_sample: bool) -> dict[str, Any]:
        instance, answer = values_of(stored.instance), values_of(stored.answer)
        row: dict[str, Any] = dict.fromkeys(self.types)
        for view in self._manifests[stored.version].views:
            if not (value := instance.get(view.name)):
                continue
            cells = view.to_columns(value)
            if isinstance(view, TableView):
                cells = {column.name: _cell(column, cells[column.name]) for column in view.columns}
            elif isinstance(view, ImageView):
                cells = {view.column: base64.b64decode(value["b64"].rpartition(",")[2])}
            row |= {name: _text(cell) if self.types[name] == "text" else cell for name, cell in cells.items()}

        time, given = (
            to_datetime(stored.time).isoformat(timespec="microseconds"),
            instance.get(OTHER_COLUMNS, {}),
        )
        for name, stand_in, meaning in (
            (self._group, stored.prediction_id, "each counts as a group of its own"),
            (self._time, time, "they have the time of their prediction"),
        ):
            if name:
                row[name] = _text(given.get(name)) or stand_in
                if row[name] is stand_in:
                    self.notes[f"Some rows were sent without {quoted(name)}, so {meaning}."] = None
        truth = history[-1] if history and history[-1].kind == "label" else None
        later = next((entry.label for entry in history or () if entry.reviewer == MODEL_LABELLED), None)
        return row | {
            self.label: truth and truth.label,
            "_prediction_id": stored.prediction_id,
            "_id": _text(answer.get("_id")),
            "_time": time,
            "_model": stored.model,
            "_version": stored.version,
            "_answer": answer["label"],
            "_abstain": stored.abstain,
            "_audit": stored.audit,
            "_random_sample": in_sample,
            "_labelled_by": truth and truth.reviewer,
            "_fallback": (answer.get("fallback") or {}).get("label") or later,
        }


def _types_of(manifest: Manifest) -> list[tuple[str, CellType]]:
    return [
        (name, _type_of(view, kind)) for view in manifest.views for name, kind in view.column_kinds.items()
    ]


def _type_of(view: View, kind: str) -> CellType:
    if isinstance(view, SignalView) and kind == "signal":
        return "channels" if len(view.columns) < view.channels else "readings"
    return _TYPE_OF_KIND.get(kind, "text")


def _cell(column: Column, value: Any) -> Any:
    """As the model read it, in one spelling."""
    if type(value) is float and column.kind == "number":
        return value
    if math.isnan(cell := column.to_cell(value)):
        return None
    if column.kind == "category":
        return column.categories[int(cell)] if cell >= 0 else value
    return {"number": cell, "boolean": bool(cell)}.get(column.kind, value)


def _text(value: Any) -> str | None:
    return value if value is None or isinstance(value, str) else encode(value).decode()
