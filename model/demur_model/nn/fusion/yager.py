"""Yager's rule: conflict becomes vacuity."""

from functools import reduce

from demur_model.nn.fusion.rule import Rule
from demur_model.nn.opinion import Opinion


class Yager(Rule):
    """Folded from left to right, so the order of the sources matters."""

    def combine(self, sources: Opinion) -> Opinion:
        return reduce(_pair, map(Opinion, sources.belief.unbind(-2), sources.vacuity.unbind(-2)))


def _pair(first: Opinion, second: Opinion) -> Opinion:
    (b1, u1), (b2, u2) = first, second
    agreeing = b1 * b2 + b1 * u2 + b2 * u1  # [N, K]
    # Σb₁·Σb₂ − Σb₁b₂, in a form that can't round below 0.
    kappa = (b1 * (b2.sum(-1, keepdim=True) - b2)).sum(-1, keepdim=True)  # [N, 1]
    return Opinion(agreeing, u1 * u2 + kappa)
