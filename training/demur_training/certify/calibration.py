"""Certifying a model file on rows that nothing was fitted on."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from demur_model.errors import CertificationError, DataError, SettingsError
from demur_model.manifest import ClassCount, Guarantee, Manifest
from demur_model.runtime import Model
from demur_training import wording
from demur_training.certify import conformal, refusals
from demur_training.certify.independence import independent_sample
from demur_training.certify.outcomes import Flags, Outcomes
from demur_training.certify.risk_control import Candidates
from demur_training.certify.targets import Targets
from demur_training.certify.thresholds import Thresholds, rewritten
from demur_training.data.copies import originals
from demur_training.data.dataset import Dataset
from demur_training.data.digest import Fingerprint, describe
from demur_training.display import Block, Grid, Result
from demur_training.reporter import Reporter

__all__ = ["Calibration", "Targets", "calibrate"]


@dataclass(frozen=True, repr=False)
class Calibration(Result):
    """A certified model. As a DataFrame it has one row for each guarantee and class."""

    content: bytes
    """The certified model file."""
    guarantees: tuple[Guarantee, ...]
    dropped: tuple[Guarantee, ...]
    """Earlier guarantees that the file no longer gives."""

    def _blocks(self) -> list[Block]:
        blocks: list[Block] = []
        for guarantee in self.guarantees:
            lines = [f"Certified: {wording.promise(guarantee)}", wording.evidence(guarantee)]
            lines += [f"- {condition}" for condition in wording.conditions(guarantee)]
            blocks += ["\n".join(lines), class_grid(guarantee)]
        return blocks

    def _records(self) -> list[dict[str, Any]]:
        return [
            guarantee.model_dump(include={"kind", "bound", "confidence"}) | count.model_dump()
            for guarantee in self.guarantees
            for count in guarantee.by_class
        ]


def class_grid(guarantee: Guarantee) -> Grid:
    """The figures by class that go with a certificate: it can hold overall and fail a rare class."""

    def share(part: int, whole: int) -> str:
        return wording.percent(part / whole if whole else None)

    if guarantee.kind == "set_coverage":
        rows = [[c.name, f"{c.rows:,}", share(c.rows - c.wrong, c.rows)] for c in guarantee.by_class]
        return Grid(["True class", "Rows", "In the set"], rows)
    rows = [
        [c.name, f"{c.rows:,}", share(c.answered, c.rows), f"{c.wrong:,}", share(c.wrong, c.answered)]
        for c in guarantee.by_class
    ]
    return Grid(["True class", "Rows", "Answered", "Wrong", "Error"], rows)


def calibrate(
    content: bytes,
    dataset: Dataset,
    targets: Targets,
    *,
    reporter: Reporter,
    held_out_by_training: bool = False,
) -> Calibration:
    """Replace the file's thresholds and guarantees, or raise CertificationError.

    `held_out_by_training` vouches for rows that the training digest covers but nothing was fitted on.
    """
    require_targets(targets)
    if not len(dataset):
        raise CertificationError("Nothing can be certified: there are no calibration rows.")
    manifest = Model(content, "The model").manifest
    fingerprint = Fingerprint.of(dataset)
    if not held_out_by_training:
        _refuse_training_rows(fingerprint, manifest)
    dataset = replace(dataset, originals=originals(dataset))
    sample = independent_sample(dataset, reporter)
    _warn_of_classes(sample, manifest, reporter)

    def run_with(thresholds: Thresholds) -> Outcomes:
        return Outcomes.of(Model(rewritten(content, thresholds, manifest), "The model"), sample)

    unset = Thresholds(required_views=() if targets.max_error is None else _views_never_lacking(sample))
    thresholds = _choose(unset, run_with(unset), targets, unit="row" if sample.groups is None else "group")
    guarantees = _record(run_with(thresholds), sample, targets, thresholds, fingerprint.digest)
    _warn_of_weak_classes(guarantees, reporter)

    kept = {(new.kind, new.bound, new.confidence) for new in guarantees}
    dropped = tuple(old for old in manifest.guarantees if (old.kind, old.bound, old.confidence) not in kept)
    for old in dropped:
        reporter.warn(f"The earlier {old.kind} guarantee is dropped: {wording.promise(old)}")
    # Rows that training held out are in its own sketch.
    sketch = None if held_out_by_training else describe(dataset, fingerprint)
    certified = manifest.model_copy(update={"guarantees": guarantees, "calibration_data": sketch})
    return Calibration(rewritten(content, thresholds, certified), guarantees, dropped)


def require_targets(targets: Targets) -> None:
    if not targets:
        raise SettingsError("Say what to certify: give --max-error, --set-coverage or both.")


def _refuse_training_rows(fingerprint: Fingerprint, manifest: Manifest) -> None:
    if share := fingerprint.training_share(manifest.training_data):
        raise DataError(
            f"{wording.training_overlap(share)} A guarantee needs rows that the model has never seen: "
            "use other data, or give --max-error or --set-coverage to `demur train`, which holds rows out."
        )


def _warn_of_classes(sample: Dataset, manifest: Manifest, reporter: Reporter) -> None:
    counts = dict(zip(sample.classes, np.bincount(sample.labels, minlength=len(sample.classes)), strict=True))
    if absent := [name for name in manifest.classes if not counts[name]]:
        reporter.warn(
            f"The calibration rows lack these classes, so none is tested: {wording.listed(absent)}."
        )
    if unknown := [name for name in sample.classes[len(manifest.classes) :] if counts[name]]:
        reporter.warn(wording.unknown_labels(unknown))


def _views_never_lacking(sample: Dataset) -> tuple[str, ...]:
    return tuple(view.name for index, view in enumerate(sample.views) if sample.present[:, index].all())


def _choose(thresholds: Thresholds, outcomes: Outcomes, targets: Targets, unit: str) -> Thresholds:
    problems = []
    if (max_error := targets.max_error) is not None:
        candidates = Candidates.of(outcomes)
        if (index := candidates.certify(max_error, targets.confidence)) is None:
            problems.append(refusals.refuse_max_error(candidates, max_error, targets.confidence, unit))
        else:
            thresholds = replace(thresholds, risk=float(candidates.thresholds[index]))
    if (coverage := targets.set_coverage) is not None:
        if (threshold := conformal.set_threshold(outcomes, coverage)) is None:
            problems.append(refusals.refuse_set_coverage(outcomes, coverage, unit))
        else:
            thresholds = replace(thresholds, prediction_set=threshold)
    if problems:
        raise CertificationError("\n".join(problems))
    return thresholds


def _record(
    outcomes: Outcomes, sample: Dataset, targets: Targets, thresholds: Thresholds, digest: str
) -> tuple[Guarantee, ...]:
    group = None if sample.groups is None else sample.group_column or "group"
    shared: dict[str, Any] = {"rows": len(sample), "group": group, "data_digest": digest}
    guarantees = []
    if targets.max_error is not None:
        guarantees.append(
            Guarantee(
                kind="max_error",
                bound=targets.max_error,
                confidence=targets.confidence,
                threshold=thresholds.risk,
                required_views=thresholds.required_views,
                by_class=_count_by_class(sample, outcomes.answered, outcomes.correct),
                **shared,
            )
        )
    if targets.set_coverage is not None:
        guarantees.append(
            Guarantee(
                kind="set_coverage",
                bound=targets.set_coverage,
                confidence=None,
                threshold=thresholds.prediction_set,
                mean_set_size=float(outcomes.set_size.mean()),
                by_class=_count_by_class(sample, np.ones(len(sample), np.bool_), outcomes.covered),
                **shared,
            )
        )
    return tuple(guarantees)


def _count_by_class(sample: Dataset, answered: Flags, right: Flags) -> tuple[ClassCount, ...]:
    rows, given, wrong = (
        np.bincount(labels, minlength=len(sample.classes)).tolist()
        for labels in (sample.labels, sample.labels[answered], sample.labels[answered & ~right])
    )
    return tuple(
        ClassCount(name=name, rows=rows[index], answered=given[index], wrong=wrong[index])
        for index, name in enumerate(sample.classes)
    )


def _warn_of_weak_classes(guarantees: tuple[Guarantee, ...], reporter: Reporter) -> None:
    for guarantee in guarantees:
        weak = [count.name for count in guarantee.by_class if count.rows and count.wrong == count.answered]
        if weak:
            fate = "got a right answer" if guarantee.kind == "max_error" else "had its class in the set"
            reporter.warn(
                f"The {guarantee.kind} guarantee holds overall, yet no calibration row of these classes "
                f"{fate}: {wording.listed(weak)}."
            )
