"""A column of a table view, and the one reading of a cell, be it from a file, a DataFrame or a request."""

import math
import unicodedata
from decimal import Decimal
from functools import cached_property
from statistics import NormalDist
from typing import Any, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict

from demur_model.errors import InstanceError
from demur_model.frames import plain_cell
from demur_model.views.dates import DATE_CODES, Part, date_code, date_with, read_date
from demur_model.views.numbers import read_number
from demur_model.views.words import ALSO_WORDS, BOOLEANS, GAPS, Vocabulary, names_of, truth_of

FLOAT32_MAX = float(np.finfo(np.float32).max)
# Anything smaller rounds to a finite float32, as the usual spelling of the largest, 3.4028235e38, must.
FLOAT32_OVERFLOW = 2.0**128 - 2.0**103
UNSEEN_CATEGORY = -1.0


class Column(BaseModel):
    model_config = ConfigDict(frozen=True)

    name: str
    kind: Literal["number", "boolean", "category", "date"] = "number"
    categories: tuple[str, ...] = ()
    mean: float | None = None
    """A number's mean over the training rows."""
    spread: float | None = None
    """A number's standard deviation over the training rows."""
    usual: tuple[float, float] | None = None
    """The range that holds nearly all of a number's training rows."""
    typical: tuple[float | None, ...] = ()
    """Cells at evenly spaced quantiles of the training rows. None is a gap."""
    limits: tuple[float | None, float | None] | None = None
    """The training rows rule out a number beyond these. None is no end."""
    valid: tuple[float | None, float | None] | None = None
    """The user ruled out a number beyond these."""
    gap_share: float | None = None
    """The share of training rows that lack it."""
    sentinel: float | None = None
    """A number, such as -999, that stands for a gap. It stays in the tensor, and the graph masks it."""
    date_parts: tuple[Part, ...] = ()
    """What a date's code holds. The other parts count as 0."""
    day_first: bool | None = None
    """How the training rows wrote dates such as 03/04/2024, if they showed it."""

    @cached_property
    def category_index(self) -> dict[str, int]:
        return {category: index for index, category in enumerate(self.categories)}

    @property
    def codes(self) -> range:
        """The whole numbers that stand for its values in a tensor. A number has none."""
        return range({"boolean": 2, "date": DATE_CODES}.get(self.kind, len(self.categories)))

    @property
    def usual_range(self) -> tuple[float, float] | None:
        """Format 1 has no `usual`, so there it is the middle 99% of a normal distribution."""
        if self.usual or self.mean is None or self.spread is None:
            return self.usual
        return rounded_range(self.mean - 2.58 * self.spread, self.mean + 2.58 * self.spread)

    @property
    def bounds(self) -> tuple[float, float]:
        """A row with a number outside them abstains. Each end is stated, or else learned."""
        ends = zip(
            self.valid or (None, None), self.limits or (None, None), (-math.inf, math.inf), strict=True
        )
        low, high = (next(end for end in choices if end is not None) for choices in ends)
        return low, high

    def typical_cells(self, count: int) -> list[float]:
        """Without `typical`, a number is taken to be normal, and all codes to be equally common."""
        shares = [(index + 0.5) / count for index in range(count)]
        if self.typical:
            cells = (self.typical[int(share * len(self.typical))] for share in shares)
            return [math.nan if cell is None else cell for cell in cells]
        if self.kind == "date":
            hours = (date_with(int(share * DATE_CODES) * 173 % DATE_CODES) for share in shares)
            return [date_code(moment, self.date_parts) for moment in hours]
        if self.codes:
            return [int(share * len(self.codes)) for share in shares]
        low, high = self.usual_range or (math.nan, math.nan)
        numbers = [(self.mean or 0) + (self.spread or 0) * NormalDist().inv_cdf(share) for share in shares]
        return list(np.clip(numbers, max(low, -FLOAT32_MAX), min(high, FLOAT32_MAX)))

    @property
    def expected(self) -> str:
        """What a cell must be, for an error."""
        return {
            "number": "a number",
            "boolean": "true or false",
            "category": "a string",
            "date": "a date whose day and month are clear, such as 2024-03-31 14:05",
        }[self.kind]

    def to_cell(self, value: object) -> float:
        """A typed value reads as its text would in a file. NaN is a gap."""
        if type(value) not in (float, int, str):
            value = plain_cell(value)
        if value is None or (isinstance(value, float) and value != value):
            return math.nan
        cell = None
        if isinstance(value, int | float) and type(value) is not bool and self.kind == "number":
            cell = value
        elif isinstance(value, str | int | float):
            cell = self._read(_text_of(value))
        if cell is None:
            raise InstanceError(f"column {self.name!r} must be {self.expected}, or null")
        if abs(cell) >= FLOAT32_OVERFLOW:
            raise InstanceError(f"column {self.name!r} is beyond the range of float32")
        return float(cell)

    def from_cell(self, cell: np.float32) -> Any:
        if cell != cell:
            return None
        if self.kind == "category":
            return self.categories[int(cell)] if cell >= 0 else "(unseen)"
        if self.kind == "date":
            return date_with(int(cell)).isoformat()
        return bool(cell) if self.kind == "boolean" else float(str(cell))

    def shown(self, cell: np.float32) -> Any:
        """As `from_cell`, but a date is only the parts that the model reads, such as "Monday 14:00"."""
        if self.kind != "date" or cell != cell:
            return self.from_cell(cell)
        formats = {"month": "%B", "weekday": "%A", "hour": "%H:00"}
        return date_with(int(cell)).strftime(" ".join(formats[part] for part in self.date_parts))

    def example(self) -> Any:
        if self.kind == "category":
            return self.categories[0] if self.categories else None
        return {"boolean": False, "date": "2024-05-15T12:00"}.get(self.kind, float(f"{self.mean or 0:.4g}"))

    def json_schema(self) -> dict[str, Any]:
        if self.kind in ("category", "date"):
            return {"type": ["string", "null"], "examples": list(self.categories[:10] or [self.example()])}
        return {"type": [self.kind, "null"]}

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(self.categories)

    @cached_property
    def _words_among_gaps(self) -> set[str]:
        """Beside these categories, `none` or `-` may be a word."""
        return set(names_of([*self.categories, *ALSO_WORDS, "-", "--"]))

    def _read(self, text: str) -> float | None:
        is_gap = text.lower() in GAPS
        if self.kind == "category":
            if (index := self._vocabulary.find(text)) is not None:
                return index
            return math.nan if is_gap and text not in self._words_among_gaps else UNSEEN_CATEGORY
        if is_gap:
            return math.nan
        if self.kind == "boolean":
            return truth_of(text)
        if self.kind == "date":
            moment = read_date(text, self.day_first)
            return None if moment is None else date_code(moment, self.date_parts)
        if (number := read_number(text)) is not None:
            return number
        if self.mean is None:  # empty in training, so its kind is unknown and a word tells nothing
            return math.nan
        was_zero_or_one = math.isclose((self.spread or 0) ** 2, self.mean * (1 - self.mean), abs_tol=1e-6)
        return BOOLEANS.get(text.lower()) if was_zero_or_one else None


def rounded_range(low: float, high: float) -> tuple[float, float]:
    """Widened to the two or three digits in which its ends differ."""
    if low == high:
        return (float(str(np.float32(low))),) * 2
    step = Decimal(1).scaleb(math.floor(math.log10(high - low)) - 1)
    low_end, high_end = (Decimal(f"{end:.7g}") / step for end in (low, high))
    return float(math.floor(low_end) * step), float(math.ceil(high_end) * step)


def _text_of(value: str | float) -> str:
    if isinstance(value, str):
        return unicodedata.normalize("NFC", value.strip())
    if isinstance(value, bool):
        return str(value).lower()
    if (
        isinstance(value, float)
        and value % 1
        and abs(value) < FLOAT32_MAX
        and float(np.float32(value)) == value
    ):
        value = float(str(np.float32(value)))  # a float32 column's 0.1
    # Decimal spells out the digits of 1e-05, and takes an integer of any length.
    return format(Decimal(value if isinstance(value, int) else repr(value)), "f")
