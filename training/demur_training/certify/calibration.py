"""Setting a model file's decision rule, on rows that nothing was fitted on."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, TypeAlias

import numpy as np

from demur_model.decision_rule import StoredRule
from demur_model.errors import CertificationError, DataError
from demur_model.guarantees import KINDS, ClassCount, Guarantee, Promise
from demur_model.manifest import FORMAT_VERSION, Manifest, Policy
from demur_model.runtime import Model
from demur_training import wording
from demur_training.certify import bounds, choosing, thresholds, uncovered, warnings
from demur_training.certify.outcomes import Flags, Outcomes
from demur_training.certify.result import Calibration
from demur_training.certify.sample import CountedRows, Sample, ways_to_count
from demur_training.certify.targets import Targets
from demur_training.data.dataset import Dataset
from demur_training.data.dependence import with_dependence
from demur_training.data.digest import Fingerprint, describe
from demur_training.data.loading import labeller, unlabelled_sample
from demur_training.reporter import Reporter

Run: TypeAlias = Callable[[StoredRule, Sequence[int]], Outcomes]
"""What a fit's own held-out rows come to under a rule, with the probabilities of these classes."""

_SAMPLE_ONLY = " Of an export only the random sample counts: label its audit rows, and export again."


def calibrate(
    content: bytes, model: Model, dataset: Dataset, targets: Targets, reporter: Reporter
) -> Calibration:
    """Replace the file's rule, guarantees and policy, or raise CertificationError. `model` is it, opened."""
    manifest = model.manifest
    targets, fingerprint = targets.for_manifest(manifest), Fingerprint.of(dataset)
    if share := fingerprint.training_share(manifest.training_data):
        raise DataError(
            f"{wording.training_overlap(share)} A guarantee needs rows that the model has never seen: "
            "use other data, or give these flags to `demur train`, which holds rows out."
        )
    dataset = with_dependence(dataset)
    rows = CountedRows(dataset, ways_to_count(dataset), unlabelled_sample(dataset, manifest))
    targets = replace(targets, labels_by=targets.labels_by or labeller(dataset))
    manifest = manifest.model_copy(update={"calibration_data": describe(dataset, fingerprint)})
    return certify(content, model, manifest, rows, fingerprint, targets, reporter)


def certify(
    content: bytes,
    model: Model,
    manifest: Manifest,
    rows: CountedRows,
    fingerprint: Fingerprint,
    targets: Targets,
    reporter: Reporter,
    held_out: Run | None = None,
) -> Calibration:
    """The model must not have seen `rows`. `targets` are in its own spelling."""
    dataset, classes = rows.labelled, manifest.classes
    if not len(rows.counts[0]):
        raise CertificationError(f"Nothing can be certified: there are no calibration rows.{_SAMPLE_ONLY}")
    watched = [index for index, name in enumerate(classes) if name in {b.class_name for b in targets.bounds}]

    def run(rule: StoredRule, guarantees: Sequence[Guarantee] = ()) -> list[Sample]:
        described = manifest.model_copy(update={"guarantees": tuple(guarantees)})
        return rows.samples(Model(thresholds.rewritten(content, rule, described), "The model"), watched)

    once = dataset.take(rows.counts[0])
    rule = thresholds.with_costs(thresholds.as_trained(manifest), targets, classes)
    if targets.bounds:
        tightest = min(promise.failure_rate for promise in targets.bounds)
        rule = uncovered.guard(rule, model, once, tightest)
    samples = run(rule)
    if targets.review_share:
        samples = run(rule := thresholds.with_review_share(rule, samples[-1].outcomes, targets.review_share))
    warnings.of_rows(samples, manifest, targets, reporter)

    curve = manifest.held_out.error_curve if manifest.held_out else None
    plan = None
    if held_out and bounds.interact(targets.bounds, classes):
        plan = Sample.of(held_out(rule, watched), dataset.classes)
    evidence = choosing.Evidence(samples, "row" if dataset.groups is None else "group", curve, plan)
    values: Sequence[str] = ()
    if targets.within is None:
        found = choosing.certify(targets, evidence)
    else:
        view, place = manifest.find_column(targets.within)
        values, codes = view.columns[place].categories, rows.codes()[targets.within]
        found = choosing.certify_within(targets, evidence, values, codes, reporter)

    origin: dict[str, Any] = {"rows": 0, "group": dataset.group_column, "labels_by": targets.labels_by}
    origin["data_digest"] = fingerprint.digest
    guarded = {is_bound: uncovered.named(rule, once, for_bound=is_bound) for is_bound in (True, False)}
    guarantees = [
        Guarantee(kind=each.kind, threshold=found[each], **vars(each), **origin, **guarded[each.is_bound])
        for each in sorted(found, key=lambda each: (list(KINDS).index(each.kind), str(each.within)))
    ]
    if found:
        samples = run(rule := thresholds.with_thresholds(rule, found, classes, values), guarantees)
    for index, each in enumerate(guarantees):
        own = samples[0]
        if each.within:
            own = own.where(codes[own.rows] == values.index(each.within.value))
        guarantees[index] = each.model_copy(update=_seen(each.promise, own))
    final = samples[-1].where(~samples[-1].unlabelled).outcomes
    return _written(content, manifest, rule, final, dataset.classes, targets, tuple(guarantees), reporter)


def set_policy(
    content: bytes, manifest: Manifest, run: Run, targets: Targets, reporter: Reporter
) -> Calibration:
    """Costs and a review share promise nothing, so a recipe's own held-out rows can set them."""
    if manifest.held_out is None:
        raise CertificationError(f"No policy can be set: there are no held-out rows.{_SAMPLE_ONLY}")
    rule = thresholds.with_costs(thresholds.as_trained(manifest), targets, manifest.classes)
    if targets.review_share:
        rule = thresholds.with_review_share(rule, run(rule, ()), targets.review_share)
    return _written(content, manifest, rule, run(rule, ()), manifest.classes, targets, (), reporter)


def _seen(promise: Promise, sample: Sample) -> dict[str, object]:
    """The fields of a `Guarantee` that tell how the rows fared under the final rule."""
    counted = sample.where(np.logical_or(*sample.trials(promise, np.ones(len(sample), np.bool_))))
    outcomes = counted.where(~counted.unlabelled).outcomes
    fields: dict[str, object] = {"rows": len(outcomes), "unlabelled": int(counted.unlabelled.sum())}
    if promise.is_bound:
        counts = _count_by_class(outcomes, sample.classes, outcomes.answered, outcomes.correct)
    else:
        counts = _count_by_class(outcomes, sample.classes, np.ones(len(outcomes), np.bool_), outcomes.covered)
        fields["mean_set_size"] = float(sample.outcomes.set_size.mean())
    counts = tuple(each for each in counts if promise.class_name in (None, each.name) or each.rows)
    return fields | {"by_class": counts}


def _count_by_class(
    outcomes: Outcomes, classes: Sequence[str], answered: Flags, right: Flags
) -> tuple[ClassCount, ...]:
    rows, given, wrong = (
        np.bincount(labels, minlength=len(classes)).tolist()
        for labels in (outcomes.truth, outcomes.truth[answered], outcomes.truth[answered & ~right])
    )
    return tuple(
        ClassCount(name=name, rows=rows[index], answered=given[index], wrong=wrong[index])
        for index, name in enumerate(classes)
    )


def _written(
    content: bytes,
    manifest: Manifest,
    rule: StoredRule,
    outcomes: Outcomes,
    classes: Sequence[str],
    targets: Targets,
    guarantees: tuple[Guarantee, ...],
    reporter: Reporter,
) -> Calibration:
    """`outcomes` are those under the final rule."""
    declined = 1 - float(outcomes.answered.mean())
    warnings.of_review_share(outcomes, targets, reporter)
    by_class = _count_by_class(outcomes, classes, outcomes.answered, outcomes.correct)
    policy = None
    if targets.has_policy:
        asked = {"review_cost": targets.review_cost, "review_share": targets.review_share}
        policy = Policy(costs=targets.costs, by_class=by_class, **asked)
    changes = {"guarantees": guarantees, "policy": policy, "calibrated_abstention": declined}
    if manifest.caution is not None:
        cautions = {"caution": rule.caution, "trained_caution": thresholds.as_trained(manifest).caution}
        changes |= {name: float(str(value[0])) for name, value in cautions.items()}
    # An older Demur must not misread the guarantees. Format 1 stays, since it says what its graph lacks.
    changes["format_version"] = 1 if manifest.format_version == 1 else FORMAT_VERSION
    certified = manifest.model_copy(update=changes)
    dropped = warnings.of_changes(manifest, certified, reporter)
    return Calibration(thresholds.rewritten(content, rule, certified), guarantees, dropped, policy, by_class)
