"""What wrapping needs of a user's model, whatever its kind. A new kind implements `UserModel`."""

import math
import sys
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from demur_model.nn.wrapped import OwnAnswer
from demur_training.data.dataset import Dataset, Indices
from demur_training.data.formats import Data
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter
from demur_training.wrap.layers import Cells, Scores, accepted, are_probabilities

_SAMPLED_ROWS = 2000
_WIDEST_USUAL_LEAD = 8.0


class Converted(nn.Module):
    """From all views' features, side by side, to the model's answer. `layers` turn `Cells` into `Scores`."""

    def __init__(self, layers: nn.Module, sample: Tensor) -> None:
        super().__init__()
        self.layers = layers
        given: Scores = layers(Cells(sample))
        kept = torch.from_numpy(accepted(given))
        scores, label = given.values[kept], given.label[kept]
        self.classes = max(2, scores.shape[1])
        self.gives_probabilities = are_probabilities(scores)
        # For two classes, an SVM's scores come with the opposite sign.
        is_opposite = scores.shape[1] == 2 and (scores.argmin(1, keepdim=True) == label).float().mean() > 0.9
        self.scale = -1.0 if is_opposite else 1.0

    def forward(self, features: Tensor) -> OwnAnswer:
        """The probabilities are even where there is no answer."""
        scores, label, refusals = self.layers(Cells(features))
        if not self.gives_probabilities:
            scores = (
                (scores * self.scale).softmax(1) if scores.shape[1] > 1 else (scores * self.scale).sigmoid()
            )
        if scores.shape[1] == 1:
            scores = torch.cat([1 - scores, scores], 1)
        refused = torch.cat([*refusals, scores.isnan()], 1).float().amax(1, keepdim=True)
        return OwnAnswer(torch.where(refused > 0, 1 / self.classes, scores), label, 1 - refused)

    def temper(self, features: Tensor) -> None:
        """Scale down logits that lie so far apart that most rows' probability would round to 1."""
        if not self.gives_probabilities:
            scores = self.layers(Cells(features)).values
            leads = scores.abs() if scores.shape[1] == 1 else -scores.topk(2).values.diff()
            if _WIDEST_USUAL_LEAD < (usual := float(leads.nanmedian())) < math.inf:
                self.scale *= _WIDEST_USUAL_LEAD / usual


@dataclass(frozen=True)
class Prepared:
    dataset: Dataset
    model: Converted
    tried: Indices
    answer: OwnAnswer
    """To the rows `tried`."""
    networks: Mapping[str, nn.Module] = field(default_factory=dict)
    """What makes the features of each view that is no table."""
    unread: Sequence[str] = ()
    """Views that serve only to notice strange rows."""
    unwatched: Sequence[str] = ()
    """Views in which nothing is strange."""


class UserModel(ABC):
    name: str
    classes: tuple[Any, ...] | None = None
    """None if it only numbers them. `prepare` may find them."""

    @abstractmethod
    def prepare(
        self, data: "Data | Sequence[Data]", selection: Selection, encoding: str, reporter: Reporter
    ) -> Prepared:
        """Read the rows as this model takes them, and turn it into layers that answer as it does."""

    @abstractmethod
    def settings(self) -> Mapping[str, Any]:
        """What would help to make it again."""

    def packages(self) -> set[str]:
        """Those that it was made or converted with, as they are imported."""
        return set()

    def described(self) -> dict[str, Any]:
        """For the manifest."""
        versions = {name: getattr(sys.modules.get(name), "__version__", None) for name in self.packages()}
        return {
            "model": self.name.replace("\\", "/").rpartition("/")[2],
            "model_settings": _plain(self.settings()),
            "model_libraries": {name: str(versions[name]) for name in sorted(versions) if versions[name]},
        }


def some_rows(dataset: Dataset, most: int = _SAMPLED_ROWS) -> Indices:
    return np.random.default_rng(0).permutation(len(dataset))[:most]


def _plain(value: Any) -> Any:
    """As JSON, with no path and none of the data: an object or a long list is only named."""
    value = value.item() if isinstance(value, np.generic) else value
    if isinstance(value, str):
        return "(a path)" if "/" in value or "\\" in value else value[:200]
    if isinstance(value, float) and not math.isfinite(value):
        return str(value)
    if value is None or isinstance(value, int | float):
        return value
    if isinstance(value, Mapping):
        return {str(key): _plain(each) for key, each in value.items()}
    if isinstance(value, list | tuple) and len(value) <= 100:
        return [_plain(each) for each in value]
    return str(getattr(value, "__name__", type(value).__name__))
