"""Checking that a model file answers as the torch layers do."""

import numpy as np

from demur_model.errors import TrainingError
from demur_model.instances import Tensors
from demur_model.names import VIEWS_PRESENT
from demur_model.runtime import Model
from demur_training.data.dataset import Dataset
from demur_training.fit.encoders.pretrained import first_line
from demur_training.fit.export.graph import Network

TOLERANCE = 1e-4
_BATCH_SIZES = (1, 2, 7, 32)
_COSTLY_BATCH_SIZES = (1, 2, 7)


def verify(content: bytes, network: Network, dataset: Dataset) -> None:
    model = Model(content, "The exported model")
    random = np.random.default_rng(0)
    for size in _COSTLY_BATCH_SIZES if any(view.costly for view in dataset.views) else _BATCH_SIZES:
        inputs = dataset.tensors(random.integers(len(dataset), size=size))
        # Every other row loses some views, so that the masking is checked too.
        inputs[VIEWS_PRESENT][1::2] &= random.random((size // 2, len(dataset.views))) < 0.5
        for view in dataset.views:
            if view.costly:  # a black frame, or no tokens
                inputs[view.name][2:3] = 0
        try:
            actual = model.run(inputs)
        except Exception as error:  # the runtime's errors share no base class
            raise TrainingError(
                f"The exported model fails on a batch of {size}, so no file was written: {first_line(error)}."
            ) from error
        _compare(network.run(inputs), actual, size)


def _compare(expected: Tensors, actual: Tensors, size: int) -> None:
    ranked = np.sort(expected["belief"], 1)
    # Within the tolerance of a tie, a decision may fall either way.
    clear = (
        np.minimum(ranked[:, -1] - ranked[:, -2], abs(ranked[:, -1] - expected["vacuity"])) > 2 * TOLERANCE
    )
    for name, values in expected.items():
        rows = slice(None) if values.dtype.kind == "f" else clear
        difference = np.abs(values[rows].astype(np.float64) - actual[name][rows]).max(initial=0)
        if not difference <= TOLERANCE:
            raise TrainingError(
                f"The exported model's {name!r} differs from torch's by {difference:.2g} "
                f"in a batch of {size}, above the limit of {TOLERANCE:g}, so no file was written."
            )
