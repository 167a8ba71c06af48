"""A view that is a window of a sensor's readings in time order, on one channel or several."""

from collections.abc import Container, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, ClassVar, Literal, Self

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray
from pydantic import Field, model_validator

from demur_model.errors import InstanceError
from demur_model.views.base import FAR, BaseView, Oddity
from demur_model.views.column import FLOAT32_MAX
from demur_model.views.signal_faults import (
    Limits,
    Measures,
    UsualChannel,
    doubts,
    expected_log_amplitude,
    measure_arrays,
    octaves,
)
from demur_model.views.signal_values import channels_of, to_json

SHORTEST, MOST_CHANNELS, MOST_READINGS = 16, 128, 2**18
"""`MOST_READINGS` counts those of all channels."""
_WORTH_NAMING = 0.25


class SignalView(BaseView):
    costly: ClassVar[bool] = True

    kind: Literal["signal"] = "signal"
    columns: tuple[str, ...] = Field(min_length=1)
    """One that holds the whole signal, one for each channel, or one for each reading, channel by channel."""
    channels: int = Field(ge=1, le=MOST_CHANNELS)
    length: int = Field(ge=SHORTEST)
    next_columns: tuple[str, ...] = ()
    """What would follow each channel's last numbered column, and didn't in training: a longer window."""
    encoder: str | None = None
    """The class of a user's own network."""
    usual: tuple[UsualChannel, ...] = ()
    spectra: tuple[tuple[float, ...], ...] = ()
    """For each channel, the mean of some typical windows: the level, then magnitudes in equal bands."""

    @model_validator(mode="after")
    def _is_consistent(self) -> Self:
        readings = self.channels * self.length
        if readings > MOST_READINGS or len(self.columns) not in (1, self.channels, readings):
            raise ValueError("a signal's columns don't fit its size")
        if not {len(self.usual), len(self.spectra)} <= {0, self.channels}:
            raise ValueError("a signal describes each of its channels, or none")
        return self

    @property
    def row_shape(self) -> tuple[int, int]:
        return (self.channels, self.length)

    @property
    def row_dtype(self) -> np.dtype[Any]:
        return np.dtype(np.float32)

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.columns

    @property
    def has_column_per_reading(self) -> bool:
        return len(self.columns) > self.channels

    @property
    def column_kinds(self) -> dict[str, str]:
        return dict.fromkeys(self.columns, "number" if self.has_column_per_reading else self.kind)

    @property
    def refused_columns(self) -> dict[str, str]:
        cause = f"makes the signal {self.name!r} longer than the model's {self.length:,} readings"
        return dict.fromkeys(self.next_columns, f"{cause}; cut it into windows")

    @property
    def json_values(self) -> int:
        return self.channels * (self.length + 1) + 1

    @cached_property
    def limits(self) -> Limits:
        return Limits.of(self.usual)

    def changes_to(self, new: Self) -> Iterator[str]:
        if self.row_shape != new.row_shape:
            yield f"changes from {size_in_words(*self.row_shape)} to {size_in_words(*new.row_shape)}"

    def to_row(self, value: object) -> NDArray[np.float32] | None:
        """Another length is refused: stretching it would change its frequencies, and cutting its meaning."""
        lines = channels_of(value)
        lengths = {len(line) for line in lines if line is not None}
        if all(line is None or np.isnan(line).all() for line in lines):
            return None
        if len(lengths) > 1:
            raise InstanceError(f"its channels differ in length, from {min(lengths):,} to {max(lengths):,}")
        if (shape := (len(lines), *lengths)) != self.row_shape:
            raise InstanceError(self.size_refusal(*shape))
        lost = np.full(self.length, np.nan, np.float32)
        return np.stack([lost if line is None else line for line in lines])

    def size_refusal(self, channels: int, length: int) -> str:
        cause = f"has {size_in_words(channels, length)}, but the model takes {size_in_words(*self.row_shape)}"
        if (length, channels) == self.row_shape:
            return f"{cause}; transpose it"
        if channels != self.channels:
            return cause
        return f"{cause}; " + (
            "cut it into windows" if length > self.length else "put null for a lost reading"
        )

    def from_row(self, row: NDArray[Any]) -> list[Any]:
        return to_json(row[0] if self.channels == 1 else row)

    def from_columns(self, cells: Sequence[Any]) -> Any:
        if not self.has_column_per_reading or self.channels == 1:
            return super().from_columns(cells)
        return [cells[start : start + self.length] for start in range(0, len(cells), self.length)]

    def to_columns(self, value: Any) -> dict[str, Any]:
        if (row := self.to_row(value)) is None:
            return dict.fromkeys(self.columns)
        if len(self.columns) == 1:
            return {self.columns[0]: self.from_row(row)}
        return dict(
            zip(self.columns, to_json(row.ravel() if self.has_column_per_reading else row), strict=True)
        )

    def stand_in_cells(self, flat_row: Mapping[str, Any]) -> dict[str, Any]:
        """An array `vib` has the columns `vib_0`, `vib_1`, …, so a row may hold a signal either way."""
        cells: dict[str, Any] = {}
        for name in () if self.has_column_per_reading else self.columns:
            if spread_out := numbered_columns(name, flat_row):
                cells[name] = [flat_row[column] for column in spread_out]
        if (array := self.array_name) and array in flat_row and self.columns[0] not in flat_row:
            try:
                cells = self.to_columns(flat_row[array])
            except InstanceError as error:
                raise InstanceError(f"column {array!r} {error}") from None
        return cells

    @cached_property
    def array_name(self) -> str | None:
        """`vib`, if the columns are `vib_0`, `vib_1`, …"""
        name = self.columns[0].removesuffix("_0")
        is_whole = self.next_columns and tuple(numbered_columns(name, set(self.columns))) == self.columns
        return name if is_whole else None

    def check_tensor(self, tensor: NDArray[Any]) -> NDArray[np.bool_]:
        if np.isinf(tensor).any():
            raise InstanceError("a reading is infinite")
        return np.asarray(~np.isnan(tensor).all((1, 2)))

    def with_noise(self, tensor: NDArray[Any], strength: float, random: Generator) -> NDArray[Any]:
        """Readings move by their channel's spread in training. Lost ones stay lost."""
        noisy = tensor + strength * self.limits.spread * random.standard_normal(tensor.shape)
        return np.asarray(noisy.clip(-FLOAT32_MAX, FLOAT32_MAX), np.float32)

    def oddities(self, row: bytes) -> list[Oddity]:
        """The first fault of each channel."""
        tensor = np.frombuffer(row, np.float32).reshape(1, *self.row_shape)
        seen, power = measure_arrays(tensor, self.limits.mean, self.limits.spread)
        faults, found = doubts(np, seen, self.limits, self.length), []
        for channel, readings in enumerate(tensor[0]):
            sizes = {fault: float(size[0, channel]) for fault, size in faults._asdict().items()}
            if fault := next((fault for fault, size in sizes.items() if size > _WORTH_NAMING), None):
                text, usual = self._in_words(fault, channel, readings, seen, power[0, channel])
                name = self._channel_name(channel)
                found.append(Oddity(self.name, name, f"{name} {text}", usual, FAR + max(sizes.values())))
        return found

    def example(self) -> list[Any]:
        """A typical spectrum with random phases, or else noise, since a model file holds no training row."""
        noise = np.random.default_rng(0).standard_normal(self.row_shape)
        if self.spectra:
            phases = np.exp(1j * np.angle(np.fft.rfft(noise)))
            levels, bands = np.split(np.array(self.spectra), [1], axis=1)
            phases[:, 0], bins = 0, phases.shape[1]
            magnitudes = bands[:, np.arange(bins) * bands.shape[1] // bins]
            noise = levels + np.fft.irfft(magnitudes * phases, self.length)
        for line, usual in zip(noise, () if self.spectra else self.usual, strict=False):
            line[:] = np.mean(usual.level) + np.mean(usual.amplitude) * line
        return self.from_row(noise.clip(-FLOAT32_MAX, FLOAT32_MAX).astype(np.float32))

    def json_schema(self) -> dict[str, Any]:
        def array(items: dict[str, Any], count: int) -> dict[str, Any]:
            return {"type": "array", "items": items, "minItems": count, "maxItems": count}

        line = array({"type": ["number", "null"]}, self.length)
        schema = {"anyOf": [line, array(line, 1)]} if self.channels == 1 else array(line, self.channels)
        return schema | {"description": "Readings in time order. A lost one is null."}

    def _channel_name(self, channel: int) -> str:
        if len(self.columns) == self.channels:
            return self.columns[channel]
        return self.name if self.channels == 1 else f"{self.name} channel {channel + 1}"

    def _in_words(
        self, fault: str, channel: int, readings: NDArray[Any], seen: Measures, power: NDArray[Any]
    ) -> tuple[str, tuple[float, float] | None]:
        usual, own = self.usual[channel], Measures(*(each[0, channel] for each in seen))
        known = readings[~np.isnan(readings)].astype(np.float64)
        if fault == "lost" or (fault == "dropout" and own.lost >= own.dropout / 2):
            return f"has lost {own.lost:.0%} of its readings", None
        if known.min() == known.max():
            return f"is a flat line at {known[0]:.4g}", None
        if fault == "dropout":
            return f"stands still for {own.dropout:.0%} of its readings", None
        if fault == "clipped":
            return f"is clipped, with {own.clipped:.0%} of its readings at its limits", None
        if fault == "hum":
            low = octaves(len(power))[(own.tones - 1.5 * np.array(usual.tones)).argmax()]
            line = (start := max(1, low * 4 // 5 - 1)) + power[start : low * 5 // 2 + 1].argmax()
            period = 2 * len(power) / line
            return f"hums, with an unusual tone that repeats about every {period:.3g} readings", None
        if fault == "gain":
            times = np.exp(own.log_amplitude - expected_log_amplitude(seen, self.limits)[0, channel])
            return f"has {times:.2g} times the amplitude that is usual for its spectrum", None
        is_level = fault == "level"
        value, (least, most) = (known.mean(), usual.level) if is_level else (known.std(), usual.amplitude)
        subject, side = "a level" if is_level else "an amplitude", "above" if value > most else "below"
        return f"has {subject} of {value:.4g}, far {side} its usual {least:g} to {most:g}", (least, most)


def size_in_words(channels: int, length: int) -> str:
    return f"{channels:,} channels of " * (channels != 1) + f"{length:,} reading{'s' * (length != 1)}"


def numbered_columns(name: str, available: Container[str]) -> list[str]:
    """`name_0`, `name_1`, …, as far as they go."""
    found: list[str] = []
    while (column := f"{name}_{len(found)}") in available:
        found.append(column)
    return found
