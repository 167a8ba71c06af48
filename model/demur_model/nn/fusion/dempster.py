"""Dempster's rule: conflict is dropped, and the rest is normalised."""

import torch

from demur_model.nn.fusion.rule import Rule
from demur_model.nn.opinion import Opinion


class Dempster(Rule):
    """Uses 1 + b/u = Π(1 + bᵥ/uᵥ) in logarithms, so nothing is divided by 1 − κ.

    Every source needs some vacuity, as any opinion made from evidence has.
    """

    def combine(self, sources: Opinion) -> Opinion:
        against = -torch.log1p(sources.belief / sources.vacuity).sum(-2)  # [N, K]: −log(1 + b/u)
        least = against.detach().amin(-1, keepdim=True)  # [N, 1]; it cancels, and only prevents overflow
        belief = torch.exp(least - against) * torch.expm1(against).abs()
        vacuity = torch.exp(least)
        total = belief.sum(-1, keepdim=True) + vacuity
        return Opinion(belief / total, vacuity / total)
