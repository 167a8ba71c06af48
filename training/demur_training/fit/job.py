"""What a recipe is given, and what it gives back."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, Generic, Literal, NamedTuple

import torch
from torch import Tensor

from demur_model.nn.classifier import EvidentialClassifier
from demur_model.nn.encoders import Encoders
from demur_model.nn.features import FeatureLayout, Features
from demur_training.data.dataset import Dataset, Indices
from demur_training.fit.settings import Chosen, RecipeSettings
from demur_training.reporter import Reporter


@dataclass(frozen=True)
class Job:
    dataset: Dataset
    layout: FeatureLayout
    features: Features
    labels: Tensor
    reporter: Reporter
    encoders: Encoders | None = None
    """What made the features, for a recipe that encodes input of its own."""

    @property
    def classes(self) -> int:
        return len(self.dataset.classes)

    @property
    def device(self) -> torch.device:
        return self.labels.device

    def rows(self, indices: Indices) -> Tensor:
        return torch.from_numpy(indices).to(self.device)


class Fold(NamedTuple):
    """A classifier, and rows that it never trained on."""

    classifier: EvidentialClassifier
    rows: Tensor


class Fitted(NamedTuple):
    classifier: EvidentialClassifier
    folds: list[Fold]
    """Where the held-out figures come from."""
    method: Literal["validation", "cross-fit"]
    chosen: dict[str, float]
    """What the recipe chose from the data, for the manifest."""


class Recipe(ABC, Generic[Chosen]):
    settings_type: ClassVar[type[RecipeSettings]]

    def __init__(self, name: str, settings: Chosen) -> None:
        self.name = name
        self.settings = settings

    @abstractmethod
    def fit(self, job: Job) -> Fitted: ...
