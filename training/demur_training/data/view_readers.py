"""One interface for reading any kind of view from a table's chunks."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from demur_model.views import View
from demur_training.data.dataset import Rows
from demur_training.data.table import Chunk


@dataclass(frozen=True)
class ReadView:
    view: View
    rows: Rows
    present: NDArray[np.bool_]


class Collector(Protocol):
    """Reads one or more views of labelled rows."""

    @property
    def columns(self) -> Sequence[str]:
        """What it needs in each chunk."""

    def add(self, chunk: Chunk) -> None: ...

    def finish(self) -> list[ReadView]:
        """The views of every row that was added."""


class ViewReader(Collector, Protocol):
    """Reads views that a model already describes."""

    def encode(self, chunk: Chunk) -> list[ReadView]:
        """The views of these rows alone, for `predict`. Nothing is kept."""
