"""Drawing random kernels, and setting their thresholds from training windows."""

import math

import numpy as np
import torch
from torch import Tensor

from demur_model.nn.encoders.signal_features import TAPS, Kernels, Scale

_SPACINGS = 12
# A share needs no more places than this to be steady, but no reading may be stepped over.
_PLACES = 512
_WIDEST_DILATION = 16
_RAISED_TAPS = 3
# The width of a threshold, as a share of its responses' spread, and at least of the signal's own.
_SOFTNESS, _LEAST_WIDTH = 0.05, 2e-4


def draw_kernels(windows: Tensor, count: int, *, first_is_padded: bool) -> list[Kernels]:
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
