"""What each fold's classifier makes of the rows that it never saw."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from demur_model.nn.features import Features
from demur_model.nn.reliance import Lacks
from demur_model.nn.robust import Readings, Robust
from demur_model.views.column import UNSEEN_CATEGORY
from demur_training.fit.job import Job

# A few dozen numbers are fitted on these rows, and more rows would only cost memory.
_MOST_ROWS, _MOST_CELLS = 8000, 4_000_000

Change = Callable[[Features], Features]


class _Part(NamedTuple):
    classifier: Robust
    features: Features
    labels: Tensor


@dataclass(frozen=True)
class HeldOutReadings:
    parts: list[_Part]

    @classmethod
    def of(cls, job: Job, classifiers: list[Robust], splits: list[tuple[Tensor, Tensor]]) -> Self:
        most = max(_MOST_ROWS // 2, min(_MOST_ROWS, _MOST_CELLS // sum(job.layout.widths)))
        parts = []
        for classifier, (kept, held) in zip(classifiers, splits, strict=False):
            # A class or a view that a fold never saw says nothing about the final networks, which see all.
            known = held[torch.isin(job.labels[held], job.labels[kept])]
            rows = known if len(known) else held
            rows = rows[torch.randperm(len(rows))[: most // len(classifiers)]]
            values, trust = job.features.take(rows)
            for feature in torch.tensor(job.layout.categories).nonzero()[:, 0]:
                codes = values[:, feature]
                codes[(codes >= 0) & ~torch.isin(codes, job.features.values[kept, feature])] = UNSEEN_CATEGORY
            features = Features(values, trust * job.features.trust[kept].any(0))
            parts.append(_Part(classifier, features, job.labels[rows]))
        return cls(parts)

    @property
    def labels(self) -> Tensor:
        return torch.cat([part.labels for part in self.parts])

    def of_each_class(self, most: int) -> Self:
        """About `most` rows of each class, or all that it has."""
        chance = most / self.labels.bincount().clamp(min=1)
        chosen = [
            torch.rand_like(part.labels, dtype=torch.float32) < chance[part.labels] for part in self.parts
        ]
        pairs = zip(self.parts, chosen, strict=True)
        return type(self)(
            [_Part(p.classifier, p.features.take(rows), p.labels[rows]) for p, rows in pairs if rows.any()]
        )

    @torch.no_grad()
    def read_folds(self, change: Change = lambda features: features) -> list[Readings]:
        return [part.classifier.read(part.classifier.scaler(change(part.features))) for part in self.parts]

    def read(self, change: Change = lambda features: features) -> Readings:
        return joined(self.read_folds(change))


def joined(parts: list[Readings]) -> Readings:
    *tensors, lacks = zip(*parts, strict=True)
    return Readings._make([*map(torch.cat, tensors), Lacks(*map(torch.cat, zip(*lacks, strict=True)))])
