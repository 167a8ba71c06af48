"""What the engine is asked, whatever the protocol."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from typing import Any

from demur_model.row_runner import Block


class Query(ABC):
    """A request's rows. They are packed a piece at a time, so that a long request takes little memory."""

    ids: list[Any]
    """Each row's `_id` or None, known once the row is packed. A `msgspec.Raw` is JSON as it was written."""
    explain = False
    """Only for a query that packs one block a row."""
    is_trial = False
    """Someone is trying the model out, so these rows say nothing of its traffic."""
    wants_fallback = True
    outputs_wanted: Sequence[str] = ()

    def pieces(self, most: int) -> Iterator[range]:
        """The rows' numbers, in runs of up to `most`."""
        for first in range(0, len(self.ids), most):
            yield range(first, min(first + most, len(self.ids)))

    @abstractmethod
    def pack(self, piece: range) -> Sequence[Block]:
        """Raises InstanceError for a row that doesn't fit the model."""

    @abstractmethod
    def instance(self, number: int) -> dict[str, Any]:
        """A row that was packed, as JSON values by view and without its `_id`."""

    def cells(self, number: int, columns: Sequence[str | None]) -> dict[str, Any]:
        """What a flat row holds in these columns, which need not be the model's."""
        return {}
