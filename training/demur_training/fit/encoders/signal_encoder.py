"""Fitting a signal's encoder: its kernels, the weight of each family of features, and their projection."""

import math

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from demur_model.errors import DataError
from demur_model.nn.encoders.signal import OwnNetwork, SensorCheck, SignalEncoder, Window
from demur_model.nn.encoders.signal_features import (
    TAPS,
    Families,
    Kernels,
    Projection,
    Scale,
    SignalFeatures,
    slopes_of,
)
from demur_model.views import SignalView
from demur_training.data.dataset import Dataset
from demur_training.data.signals.usual import in_parts, sample_of
from demur_training.fit.loop import minimise

# Signals share the totals, within the limits for each.
_ALL_KERNELS, _KERNELS = 4800, (600, 2400)
_ALL_WIDTH, _WIDTH = 768, (48, 192)
_MOST_ROWS, _WEIGHING_ROWS = 600, 300
_THRESHOLD_ROWS, _THRESHOLD_READINGS = 48, 400_000
_USUAL_WEIGHTS = {
    **{"shapes": 1.0, "slopes": 1.0, "bands": 0.35, "lines": 0.15},
    **{"rhythm": 0.1, "statistics": 0.2, "profile": 0.2},
}
# In these families each feature has its own unit. A spread under the number given is only rounding or chance.
_LEAST_SPREAD = {"shapes": 2e-3, "slopes": 2e-3, "statistics": 0.01}
_LEAST_FAMILY_SPREAD = 0.01
_PENALTY, _LEAST_WEIGHT = 0.3, 0.01

_SPACINGS = 12
# A share needs no more places than this to be steady, but no reading may be stepped over.
_PLACES = 512
_WIDEST_DILATION = 16
_RAISED_TAPS = 3
# The width of a threshold, as a share of its responses' spread, and at least of the signal's own.
_SOFTNESS, _LEAST_WIDTH = 0.05, 2e-4


@torch.no_grad()
def build_encoder(
    view: SignalView, network: nn.Module | None, dataset: Dataset, sensor_check: bool
) -> SignalEncoder:
    if not len(rows := sample_of(dataset, view, np.arange(len(dataset)))):
        raise DataError(f"None of the rows that are fitted has the signal {view.name!r}.")
    window, check = Window(view), SensorCheck(view) if sensor_check else None
    if network is not None:
        return SignalEncoder(window, OwnNetwork(network), check)
    rows = rows[torch.randperm(len(rows))[:_MOST_ROWS].numpy()]
    parts = [window(torch.tensor(part)) for part in in_parts(dataset, view, rows)]
    readings, filled, power = map(torch.cat, zip(*parts, strict=True))
    labels = torch.tensor(dataset.labels[rows])
    # A broken window would claim axes of its own.
    if check is not None and (sound := check(readings, filled, power)[:, 0] > 0.5).sum() > len(rows) / 2:
        filled, power, labels = filled[sound], power[sound], labels[sound]

    signals = sum(isinstance(each, SignalView) for each in dataset.views)
    features = _draw_features(filled, int(np.clip(_ALL_KERNELS // signals, *_KERNELS)))
    families = _families(features, filled, power)
    centres = [family.mean(0) for family in families]
    offsets = [family - centre for family, centre in zip(families, centres, strict=True)]
    gains = list(map(_gain, Families._fields, offsets))
    weights = _weigh([each * gain for each, gain in zip(offsets, gains, strict=True)], labels)
    gain = torch.cat([gain * weight.sqrt() for gain, weight in zip(gains, weights, strict=True)])
    axes = _axes(torch.cat(offsets, 1) * gain, int(np.clip(_ALL_WIDTH // signals, *_WIDTH)))
    return SignalEncoder(window, Projection(features, torch.cat(centres), gain[:, None] * axes), check)


def _draw_features(filled: Tensor, kernels: int) -> SignalFeatures:
    some = filled[: min(_THRESHOLD_ROWS, max(4, _THRESHOLD_READINGS // filled[0].numel()))]
    shapes = _draw_kernels(some - some.mean(2, keepdim=True), kernels // 2, first_is_padded=True)
    slopes = _draw_kernels(slopes_of(some), kernels // 2, first_is_padded=False)
    return SignalFeatures(filled.shape[1], filled.shape[2], shapes, slopes)


def _families(features: SignalFeatures, filled: Tensor, power: Tensor) -> Families:
    step = max(4, 16_384 // filled.shape[2])
    parts = map(features, filled.split(step), power.split(step))
    return Families(*map(torch.cat, zip(*parts, strict=True)))


def _gain(family: str, offsets: Tensor) -> Tensor:
    """Makes the family's variances sum to 1. A spectrum keeps one unit, so that a lone peak stands out."""
    variance = offsets.square().mean(0)
    if family in _LEAST_SPREAD:
        unit = (variance.sqrt() + _LEAST_SPREAD[family]).square()
    else:
        unit = variance.mean().clamp(min=_LEAST_FAMILY_SPREAD**2)
    return (unit * len(variance)).rsqrt().expand_as(variance)


def _weigh(families: list[Tensor], labels: Tensor) -> Tensor:
    """The weights with which a ridge regression best tells each row's class from the other rows."""
    rows = [family[:_WEIGHING_ROWS].double() for family in families]
    likeness, truth = torch.stack([each @ each.T for each in rows]), one_hot(labels[:_WEIGHING_ROWS]).double()
    usual = torch.tensor([_USUAL_WEIGHTS[name] for name in Families._fields]).double().log()

    def objective(numbers: Tensor) -> Tensor:
        weights, ridge = (usual + numbers[1:]).softmax(0), 0.01 + (numbers[0] - 3).exp()
        inverse = (torch.einsum("f,fij->ij", weights, likeness) + 1 + ridge * torch.eye(len(truth))).inverse()
        left_out_errors = inverse @ truth / inverse.diagonal()[:, None]
        return left_out_errors.square().mean().log() / 2 + _PENALTY * numbers.square().sum() / len(truth)

    with torch.enable_grad():
        best = minimise(objective, usual.new_zeros(len(usual) + 1), [(-6, 6)] * (len(usual) + 1))
    # Every family keeps a say, so that a window can look strange in any.
    return (usual + best[1:]).softmax(0).float() + _LEAST_WEIGHT


def _axes(rows: Tensor, width: int) -> Tensor:
    """[features, at most `width`], such that distances between windows stay about as they are.

    Principal axes alone would hide what is new in a new window, and it would look more familiar than a
    held-out one. So a few random axes carry the rest. All are then mixed, or a recipe's scaling of each
    feature would blow up the faint ones.
    """
    spare = width // 6
    variances, directions = torch.linalg.eigh((rows @ rows.T).double())
    kept = torch.nonzero(variances > 1e-4 * variances[-1].clamp(min=1))[spare - width :, 0]
    principal = rows.T @ (directions[:, kept] / variances[kept].sqrt()).float()
    random = torch.randn(rows.shape[1], spare) / spare**0.5
    axes = torch.cat([principal, random - principal @ (principal.T @ random)], 1)
    mixing: Tensor = torch.linalg.qr(torch.randn(axes.shape[1], axes.shape[1])).Q
    return axes @ mixing


def _draw_kernels(windows: Tensor, count: int, *, first_is_padded: bool) -> list[Kernels]:
    """About `count` kernels for windows like these [N, C, T], from the finest spacing to the widest."""
    channels, length = windows.shape[1:]
    spacings = np.geomspace(1, (length - 1) / (TAPS - 1), _SPACINGS).astype(int)
    drawn = []
    for index, (spacing, times) in enumerate(zip(*np.unique(spacings, return_counts=True), strict=True)):
        scale = _scale(int(spacing), length, is_padded=index % 2 != first_is_padded)
        weight = _weights(count * int(times) // _SPACINGS, channels)
        drawn.append(_with_thresholds(Kernels(scale, weight, torch.zeros(len(weight))), windows))
    return drawn


def _scale(spacing: int, length: int, *, is_padded: bool) -> Scale:
    """Padded kernels also see the window's ends."""
    step = 1 << (spacing // _WIDEST_DILATION).bit_length()
    averaged, dilation = max(1, spacing // 2), spacing // step
    averages, span = (length - averaged) // step + 1, (TAPS - 1) * dilation
    # An odd stride doesn't lock on to one phase of a pattern that repeats every 2, 4 or 8 readings.
    stride = min(span, math.ceil(averages / _PLACES)) | 1
    return Scale(averaged, step, dilation, stride, span // 2 if is_padded or averages < 1.5 * span else 0)


def _weights(count: int, channels: int) -> Tensor:
    """Each kernel has three taps of 2 and six of -1, on a few channels."""
    taps = 3.0 * (torch.rand(count, 1, TAPS).argsort(2) < _RAISED_TAPS) - 1
    mixed = ((min(channels, TAPS) + 1) ** torch.rand(count, 1)).long()
    return taps * (torch.rand(count, channels).argsort(1) < mixed)[..., None]


def _with_thresholds(kernels: Kernels, windows: Tensor) -> Kernels:
    """Each is one of the kernel's own responses, so they lie where responses are dense."""
    responses = kernels.responses(windows).transpose(0, 1).flatten(1)  # [kernels, windows · places]
    threshold = responses.gather(1, torch.randint(responses.shape[1], (len(responses), 1)))
    sample = responses[:, torch.randint(responses.shape[1], (_PLACES,))]
    spread = (sample - threshold).abs().quantile(0.75, 1)
    width = (_SOFTNESS * spread).clamp(min=_LEAST_WIDTH * max(float(windows.std((1, 2)).median()), 0.01))
    return Kernels(kernels.scale, kernels.weight / width[:, None, None], -threshold[:, 0] / width)
