"""Warnings for columns that lose something by being read as float32."""

from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_training.data.column_names import listed
from demur_training.data.columns.numbers import NumberReader
from demur_training.data.table import Chunk

_FEWEST_STEPS = 100


def lost_digits(
    first: Chunk,
    names: Sequence[str],
    parts: Sequence[NDArray[np.float32]],
    place: Mapping[str, int],
    semicolons: bool,
) -> Iterator[str]:
    """`parts` hold all rows as they were read, and `first` the first part's as they were written."""
    texts = [first[name] for name in names if first[name].dtype == pl.String]
    if texts:
        is_padded = pl.concat(texts).str.contains(r"^\s*0[0-9]{2,}\s*$").fill_null(False).to_numpy()
        if padded := [
            texts[index].name for index in np.flatnonzero(is_padded.reshape(len(texts), -1).any(1))
        ]:
            yield (
                f"Read as numbers, although some cells have leading zeros: {listed(padded)}. "
                "If they hold codes, such as postcodes, name them in --categories."
            )
    low, high = (
        end.reduce([end.reduce(part) for part in parts]).astype(np.float64) for end in (np.fmin, np.fmax)
    )
    is_narrow = high - low < _FEWEST_STEPS * np.spacing(np.abs(high), dtype=np.float32)
    if narrow := [name for name in names if is_narrow[place[name]]]:
        exact = NumberReader(semicolons=semicolons).read(first, narrow, np.float64)[0].T
        merged = [
            name
            for name, cells in zip(narrow, exact, strict=True)
            if len(np.unique(cells.astype(np.float32))) < len(np.unique(cells))
        ]
        if merged:
            yield (
                f"Values that differ only after the seventh digit become equal in float32: {listed(merged)}. "
                "Subtract the part that all rows share, here and in new rows."
            )
