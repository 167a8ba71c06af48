"""Choosing the decision rule that meets the targets. Each step can only add abstentions to those before."""

from collections.abc import Callable
from dataclasses import replace
from typing import TypeAlias

import numpy as np

from demur_model.decision_rule import StoredRule
from demur_model.errors import CertificationError
from demur_training.certify import conformal, misses, refusals, review_share
from demur_training.certify.outcomes import Outcomes
from demur_training.certify.risk_control import Candidates
from demur_training.certify.targets import Targets

Run: TypeAlias = Callable[[StoredRule], Outcomes]
"""What the model says of the calibration rows under a rule."""


def with_costs(rule: StoredRule, targets: Targets, classes: tuple[str, ...]) -> StoredRule:
    """A policy starts from no caution, which leaves only strange input to abstain for `vacuity`."""
    if targets.has_policy:
        rule = rule._replace(caution=_numbers(0))
    if targets.review_cost:
        costs = np.array([(targets.costs or {}).get(name, 1) for name in classes]) / targets.review_cost
        rule = rule._replace(relative_cost=_numbers(*costs.clip(max=1e30)))
    return rule


def choose(rule: StoredRule, run: Run, targets: Targets, classes: tuple[str, ...], unit: str) -> StoredRule:
    """Raises CertificationError with every reason. `unit` is what counts once: a row or a group."""
    problems: list[str] = []
    thresholds, allowance = rule.miss_threshold.copy(), 1.0
    for name, max_miss in (targets.max_miss or {}).items():
        own = run(rule).of_class(classes.index(name))
        if (threshold := misses.miss_threshold(own, max_miss, targets.level)) is None:
            problems.append(refusals.refuse_max_miss(name, len(own), targets, unit))
            continue
        if targets.max_error:
            threshold, weight = misses.on_ladder(threshold)
            allowance *= weight
        thresholds[classes.index(name)] = threshold
    rule = rule._replace(miss_threshold=thresholds)

    if targets.review_share:
        rule = rule._replace(caution=_numbers(review_share.caution_for(run(rule), targets.review_share)))

    outcomes = run(rule)
    if max_error := targets.max_error:
        candidates = replace(Candidates.of(outcomes), allowance=allowance / targets.bounds)
        if (index := candidates.certify(max_error, targets.confidence)) is None:
            problems.append(refusals.refuse_max_error(candidates, max_error, targets.confidence, unit))
        else:
            rule = rule._replace(risk_threshold=_numbers(candidates.thresholds[index]))

    lowest = np.full(len(classes), conformal.LABEL_ONLY)
    if coverage := targets.set_coverage:
        if (threshold := conformal.set_threshold(outcomes, coverage)) is None:
            problems.append(refusals.refuse_set_coverage(outcomes, coverage, unit))
        lowest[:] = threshold or 0
    if coverage := targets.class_coverage:  # a class with too few rows is in every set
        each = [conformal.set_threshold(outcomes.of_class(index), coverage) for index in range(len(classes))]
        lowest = np.minimum(lowest, [threshold or 0 for threshold in each])
    if problems:
        raise CertificationError("\n".join(problems))
    return rule._replace(set_threshold=_numbers(*lowest)) if coverage or targets.set_coverage else rule


def _numbers(*values: float) -> np.typing.NDArray[np.float32]:
    return np.array(values, np.float32)
