"""An array of two dimensions may be a grey image or a signal's channels. Only the model can say which."""

from typing import Any

from pydantic import BaseModel

_MOST_CHANNELS, _FEWEST_READINGS = 128, 16


class _View(BaseModel):
    name: str
    kind: str
    column: str | None = None
    columns: list[Any] = []


class ServedViews(BaseModel):
    """The part of `GET /model` that tells."""

    views: list[_View]

    def signals(self) -> dict[str, bool]:
        """For the name of each view, and of each image's or signal's column."""
        found = {view.column: False for view in self.views if view.column}
        found |= {name: True for view in self.views if view.kind == "signal" for name in view.columns}
        return found | {view.name: view.kind == "signal" for view in self.views}


class ViewKindsNeeded(Exception):
    """The request can't be encoded without `ServedViews`."""


def may_be_a_signal(value: object) -> bool:
    shape: tuple[int, ...] = (
        getattr(value, "shape", ()) if hasattr(type(value), "__array_interface__") else ()
    )
    return len(shape) == 2 and shape[0] <= _MOST_CHANNELS and shape[1] >= _FEWEST_READINGS
