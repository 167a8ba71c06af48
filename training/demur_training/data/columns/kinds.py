"""Telling what a column holds when not all of it reads as numbers."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from demur_model.views.words import BOOLEANS, GAPS, truth_of
from demur_training.data.columns.times import looks_like_time

Kind = Literal["number", "measurement", "boolean", "category", "time", "id"]
"""A `measurement` is a number with a unit, a currency or a bound: 12 kg, 5%, $3, <0.5."""

_FEW_VALUES = 5
_MANY_VALUES = 20
_SAMPLED_VALUES = 20_000
_DIGITS = r"[+\-−]?([0-9][0-9.,'’\s]{0,60}|[.,][0-9]+)([eE][+-]?[0-9]+)?"
_NUMBER = re.compile(rf"{_DIGITS}|[+-]?inf(inity)?", re.IGNORECASE)
_MEASUREMENT = re.compile(rf"[-(<>≤≥=~'$€£¥\s]{{0,4}}{_DIGITS}(\s[^\s0-9]{{1,8}}[23]?|[^\s0-9]{{1,4}})?")
_FRACTION = re.compile(r"[0-9][.,][0-9]")


def count_filled(texts: Sequence[str], codes: NDArray[np.int64]) -> dict[str, int]:
    """The number of rows for each text that is no gap."""
    counts = zip(texts, np.bincount(codes).tolist(), strict=True)
    return {text: count for text, count in counts if text.lower() not in GAPS}


def kind_of(counts: Mapping[str, int]) -> Kind:
    values = list(counts)[:: 1 + len(counts) // _SAMPLED_VALUES]
    rows = sum(counts[value] for value in values)

    def matching(test: Callable[[str], object]) -> tuple[list[str], int]:
        found = [value for value in values if test(value)]
        return found, sum(counts[value] for value in found)

    spelled, _ = matching(lambda value: value.lower() in BOOLEANS)
    if spelled and all(
        value in spelled or (value[0] in "01" and truth_of(value) is not None) for value in values
    ):
        return "boolean"
    if 2 * matching(looks_like_time)[1] > rows:
        return "time"
    # By rows or by different values: a sensor that says `Bad` for most of a day still gives numbers.
    numbers, number_rows = matching(_NUMBER.fullmatch)
    if 2 * number_rows >= rows or 2 * len(numbers) > len(values):
        return "number"
    measured, _ = matching(_MEASUREMENT.fullmatch)
    most_codes = _FEW_VALUES if any(map(_FRACTION.search, measured)) else _MANY_VALUES
    if len(measured) > max(most_codes, len(values) / 2):
        return "measurement"
    return "id" if len(values) > max(_MANY_VALUES, 0.9 * rows) else "category"
