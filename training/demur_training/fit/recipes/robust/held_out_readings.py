"""What each fold's classifier makes of the rows that it never saw."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from demur_model.nn.features import Features
from demur_model.nn.robust import Readings, Robust
from demur_training.fit.job import Job

# A few dozen numbers are fitted on these rows, and more rows would only cost memory.
_MOST_ROWS = 4000


class HeldOutReadings:
    def __init__(self, job: Job, classifiers: list[Robust], splits: list[tuple[Tensor, Tensor]]) -> None:
        self.folds, labels = [], []
        for classifier, (kept, held) in zip(classifiers, splits, strict=True):
            # A class or a view that a fold never saw says nothing about the final networks, which see all.
            known = held[torch.isin(job.labels[held], job.labels[kept])]
            rows = known if len(known) else held
            rows = rows[torch.randperm(len(rows))[: _MOST_ROWS // len(splits)]]
            values, trust = job.features.take(rows)
            self.folds.append((classifier, Features(values, trust * job.features.trust[kept].any(0))))
            labels.append(job.labels[rows])
        self.labels = torch.cat(labels)

    @torch.no_grad()
    def read(self, *, troubled: bool = False) -> Readings:
        parts = []
        for classifier, features in self.folds:
            if troubled:
                features = _trouble(features, classifier.scaler.membership.argmax(1))
            parts.append(classifier.read(classifier.scaler(features)))
        return Readings(*map(torch.cat, zip(*parts, strict=True)))


def _trouble(features: Features, view_of: Tensor) -> Features:
    """In each row one view goes missing or, where the others could outvote it, comes from another row."""
    (rows, views), device = features.trust.shape, features.trust.device
    chosen = one_hot(torch.randint(views, (rows,), device=device), views).bool() & (views > 1)
    swaps = (torch.rand(rows, 1, device=device) < 0.5) & (views > 2)
    other = features.take(torch.randperm(rows, device=device))
    return Features(
        torch.where(chosen[:, view_of], other.values, features.values),
        torch.where(chosen, other.trust * swaps, features.trust),
    )
