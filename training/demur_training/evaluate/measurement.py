"""Everything that is measured of one model on one set of labelled rows."""

from dataclasses import dataclass

import numpy as np

from demur_model.manifest import Manifest
from demur_model.runtime import Model
from demur_training import wording
from demur_training.certify.outcomes import Outcomes
from demur_training.certify.sample import CountedRows, ways_to_count
from demur_training.data.dataset import Dataset, Indices
from demur_training.data.dependence import with_dependence
from demur_training.data.digest import Fingerprint
from demur_training.data.loading import labeller, unlabelled_sample
from demur_training.data.runs import run_length_of
from demur_training.evaluate import figures, metrics
from demur_training.evaluate.figures import Baseline, ClassFigures, Figures
from demur_training.evaluate.guarantee_checks import GuaranteeCheck, WorstGroup, check_all, worst_group
from demur_training.evaluate.policy_check import PolicyCheck


@dataclass(frozen=True, repr=False)
class Measurement(Figures):
    model: str
    version: str
    auc: float | None
    """The area under the ROC curve, for a model of two classes."""
    abstentions: dict[str, int]
    """Rows by reason. A row can have several."""
    mean_set_size: float | None
    guarantees: tuple[GuaranteeCheck, ...]
    worst_group: WorstGroup | None
    is_training_data: bool
    """Whether any training rows were recognised."""
    training_share: float
    """About what share of the rows those are."""
    is_calibration_data: bool
    unknown_labels: tuple[str, ...]
    is_model_labelled: bool
    by_class: tuple[ClassFigures, ...]
    calibration_share: float
    unlabelled_rows: int
    """Left out, and not among `rows`."""
    groups: int | None
    independent_rows: int
    """One of each group or run, and no copies."""
    data_digest: str
    """Equal for the same labelled rows, in any order and file format."""
    baseline: Baseline
    policy: PolicyCheck | None

    @property
    def is_seen(self) -> bool:
        return self.is_training_data or self.is_calibration_data

    @property
    def cautions(self) -> list[str]:
        """What a reader should know before believing the figures."""
        found = []
        if self.is_training_data:
            found.append(f"{wording.training_overlap(self.training_share)} The figures flatter the model.")
        if self.is_calibration_data:
            found.append(wording.calibration_overlap(self.calibration_share))
        if self.unknown_labels:
            found.append(wording.unknown_labels(self.unknown_labels))
        if self.is_model_labelled:
            found.append("The rows are model-labelled, so “right” means agreeing with the fallback model.")
        return found


def measure(model: Model, dataset: Dataset) -> tuple[Measurement, Outcomes]:
    manifest = model.manifest
    calibration = metrics.OneAgainstRest(len(manifest.classes))
    outcomes = Outcomes.of(
        model, dataset, watch=lambda said, truth: calibration.add(said["probability"], truth), classes=[1]
    )
    fingerprint = Fingerprint.of(dataset)
    trained_on, calibrated_on = _seen_shares(manifest, fingerprint)
    dataset = with_dependence(dataset)
    rows = CountedRows(dataset, _ways_to_count(dataset, fingerprint), unlabelled_sample(dataset, manifest))
    samples, codes = rows.samples(model, [1], outcomes), rows.codes()
    by_class = figures.by_class(outcomes, dataset.classes, calibration.errors())
    measurement = Measurement(
        **figures.figures_of(outcomes),
        model=model.name,
        version=model.version,
        auc=figures.two_class_auc(outcomes, len(manifest.classes)),
        abstentions={
            reason: int(getattr(outcomes, f"abstain_{reason}").sum()) for reason in _reasons(manifest)
        },
        mean_set_size=float(outcomes.set_size.mean()) if manifest.has_sets else None,
        guarantees=check_all(manifest, samples, codes, is_seen=bool(trained_on or calibrated_on)),
        worst_group=worst_group(manifest, samples[0], codes),
        is_training_data=trained_on > 0,
        training_share=trained_on,
        is_calibration_data=calibrated_on > 0,
        calibration_share=calibrated_on,
        unknown_labels=tuple(row.name for row in by_class[len(manifest.classes) :] if row.rows),
        is_model_labelled=labeller(dataset) is not None,
        by_class=by_class,
        unlabelled_rows=dataset.unlabelled,
        groups=None if dataset.groups is None else len(set(dataset.groups.tolist())),
        independent_rows=round(len(rows.counts[0]) / run_length_of(samples[0].order)),
        data_digest=fingerprint.digest,
        baseline=Baseline.of(by_class),
        policy=PolicyCheck.of(manifest.policy, by_class) if manifest.policy else None,
    )
    return measurement, outcomes


def _ways_to_count(dataset: Dataset, fingerprint: Fingerprint) -> list[Indices]:
    """Which row stands for a group must not depend on the order of the file."""
    if dataset.groups is None:
        return ways_to_count(dataset)
    order = np.argsort(fingerprint.row_hashes, kind="stable")
    return [np.sort(order[rows]) for rows in ways_to_count(dataset.take(order))]


def _seen_shares(manifest: Manifest, fingerprint: Fingerprint) -> tuple[float, float]:
    """About what share of the rows the model was trained on, and calibrated on. 0 if none is recognised."""
    trained_on, sketch = fingerprint.training_share(manifest.training_data), manifest.calibration_data
    if any(given.data_digest == fingerprint.digest for given in manifest.guarantees):
        return trained_on, 1.0
    return trained_on, fingerprint.training_share(sketch) if sketch else 0.0


def _reasons(manifest: Manifest) -> list[str]:
    possible = {
        "miss": any(each.promise.lever == "miss" for each in manifest.guarantees),
        "cost": manifest.policy and manifest.policy.review_cost,
    }
    return ["vacuity", "risk", *(reason for reason, cause in possible.items() if cause)]
