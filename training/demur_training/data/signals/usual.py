"""Learning what a signal's sound windows look like."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_model.views import SignalView
from demur_model.views.column import FLOAT32_MAX, rounded_range
from demur_model.views.signal_faults import Measures, UsualChannel, measure_arrays
from demur_training.data.dataset import Dataset, Indices

_MOST_ROWS, _MOST_READINGS, _FEWEST_OF_A_CLASS = 2000, 4_000_000, 20
_READINGS_AT_ONCE = 500_000
# What this share of a class looks like is no fault: a stopped machine's flat line, or a square wave's rails.
_USUAL_SHARE = 0.1
_RIDGE = 0.01
_TYPICAL_WINDOWS, _WINDOWS_SEARCHED, _BANDS_OF_A_VIEW = 10, 50, 2048


def sample_of(dataset: Dataset, view: SignalView, rows: Indices) -> Indices:
    """As many of these rows as are affordable, with the view present, and with some of every class."""
    index = [each.name for each in dataset.views].index(view.name)
    rows = np.random.default_rng(0).permutation(rows[dataset.present[rows, index]])
    most = min(_MOST_ROWS, _MOST_READINGS // (view.channels * view.length))
    labels = dataset.labels[rows]
    classes = [rows[labels == label][:_FEWEST_OF_A_CLASS] for label in np.unique(labels)]
    return np.unique(np.concatenate([rows[:most], *classes]))


def in_parts(dataset: Dataset, view: SignalView, rows: Indices) -> Iterator[NDArray[np.float32]]:
    step = max(1, _READINGS_AT_ONCE // (view.channels * view.length))
    return (dataset.inputs[view.name][rows[start : start + step]] for start in range(0, len(rows), step))


def learn_usual(dataset: Dataset, view: SignalView, rows: Indices) -> SignalView:
    if not len(rows := sample_of(dataset, view, rows)):
        return view
    mean, spread = _centre_and_size(dataset, view, rows)
    parts = [measure_arrays(part, mean, spread)[0] for part in in_parts(dataset, view, rows)]
    seen = Measures(*(np.concatenate(each).astype(np.float64) for each in zip(*parts, strict=True)))
    usual = tuple(
        _usual(
            Measures(*(each[:, channel] for each in seen)), dataset.labels[rows], centre.item(), size.item()
        )
        for channel, (centre, size) in enumerate(zip(mean, spread, strict=True))
    )
    spectra = _typical_spectra(dataset, view, rows)
    return SignalView.model_validate(view.model_dump() | {"usual": usual, "spectra": spectra})


def _typical_spectra(dataset: Dataset, view: SignalView, rows: Indices) -> list[list[float]]:
    """Of the commonest class, since a mean of several classes would be like none."""
    rows = rows[dataset.labels[rows] == np.bincount(dataset.labels[rows]).argmax()][:_WINDOWS_SEARCHED]
    windows = dataset.inputs[view.name][rows].astype(np.float64)
    if len(windows := windows[~np.isnan(windows).any((1, 2))]) < 2:
        return []
    levels = windows.mean(2, keepdims=True)
    power = np.abs(np.fft.rfft(windows - levels)) ** 2
    shapes = np.log(power + 0.01 * power.mean() + np.finfo(float).tiny)
    typical = np.argsort(((shapes - np.median(shapes, 0)) ** 2).sum((1, 2)))[:_TYPICAL_WINDOWS]
    bins = power.shape[2]
    band_of = np.arange(bins) * min(bins, _BANDS_OF_A_VIEW // view.channels) // bins
    return [
        [
            float(f"{level:.6g}"),
            *(float(f"{each:.3g}") for each in np.sqrt(np.bincount(band_of, line) / np.bincount(band_of))),
        ]
        for level, line in zip(levels[typical].mean((0, 2)), power[typical].mean(0), strict=True)
    ]


def _centre_and_size(dataset: Dataset, view: SignalView, rows: Indices) -> NDArray[np.float32]:
    """Both [C, 1]. Quantiles over windows, so that no glitch sets them, nor a class that is silent."""
    windows = [np.ma.masked_invalid(part.astype(np.float64)) for part in in_parts(dataset, view, rows)]
    levels, deviations = (np.ma.vstack([of(part, axis=2) for part in windows]) for of in (np.mean, np.std))
    found = []
    for level, deviation in zip(levels.T, deviations.T, strict=True):
        centre = np.float32(np.median(level.compressed()) if level.count() else 0)
        sizes = np.hypot(level.compressed() - centre, deviation.compressed())
        size = float(np.median(sizes[sizes > 0])) if sizes.any() else max(abs(float(centre)), 1)
        found.append((centre, np.clip(size, 1e-30, FLOAT32_MAX)))
    return np.array(found, np.float32).T[..., None]


def _usual(seen: Measures, labels: NDArray[Any], mean: float, spread: float) -> UsualChannel:
    def ends(values: NDArray[Any]) -> NDArray[Any]:
        """Each class's middle, stretched to about four deviations if it is normal. The widest counts."""
        quantiles = [_USUAL_SHARE, 0.5, 1 - _USUAL_SHARE]
        each = [np.quantile(values[labels == label], quantiles, axis=0) for label in np.unique(labels)]
        low, middle, high = np.stack(each, 1)
        stretched = (3 * low - 2 * middle).min(0), (3 * high - 2 * middle).max(0)
        return np.array(stretched).clip(values.min(0), values.max(0))

    def largest(shares: NDArray[Any]) -> Any:
        return ends(shares)[1].round(4).tolist()

    def in_units(values: NDArray[Any]) -> tuple[float, float]:
        return rounded_range(*values.clip(-FLOAT32_MAX, FLOAT32_MAX).tolist())

    loudness = ends(seen.log_amplitude)
    sound = (seen.log_amplitude >= loudness[0]) & (seen.log_amplitude <= loudness[1])
    weights, errors = _amplitude_by_shape(seen.shape, seen.log_amplitude, sound)
    return UsualChannel(
        mean=mean,
        spread=spread,
        level=in_units(mean + spread * ends(seen.level)),
        amplitude=tuple(float(f"{end:.3g}") for end in spread * np.exp(loudness)),
        lost=largest(seen.lost),
        dropout=largest(seen.dropout),
        clipped=largest(seen.clipped),
        tones=largest(seen.tones),
        gain_weights=weights.round(5).tolist(),
        gain_error=round(max(np.sqrt(np.mean(errors[sound] ** 2)), largest(abs(errors)) / 4), 4),
    )


def _amplitude_by_shape(
    shape: NDArray[Any], log_amplitude: NDArray[Any], fitted: NDArray[np.bool_]
) -> tuple[NDArray[Any], NDArray[Any]]:
    """A ridge regression's weights and intercept, and each row's error as if it had been left out."""
    rows, centre, usual = int(fitted.sum()), shape[fitted].mean(0), log_amplitude[fitted].mean()
    offsets = shape - centre
    inverse = np.linalg.inv(offsets[fitted].T @ offsets[fitted] + (1 + _RIDGE * rows) * np.eye(len(centre)))
    weights = inverse @ offsets[fitted].T @ (log_amplitude[fitted] - usual)
    leverage = fitted * (((offsets @ inverse) * offsets).sum(1) + 1 / rows)
    errors = (log_amplitude - usual - offsets @ weights) / (1 - leverage).clip(0.01)
    return np.append(weights, usual - centre @ weights), errors
