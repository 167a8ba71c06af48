"""The figures of a model on labelled rows, overall and by class."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from demur_training import wording
from demur_training.certify.outcomes import Outcomes
from demur_training.display import Grid
from demur_training.evaluate import metrics


@dataclass(frozen=True, repr=False)
class Figures:
    """A figure is None when it has no rows to go by."""

    rows: int
    accuracy: float | None
    """Of `label` over all rows, answered or not."""
    share_answered: float | None
    error_among_answered: float | None
    aurc: float | None
    """The area under the risk-coverage curve, ranking by the largest belief."""
    calibration_error: float | None


@dataclass(frozen=True)
class ClassFigures(Figures):
    """On the rows of one true class, but for the calibration error: of its probability, on all rows."""

    name: str
    caught: int
    """Rows that were answered with their own class."""
    missed: int
    """Rows that were answered with another."""
    declined: int


@dataclass(frozen=True)
class Baseline:
    """Always naming the commonest class of these rows."""

    label: str
    error: float

    @classmethod
    def of(cls, by_class: Sequence[ClassFigures]) -> "Baseline":
        commonest, rows = max(by_class, key=lambda row: row.rows), sum(row.rows for row in by_class)
        return cls(commonest.name, (rows - commonest.rows) / rows)


def figures_of(outcomes: Outcomes) -> dict[str, Any]:
    """The fields of `Figures`."""
    if not len(outcomes):
        return asdict(Figures(0, None, None, None, None, None))
    correct = outcomes.correct
    return {
        "rows": len(outcomes),
        "accuracy": float(correct.mean()),
        "share_answered": float(outcomes.answered.mean()),
        "error_among_answered": metrics.error_among_answered(correct, outcomes.answered),
        "aurc": metrics.area_under_risk_coverage(outcomes.belief, correct),
        "calibration_error": metrics.calibration_error(outcomes.top_probability, correct),
    }


def two_class_auc(outcomes: Outcomes, classes: int) -> float | None:
    """The chance that a row of the second class gets a higher probability of it than one of the first."""
    first, second = (outcomes.probability_of(1)[outcomes.truth == index] for index in range(2))
    return metrics.auroc(second, first) if classes == 2 and len(first) and len(second) else None


def by_class(
    outcomes: Outcomes, names: Sequence[str], calibration_errors: Sequence[float]
) -> tuple[ClassFigures, ...]:
    """`calibration_errors` are of the model's own classes, with which `names` starts."""
    ends = np.bincount(outcomes.truth, minlength=len(names)).cumsum()
    class_rows = np.split(np.argsort(outcomes.truth, kind="stable"), ends[:-1])
    found = []
    for index, name in enumerate(names):
        own = outcomes.take(class_rows[index])
        is_judged = len(own) and index < len(calibration_errors)
        figures = figures_of(own)
        figures["calibration_error"] = calibration_errors[index] if is_judged else None
        caught, answered = int((own.answered & own.correct).sum()), int(own.answered.sum())
        found.append(
            ClassFigures(
                **figures, name=name, caught=caught, missed=answered - caught, declined=len(own) - answered
            )
        )
    return tuple(found)


def overall_grid(figures: Figures, auc: float | None) -> Grid:
    titles = ["Accuracy", "Share answered", "Error among the answered"]
    titles += ["Area under the risk-coverage curve", "Calibration error"]
    ranking = [] if auc is None else [("AUC", wording.decimal(auc))]
    return Grid(["Figure", "All rows"], [*zip(titles, _cells(figures), strict=True), *ranking])


def class_grid(classes: Sequence[ClassFigures]) -> Grid:
    header = ["True class", "Rows", "Accuracy", "Answered", "Error if answered", "AURC", "Calibration error"]
    return Grid(header, [[row.name, f"{row.rows:,}", *_cells(row)] for row in classes])


def fate_grid(classes: Sequence[ClassFigures]) -> Grid:
    def part(count: int, rows: int) -> str:
        return f"{count:,} ({wording.percent(count / rows)})" if count else "0"

    rows = [
        [row.name, f"{row.rows:,}", *(part(n, row.rows) for n in (row.caught, row.missed, row.declined))]
        for row in classes
    ]
    return Grid(["True class", "Rows", "Caught", "Missed", "Declined"], rows)


def _cells(figures: Figures) -> list[str]:
    shares = figures.accuracy, figures.share_answered, figures.error_among_answered
    return [*map(wording.percent, shares), *map(wording.decimal, (figures.aurc, figures.calibration_error))]
