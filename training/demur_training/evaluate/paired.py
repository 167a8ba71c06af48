"""The paired test of two models on the same rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from demur_training.certify.outcomes import Flags, Outcomes

Counts = NDArray[np.int64]


@dataclass(frozen=True)
class PairedTest:
    excess: int
    """How many more rows the new model fails on than the old."""
    p_value: float
    """The chance of a gap this large, either way, if each group were as likely to favour either model."""
    resolution: float
    """In rows: about how large an excess chance alone could give or hide."""

    @classmethod
    def of(cls, old_fails: Flags, new_fails: Flags, groups: Counts) -> Self:
        """Rows of one group count as one piece of evidence. With one row a group, McNemar's exact test."""
        group = np.unique(groups, return_inverse=True)[1]
        gaps = np.bincount(group, new_fails.astype(np.int64) - old_fails).astype(np.int64)
        # Two more groups that disagree throughout, so that a few that happen to agree prove little.
        variance = (gaps**2).sum() + 2 * (len(old_fails) / len(gaps)) ** 2
        return cls(int(gaps.sum()), _sign_flip_chance(gaps), 1.96 * float(np.sqrt(variance)))


def wrong_among_surest(outcomes: Outcomes, answers: int) -> Flags:
    """The wrong answers of a model that must give this many: its own first, then by largest belief."""
    # Ties fall the same way for both models, and not by the file's order, which may follow the label.
    luck = np.random.default_rng(0).random(len(outcomes))
    chosen = np.zeros(len(outcomes), np.bool_)
    chosen[np.lexsort((luck, -outcomes.belief, ~outcomes.answered))[:answers]] = True
    return chosen & ~outcomes.correct


def _sign_flip_chance(gaps: Counts) -> float:
    """Exact over all choices of sign: the positive part's distribution, from its Fourier transform."""
    sizes, counts = np.unique(np.abs(gaps[gaps != 0]), return_counts=True)
    length = int(sizes @ counts) + 1
    angles = -2j * np.pi * np.arange(length // 2 + 1) / length
    transform = np.ones_like(angles)
    for size, count in zip(sizes, counts, strict=True):
        transform *= ((1 + np.exp(angles * size)) / 2) ** count
    smaller_side = min(gaps[gaps > 0].sum(), -gaps[gaps < 0].sum())
    return float(np.clip(2 * np.fft.irfft(transform, length)[: smaller_side + 1].sum(), 0, 1))
