"""From a judgement to the model file's outputs, the abstain decision among them.

A `where` whose condition is one value for all rows becomes a branch in the file. The rule's numbers settle it
when the file is loaded, so a test that the rule leaves idle costs nothing.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from demur_model import decision_rule
from demur_model.decision_rule import DecisionRule, StoredRule
from demur_model.nn.classifier import EvidentialClassifier, Judgement
from demur_model.nn.features import Features

# However strange the row or cautious the model, a trace of belief is kept, and with it the label.
_LEAST_KEPT = 1e-6

Limits = Callable[[Tensor, Tensor | None], Tensor | None]
"""Lowers a row's factor of trust, given its sources' trust."""


def decide(
    classifier: EvidentialClassifier,
    features: Features,
    rule: DecisionRule[Tensor] | None = None,
    tables: Sequence[Tensor] = (),
    limits: Limits = lambda source_trust, kept: kept,
) -> dict[str, Tensor]:
    """Without a rule, decides as the model was trained to. `tables` are the table views' inputs."""
    scaled = classifier.scaler(features)
    judgement = classifier.judge(scaled)
    classes, device = judgement.fused.belief.shape[1], features.values.device
    rule = rule or on_device(uncalibrated(classifier, classes, tables), device)
    source_trust = judgement.trust.squeeze(2)
    probability, factors = _probability_and_factors(classifier, judgement, rule.caution, source_trust, limits)
    belief, vacuity = judgement.fused.discount(factors.prod(1, keepdim=True).clamp(min=_LEAST_KEPT))
    largest, label, row_vacuity = belief.amax(1), belief.argmax(1), vacuity.squeeze(1)
    no_belief, is_label = largest == 0, label[:, None] == torch.arange(classes, device=device)
    has_misses, has_costs = rule.miss_threshold.amin() < 1, rule.relative_cost.amax() > 0
    others, never = torch.where(is_label, 0, probability), largest < 0
    vacuous = row_vacuity > largest
    risky = _or_uncovered(largest < rule.risk_threshold, rule, scaled.trust, source_trust, tables)
    misses = torch.where(is_label, 0, probability - rule.miss_threshold).amax(1) > 0
    misses = torch.where(has_misses, misses, never)
    costly = torch.where(has_costs, others @ rule.relative_cost > 1, never)
    probable = probability >= rule.set_threshold
    return {
        "belief": belief,
        "plausibility": (belief + vacuity).clamp(max=1),
        "probability": probability,
        "prediction_set": _or(probable, is_label | no_belief[:, None], rule.set_threshold.amax() > 0),
        "label_index": label - no_belief.long(),  # without belief, the first of the ties
        "vacuity": row_vacuity,
        "conflict": classifier.conflict(judgement),
        "abstain": _or(_or(vacuous | risky, misses, has_misses), costly, has_costs),
        "abstain_vacuity": vacuous,
        "abstain_risk": risky,
        "abstain_miss": misses,
        "abstain_cost": costly,
        "source_belief": judgement.sources.belief,
        "source_vacuity": judgement.sources.vacuity.squeeze(2),
        "source_trust": source_trust,
        "belief_factors": factors,
    }


def uncalibrated(classifier: EvidentialClassifier, classes: int, tables: Sequence[Tensor] = ()) -> StoredRule:
    views, columns = len(classifier.layout.views), sum(table.shape[1] for table in tables)
    return decision_rule.uncalibrated(classes, views, len(classifier.sources), columns, classifier.caution)


def on_device(rule: StoredRule, device: torch.device) -> DecisionRule[Tensor]:
    return DecisionRule(*(torch.tensor(values, device=device) for values in rule))


def _probability_and_factors(
    classifier: EvidentialClassifier,
    judgement: Judgement,
    caution: Tensor,
    source_trust: Tensor,
    limits: Limits,
) -> tuple[Tensor, Tensor]:
    """[N, K], and the discounts [N, 4] in the order of `names.FACTORS`."""
    (belief, vacuity), shares = judgement.fused, judgement.base_rate
    trust, familiarity, completeness = judgement.discounts
    if shares is None or classifier.caution is None:
        evenly = 1 / belief.shape[1]
        shares, decisiveness = (belief + vacuity * (evenly if shares is None else shares)).clamp(max=1), None
    else:
        decisiveness = shares.amax(1, keepdim=True) ** caution
    factors, whole = (
        (limits(source_trust, trust), familiarity, completeness, decisiveness),
        vacuity.clamp(min=1),
    )
    return shares, torch.cat([whole if factor is None else factor for factor in factors], 1)


def _or_uncovered(
    risky: Tensor,
    rule: DecisionRule[Tensor],
    view_trust: Tensor,
    source_trust: Tensor,
    tables: Sequence[Tensor],
) -> Tensor:
    """[N]: adds the rows that lack something that matters, and that the calibration rows had."""
    gap_weight: Tensor | float = 0.0
    has_needs = rule.required_views.any()
    if tables:
        cells = torch.cat(list(tables), 1)  # [N, C]
        gaps = _or(cells.isnan(), cells == rule.sentinel, ~rule.sentinel.isnan().all())
        gap_weight, has_needs = gaps.float() @ rule.gap_weight, has_needs | (rule.gap_weight.amax() > 0)
    lacks = torch.where(view_trust == 0, rule.required_views.float(), gap_weight).sum(1) >= 1
    distrusts = (view_trust @ rule.least_trust - source_trust).amax(1) > 0
    return _or(_or(risky, lacks, has_needs), distrusts, rule.least_trust.amax() > 0)


def _or(first: Tensor, second: Tensor, is_in_use: Tensor) -> Tensor:
    """`first | second`, for a `second` that adds nothing unless the rule uses it."""
    return torch.where(is_in_use, first | second, first)
