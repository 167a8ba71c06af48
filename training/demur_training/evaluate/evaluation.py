"""How a model file does on labelled rows."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from demur_model.errors import DataError
from demur_model.runtime import Model
from demur_training import wording
from demur_training.certify.independence import one_row_a_group
from demur_training.certify.outcomes import Outcomes
from demur_training.data.dataset import Dataset
from demur_training.data.digest import Fingerprint
from demur_training.display import Block, Grid, Result
from demur_training.evaluate import metrics
from demur_training.evaluate.guarantee_checks import GuaranteeCheck, check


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
    """The figures on the rows of one true class."""

    name: str


@dataclass(frozen=True, repr=False)
class Evaluation(Result, Figures):
    """A model's figures on labelled rows. As a DataFrame it has one row for each class."""

    model: str
    version: str
    abstentions: dict[str, int]
    """Rows by reason. A row can have both."""
    mean_set_size: float | None
    guarantees: tuple[GuaranteeCheck, ...]
    is_training_data: bool
    """Whether any training rows were recognised."""
    training_share: float
    """About what share of the rows those are."""
    is_calibration_data: bool
    unknown_labels: tuple[str, ...]
    by_class: tuple[ClassFigures, ...]

    @property
    def cautions(self) -> list[str]:
        """What a reader should know before believing the figures."""
        found = []
        if self.is_training_data:
            found.append(f"{wording.training_overlap(self.training_share)} The figures flatter the model.")
        if self.is_calibration_data:
            found.append(
                "These are the rows that the model was calibrated on, so they can't test a guarantee."
            )
        if self.unknown_labels:
            found.append(wording.unknown_labels(self.unknown_labels))
        return found

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, allow_nan=False)

    def _blocks(self) -> list[Block]:
        titles = ["Accuracy", "Share answered", "Error among the answered"]
        titles += ["Area under the risk-coverage curve", "Calibration error"]
        mark = " of its calibration data" if self.is_calibration_data else ""
        if self.is_training_data:
            mark = f" {'of' if self.training_share == 1 else 'that overlap'} its training data"
        return [
            f"{self.model} ({self.version}) on {wording.counted(self.rows, 'row')}{mark}",
            Grid(["Figure", "All rows"], list(zip(titles, _cells(self), strict=True))),
            *(f"Guarantee: {wording.promise(checked)}\n{checked.finding}" for checked in self.guarantees),
            figures_by_class(self),
        ]

    def _records(self) -> list[dict[str, Any]]:
        return [{"name": row.name} | asdict(row) for row in self.by_class]


def figures_by_class(evaluation: Evaluation) -> Grid:
    header = ["True class", "Rows", "Accuracy", "Answered", "Error if answered", "AURC", "Calibration error"]
    return Grid(header, [[row.name, f"{row.rows:,}", *_cells(row)] for row in evaluation.by_class])


def evaluate(model: Model, dataset: Dataset) -> Evaluation:
    return summarise(model, dataset, run(model, dataset))


def run(model: Model, dataset: Dataset) -> Outcomes:
    if not len(dataset):
        raise DataError("There are no labelled rows to evaluate on.")
    return Outcomes.of(model, dataset)


def summarise(model: Model, dataset: Dataset, outcomes: Outcomes) -> Evaluation:
    manifest = model.manifest
    fingerprint = Fingerprint.of(dataset)
    training_share = fingerprint.training_share(manifest.training_data)
    independent = outcomes.take(one_row_a_group(dataset))
    ends = np.bincount(dataset.labels, minlength=len(dataset.classes)).cumsum()
    class_rows = np.split(np.argsort(dataset.labels, kind="stable"), ends[:-1])
    by_class = tuple(
        ClassFigures(name=name, **_figures(outcomes.take(rows)))
        for name, rows in zip(dataset.classes, class_rows, strict=True)
    )
    return Evaluation(
        **_figures(outcomes),
        model=model.name,
        version=model.version,
        abstentions={
            "vacuity": int(outcomes.abstain_vacuity.sum()),
            "risk": int(outcomes.abstain_risk.sum()),
        },
        mean_set_size=float(outcomes.set_size.mean()) if manifest.guarantee("set_coverage") else None,
        guarantees=tuple(check(guarantee, independent) for guarantee in manifest.guarantees),
        is_training_data=training_share > 0,
        training_share=training_share,
        is_calibration_data=any(given.data_digest == fingerprint.digest for given in manifest.guarantees),
        unknown_labels=tuple(row.name for row in by_class[len(manifest.classes) :] if row.rows),
        by_class=by_class,
    )


def _figures(outcomes: Outcomes) -> dict[str, Any]:
    if not len(outcomes):
        return asdict(Figures(0, None, None, None, None, None))
    correct = outcomes.correct
    return {
        "rows": len(outcomes),
        "accuracy": metrics.accuracy(correct),
        "share_answered": float(outcomes.answered.mean()),
        "error_among_answered": metrics.error_among_answered(correct, outcomes.answered),
        "aurc": metrics.area_under_risk_coverage(outcomes.belief, correct),
        "calibration_error": metrics.calibration_error(outcomes.top_probability, correct),
    }


def _cells(figures: Figures) -> list[str]:
    shares = figures.accuracy, figures.share_answered, figures.error_among_answered
    return [*map(wording.percent, shares), *map(wording.decimal, (figures.aurc, figures.calibration_error))]
