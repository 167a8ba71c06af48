"""Classifiers that are made of others: calibrated, voting and stacking ones."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from torch import Tensor, nn

from demur_training.wrap.layers import Cells, Scores, accepted, top_label

_NO_PROBABILITY = 1e-12


class Response(nn.Module):
    """A member's scores as scikit-learn takes them: for two classes, one column. `expected` are those."""

    def __init__(self, member: nn.Module, cells: Tensor, expected: Callable[[Any], NDArray[Any]]) -> None:
        super().__init__()
        self.member, self.sign = member, 1.0
        scores: Scores = member(Cells(cells))
        if scores.values.shape[1] == 2:  # an SVM's come with the opposite sign
            kept = np.flatnonzero(accepted(scores))
            last = np.reshape(expected(kept), (len(kept), -1))[:, -1]
            self.sign = float(np.sign(last @ scores.values[kept, 1].numpy()))

    def forward(self, cells: Cells) -> Cells:
        values, _, refusals = self.member(cells)
        return Cells((values[:, 1:] * self.sign if values.shape[1] == 2 else values).double(), refusals)


class Vote(nn.Module):
    """A member's label, as a probability of 1."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.classes = classes

    def forward(self, scores: Scores) -> Scores:
        return scores._replace(values=(scores.label == torch.arange(self.classes)).float())


class Average(nn.Module):
    def __init__(self, members: Sequence[nn.Module], weights: Sequence[float]) -> None:
        super().__init__()
        self.members, self.weights = nn.ModuleList(members), [float(each / sum(weights)) for each in weights]

    def forward(self, cells: Cells) -> Scores:
        parts = [member(Cells(cells.values)) for member in self.members]
        first, *others = (
            part.values.float() * weight for part, weight in zip(parts, self.weights, strict=True)
        )
        mean, refusals = sum(others, first), (each for part in parts for each in part.refusals)
        return Scores(mean, top_label(mean), (*cells.refusals, *refusals))


def weights_of(estimator: VotingClassifier | CalibratedClassifierCV) -> list[float]:
    if isinstance(estimator, CalibratedClassifierCV):
        return [1.0] * len(estimator.calibrated_classifiers_)
    weights = [1.0] * len(estimator.estimators) if estimator.weights is None else estimator.weights
    return [weight for weight, (_, each) in zip(weights, estimator.estimators, strict=True) if each != "drop"]


class Calibrate(nn.Module):
    """From a `Response` to probabilities, by one fold's calibrators."""

    def __init__(self, fold: Any, *, raw: bool) -> None:
        super().__init__()
        self.method, self.raw = fold.method, raw
        if self.method == "temperature":
            self.beta = float(fold.calibrators[0].beta_)
        elif self.method == "sigmoid":
            self.slope, self.offset = (
                nn.Buffer(torch.tensor([-getattr(each, name) for each in fold.calibrators]).double())
                for name in ("a_", "b_")
            )
        else:
            # Each class's line, as ramps that are added up. Flat ones fill up the shorter lines.
            size = max(2, *(len(each.X_thresholds_) for each in fold.calibrators))
            x, y = (
                torch.tensor(
                    np.array([np.pad(line, (0, size - len(line)), "edge") for line in lines])
                ).double()
                for lines in zip(*((c.X_thresholds_, c.y_thresholds_) for c in fold.calibrators), strict=True)
            )
            self.start, self.width = nn.Buffer(x[:, :-1].clone()), nn.Buffer(x.diff().clamp(min=1e-30))
            self.rise, self.offset = nn.Buffer(y.diff()), nn.Buffer(y[:, 0].clone())

    def forward(self, cells: Cells) -> Cells:
        values, is_binary = cells.values, cells.values.shape[1] == 1
        if self.method == "temperature":
            if is_binary:
                values = torch.cat([-values if self.raw else 1 - values, values], 1)
            logits = values if self.raw else (values + _NO_PROBABILITY).log()
            return Cells((logits * self.beta).softmax(1), cells.refusals)
        if self.method == "sigmoid":
            each = (values * self.slope + self.offset).sigmoid()
        else:
            each = (((values[..., None] - self.start) / self.width).clamp(0, 1) * self.rise).sum(
                2
            ) + self.offset
        each = torch.cat([1 - each, each], 1) if is_binary else each + _NO_PROBABILITY
        return Cells(each / each.sum(1, keepdim=True), cells.refusals)
