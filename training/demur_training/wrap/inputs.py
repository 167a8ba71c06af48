"""The input columns of a user's model of tables."""

import math
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray
from torch import Tensor

from demur_model.errors import DataError
from demur_training.data.column_names import listed, quoted, suggestion, tidy

_UNSEEN_WORD = "(a category that the model never saw)"


@dataclass(frozen=True)
class Levels:
    """What the model is given for each category that it knows, then for a gap, then for any other category.

    Inside the graph, such a column holds a position in `values`: its slot.
    """

    values: tuple[Any, ...]

    @classmethod
    def of(cls, categories: Iterable[Any], gap: Any = math.nan) -> Self:
        plain = (each.item() if isinstance(each, np.generic) else each for each in categories)
        known = list(dict.fromkeys(each for each in plain if each is not None and each == each))
        if not known or any(isinstance(each, str) for each in known):
            return cls((*known, gap, _UNSEEN_WORD))
        return cls((*known, gap, max(known) + 1))

    @property
    def known(self) -> tuple[Any, ...]:
        return self.values[:-2]

    @property
    def has_words(self) -> bool:
        return any(isinstance(each, str) for each in self.values)

    def array(self) -> NDArray[Any]:
        return np.array(self.values, object if self.has_words else np.float64)


class Feature(NamedTuple):
    """One of the model's input columns."""

    column: str | None
    """The data's name for it, or None if the model ignores it."""
    levels: Levels | None = None


class Offered(NamedTuple):
    """The columns that a model's inputs may be."""

    origin: str
    columns: list[str]
    """In the data's order."""
    views: Mapping[str, Sequence[str]]
    worded: set[str]

    def find(self, name: object) -> str | None:
        """Converters and LightGBM put an underscore for a space or a sign."""
        if tidy(name) in self.columns:
            return tidy(name)
        alike = [column for column in self.columns if _plain(column) == _plain(tidy(name))]
        return alike[0] if len(alike) == 1 else None

    def named(self, name: object) -> str:
        if (column := self.find(name)) is None:
            raise DataError(
                f"The model takes the column {quoted(name)}, which isn't among those of {self.origin}, or "
                f"is in no --view. {suggestion(str(name), self.columns)}".rstrip()
            )
        return column

    def in_order(self, count: int | None) -> list[str]:
        """For a model that has no names for its inputs."""
        if count not in (None, len(self.columns)):
            raise DataError(
                f"The model takes {count:,} columns without names, and {self.origin} has "
                f"{len(self.columns):,}: {listed(self.columns)}. Give just the model's, in its order; "
                "--drop leaves others out."
            )
        return self.columns


class GivenRows(NamedTuple):
    """The same rows twice, with a column for each feature."""

    raw_columns: list[NDArray[Any]]
    """As the model was used to them: words as words, and numbers in their full precision."""
    cells: Tensor
    """As the graph has them: float32, with slots for categories."""

    def take(self, rows: NDArray[Any]) -> "GivenRows":
        return GivenRows([column[rows] for column in self.raw_columns], self.cells[rows])


def _plain(name: str) -> str:
    return re.sub(r"[\W_]", "_", name).lstrip("_")
