"""Thousands of features of a window, in families that each see something else, and their projection.

Random kernels, after Dempster, Schmidt and Webb's MiniRocket, find shapes wherever they lie. They are blind
to level, place and exact pitch, which the other families supply.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool1d, conv1d

from demur_model.nn.encoders.waveform import Spectrum

TAPS = 9
_QUIETEST_BAND = 0.01  # of the mean one
_SILENCE = 1e-8


class Scale(NamedTuple):
    """Where some kernels look. Readings are averaged first, so that a wide kernel sees no fine detail."""

    averaged: int
    step: int
    """Between the averages."""
    dilation: int
    stride: int
    padding: int


class Kernels(nn.Module):
    """[N, C, T] to [N, kernels]: the share of places where each kernel's response passes its threshold.

    It passes gradually, since a hard comparison may fall either way on another device.
    """

    def __init__(self, scale: Scale, weight: Tensor, bias: Tensor) -> None:
        super().__init__()
        self.scale, self.weight, self.bias = scale, nn.Buffer(weight), nn.Buffer(bias)

    def forward(self, offsets: Tensor) -> Tensor:
        return self.responses(offsets).clamp(-0.5, 0.5).mean(2)

    def responses(self, offsets: Tensor) -> Tensor:
        averaged, step, dilation, stride, padding = self.scale
        offsets = avg_pool1d(offsets, averaged, step) if averaged > 1 else offsets
        return conv1d(offsets, self.weight, self.bias, stride, padding, dilation)


class Families(NamedTuple):
    """Each is [N, features]."""

    shapes: Tensor
    slopes: Tensor
    bands: Tensor
    lines: Tensor
    """A finer spectrum than `bands`."""
    rhythm: Tensor
    """The spectrum of the envelope, where a damaged bearing's knocks show."""
    statistics: Tensor
    profile: Tensor


class SignalFeatures(nn.Module):
    def __init__(self, channels: int, length: int, shapes: list[Kernels], slopes: list[Kernels]) -> None:
        super().__init__()
        self.shapes, self.slopes = nn.ModuleList(shapes), nn.ModuleList(slopes)
        self.envelope_spectrum = Spectrum(length)
        # Many channels share the room for detail.
        detail = min(128, max(16, 256 >> (channels - 1).bit_length()))
        self.bands_an_octave, self.lines_an_octave = detail // 8, detail
        self.profile_step = -(-length // (detail // 2))

    def forward(self, filled: Tensor, power: Tensor) -> Families:
        level = filled.mean(2, keepdim=True)
        offsets, slopes = filled - level, slopes_of(filled)
        envelope = self.envelope_spectrum(torch.cat([slopes, slopes[..., -1:]], 2).abs())
        return Families(
            torch.cat([kernels(offsets) for kernels in self.shapes], 1),
            torch.cat([kernels(slopes) for kernels in self.slopes], 1),
            _log_bands(power, self.bands_an_octave),
            _log_bands(power, self.lines_an_octave),
            _log_bands(envelope, self.bands_an_octave),
            _statistics(level, offsets, slopes),
            _compressed(avg_pool1d(filled, self.profile_step, self.profile_step) / 4).flatten(1),
        )


class Projection(nn.Module):
    """A window's `Families`, as the hundred or two features that a recipe learns from."""

    def __init__(self, features: SignalFeatures, centre: Tensor, axes: Tensor) -> None:
        super().__init__()
        self.features, self.centre, self.axes = features, nn.Buffer(centre), nn.Buffer(axes)

    def forward(self, filled: Tensor, power: Tensor) -> Tensor:
        return (torch.cat(list(self.features(filled, power)), 1) - self.centre) @ self.axes


def slopes_of(filled: Tensor) -> Tensor:
    return filled[..., 1:] - filled[..., :-1]


def _log_bands(power: Tensor, an_octave: int) -> Tensor:
    """The lowest bins stay apart, and each octave above is cut into as many bands."""
    parts, start = [power[..., : 2 * an_octave]], 2 * an_octave
    while start < power.shape[2]:
        parts.append(avg_pool1d(power[..., start : 2 * start], start // an_octave, start // an_octave))
        start *= 2
    floor = _QUIETEST_BAND * power.mean(2, keepdim=True) + _SILENCE / power.shape[2]
    return (torch.cat(parts, 2) + floor).log().flatten(1)


def _statistics(level: Tensor, offsets: Tensor, slopes: Tensor) -> Tensor:
    variance, slope_variance = (each.square().mean(2, keepdim=True) + _SILENCE for each in (offsets, slopes))
    top, bottom = offsets.amax(2, keepdim=True), offsets.amin(2, keepdim=True)
    scores = offsets / variance.sqrt()
    squares = scores.square()
    skew, kurtosis = (squares * scores).mean(2, keepdim=True), squares.square().mean(2, keepdim=True)
    signed = [
        level,
        level + top,
        level + bottom,
        top / variance.sqrt(),
        bottom / variance.sqrt(),
        skew,
        kurtosis,
    ]
    return torch.cat(
        [_compressed(torch.cat(signed, 2)), variance.log() / 2, slope_variance.log() / 2], 2
    ).flatten(1)


def _compressed(values: Tensor) -> Tensor:
    """Nearly the identity around 0, and a logarithm far out."""
    return values.sign() * (values.abs() + 1).log()
