import pytest
import torch
from torch.testing import assert_close

from demur_model.nn.features import FeatureLayout, Features
from demur_model.nn.gaussians import Covariance, Gaussians
from demur_model.nn.scaling import Scaler


def correlated(rows, width):
    random = torch.Generator().manual_seed(0)
    return torch.randn(rows, width, generator=random) @ torch.randn(width, width, generator=random)


def test_a_power_of_the_covariance_matches_the_full_matrix():
    rows = correlated(200, 6)
    inverse = torch.linalg.inv(rows.T @ rows / 200 + 0.1 * torch.eye(6))
    assert_close(Covariance.of(rows, rank=6).power(rows, -1, 0.1), rows @ inverse, atol=1e-3, rtol=1e-3)


def test_distances_are_mahalanobis_distances_plus_a_constant():
    values, labels = correlated(300, 5) / 2, torch.arange(300) % 3
    values += labels[:, None]
    gaussians = Gaussians(FeatureLayout(("a",), (5,), (False,), (False,) * 5, (0,) * 5), classes=3, rank=8)
    gaussians.fit(values, torch.ones(300, 1, dtype=torch.bool), labels, ridge=0.05)
    means = torch.stack([values[labels == label].mean(0) for label in range(3)])
    residuals = values - means[labels]
    offsets = values[:, None] - means
    precision = torch.linalg.inv(residuals.T @ residuals / 300 + 0.05 * torch.eye(5))
    strangeness = gaussians(values, torch.zeros_like(values))
    excess = (strangeness + gaussians.log_spread).exp()[:, 0] - ((offsets @ precision) * offsets).sum(2)
    assert excess.min() > 0
    assert excess.max() - excess.min() < 0.01


def test_one_glitch_does_not_set_a_columns_scale():
    values = torch.randn(200, 2, generator=torch.Generator().manual_seed(0))
    values[:, 1] = 0
    values[7] = torch.tensor([-9999.0, 1.0])
    scaler = Scaler(FeatureLayout(("a",), (2,), (False,), (False, False), (0, 0)))
    scaler.fit(Features(values, torch.ones(200, 1)), by="deviation")
    spreads = [values[8:, 0].std().item(), values[:, 1].std().item()]
    assert scaler.gain.reciprocal().tolist() == pytest.approx(spreads, rel=0.05)
