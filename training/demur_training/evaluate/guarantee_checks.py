"""Whether new rows bear a model's guarantees out."""

import math
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import bdtrc, betaln

from demur_model.manifest import Guarantee, Manifest
from demur_model.quoting import quoted
from demur_training import wording
from demur_training.certify import conformal
from demur_training.certify.outcomes import Outcomes
from demur_training.display import Grid

# A miss this unlikely under the guarantee is taken to contradict it.
SIGNIFICANCE = 0.05

Status = Literal["met", "within_chance", "broken", "untested"]


@dataclass(frozen=True)
class GuaranteeCheck:
    kind: str
    bound: float
    confidence: float | None
    rows: int
    """The rows that test it: one a group, of its class if it has one, and for `max_error` only answered."""
    observed: float | None
    """The error among the answered, the share of the class that was missed, or the sets' coverage."""
    status: Status
    rows_needed: int
    """With fewer, even a flawless run would not support the bound."""
    class_name: str | None

    @property
    def is_borne_out(self) -> bool:
        """Sets aim at their bound and not above it, so half of all fair tests fall a little short."""
        return self.status == "met" or (self.kind.endswith("coverage") and self.status == "within_chance")

    @property
    def lacks_rows(self) -> bool:
        return self.rows < self.rows_needed

    @property
    def shortage(self) -> str:
        needed = self._counted(self.rows_needed)
        return f"a bound of {wording.stated(self.bound)} takes {needed} to test, and has {self.rows:,} here"

    @property
    def finding(self) -> str:
        if self.observed is None:
            return f"Not tested here: no row {'is of that class' if self.class_name else 'was answered'}."
        fate = {"max_error": "were wrong", "max_miss": "were missed"}.get(self.kind, "held the true class")
        seen = f"{wording.percent(self.observed)} of {self._counted(self.rows)} {fate}"
        return {
            "met": f"Met here: {seen}.",
            "within_chance": f"Within chance of the bound here: {seen}.",
            "broken": f"Broken here: {seen}, which chance doesn't explain.",
        }[self.status]

    def _counted(self, rows: int) -> str:
        counted = wording.counted(rows, {"max_error": "answer", "max_miss": "row"}.get(self.kind, "set"))
        return counted if self.class_name is None else f"{counted} of {quoted(self.class_name)}"


def check_all(manifest: Manifest, outcomes: Outcomes) -> tuple[GuaranteeCheck, ...]:
    """`outcomes` are of independent rows."""
    checks, kinds = [], [guarantee.kind for guarantee in manifest.guarantees]
    for guarantee in manifest.guarantees:
        name = guarantee.class_name
        own = outcomes if name is None else outcomes.of_class(manifest.classes.index(name))
        # Of many classes, one would otherwise look broken by luck.
        checks.append(_check(guarantee, own, SIGNIFICANCE / kinds.count(guarantee.kind)))
    return tuple(checks)


def class_coverage_grid(checks: list[GuaranteeCheck]) -> Grid:
    rows = [
        [str(c.class_name), f"{c.rows:,}", wording.percent(c.observed), c.status.replace("_", " ")]
        for c in checks
    ]
    return Grid(["True class", "Rows", "In the set", "Here"], rows)


def rows_to_support(failure_rate: float) -> int:
    """How many flawless rows make a rate this high unlikely."""
    return math.ceil(math.log(SIGNIFICANCE) / math.log1p(-failure_rate))


def _check(guarantee: Guarantee, outcomes: Outcomes, level: float) -> GuaranteeCheck:
    bound, is_coverage = guarantee.bound, guarantee.kind.endswith("coverage")
    rows = int(outcomes.answered.sum()) if guarantee.kind == "max_error" else len(outcomes)
    count = int((outcomes.covered if is_coverage else outcomes.answered & ~outcomes.correct).sum())
    status: Status
    if not rows:
        status = "untested"
    elif count / rows >= bound if is_coverage else count / rows <= bound:
        status = "met"
    else:
        chance = (
            _chance_of_covering_at_most(count, rows, guarantee)
            if is_coverage
            else bdtrc(count - 1, rows, bound)
        )
        status = "broken" if chance < level else "within_chance"
    return GuaranteeCheck(
        kind=guarantee.kind,
        bound=bound,
        confidence=guarantee.confidence,
        rows=rows,
        observed=count / rows if rows else None,
        status=status,
        rows_needed=rows_to_support(1 - bound if is_coverage else bound),
        class_name=guarantee.class_name,
    )


def _chance_of_covering_at_most(count: int, rows: int, guarantee: Guarantee) -> float:
    """Beta-binomial, since one calibration's true coverage is itself a Beta draw around the bound."""
    inside = conformal.rows_to_cover(guarantee.rows, guarantee.bound)
    if (outside := guarantee.rows + 1 - inside) <= 0:
        return 0  # so few calibration rows put the class in every set
    hits = np.arange(count + 1)
    orders = -np.log(rows + 1) - betaln(hits + 1, rows - hits + 1)
    return float(
        np.exp(orders + betaln(hits + inside, rows - hits + outside) - betaln(inside, outside)).sum()
    )
