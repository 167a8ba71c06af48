"""One Gaussian for each class in each view, from which the gate measures distances."""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import linear

from demur_model.nn.features import FeatureLayout

# A missing cell is filled with the mean, which may be this many variances from its true value.
_GAP_ALLOWANCE = 4.0
# Added to every distance, as a share of its largest term, so that rounding can't take it to 0.
_FLOOR = 0.02
# A class's own spread counts for as much as the pooled one once it has this many rows.
_POOLED_ROWS = 10
# Float32's rounding shows once a distance's largest term is this many times the spread between rows.
_MOST_CANCELLATION = 55.0
_UNSEEN_CLASS = 1e6


class Covariance(NamedTuple):
    """The variance within classes: along a few axes, and one figure for all other directions."""

    axes: Tensor  # [D, R], orthonormal
    variances: Tensor  # [R]
    rest: Tensor  # []

    @classmethod
    def of(cls, residuals: Tensor, rank: int) -> "Covariance":
        rows, width = residuals.shape
        _, lengths, axes = torch.svd_lowrank(residuals, min(rank + 16, rows, width), niter=3)
        variances = lengths[:rank].square() / rows
        rest = (residuals.square().sum() / rows - variances.sum()).clamp(min=0) / max(
            1, width - len(variances)
        )
        return cls(axes[:, :rank], variances.clamp(min=rest), rest)

    def power(self, rows: Tensor, exponent: float, ridge: float) -> Tensor:
        """rows · (Σ + ridge·I)^exponent, without forming Σ."""
        along, elsewhere = (self.variances + ridge) ** exponent, (self.rest + ridge) ** exponent
        return rows * elsewhere + ((rows @ self.axes) * (along - elsewhere)) @ self.axes.T


def class_means(values: Tensor, labels: Tensor, classes: int) -> Tensor:
    """[K, D], with zeros for a class that has no row."""
    sums = torch.stack([values[labels == label].sum(0) for label in range(classes)])
    return sums / labels.bincount(minlength=classes).clamp(min=1)[:, None]


class Gaussians(nn.Module):
    """Strangeness: the logarithm of a view's squared Mahalanobis distance to a class.

    A view's classes share a covariance, which each scales by its own spread. Flags are left out:
    a rare category is no sign of a fault.
    """

    def __init__(self, layout: FeatureLayout, classes: int, rank: int) -> None:
        super().__init__()
        views, self.widths = len(layout.widths), layout.widths
        self.rank, self.classes = min(rank, max(layout.widths)), classes
        self.measured = nn.Buffer(~torch.tensor(layout.indicators), persistent=False)
        # x·P·x is Σx²/rest less the squared projections on the axes; the other outputs are the terms with μ.
        self.projections = nn.ModuleList(nn.Linear(width, self.rank + classes) for width in layout.widths)
        self.square_weight = nn.Buffer(torch.zeros(sum(layout.widths), views))
        self.gap_weight = nn.Buffer(torch.zeros(sum(layout.widths), views))
        self.log_spread = nn.Buffer(torch.zeros(views, classes))
        self.requires_grad_(False)

    def forward(self, values: Tensor, gaps: Tensor) -> Tensor:
        """[N, D] to strangeness [N, V, K]. Each gap shrinks the distance by as much as it may have added."""
        values = values.to(self.square_weight.dtype)
        parts = [
            project(part)
            for project, part in zip(self.projections, values.split(self.widths, 1), strict=True)
        ]
        projected = torch.cat(parts, 1).unflatten(1, (len(parts), -1))  # [N, V, R + K]
        along, to_class = projected.split([self.rank, self.classes], 2)
        to_origin = torch.addmm(
            (along * along).sum(2), values * values, self.square_weight, beta=-1
        )  # [N, V]
        allowance = linear(gaps, self.gap_weight.T, gaps.new_ones(len(self.widths)))
        distance: Tensor = (to_origin[..., None] + to_class).float() / allowance[..., None]
        return distance.clamp(min=1e-6).log() - self.log_spread

    def fit(self, values: Tensor, present: Tensor, labels: Tensor, ridge: float) -> None:
        """`present` is [N, V]."""
        start, cancellation = 0, torch.zeros(len(self.widths))
        for view, width in enumerate(self.widths):
            columns, rows = slice(start, start := start + width), present[:, view]
            measured = values[rows, columns] * self.measured[columns]
            cancellation[view] = self._fit_view(view, columns, measured, labels[rows], ridge)
        if cancellation.square().mean().sqrt() > _MOST_CANCELLATION:
            self._use_float64()

    def _fit_view(self, view: int, columns: slice, values: Tensor, labels: Tensor, ridge: float) -> float:
        """Returns a distance's largest term, as a multiple of the spread between rows."""
        projection, measured = self.projections[view], self.measured[columns]
        assert isinstance(projection, nn.Linear)
        projection.weight.zero_()
        projection.bias.zero_()
        projection.bias[self.rank :] = 1
        if not len(values) or not measured.any():
            return 0
        means = class_means(values, labels, self.classes)
        residuals = values - means[labels]
        covariance = Covariance.of(residuals, self.rank)
        rest = covariance.rest + ridge
        removed = 1 / rest - 1 / (covariance.variances + ridge)
        pulls = covariance.power(means, -1, ridge)  # [K, D]: P·μ
        floor = _FLOOR * measured.sum() / rest
        counts = labels.bincount(minlength=self.classes)
        projection.weight[: len(removed)] = (covariance.axes * removed.sqrt()).T * measured
        projection.weight[self.rank :] = -2 * pulls * measured
        projection.bias[self.rank :] = (means * pulls).sum(1) + floor + _UNSEEN_CLASS * (counts == 0)
        self.square_weight[columns, view] = measured / rest

        # A row helped to place its class's mean, so a new row lies further out.
        own = (residuals * covariance.power(residuals, -1, ridge)).sum(1)
        size = counts[labels]
        own = own * (size + 1) / (size - 1).clamp(min=1) + floor
        precisions = measured * (1 / rest - covariance.axes.square() @ removed)
        self.gap_weight[columns, view] = _GAP_ALLOWANCE * precisions * values.square().mean(0) / own.mean()
        excess = (own.log() - own.log().mean()) * (size > 1)
        spread = class_means(excess[:, None], labels, self.classes)[:, 0]
        # Pooling moves a spread by one standard error at most, or a rare, varied class would look strange.
        error = ((excess - spread[labels]).square().mean() / (counts - 1).clamp(min=0.1)).sqrt()
        self.log_spread[view] = spread - (spread * _POOLED_ROWS / (counts + _POOLED_ROWS)).clamp(
            -error, error
        )
        return float(values.square().sum(1).mean() / rest / own.std(correction=0).clamp(min=1e-6))

    def _use_float64(self) -> None:
        """For columns that nearly repeat each other, as in a spectrum. It is slower, so others do without."""
        self.projections.double()
        self.square_weight = nn.Buffer(self.square_weight.double())
