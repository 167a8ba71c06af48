"""Noticing a dead camera from the pixels: a frame that is black, saturated or only noise.

A pretrained network finds a likely class in anything, so its features can't be relied on to tell.
"""

from typing import NamedTuple, Self

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

# Judging a coarse grid makes noise look the same at whatever size the camera sent it.
_GRID = 16
# Between each pair of values, trust rises from 0 to 1.
_CONTRAST = (1 / 255, 2 / 255)
_COHERENCE = (0.3, 0.4)
# A class with this share of dead-looking frames really looks like that: a plain colour, or a fine grain.
_USUAL_SHARE = 0.25
_LEAST_MARGIN = 0.02


class Look(NamedTuple):
    life: Tensor  # [N, 1]: 0 for a flat frame or pure noise, and 1 for a scene
    tones: Tensor  # [N, 2C]: each channel's mean and deviation

    @classmethod
    def of(cls, frames: Tensor) -> Self:
        """From [N, C, H, W] between 0 and 1."""
        mean = frames.mean((2, 3), keepdim=True)
        offsets = frames - mean
        deviation = offsets.square().mean((2, 3), keepdim=True).sqrt()
        cells = avg_pool2d(offsets, (max(1, frames.shape[2] // _GRID), max(1, frames.shape[3] // _GRID)))
        cells = cells - cells.mean((2, 3), keepdim=True)
        variance = _average(cells.square())
        # In a scene a cell resembles its neighbours, and in noise it doesn't.
        across = _average(cells[..., 1:] * cells[..., :-1]).abs()
        down = _average(cells[..., 1:, :] * cells[..., :-1, :]).abs()
        # A clamp, since the exporter drops so small an addend as if it were 0.
        coherence = (across + down) / (2 * variance).clamp(min=1e-12)
        life = _ramp(variance.sqrt(), *_CONTRAST) * _ramp(coherence, *_COHERENCE)
        return cls(life, torch.cat([mean, deviation], 1).flatten(1))


class CameraCheck(nn.Module):
    """Trust in frames [N, C, H, W], as [N, 1]."""

    def __init__(self, training: Look, labels: Tensor) -> None:
        super().__init__()
        usual = []
        for label in labels.unique():
            dead = (labels == label) & (training.life[:, 0] < 1)
            if dead.sum() >= max(2, _USUAL_SHARE * int((labels == label).sum())):
                usual.append(training.tones[dead].quantile(torch.tensor([0.05, 0.95]), 0))
        low, high = (torch.stack(usual) if usual else torch.zeros(0, 2, 1)).unbind(1)  # [classes, 2C]
        self.centre = nn.Buffer((low + high) / 2)
        self.reach = nn.Buffer(0.75 * (high - low) + _LEAST_MARGIN)

    def forward(self, frames: Tensor) -> Tensor:
        life, tones = Look.of(frames)
        if not len(self.centre):
            return life
        beyond = ((tones[:, None] - self.centre).abs() - self.reach).amax(2).amin(1, keepdim=True)  # [N, 1]
        return torch.maximum(life, 1 - _ramp(beyond, 0, _LEAST_MARGIN))


def _average(values: Tensor) -> Tensor:
    return values.flatten(1).mean(1, keepdim=True)


def _ramp(values: Tensor, start: float, end: float) -> Tensor:
    return ((values - start) / (end - start)).clamp(0, 1)
