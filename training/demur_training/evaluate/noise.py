"""Spoiling one view's tensor, for each kind of view."""

from typing import Any

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

from demur_model.views import ImageView, TableView, TextView, View
from demur_model.views.table import FLOAT32_MAX

MILD, BROKEN = 1.0, 10.0

Tensor = NDArray[Any]


def with_noise(view: View, tensor: Tensor, strength: float, random: Generator) -> Tensor:
    """A spoiled copy. At `MILD` the noise is about as strong as the signal; at `BROKEN` no signal is left."""
    match view:
        case TableView():
            noisy = _table_noise(view, tensor, strength, random)
        case ImageView():
            noisy = _image_noise(view, tensor, strength, random)
        case TextView():
            noisy = _text_noise(view, tensor, strength, random)
    return noisy.astype(tensor.dtype)


def _table_noise(view: TableView, tensor: Tensor, strength: float, random: Generator) -> Tensor:
    """Numbers move by training deviations; other cells are drawn anew. Missing cells stay missing."""
    spread = np.array([column.spread or 0 for column in view.columns])
    moved = tensor + strength * spread * random.standard_normal(tensor.shape)
    choices = np.array([2 if column.kind == "boolean" else len(column.categories) for column in view.columns])
    drawn = np.floor(choices * random.random(tensor.shape))
    kept = np.isnan(tensor) | ~_redrawn(tensor, strength, random)
    noisy: Tensor = np.where(choices > 0, np.where(kept, tensor, drawn), moved)
    return noisy.clip(-FLOAT32_MAX, FLOAT32_MAX)


def _image_noise(view: ImageView, tensor: Tensor, strength: float, random: Generator) -> Tensor:
    """Pixels move by their own image's deviation."""
    spread = tensor.std((1, 2, 3), np.float32, keepdims=True)
    noisy: Tensor = tensor + strength * spread * random.standard_normal(tensor.shape, np.float32)
    return noisy.clip(0, 2**view.bits - 1).round()


def _text_noise(view: TextView, tensor: Tensor, strength: float, random: Generator) -> Tensor:
    """Tokens are drawn anew from the vocabulary. The tokenizer's own marks and the padding stay."""
    ids, noisy = tensor[:, 0], tensor.copy()
    is_word = (tensor[:, 1] == 1) & ~np.isin(ids, list(view.tokenizer.get_added_tokens_decoder()))
    drawn = random.integers(view.vocabulary_size, size=ids.shape)
    noisy[:, 0] = np.where(is_word & _redrawn(ids, strength, random), drawn, ids)
    return noisy


def _redrawn(cells: Tensor, strength: float, random: Generator) -> NDArray[np.bool_]:
    """Noise's share of the variance: half of the cells at `MILD`, and 99% at `BROKEN`."""
    return random.random(cells.shape) < strength**2 / (1 + strength**2)
