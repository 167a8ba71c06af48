"""Spoiling one view's tensor, for each kind of view."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_model.views import TableView, View
from demur_model.views.table import FLOAT32_MAX

MILD, BROKEN = 1.0, 10.0


def with_noise(view: View, tensor: NDArray[Any], strength: float, rng: np.random.Generator) -> NDArray[Any]:
    """A spoiled copy. At `MILD` the noise is about as strong as the signal; at `BROKEN` no signal is left."""
    return _table_noise(view, tensor, strength, rng)


def _table_noise(
    view: TableView, tensor: NDArray[Any], strength: float, rng: np.random.Generator
) -> NDArray[np.float32]:
    """Numbers move by training deviations; other cells are drawn anew. Missing cells stay missing."""
    spread = np.array([column.spread or 0 for column in view.columns])
    moved = tensor + strength * spread * rng.standard_normal(tensor.shape)
    choices = np.array([2 if column.kind == "boolean" else len(column.categories) for column in view.columns])
    drawn = np.floor(choices * rng.random(tensor.shape))
    redraw = (choices > 0) & ~np.isnan(tensor)
    redraw &= rng.random(tensor.shape) < strength**2 / (1 + strength**2)
    noisy = np.where(redraw, drawn, np.where(choices > 0, tensor, moved))
    return np.clip(noisy, -FLOAT32_MAX, FLOAT32_MAX).astype(np.float32)
