"""From instances, as a request holds them, to the graph's inputs."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from demur_model.errors import InstanceError
from demur_model.names import VIEWS_PRESENT
from demur_model.views import View

Tensors: TypeAlias = dict[str, NDArray[Any]]
"""Graph inputs or outputs by name, each with the batch as its first dimension."""


def to_tensors(views: Sequence[View], instances: Sequence[Mapping[str, Any]]) -> Tensors:
    tensors = {view.name: view.blank(len(instances)) for view in views}
    present = np.zeros((len(instances), len(views)), np.bool_)
    for row, instance in enumerate(instances):
        if not isinstance(instance, Mapping):
            raise InstanceError(f"instance {row}: must be an object with views by name")
        if unknown := instance.keys() - tensors.keys() - {"_id"}:
            raise InstanceError(
                f"instance {row}: unknown view {min(map(str, unknown))[:80]!r}; "
                f"the views are {', '.join(tensors)}"
            )
        for index, view in enumerate(views):
            value = instance.get(view.name)
            try:
                encoded = None if value is None else view.to_row(value)
            except InstanceError as error:
                raise InstanceError(f"instance {row}, view {view.name!r}: {error}") from None
            if encoded is not None:
                tensors[view.name][row] = encoded
                present[row, index] = True
    return {**tensors, VIEWS_PRESENT: present}
