"""Setting a model file's decision rule, on rows that nothing was fitted on."""

from dataclasses import replace

import numpy as np

from demur_model.decision_rule import StoredRule
from demur_model.errors import CertificationError, DataError, SettingsError
from demur_model.manifest import Guarantee, Manifest
from demur_model.runtime import Model
from demur_training import wording
from demur_training.certify import records, refusals, review_share, uncovered, warnings
from demur_training.certify.choosing import Run, choose, with_costs
from demur_training.certify.independence import independent_sample
from demur_training.certify.outcomes import Outcomes
from demur_training.certify.result import Calibration, class_grid
from demur_training.certify.targets import Targets
from demur_training.certify.thresholds import as_trained, rewritten
from demur_training.data.copies import originals
from demur_training.data.dataset import Dataset
from demur_training.data.digest import Fingerprint, describe
from demur_training.reporter import Reporter

__all__ = ["Calibration", "Targets", "calibrate", "class_grid", "set_policy"]

_SAMPLE_ONLY = " Of an export only the random sample counts: label its audit rows, and export again."


def calibrate(
    content: bytes,
    dataset: Dataset,
    targets: Targets,
    *,
    reporter: Reporter,
    held_out_by_training: bool = False,
) -> Calibration:
    """Replace the file's rule, guarantees and policy, or raise CertificationError.

    `held_out_by_training` vouches for rows that the training digest covers but nothing was fitted on.
    """
    require_targets(targets)
    if dataset.picked is not None:
        dataset = dataset.take(np.flatnonzero(~dataset.picked))
    if not len(dataset):
        sample_only = "" if dataset.picked is None else _SAMPLE_ONLY
        raise CertificationError(f"Nothing can be certified: there are no calibration rows.{sample_only}")
    model = Model(content, "The model")
    manifest, targets = model.manifest, for_manifest(targets, model.manifest)
    dataset = replace(dataset, originals=originals(dataset))
    fingerprint = Fingerprint.of(dataset)
    if not held_out_by_training:  # whose rows are in its own sketch
        _refuse_training_rows(fingerprint, manifest)
    sketch = None if held_out_by_training else describe(dataset, fingerprint)
    sample = independent_sample(dataset, reporter)
    warnings.of_classes(sample, manifest, targets, reporter)
    tried: dict[bytes, Outcomes] = {}

    def run(rule: StoredRule) -> Outcomes:
        if (key := np.concatenate(rule, axis=None).tobytes()) not in tried:
            tried[key] = Outcomes.of(Model(rewritten(content, rule, manifest), "The model"), sample)
        return tried[key]

    rule = with_costs(as_trained(manifest), targets, manifest.classes)
    if targets.bounds:
        tightest = min([targets.max_error or 1, *(targets.max_miss or {}).values()])
        rule = uncovered.guard(rule, model, sample, tightest)
    rule = choose(rule, run, targets, manifest.classes, unit="row" if sample.groups is None else "group")
    guarantees = tuple(records.guarantees(run(rule), sample, targets, rule, fingerprint.digest))
    described = manifest.model_copy(update={"calibration_data": sketch})
    return _written(content, described, rule, run(rule), sample.classes, targets, guarantees, reporter)


def set_policy(content: bytes, run: Run, targets: Targets, *, reporter: Reporter) -> Calibration:
    """Costs and a review share promise nothing, so a recipe's own held-out rows can set them."""
    manifest = Model(content, "The model").manifest
    targets, classes = for_manifest(targets, manifest), manifest.classes
    if manifest.held_out is None:
        raise CertificationError(f"No policy can be set: there are no held-out rows.{_SAMPLE_ONLY}")
    rule = choose(with_costs(as_trained(manifest), targets, classes), run, targets, classes, unit="row")
    return _written(content, manifest, rule, run(rule), classes, targets, (), reporter)


def require_targets(targets: Targets) -> None:
    if not targets:
        raise SettingsError(
            "Say what to certify: give --max-error, --max-miss, --set-coverage or --class-coverage; "
            "or set a policy, with --review-cost or --review-share."
        )


def for_manifest(targets: Targets, manifest: Manifest) -> Targets:
    return targets.for_model(
        manifest.classes, has_caution=manifest.caution is not None, format_version=manifest.format_version
    )


def _written(
    content: bytes,
    manifest: Manifest,
    rule: StoredRule,
    outcomes: Outcomes,
    classes: tuple[str, ...],
    targets: Targets,
    guarantees: tuple[Guarantee, ...],
    reporter: Reporter,
) -> Calibration:
    """`outcomes` are those under the final rule."""
    declined = 1 - float(outcomes.answered.mean())
    if (share := targets.review_share) and not review_share.is_about(declined, share, len(outcomes)):
        if (outcomes.abstain_for_targets & ~outcomes.abstain_vacuity).any() and declined > share:
            raise CertificationError(refusals.refuse_review_share(declined, targets))
        warnings.of_review_share(declined, share, reporter)
    figures = records.policy(outcomes, classes, targets, manifest)
    policy = figures if targets.has_policy else None
    caution = None if manifest.caution is None else float(str(rule.caution[0]))
    changes = {
        "guarantees": guarantees,
        "policy": policy,
        "caution": caution,
        "calibrated_abstention": declined,
    }
    certified = manifest.model_copy(update=changes)
    dropped = warnings.of_changes(manifest, certified, reporter)
    return Calibration(rewritten(content, rule, certified), guarantees, dropped, policy, figures.by_class)


def _refuse_training_rows(fingerprint: Fingerprint, manifest: Manifest) -> None:
    if share := fingerprint.training_share(manifest.training_data):
        raise DataError(
            f"{wording.training_overlap(share)} A guarantee needs rows that the model has never seen: "
            "use other data, or give these flags to `demur train`, which holds rows out."
        )
