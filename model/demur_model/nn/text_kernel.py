"""`robust`'s classifier for one text alone: kernel ridge regression on the texts' whitened embeddings."""

import math

import torch
from torch import Tensor, nn

from demur_model.nn.classifier import Discounts, EvidentialClassifier, Judgement, view_sources
from demur_model.nn.doubt import fall
from demur_model.nn.features import FeatureLayout
from demur_model.nn.fusion import Dempster
from demur_model.nn.opinion import Opinion
from demur_model.nn.scaling import Scaled

_SHARPNESS = 2.0
# Familiarity is a half where a text's likeness is about three quarters of the usual least.
_FALL_WIDTH = 0.3


def unit(vectors: Tensor) -> Tensor:
    return vectors / (vectors * vectors).sum(1, keepdim=True).clamp(min=1e-20).sqrt()


def linear_features(points: Tensor) -> Tensor:
    """[N, D + 1]. Their products are the first two terms of the kernel exp(s·(cosine − 1)), as a series."""
    constant = (points[:, :1] * 0 + 1) * math.exp(-_SHARPNESS / 2)
    return torch.cat([points * math.sqrt(_SHARPNESS * math.exp(-_SHARPNESS)), constant], 1)


def curvature(cosines: Tensor) -> Tensor:
    """The rest of that kernel, which alone needs centres."""
    scaled = cosines * _SHARPNESS
    return (scaled.exp() - scaled - 1) * math.exp(-_SHARPNESS)


class Space(nn.Module):
    """Embeddings to points of length 1, in which what varies within a class counts for less."""

    def __init__(self, centre: Tensor, whitening: Tensor) -> None:
        super().__init__()
        self.centre, self.whitening = nn.Buffer(centre), nn.Buffer(whitening)

    def forward(self, embeddings: Tensor) -> Tensor:
        return unit((unit(embeddings) - self.centre) @ self.whitening)


class VoteCalibration(nn.Module):
    """What held-out rows set: how votes become probabilities, and how unlike all others a text may be."""

    def __init__(self, log_prior: Tensor) -> None:
        super().__init__()
        self.log_prior = nn.Buffer(log_prior)
        self.power, self.floor, self.slope, self.prior_weight = (nn.Buffer(torch.ones(1)) for _ in range(4))
        self.least_likeness: Tensor = nn.Buffer(torch.ones(1))

    def logits(self, votes: Tensor) -> Tensor:
        """A vote estimates its class's probability, but may be negative. A strange text gets small ones."""
        support = (votes.clamp(min=0) + self.floor).log() * self.power + votes * self.slope
        return support + self.log_prior * self.prior_weight

    def familiarity(self, likeness: Tensor) -> Tensor:
        return fall((1 - likeness / self.least_likeness) / _FALL_WIDTH)


class TextKernel(EvidentialClassifier):
    """`centres` [D, M] are means of training texts. `coefficients` [M + D + 1, K] weigh their curvature and
    the linear features."""

    def __init__(
        self,
        layout: FeatureLayout,
        space: Space,
        centres: Tensor,
        coefficients: Tensor,
        calibration: VoteCalibration,
        caution: float,
    ) -> None:
        super().__init__(layout, view_sources(layout, joint=False), Dempster(), prior_weight=1)
        self.space, self.calibration, self.caution = space, calibration, caution
        self.centres, self.coefficients = nn.Buffer(centres), nn.Buffer(coefficients)

    def read(self, embeddings: Tensor) -> tuple[Tensor, Tensor]:
        """The votes [N, K], and the likeness [N, 1]: the cosine to the nearest centre."""
        cosines = (points := self.space(embeddings)) @ self.centres
        features = torch.cat([curvature(cosines), linear_features(points)], 1)
        return features @ self.coefficients, cosines.amax(1, keepdim=True)

    def judge(self, scaled: Scaled) -> Judgement:
        votes, likeness = self.read(scaled.values)
        present = (scaled.trust > 0).float()  # [N, 1]
        probability = torch.where(
            scaled.trust > 0, self.calibration.logits(votes), self.calibration.log_prior
        ).softmax(1)
        trust = scaled.trust * self.calibration.familiarity(likeness)
        opinion = Opinion(probability * present, 1 - present)
        source = Opinion(opinion.belief[:, None], opinion.vacuity[:, None])
        return Judgement(source, trust[:, None], opinion, probability, Discounts(trust))
