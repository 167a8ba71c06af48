"""The confusion matrix, with a column for abstentions."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from demur_training.certify.outcomes import Outcomes

# Past this many, the classes with the fewest wrong answers share one row and column.
MOST_CLASSES = 100
MOST_MISTAKES = 30


class Mistake(NamedTuple):
    truth: str
    answer: str
    rows: int
    share: float
    """Of the true class's rows."""


class MatrixRow(NamedTuple):
    name: str
    answers: list[int]
    abstentions: int
    rows: int


@dataclass(frozen=True)
class Confusion:
    classes: list[str]
    """The columns. Row i of `matrix` is the same class as column i."""
    matrix: list[MatrixRow]
    pooled: int
    """How many classes the last column stands for, or 0."""
    mistakes: list[Mistake]
    """The commonest."""
    wrong: int

    @classmethod
    def of(cls, outcomes: Outcomes, names: Sequence[str], known: int) -> Self:
        """`names` starts with the model's own `known` classes."""
        wrong = outcomes.answered & ~outcomes.correct
        involved = np.bincount(np.append(outcomes.truth[wrong], outcomes.label[wrong]), minlength=len(names))
        shown = np.sort(np.argsort(-involved[:known], kind="stable")[:MOST_CLASSES])
        pooled = known - len(shown)
        classes = [names[index] for index in shown] + ([f"({pooled:,} others)"] if pooled else [])

        # The last row is for labels that the model lacks, and the last column for abstentions.
        last = len(classes)
        place = np.where(np.arange(len(names)) < known, len(shown), last)
        place[shown] = np.arange(len(shown))
        counts = np.zeros((last + 1, last + 1), np.int64)
        np.add.at(
            counts, (place[outcomes.truth], np.where(outcomes.answered, place[outcomes.label], last)), 1
        )
        row_names = classes + (["(unknown labels)"] if counts[last].any() else [])
        matrix = [
            MatrixRow(name, row[:-1], row[-1], sum(row))
            for name, row in zip(row_names, counts.tolist(), strict=False)
        ]
        pairs = Counter(
            sorted(zip(outcomes.truth[wrong].tolist(), outcomes.label[wrong].tolist(), strict=True))
        )
        class_rows = np.bincount(outcomes.truth).tolist()
        mistakes = [
            Mistake(names[truth], names[answer], rows, rows / class_rows[truth])
            for (truth, answer), rows in pairs.most_common(MOST_MISTAKES)
        ]
        return cls(classes, matrix, pooled, mistakes, int(wrong.sum()))
