"""What the engine tells others."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from demur_model.answers import Record
from demur_model.instances import Tensors
from demur_model.manifest import Manifest
from demur_model.row_runner import Block
from demur_model.runtime import Model
from demur_service.engine.query import Query

BROKEN = "broken"
"""The one reason to abstain that is the service's. A row that has it has no other."""


@dataclass(slots=True)
class Answered:
    """A whole query's predictions. One that is refused half-way never becomes this."""

    model: Model
    query: Query
    predictions: list[Record]
    present: list[bytes]
    """For each row, one byte a view."""
    outputs: list[Tensors]
    """For each piece, the outputs that the query wants."""
    audited: Sequence[int] = ()
    """The rows that a store has drawn into its random sample."""


def model_abstains(prediction: Record) -> bool:
    """By its own decision, whatever the service then declined."""
    return bool(prediction["abstain"] and prediction.get("reasons") != [BROKEN])


def flat_row(query: Query, manifest: Manifest, number: int) -> dict[str, Any]:
    """The model's own columns of a row that was answered: no `_id`, and nothing else that it held."""
    instance, cells = query.instance(number), dict[str, Any]()
    for view in manifest.views:
        value = instance.get(view.name)
        cells |= dict.fromkeys(view.column_names) if value is None else view.to_columns(value)
    return cells


AnswerHook: TypeAlias = Callable[[Answered], Awaitable[None]]
"""Awaited before the answer leaves. It may change the predictions, or raise a `Refusal`.

It is cancelled if the deadline passes or the caller leaves.
"""


class Observer:
    """Told of what has happened, and can't change it. Each method must return at once.

    A trial's rows are only in `ran`.
    """

    def answered(self, answered: Answered) -> None:
        """The hooks are done, and the answer is about to leave."""

    def read(self, model: Model, blocks: Sequence[Block], rows: int) -> None:
        """A piece of a request, as the model got it."""

    def ran(self, name: str, rows: int, seconds: float, waits: list[float]) -> None:
        """A model ran a batch, for which its requests had waited so many seconds."""

    def loaded(self, model: Model) -> None:
        """A version is about to serve. This may be called in any thread."""

    def shadowed(self, candidate: Model, served: list[Record], own: list[Record]) -> None:
        """A candidate has answered some rows: the predictions that the callers got, and its own."""
