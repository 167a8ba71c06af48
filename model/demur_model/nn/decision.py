"""From a judgement to the model file's outputs, the abstain decision among them.

Every operator here runs for every request, so each test is a product or a comparison with the rule's numbers.
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from demur_model import decision_rule
from demur_model.decision_rule import DecisionRule, StoredRule
from demur_model.nn.classifier import Classifier, Judgement
from demur_model.nn.features import Features

# However strange the row or cautious the model, a trace of belief is kept, and with it the label.
_LEAST_KEPT = 1e-6

Limits = Callable[[Tensor, Tensor | None], Tensor | None]
"""Lowers a row's factor of trust, given its sources' trust."""


def decide(
    classifier: Classifier,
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
    largest, label = belief.amax(1), belief.argmax(1, keepdim=True)
    no_belief, is_label = largest == 0, label == torch.arange(classes, device=device)
    row_vacuity = vacuity.squeeze(1)
    is_uncovered = _is_uncovered(rule, scaled.trust, source_trust, tables)
    reasons = {
        "abstain_vacuity": row_vacuity > largest,
        "abstain_risk": (largest < rule.risk_threshold) | is_uncovered,
        "abstain_miss": torch.where(is_label, 0, probability - rule.miss_threshold).amax(1) > 0,
        "abstain_cost": torch.where(is_label, 0, probability) @ rule.relative_cost > 1,
    }
    first, second, third, fourth = reasons.values()
    return {
        "belief": belief,
        "plausibility": (belief + vacuity).clamp(max=1),
        "probability": probability,
        "prediction_set": (probability >= rule.set_threshold) | is_label | no_belief[:, None],
        "label_index": label.squeeze(1) - no_belief.long(),  # without belief, the first of the ties
        "vacuity": row_vacuity,
        "conflict": classifier.conflict(judgement),
        "abstain": first | second | third | fourth,
        **reasons,
        "source_belief": judgement.sources.belief,
        "source_vacuity": judgement.sources.vacuity.squeeze(2),
        "source_trust": source_trust,
        "belief_factors": factors,
    }


def uncalibrated(classifier: Classifier, classes: int, tables: Sequence[Tensor] = ()) -> StoredRule:
    views, columns = len(classifier.layout.views), sum(table.shape[1] for table in tables)
    return decision_rule.uncalibrated(classes, views, len(classifier.sources), columns, classifier.caution)


def on_device(rule: StoredRule, device: torch.device) -> DecisionRule[Tensor]:
    return DecisionRule(*(torch.tensor(values, device=device) for values in rule))


def _probability_and_factors(
    classifier: Classifier, judgement: Judgement, caution: Tensor, source_trust: Tensor, limits: Limits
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


def _is_uncovered(
    rule: DecisionRule[Tensor], view_trust: Tensor, source_trust: Tensor, tables: Sequence[Tensor]
) -> Tensor:
    """[N]: whether a row lacks something that matters, and that the calibration rows had."""
    gap_weight: Tensor | float = 0.0
    if tables:
        cells = torch.cat(list(tables), 1)  # [N, C]
        gap_weight = (cells.isnan() | (cells == rule.sentinel)).float() @ rule.gap_weight  # [N, V]
    lacking = torch.where(view_trust == 0, rule.required_views.float(), gap_weight).sum(1)
    return (lacking >= 1) | ((view_trust @ rule.least_trust - source_trust).amax(1) > 0)
