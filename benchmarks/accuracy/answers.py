"""What any method says about some rows, in one form."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from benchmarks.accuracy.protocol import Views


class Answers(NamedTuple):
    label: np.ndarray
    sureness: np.ndarray
    """Ranks the rows for answering: the largest belief, or a baseline's largest probability."""
    probability: np.ndarray
    """Of the label."""
    doubt: np.ndarray
    """Vacuity, or one minus a baseline's largest probability."""
    abstain: np.ndarray
    trust: np.ndarray

    @classmethod
    def of_outputs(cls, outputs: Mapping[str, np.ndarray]) -> "Answers":
        belief, probability = outputs["belief"].max(1), outputs["probability"].max(1)
        return cls(
            outputs["label_index"],
            belief,
            probability,
            outputs["vacuity"],
            outputs["abstain"],
            outputs["source_trust"],
        )

    @classmethod
    def of_probabilities(cls, probabilities: np.ndarray) -> "Answers":
        top, rows = probabilities.max(1), len(probabilities)
        # The sum of the others, because 1 − top rounds to ties.
        doubt = np.sort(probabilities, 1)[:, :-1].sum(1)
        return cls(probabilities.argmax(1), -doubt, top, doubt, np.zeros(rows, bool), np.ones((rows, 0)))


Predictor = Callable[[Views], Answers]
