"""Imputers and encoders of categories.

skl2onnx refuses or misreads their most usual uses, such as a gap among words. A column has only so many
categories, so the fitted step is asked about each one, and its answers become a table.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import OneHotEncoder
from torch import Tensor, nn

from demur_training.wrap.inputs import Levels
from demur_training.wrap.kinds.estimator.structure import kept_by
from demur_training.wrap.layers import Cells, Lookup, Pick

_ROWS_AT_ONCE = 256


class Impute(nn.Module):
    """A category keeps its slot, and `levels` says what that now stands for."""

    def __init__(self, imputer: SimpleImputer, levels: Sequence[Levels | None]) -> None:
        super().__init__()
        marker = math.nan if pd.isna(imputer.missing_values) else imputer.missing_values
        markers, fillings, filled = [], [], list(levels)
        for place, (each, filling) in enumerate(zip(levels, imputer.statistics_, strict=True)):
            if each is None:
                markers.append(math.nan if isinstance(marker, str) else float(marker))
                fillings.append(float(filling))
                continue
            gaps = [_is_marker(value, imputer.missing_values) for value in each.values]
            filled[place] = Levels(
                tuple(filling if gap else v for gap, v in zip(gaps, each.values, strict=True))
            )
            markers.append(gaps.index(True) if any(gaps) else math.nan)
            fillings.append(markers[-1])
        self.fills_nan = marker != marker  # if not, it raises an error on one
        self.markers, self.fillings = (
            nn.Buffer(torch.tensor(each, dtype=torch.float64)) for each in (markers, fillings)
        )
        self.flagged = imputer.indicator_.features_.tolist() if imputer.add_indicator else []
        self.keep = Pick(kept_by(imputer))
        self.levels = [*(filled[place] for place in self.keep.places), *[None] * len(self.flagged)]

    def forward(self, cells: Cells) -> Cells:
        gaps = cells.values == self.markers
        if self.fills_nan:
            gaps = gaps | cells.values.isnan() if self.markers.isfinite().any() else cells.values.isnan()
        values = self.keep(Cells(torch.where(gaps, self.fillings, cells.values))).values
        refusals = cells.refusals if self.fills_nan else (*cells.refusals, cells.values.isnan())
        return Cells(torch.cat([values, gaps[:, self.flagged].double()], 1), refusals)


class _EncoderFlags(nn.Module):
    """From the place of each column's 1 to the flags."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.column = nn.Buffer(torch.arange(len(widths)).repeat_interleave(torch.tensor(widths)))
        self.place = nn.Buffer(torch.cat([torch.arange(width) for width in widths]).double())

    def forward(self, cells: Cells) -> Cells:
        flags: Tensor = cells.values.index_select(1, self.column) == self.place
        return Cells(flags.double(), cells.refusals)


def encode(encoder: Any, levels: Sequence[Levels]) -> nn.Module:
    if isinstance(encoder, OneHotEncoder):
        widths = _one_hot_widths(encoder)
        places = [
            _ask(encoder, levels, place, end - width, end, _place_of_one)[:, 0].tolist()
            for place, (width, end) in enumerate(zip(widths, np.cumsum(widths), strict=True))
        ]
        return nn.Sequential(Lookup(places), _EncoderFlags(widths))
    width = len(encoder.get_feature_names_out()) // len(levels)
    tables = [
        table.tolist()
        for place in range(len(levels))
        for table in _ask(encoder, levels, place, place * width, (place + 1) * width, np.asarray).T
    ]
    return nn.Sequential(Pick(np.arange(len(levels)).repeat(width).tolist()), Lookup(tables))


def dense(values: Any) -> NDArray[Any]:
    return np.asarray(values.toarray() if sparse.issparse(values) else values)


def _ask(
    encoder: Any, levels: Sequence[Levels], place: int, start: int, end: int, digest: Callable[[Any], Any]
) -> NDArray[np.float64]:
    """One column's outputs for each of its slots, and infinity where the encoder raises an error."""
    values, usual = levels[place].array(), [categories[:1] for categories in encoder.categories_]

    def transform(part: NDArray[Any]) -> Any:
        columns = [part if index == place else cells.repeat(len(part)) for index, cells in enumerate(usual)]
        frame = pd.DataFrame(
            {index: pd.Series(cells, dtype=cells.dtype) for index, cells in enumerate(columns)}
        )
        frame.columns = getattr(encoder, "feature_names_in_", frame.columns)
        try:
            return digest(dense(encoder.transform(frame))[:, start:end].astype(np.float64))
        except (ValueError, TypeError):
            if len(part) == 1:
                return np.full_like(digest(np.zeros((1, end - start))), math.inf)
            return np.concatenate([transform(half) for half in np.array_split(part, 2)])

    parts = [*np.array_split(values[:-2], 1 + len(values) // _ROWS_AT_ONCE), values[-2:]]
    return np.concatenate([transform(part) for part in parts])


def _place_of_one(flags: NDArray[np.float64]) -> NDArray[np.float64]:
    """−1 where no flag is set."""
    return (flags @ np.arange(1, flags.shape[1] + 1) - 1)[:, None]


def _one_hot_widths(encoder: OneHotEncoder) -> list[int]:
    count = len(encoder.categories_)
    merged = getattr(encoder, "infrequent_categories_", [None] * count)
    dropped = [None] * count if encoder.drop_idx_ is None else encoder.drop_idx_
    return [
        len(categories) - (0 if rare is None else len(rare) - 1) - (drop is not None)
        for categories, rare, drop in zip(encoder.categories_, merged, dropped, strict=True)
    ]


def _is_marker(value: Any, marker: Any) -> bool:
    if marker is None or marker is pd.NA:
        return bool(pd.isna(value))
    return bool(value == marker or (value != value and marker != marker))
