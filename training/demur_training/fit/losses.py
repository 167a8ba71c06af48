"""Losses on opinions. Each keeps the leading axes, so that a recipe chooses how to add them up."""

import math

import torch
from torch import Tensor

from demur_model.nn.opinion import Opinion

# Keeps a logarithm or a quotient finite where a mass has rounded to 0.
_TINY = 1e-12


def dirichlet_loss(opinion: Opinion, truth: Tensor, kl_weight: float) -> Tensor:
    """TMC's ψ(Σα) − ψ(α_true) + λ·KL(Dir(α̃) ‖ Dir(1)), for one-hot `truth`."""
    classes = truth.shape[-1]
    # Fused evidence multiplies, and in float32 the KL's large terms would not cancel.
    alpha = classes * opinion.belief.double() / (opinion.vacuity.double() + _TINY) + 1
    expected_log_loss = alpha.sum(-1).digamma() - (alpha * truth).sum(-1).digamma()
    misleading = torch.where(truth > 0, 1, alpha)  # α̃
    strength = misleading.sum(-1, keepdim=True)
    kl = (
        strength.squeeze(-1).lgamma()
        - math.lgamma(classes)
        + ((misleading - 1) * (misleading.digamma() - strength.digamma()) - misleading.lgamma()).sum(-1)
    )
    return (expected_log_loss + kl_weight * kl).float()


def belief_loss(opinion: Opinion, truth: Tensor) -> Tensor:
    """−log b(true), for one-hot `truth`."""
    return -((opinion.belief * truth).sum(-1) + _TINY).log()


def over_sources(losses: Tensor, judged: Opinion) -> Tensor:
    """Sum [N, S] losses over the sources that gave an opinion."""
    return (losses * (judged.vacuity.squeeze(-1) < 1)).sum(1)
