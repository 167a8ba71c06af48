"""How sensors fail: a flat line, dropouts, clipping, hum, a wrong gain or offset.

The graph's trust and an explanation's words must agree, so both run this code: `xp` is NumPy or torch.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple, Self, TypeAlias

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel, ConfigDict

Array: TypeAlias = Any

# Squares of readings stay finite in float32 below this many times a channel's usual size.
LARGEST = 1e6
_FLAT = 1e-4
_BANDS = 32
_QUIETEST_BAND = 0.02
_RAIL = 0.01  # of a window's range
_TAPERED = 1 / 16


class UsualChannel(BaseModel):
    """What one channel's sound windows looked like in training."""

    model_config = ConfigDict(frozen=True)

    mean: float
    spread: float
    """The usual size of a reading's distance from `mean`. It is never 0."""
    level: tuple[float, float]
    """The range of a window's mean."""
    amplitude: tuple[float, float]
    """The range of a window's standard deviation."""
    lost: float
    """The largest share of a window. So are `dropout` and `clipped`."""
    dropout: float
    clipped: float
    tones: tuple[float, ...]
    """For each octave, the largest share of the power that one frequency holds."""
    gain_weights: tuple[float, ...]
    """A regression from the spectrum's shape to the logarithm of the amplitude, with its intercept last."""
    gain_error: float


class Measures(NamedTuple):
    """Each is [N, C], or [N, C, bands]. Readings are in units of `spread`, from `mean`."""

    level: Array
    log_amplitude: Array
    lost: Array
    dropout: Array
    """The share that lies in long runs of lost or repeated readings."""
    clipped: Array
    tones: Array
    shape: Array


class Limits(NamedTuple):
    """`UsualChannel`, as arrays with a row a channel, in the units of `Measures`."""

    mean: Array
    spread: Array
    level: Array
    log_amplitude: Array
    lost: Array
    dropout: Array
    clipped: Array
    tones: Array
    gain_weights: Array
    gain_error: Array

    @classmethod
    def of(cls, channels: Sequence[UsualChannel]) -> Self:
        given = {
            name: np.array([getattr(each, name) for each in channels]) for name in UsualChannel.model_fields
        }
        mean, spread = given.pop("mean")[:, None], given.pop("spread")[:, None]
        level, amplitude = (given.pop("level") - mean) / spread, given.pop("amplitude") / spread
        limits = cls(mean, spread, level, np.log(amplitude.clip(_FLAT)), **given)
        return cls(*(each.astype(np.float32) for each in limits))


class Doubts(NamedTuple):
    """Each is [N, C], from 0 for a sound window to 1. One fault can cause those after it."""

    dropout: Array
    lost: Array
    level: Array
    clipped: Array
    hum: Array
    amplitude: Array
    gain: Array


def scaled(xp: Any, readings: Array, mean: Array, spread: Array) -> Array:
    return xp.clip((readings - mean) / spread, -LARGEST, LARGEST)


def measure(xp: Any, readings: Array, filled: Array, power: Array) -> Measures:
    """`readings` [N, C, T] are `scaled`, `filled` has no NaN, and `power` [N, C, bins] is its spectrum."""
    length, bins = readings.shape[2], power.shape[2]
    level = filled.mean(2)
    offsets = filled - level[..., None]
    variance = xp.clip((offsets * offsets).mean(2), _FLAT**2, None)

    is_lost = xp.isnan(readings)
    is_dead = is_lost[..., 1:] | (readings[..., 1:] == readings[..., :-1])
    dead_so_far, run = xp.where(is_dead, 1.0, 0.0).cumsum(2), max(4, length // 64)
    dropout = xp.where(dead_so_far[..., run:] - dead_so_far[..., :-run] == run, 1.0, 0.0).mean(2)

    top, bottom = xp.amax(filled, 2)[..., None], xp.amin(filled, 2)[..., None]
    from_rail = xp.minimum(top - filled, filled - bottom) / xp.clip(_RAIL * (top - bottom), _FLAT, None)
    clipped = xp.where(is_lost, 0.0, xp.clip(1 - from_rail, 0, None)).mean(2)

    shares = power / xp.clip(power.sum(2), _FLAT**2, None)[..., None]
    # A tone spreads over three bins. An octave reaches a little into its neighbours, since speeds vary.
    lines = shares[..., :-2] + shares[..., 1:-1] + shares[..., 2:]
    tones = [xp.amax(lines[..., max(0, low * 4 // 5 - 2) : low * 5 // 2], 2) for low in octaves(bins)]
    bands = min(_BANDS, bins // 4)
    shape = xp.log(shares.reshape(-1, shares.shape[1], bands, bins // bands).sum(3) + _QUIETEST_BAND / bands)
    lost = xp.where(is_lost, 1.0, 0.0).mean(2)
    return Measures(level, xp.log(variance) / 2, lost, dropout, clipped, xp.stack(tones, 2), shape)


def doubts(xp: Any, seen: Measures, usual: Limits, length: int) -> Doubts:
    def beyond(excess: Array, slack: Array, width: Array) -> Array:
        return xp.clip((excess - slack) / width, 0, 1)

    def outside(values: Array, ends: Array) -> Array:
        return xp.maximum(ends[:, 0] - values, values - ends[:, 1])

    # A few readings of a short window may be alike by chance.
    few = 2 / length
    reach = usual.level[:, 1] - usual.level[:, 0] + 2 * xp.exp(usual.log_amplitude[:, 1])
    gain = abs(seen.log_amplitude - expected_log_amplitude(seen, usual))
    return Doubts(
        dropout=beyond(seen.dropout - usual.dropout, 0.03 + few, 0.2),
        lost=beyond(seen.lost - usual.lost, 0.15, 0.25),
        level=beyond(outside(seen.level, usual.level) / reach, 0.25, 0.5),
        clipped=beyond(seen.clipped - 1.25 * usual.clipped, 0.005 + few, 0.03 + usual.clipped / 2),
        hum=xp.amax(beyond(seen.tones - 1.5 * usual.tones, 0.04 + 4 * few, 0.08), 2),
        amplitude=beyond(outside(seen.log_amplitude, usual.log_amplitude), 0.3, 0.4),
        # Filling in lost readings changes the spectrum.
        gain=beyond(gain - 10 * seen.lost, 0.15 + 3 * usual.gain_error, 0.15 + usual.gain_error),
    )


def expected_log_amplitude(seen: Measures, usual: Limits) -> Array:
    """A wrong gain may land among another class's amplitudes, and still not fit the window's own spectrum."""
    return (seen.shape * usual.gain_weights[:, :-1]).sum(2) + usual.gain_weights[:, -1]


def octaves(bins: int) -> list[int]:
    """Each one's first bin."""
    return [2**power for power in range(1, bins.bit_length() - 1)]


def padded_length(length: int) -> int:
    return 1 << (length - 1).bit_length()


def taper(length: int) -> NDArray[np.float32]:
    """Fades a window's ends, so that its spectrum shows the readings and not the cut. Its power is 1."""
    from_end = np.minimum(np.arange(length), np.arange(length)[::-1]) + 0.5
    weights = np.sin(np.pi / 2 * (from_end / (_TAPERED * length)).clip(0, 1)) ** 2
    return np.asarray(weights / np.sqrt((weights**2).sum() * padded_length(length) / 2), np.float32)


def measure_arrays(tensor: NDArray[Any], mean: Array, spread: Array) -> tuple[Measures, NDArray[Any]]:
    """As the graph measures [N, C, T]. Also gives the power spectrum."""
    with np.errstate(over="ignore"):
        readings = scaled(np, tensor, mean, spread)
    filled, places = readings.copy(), np.arange(length := tensor.shape[2])
    for row, channel in np.argwhere(np.isnan(readings).any(2)):
        line = filled[row, channel]
        known = ~np.isnan(line)
        line[:] = np.interp(places, places[known], line[known]) if known.any() else 0
    centred = (filled - filled.mean(2, keepdims=True)) * taper(length)
    power = np.abs(np.fft.rfft(centred, padded_length(length))[..., :-1]) ** 2
    return measure(np, readings, filled, power), power
