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


def conflict(belief: Tensor, trust: Tensor) -> Tensor:
    """Σκᵢⱼ / max(1, Σtᵢtⱼ) over pairs of sources: discounted beliefs [N, S, K] and trust [N, S, 1] to [N]."""
    others = belief.sum(1, keepdim=True) - belief  # [N, S, K]
    against = others.sum(2, keepdim=True) - others  # the other sources' mass on the other classes
    # Both sums meet each pair twice.
    kappa = (belief * against).sum((1, 2))
    pairs = (trust * (trust.sum(1, keepdim=True) - trust)).sum((1, 2))
    return kappa / pairs.clamp(min=2)
