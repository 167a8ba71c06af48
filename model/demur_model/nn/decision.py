"""From a judgement to the model file's outputs, the abstain decision among them."""

from typing import NamedTuple

import torch
from torch import Tensor

from demur_model.nn.classifier import Classifier, Judgement
from demur_model.nn.features import Features


class DecisionRule(NamedTuple):
    """What calibration sets; `demur_model.names` describes each."""

    risk: Tensor
    required_views: Tensor
    prediction_set: Tensor

    @classmethod
    def uncalibrated(cls, views: int) -> "DecisionRule":
        return cls(torch.zeros(1), torch.zeros(views, dtype=torch.bool), torch.zeros(1))


def decide(classifier: Classifier, features: Features, thresholds: DecisionRule) -> dict[str, Tensor]:
    scaled = classifier.scaler(features)
    judgement = classifier.judge(scaled)
    belief, vacuity = judgement.fused  # [N, K], [N, 1]
    largest, label = belief.amax(1, keepdim=True), belief.argmax(1, keepdim=True)
    no_belief = largest == 0
    probability = _probability(judgement)
    is_label = label == torch.arange(belief.shape[1], device=belief.device)
    lacks_view = (thresholds.required_views & (scaled.trust == 0)).float().amax(1, keepdim=True) > 0
    abstain_vacuity = vacuity > largest
    abstain_risk = (largest < thresholds.risk) | lacks_view
    per_row = {
        "label_index": torch.where(no_belief, -1, label),
        "vacuity": vacuity,
        "abstain": abstain_vacuity | abstain_risk,
        "abstain_vacuity": abstain_vacuity,
        "abstain_risk": abstain_risk,
    }
    return {
        "belief": belief,
        "plausibility": (belief + vacuity).clamp(max=1),
        "probability": probability,
        "prediction_set": (probability >= thresholds.prediction_set) | is_label | no_belief,
        "conflict": classifier.conflict(judgement),
        "source_belief": judgement.sources.belief,
        "source_vacuity": judgement.sources.vacuity.squeeze(2),
        "source_trust": judgement.trust.squeeze(2),
        **{name: column.squeeze(1) for name, column in per_row.items()},
    }


def _probability(judgement: Judgement) -> Tensor:
    belief, vacuity = judgement.fused
    base_rate = 1 / belief.shape[1] if judgement.base_rate is None else judgement.base_rate
    return (belief + vacuity * base_rate).clamp(max=1)
