"""Opinions: mass on each single class (belief) and on "any class" (vacuity)."""

from typing import NamedTuple, Self

from torch import Tensor


class Opinion(NamedTuple):
    """Masses that sum to 1. Several sources' opinions stack on the second-last axis."""

    belief: Tensor  # [..., K]
    vacuity: Tensor  # [..., 1]

    @classmethod
    def from_evidence(cls, evidence: Tensor, prior_weight: float) -> Self:
        """b = e / (Σe + W) and u = W / (Σe + W)."""
        strength = evidence.sum(-1, keepdim=True) + prior_weight
        return cls(evidence / strength, prior_weight / strength)

    def discount(self, trust: Tensor) -> "Opinion":
        """Shafer's discounting by trust [..., 1]: the belief that isn't trusted becomes vacuity."""
        # Not 1 − t(1 − u), which rounds a small vacuity to 0.
        return Opinion(trust * self.belief, (1 - trust) + trust * self.vacuity)


def conflict(belief: Tensor, trust: Tensor, pairs: Tensor) -> Tensor:
    """Σκᵢⱼ / max(1, Σtᵢtⱼ) [N], from discounted beliefs [N, S, K] and trust [N, S].

    `pairs` [S, S] is 1 for two sources that count. Both sums meet each pair twice.
    """
    against = belief.sum(2, keepdim=True) - belief  # a source's mass on the other classes
    kappa = ((pairs @ belief) * against).sum((1, 2))
    return kappa / ((trust @ pairs) * trust).sum(1).clamp(min=2)
