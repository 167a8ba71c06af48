"""Checking one device's answers and speed against another's."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from statistics import median
from time import perf_counter

import numpy as np

from demur_model import names
from demur_model.instances import Tensors, example_instance
from demur_model.runtime import Model

TOLERANCE = 1e-4
"""The same as export allows between torch and ONNX Runtime."""

_DECISIONS = ("label_index", "abstain", "prediction_set")
_ROUNDS = 7
_ROUND_SECONDS = 0.05


@dataclass(frozen=True)
class Agreement:
    rows: int
    largest_difference: float
    changed_decisions: int
    """Rows with another label, abstention or set. Within the tolerance, these lie on a threshold."""

    @property
    def holds(self) -> bool:
        return self.largest_difference <= TOLERANCE


def compare_answers(reference: Model, other: Model, batches: Iterable[Tensors]) -> Agreement:
    rows, changed, differences = 0, 0, [0.0]
    for inputs in batches:
        expected, found = reference.run(inputs), other.run(inputs)
        count = len(inputs[names.VIEWS_PRESENT])
        numbers = [name for name, tensor in expected.items() if tensor.dtype.kind == "f"]
        differences += [np.abs(expected[name] - found[name]).max() for name in numbers]
        unlike = np.hstack([(expected[name] != found[name]).reshape(count, -1) for name in _DECISIONS])
        rows, changed = rows + count, changed + int(unlike.any(1).sum())
    return Agreement(rows, float(np.max(differences)), changed)  # unlike `max`, it keeps a NaN


def compare_speed(models: list[Model], inputs: Tensors) -> dict[int, list[float]]:
    """Each model's seconds for one batch, by batch size: medians of interleaved rounds."""
    available, seconds = len(inputs[names.VIEWS_PRESENT]), {}
    for size in sorted({1, 8, 32, models[0].batch_rows}):
        batch = {name: tensor[np.arange(size) % available] for name, tensor in inputs.items()}
        rounds = [[_seconds_a_run(model, batch) for model in models] for _ in range(_ROUNDS)]
        seconds[size] = [median(times) for times in zip(*rounds, strict=True)]
    return seconds


def made_up_batches(model: Model, count: int = 4) -> Iterator[Tensors]:
    """The model's example, with noise as strong as the signal, and some views missing."""
    random, views = np.random.default_rng(0), model.manifest.views
    rows = model.packer.pack([example_instance(views)]) * model.batch_rows
    for _ in range(count):
        inputs = model.packer.stack(rows)
        for view in views:
            inputs[view.name] = view.with_noise(inputs[view.name], 1, random)
        inputs[names.VIEWS_PRESENT] &= random.random((len(rows), len(views))) < 0.8
        yield inputs


def _seconds_a_run(model: Model, batch: Tensors) -> float:
    model.run(batch)  # a new shape is slow the first time
    started, runs = perf_counter(), 0
    while (elapsed := perf_counter() - started) < _ROUND_SECONDS or not runs:
        model.run(batch)
        runs += 1
    return elapsed / runs
