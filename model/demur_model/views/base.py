"""What every kind of view can do."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict, field_validator

from demur_model import names


def check_view_name(name: str) -> str:
    """Return the name, or raise ValueError if the graph or a request already gives it a meaning."""
    if not name:
        raise ValueError("a view needs a name")
    if name in (names.JOINT, names.VIEWS_PRESENT, *names.OUTPUTS):
        raise ValueError(f"a view can't be named {name!r}, which the model file uses itself")
    if name.startswith(("_", names.INTERNAL_PREFIX)):
        raise ValueError(f"the view name {name!r} can't start with '_' or '{names.INTERNAL_PREFIX}'")
    return name


class BaseView(BaseModel, ABC):
    """One named input: its entry in the manifest, and how a raw value becomes a row of its tensor."""

    model_config = ConfigDict(frozen=True)

    costly: ClassVar[bool] = False
    """Whether `to_row` takes long enough that a server must call it in a thread."""

    name: str

    _check_name = field_validator("name")(check_view_name)

    @property
    @abstractmethod
    def row_shape(self) -> tuple[int, ...]:
        """The shape of the graph input, without the batch dimension."""

    @property
    @abstractmethod
    def row_dtype(self) -> np.dtype[Any]:
        """The element type of the graph input."""

    @abstractmethod
    def to_row(self, value: object) -> NDArray[Any] | None:
        """Turn an instance's value into a row, or None if the view is missing.

        Raises InstanceError with the cause; the caller adds the instance and the view.
        """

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

    def blank(self, rows: int) -> NDArray[Any]:
        """Filling for rows that lack this view."""
        return np.zeros((rows, *self.row_shape), self.row_dtype)
