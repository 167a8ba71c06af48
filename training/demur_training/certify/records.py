"""What the manifest keeps of a calibration."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from demur_model.decision_rule import StoredRule
from demur_model.manifest import ClassCount, Guarantee, Manifest, Policy
from demur_training.certify import uncovered
from demur_training.certify.outcomes import Flags, Outcomes
from demur_training.certify.targets import Targets
from demur_training.certify.thresholds import as_trained
from demur_training.data.dataset import Dataset


def guarantees(
    outcomes: Outcomes, sample: Dataset, targets: Targets, rule: StoredRule, digest: str
) -> Iterator[Guarantee]:
    group = None if sample.groups is None else sample.group_column or "group"
    answers = _count_by_class(outcomes, sample.classes, outcomes.answered, outcomes.correct)
    sets = _count_by_class(outcomes, sample.classes, np.ones(len(outcomes), np.bool_), outcomes.covered)
    shared = {"group": group, "data_digest": digest}
    bounded = shared | {"confidence": targets.confidence} | uncovered.named(rule, sample)
    covered = shared | {"confidence": None, "mean_set_size": outcomes.set_size.mean()}

    def record(kind: str, bound: float, threshold: float, counts: list[ClassCount], fields: Any) -> Guarantee:
        name = counts[0].name if kind in ("max_miss", "class_coverage") else None
        own = {"class_name": name, "rows": sum(count.rows for count in counts), "by_class": counts}
        return Guarantee.model_validate({"kind": kind, "bound": bound, "threshold": threshold} | own | fields)

    if targets.max_error:
        yield record("max_error", targets.max_error, rule.risk_threshold[0], answers, bounded)
    for name, bound in (targets.max_miss or {}).items():
        index = sample.classes.index(name)
        yield record("max_miss", bound, rule.miss_threshold[index], [answers[index]], bounded)
    if targets.set_coverage:
        yield record("set_coverage", targets.set_coverage, rule.set_threshold.max(), sets, covered)
    if targets.class_coverage:
        for threshold, count in zip(rule.set_threshold, sets, strict=False):
            yield record("class_coverage", targets.class_coverage, threshold, [count], covered)


def policy(outcomes: Outcomes, classes: tuple[str, ...], targets: Targets, manifest: Manifest) -> Policy:
    return Policy(
        costs=dict(targets.costs or {}),
        review_cost=targets.review_cost,
        review_share=targets.review_share,
        trained_caution=None if manifest.caution is None else float(str(as_trained(manifest).caution[0])),
        by_class=tuple(_count_by_class(outcomes, classes, outcomes.answered, outcomes.correct)),
    )


def _count_by_class(
    outcomes: Outcomes, classes: tuple[str, ...], answered: Flags, right: Flags
) -> list[ClassCount]:
    rows, given, wrong = (
        np.bincount(labels, minlength=len(classes)).tolist()
        for labels in (outcomes.truth, outcomes.truth[answered], outcomes.truth[answered & ~right])
    )
    return [
        ClassCount(name=name, rows=rows[index], answered=given[index], wrong=wrong[index])
        for index, name in enumerate(classes)
    ]
