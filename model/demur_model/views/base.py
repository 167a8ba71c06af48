"""What every kind of view can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, field_validator

from demur_model import names

FAR = 0.25
"""For a normal column, about four standard deviations from the mean."""


def check_view_name(name: str) -> str:
    """Return the name, or raise ValueError if the graph or a request already gives it a meaning."""
    if not name:
        raise ValueError("a view needs a name")
    if name in (names.JOINT, names.VIEWS_PRESENT, *names.OUTPUTS):
        raise ValueError(f"a view can't be named {name!r}, which the model file uses itself")
    if name.startswith(("_", names.INTERNAL_PREFIX)):
        raise ValueError(f"the view name {name!r} can't start with '_' or '{names.INTERNAL_PREFIX}'")
    return name


def redrawn(cells: NDArray[Any], strength: float, random: Generator) -> NDArray[np.bool_]:
    """Noise's share of the variance: half of the cells at strength 1, and 99% at 10."""
    return random.random(cells.shape) < strength**2 / (1 + strength**2)


class Oddity(NamedTuple):
    """A cell that is worth naming in an explanation."""

    view: str
    column: str
    text: str
    usual: tuple[float, float] | None = None
    distance: float = 0.0
    """How far outside the usual range, in widths of it. It is 0 for a gap."""

    @property
    def is_gap(self) -> bool:
        return self.distance == 0

    @property
    def is_far(self) -> bool:
        return self.distance >= FAR


class BaseView(BaseModel, ABC):
    """One named input: its entry in the manifest, and how a raw value becomes a row of its tensor."""

    model_config = ConfigDict(frozen=True)

    costly: ClassVar[bool] = False
    """Whether `to_row` takes long enough that a server must call it in a thread."""

    name: str
    kind: str

    _check_name = field_validator("name")(check_view_name)

    @property
    @abstractmethod
    def row_shape(self) -> tuple[int, ...]:
        """The shape of the graph input, without the batch dimension."""

    @property
    @abstractmethod
    def row_dtype(self) -> np.dtype[Any]:
        """The element type of the graph input."""

    @property
    @abstractmethod
    def column_names(self) -> tuple[str, ...]:
        """The columns of a file, or of a flat row, that it reads."""

    @abstractmethod
    def to_row(self, value: object) -> NDArray[Any] | None:
        """Turn an instance's value into a row, or None if the view is missing.

        Raises InstanceError with the cause; the caller adds the instance and the view.
        """

    @abstractmethod
    def from_row(self, row: NDArray[Any]) -> Any:
        """A JSON value that `to_row` reads as this row, for a caller who sent only the tensor."""

    @abstractmethod
    def with_noise(self, tensor: NDArray[Any], strength: float, random: Generator) -> NDArray[Any]:
        """A spoiled copy. At strength 1 the noise is about as strong as the signal; at 10 none is left."""

    @abstractmethod
    def example(self) -> Any:
        """A JSON value that `to_row` accepts."""

    @abstractmethod
    def json_schema(self) -> dict[str, Any]:
        """The JSON Schema of the values that `to_row` accepts."""

    @property
    def json_values(self) -> int:
        """The most JSON values that this view of one instance can consist of."""
        return 4

    @property
    def column_kinds(self) -> dict[str, str]:
        """What each of `column_names` holds, such as "number" or "image"."""
        return dict.fromkeys(self.column_names, self.kind)

    @property
    def refused_columns(self) -> dict[str, str]:
        """Other columns are ignored, but not these. Each has its cause, which follows its name."""
        return {}

    def changes_to(self, new: Self) -> Iterator[str]:
        """Why `new` would refuse or misread a value for this view. Each follows "The view NAME"."""
        before, after = len(self.column_names), len(new.column_names)
        if before != after:
            yield f"changes its number of {self.kind}s from {before} to {after}"
        elif (self.row_shape, self.row_dtype) != (new.row_shape, new.row_dtype):
            yield "has a tensor of another shape or type, so a ready-made one would be refused"

    def from_columns(self, cells: Sequence[Any]) -> Any:
        """An instance's value, from a flat row's cells in the order of `column_names`."""
        return cells[0] if len(cells) == 1 else cells

    def to_columns(self, value: Any) -> dict[str, Any]:
        """The flat row's cells, from a value that `to_row` accepts."""
        return dict(zip(self.column_names, [value] if len(self.column_names) == 1 else value, strict=True))

    def stand_in_cells(self, flat_row: Mapping[str, Any]) -> dict[str, Any]:
        """Cells of `column_names` that a flat row holds in another form."""
        return {}

    def row_packer(self) -> Callable[[Any], bytes | None]:
        """`to_row`, giving bytes. A kind of view may know a quicker way."""
        return lambda value: None if (row := self.to_row(value)) is None else row.tobytes()

    def number_packer(self) -> Callable[..., bytes] | None:
        """A short cut past `to_row` for an array of finite numbers, given as arguments, if there is one.

        It returns the row's bytes, or raises struct.error or OverflowError to leave the value to `to_row`.
        """
        return None

    def check_tensor(self, tensor: NDArray[Any]) -> NDArray[np.bool_]:
        """Which rows of a ready-made tensor hold this view.

        Raises InstanceError for a value that `to_row` would never have made.
        """
        return np.ones(len(tensor), np.bool_)

    def oddities(self, row: bytes) -> list[Oddity]:
        """What stands out in one packed row."""
        return []

    def blank(self, rows: int) -> NDArray[Any]:
        """Filling for rows that lack this view."""
        return np.zeros((rows, *self.row_shape), self.row_dtype)
