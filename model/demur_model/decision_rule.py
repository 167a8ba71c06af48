"""The numbers in a model file that decide when it abstains. Calibration sets them, and nothing else."""

from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

from demur_model.names import INTERNAL_PREFIX

Array = TypeVar("Array")


class DecisionRule(NamedTuple, Generic[Array]):
    """Each field is an initializer. C counts the columns of all table views, in order."""

    risk_threshold: Array
    """[1]: abstain for `risk` when the largest belief is under it."""
    required_views: Array
    """bool [V]: abstain for `risk` when one of these is missing."""
    set_threshold: Array
    """[K]: the set holds each class that is at least this probable."""
    caution: Array
    """[1]: belief is discounted by the largest probability to this power."""
    miss_threshold: Array
    """[K]: abstain for `miss` when a class that isn't the label is more probable than this."""
    relative_cost: Array
    """[K]: a wrong answer's cost on each class, in reviews. Abstain for `cost` when over 1 is expected."""
    gap_weight: Array
    """[C, V]: abstain for `risk` when the gaps in the views that are present weigh 1 or more."""
    sentinel: Array
    """[C]: the value beside NaN that is a gap."""
    least_trust: Array
    """[V, S]: abstain for `risk` when a source keeps less than this share of its views' trust."""

    def initializers(self) -> dict[str, Array]:
        return {INTERNAL_PREFIX + name: value for name, value in zip(self._fields, self, strict=True)}


StoredRule: TypeAlias = DecisionRule[NDArray[Any]]


def uncalibrated(classes: int, views: int, sources: int, columns: int, caution: float | None) -> StoredRule:
    """The rule that abstains for `vacuity` alone."""
    return DecisionRule(
        risk_threshold=np.zeros(1, np.float32),
        required_views=np.zeros(views, np.bool_),
        set_threshold=np.zeros(classes, np.float32),
        caution=np.array([caution or 0], np.float32),
        miss_threshold=np.ones(classes, np.float32),
        relative_cost=np.zeros(classes, np.float32),
        gap_weight=np.zeros((columns, views), np.float32),
        sentinel=np.full(columns, np.nan, np.float32),
        least_trust=np.zeros((views, sources), np.float32),
    )
