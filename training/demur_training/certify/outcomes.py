"""What a model file says of labelled rows, kept as a few numbers a row."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from demur_model.instances import Tensors
from demur_model.runtime import Model
from demur_training.data.dataset import Dataset

# How far another batch size or device may move a belief or a vacuity without voiding a bound.
TOLERANCE = 1e-5

Flags = NDArray[np.bool_]
Scores = NDArray[np.floating[Any]]


@dataclass(frozen=True)
class Outcomes:
    truth: NDArray[np.int64]
    """A class that the model lacks has an index past the model's own."""
    label: NDArray[np.int64]
    """−1 with no belief."""
    belief: Scores
    """The largest belief."""
    runner_up: Scores
    """The second largest."""
    vacuity: Scores
    top_probability: Scores
    true_probability: Scores
    """−inf for a class that the model lacks."""
    abstain_vacuity: Flags
    abstain_risk: Flags
    abstain_miss: Flags
    abstain_cost: Flags
    covered: Flags
    """Whether the prediction set holds the true class."""
    set_size: NDArray[np.int64]
    source_trust: Scores
    """[N, S]"""
    class_probabilities: dict[int, Scores]
    """Of the few classes that were asked for."""

    @classmethod
    def of(
        cls,
        model: Model,
        dataset: Dataset,
        change: Callable[[Tensors], Tensors] = dict,
        watch: Callable[[Tensors, NDArray[np.int64]], None] | None = None,
        classes: Sequence[int] = (),
    ) -> Self:
        """`change` alters each batch before the model sees it; `watch` is shown its outputs and truths."""
        size, parts = model.batch_rows, []
        for index, batch in enumerate(dataset.batches(size)):
            outputs, truth = model.run(change(batch)), dataset.labels[index * size : (index + 1) * size]
            parts.append(cls.from_outputs(outputs, truth, classes))
            if watch:
                watch(outputs, truth)
        return cls.joined(parts)

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> Self:
        arrays = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in parts[0]._arrays()
        }
        classes = parts[0].class_probabilities
        own = {index: np.concatenate([part.probability_of(index) for part in parts]) for index in classes}
        return cls(**arrays, class_probabilities=own)

    @classmethod
    def from_outputs(cls, outputs: Tensors, truth: NDArray[np.int64], classes: Sequence[int] = ()) -> Self:
        probability, in_set = outputs["probability"], outputs["prediction_set"].astype(np.bool_)
        known = truth < probability.shape[1]
        at_truth = np.arange(len(truth)), np.where(known, truth, 0)
        runner_up, belief = np.partition(outputs["belief"], -2)[:, -2:].T.astype(np.float64)
        never = np.zeros(len(truth), np.bool_)  # format 1 lacks the later reasons
        return cls(
            truth=truth,
            label=outputs["label_index"],
            belief=belief,
            runner_up=runner_up,
            vacuity=outputs["vacuity"].astype(np.float64),
            top_probability=probability.max(1).astype(np.float64),
            true_probability=np.where(known, probability[at_truth].astype(np.float64), -np.inf),
            abstain_vacuity=outputs["abstain_vacuity"],
            abstain_risk=outputs["abstain_risk"],
            abstain_miss=outputs.get("abstain_miss", never),
            abstain_cost=outputs.get("abstain_cost", never),
            covered=known & in_set[at_truth],
            set_size=in_set.sum(1),
            source_trust=outputs["source_trust"],
            class_probabilities={index: probability[:, index].astype(np.float64) for index in classes},
        )

    def __len__(self) -> int:
        return len(self.truth)

    def take(self, rows: NDArray[np.intp]) -> Self:
        own = {index: each[rows] for index, each in self.class_probabilities.items()}
        return type(self)(
            **{name: each[rows] for name, each in self._arrays().items()}, class_probabilities=own
        )

    def _arrays(self) -> dict[str, NDArray[Any]]:
        return {name: each for name, each in vars(self).items() if isinstance(each, np.ndarray)}

    def probability_of(self, index: int) -> Scores:
        return self.class_probabilities[index]

    @property
    def correct(self) -> Flags:
        return np.equal(self.label, self.truth)

    @property
    def abstain_for_targets(self) -> Flags:
        """For a reason that calibration has added."""
        return self.abstain_risk | self.abstain_miss | self.abstain_cost

    @property
    def answered(self) -> Flags:
        return ~(self.abstain_vacuity | self.abstain_for_targets)

    @property
    def may_answer(self) -> Flags:
        """Answered, or so nearly that rounding could do it."""
        return ~self.abstain_for_targets & (self.belief - self.vacuity >= -2 * TOLERANCE)

    @property
    def surely_answers(self) -> Flags:
        return ~self.abstain_for_targets & (self.belief - self.vacuity >= 2 * TOLERANCE)

    @property
    def surely_correct(self) -> Flags:
        return self.correct & (self.belief - self.runner_up > 2 * TOLERANCE)
