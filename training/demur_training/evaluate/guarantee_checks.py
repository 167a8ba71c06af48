"""Whether new rows bear a model's guarantees out."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import bdtrc, betaln

from demur_model.manifest import Guarantee
from demur_training import wording
from demur_training.certify import conformal
from demur_training.certify.outcomes import Outcomes

# A miss this unlikely under the guarantee is taken to contradict it.
SIGNIFICANCE = 0.05

Status = Literal["met", "within_chance", "broken", "untested"]


@dataclass(frozen=True)
class GuaranteeCheck:
    kind: str
    bound: float
    confidence: float | None
    rows: int
    """The rows that test it: one a group, and for `max_error` only those answered."""
    observed: float | None
    """The error among the answered, or the sets' coverage."""
    status: Status
    rows_needed: int
    """With fewer, even a flawless run would not support the bound."""

    @property
    def shortage(self) -> str:
        noun = "answer" if self.kind == "max_error" else "set"
        needed = wording.counted(self.rows_needed, noun)
        return f"a bound of {wording.stated(self.bound)} takes {needed} to test, and has {self.rows:,} here"

    @property
    def is_borne_out(self) -> bool:
        """Sets aim at their bound and not above it, so half of all fair tests fall a little short."""
        return self.status == "met" or (self.kind, self.status) == ("set_coverage", "within_chance")

    @property
    def finding(self) -> str:
        if self.observed is None:
            return "Not tested here: no row was answered."
        noun, fate = ("answer", "were wrong") if self.kind == "max_error" else ("set", "held the true class")
        seen = f"{wording.percent(self.observed)} of {wording.counted(self.rows, noun)} {fate}"
        return {
            "met": f"Met here: {seen}.",
            "within_chance": f"Within chance of the bound here: {seen}.",
            "broken": f"Broken here: {seen}, which chance doesn't explain.",
        }[self.status]


def check(guarantee: Guarantee, outcomes: Outcomes) -> GuaranteeCheck:
    """`outcomes` are of independent rows."""
    bound = guarantee.bound
    needed = rows_to_support(bound if guarantee.kind == "max_error" else 1 - bound)
    if guarantee.kind == "max_error":
        rows, count = int(outcomes.answered.sum()), int((outcomes.answered & ~outcomes.correct).sum())
        if not rows:
            return GuaranteeCheck(guarantee.kind, bound, guarantee.confidence, 0, None, "untested", needed)
        met, chance = count / rows <= bound, bdtrc(count - 1, rows, bound)
    else:
        rows, count = len(outcomes), int(outcomes.covered.sum())
        met, chance = count / rows >= bound, _chance_of_covering_at_most(count, rows, guarantee)
    status: Status = "met" if met else "broken" if chance < SIGNIFICANCE else "within_chance"
    return GuaranteeCheck(guarantee.kind, bound, guarantee.confidence, rows, count / rows, status, needed)


def rows_to_support(failure_rate: float) -> int:
    """How many flawless rows make a rate this high unlikely."""
    return math.ceil(math.log(SIGNIFICANCE) / math.log1p(-failure_rate))


def _chance_of_covering_at_most(count: int, rows: int, guarantee: Guarantee) -> float:
    """Beta-binomial, since one calibration's true coverage is itself a Beta draw around the bound."""
    inside = conformal.rows_to_cover(guarantee.rows, guarantee.bound)
    outside = guarantee.rows + 1 - inside
    hits = np.arange(count + 1)
    orders = -np.log(rows + 1) - betaln(hits + 1, rows - hits + 1)
    return float(
        np.exp(orders + betaln(hits + inside, rows - hits + outside) - betaln(inside, outside)).sum()
    )
