"""Preparing a signal's readings [N, C, T]: filling in the lost ones, and their spectrum."""

import math

import torch
from torch import Tensor, nn

from demur_model.views.signal_faults import padded_length, taper

_LARGEST_RADIX = 32


def interpolated(readings: Tensor) -> Tensor:
    """A straight line across each run of NaN, level at the ends, and zeros for a channel that is all lost."""
    length = readings.shape[2]
    is_known, places = ~readings.isnan(), torch.arange(length, device=readings.device).float()
    known = torch.where(is_known, readings, 0)
    rank = is_known.float().cumsum(2)
    # The known readings' places move to the front, in order, and the lost ones' follow.
    count = rank[..., -1:]
    slot = torch.where(is_known, rank - 1, count + places - rank).long()
    in_order = known.scatter(2, slot, known * 0 + places)
    last = (count - 1).clamp(min=0)
    before, after = (in_order.gather(2, torch.minimum(n.clamp(min=0), last).long()) for n in (rank - 1, rank))
    first, second = known.gather(2, before.long()), known.gather(2, after.long())
    return first + (second - first) * ((places - before) / (after - before).clamp(min=1))


class Spectrum(nn.Module):
    """Power [N, C, bins], which sums to about the variance.

    A fast Fourier transform in matrix products, since ONNX Runtime has `DFT` only on the CPU.
    """

    def __init__(self, length: int) -> None:
        super().__init__()
        self.size = padded_length(length)
        self.taper = nn.Buffer(torch.from_numpy(taper(length)))
        stages, size = [], self.size
        while size > 1:
            stages.append(_Butterfly(size, radix := min(size, _LARGEST_RADIX)))
            size //= radix
        self.stages = nn.ModuleList(stages)

    def forward(self, filled: Tensor) -> Tensor:
        channels, length = filled.shape[1:]
        values = (filled - filled.mean(2, keepdim=True)) * self.taper
        values = (
            torch.cat([values, values[..., : self.size - length] * 0], 2) if length < self.size else values
        )
        values = values.reshape(-1, self.size, 1)
        real, imaginary = values, values * 0
        for stage in self.stages:
            real, imaginary = stage(real, imaginary)
        power: Tensor = (real * real + imaginary * imaginary).reshape(-1, channels, self.size)
        return power[..., : self.size // 2]


class _Butterfly(nn.Module):
    """One step of Cooley and Tukey's: [rows, size, done] to [rows, size / radix, radix · done]."""

    def __init__(self, size: int, radix: int) -> None:
        super().__init__()
        self.radix, self.rest = radix, size // radix
        turns = -2 * math.pi * torch.arange(radix, dtype=torch.float64)
        mixing = turns[:, None] * torch.arange(radix) / radix
        twiddle = (turns[:, None] * torch.arange(self.rest) / size)[..., None]
        self.cosine, self.sine = nn.Buffer(mixing.cos().float()), nn.Buffer(mixing.sin().float())
        self.along, self.across = nn.Buffer(twiddle.cos().float()), nn.Buffer(twiddle.sin().float())

    def forward(self, real: Tensor, imaginary: Tensor) -> tuple[Tensor, Tensor]:
        radix, rest, done = self.radix, self.rest, real.shape[2]
        x, y = (part.reshape(-1, radix, rest * done) for part in (real, imaginary))
        x, y = self.cosine @ x - self.sine @ y, self.sine @ x + self.cosine @ y
        x, y = (part.reshape(-1, radix, rest, done) for part in (x, y))
        if rest > 1:
            x, y = x * self.along - y * self.across, x * self.across + y * self.along
        x, y = (part.transpose(1, 2).reshape(-1, rest, radix * done) for part in (x, y))
        return x, y
