"""What a model's costs and review share come to on new rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from demur_model.manifest import ClassCount, Policy
from demur_model.quoting import quoted
from demur_training import wording
from demur_training.evaluate import metrics
from demur_training.evaluate.figures import ClassFigures

# A review share is only aimed at, so it may be off by this part of itself.
SHARE_TOLERANCE = 0.2


@dataclass(frozen=True)
class PolicyCheck:
    rule: str
    review_share: float | None
    share_declined: float
    mean_cost: float | None
    """A row. This and the baseline are None without costs."""
    baseline_cost: float | None
    """Of the cheapest way to do without a model."""
    baseline_label: str | None
    """The class that this way always names. None if it reviews every row."""

    @classmethod
    def of(cls, policy: Policy, by_class: Sequence[ClassFigures]) -> Self:
        rows = sum(row.rows for row in by_class)
        cost, label = policy.review_cost, None
        if cost is not None:
            stakes = {row.name: row.rows * policy.costs.get(row.name, 1) for row in by_class}
            dearest = max(stakes, key=stakes.__getitem__)
            if (always := (sum(stakes.values()) - stakes[dearest]) / rows) < cost:
                cost, label = always, dearest
        declined = sum(row.declined for row in by_class) / rows
        return cls(
            wording.policy(policy), policy.review_share, declined, mean_cost(policy, by_class), cost, label
        )

    @property
    def finding(self) -> str:
        declined = f"Here it declined {wording.percent(self.share_declined)} of the rows"
        if self.mean_cost is None:
            return f"{declined}."
        return f"{declined}, and cost {self.mean_cost:.3g} a row, against {self._baseline}."

    def concerns(self, rows: int) -> Iterator[str]:
        if self.mean_cost and self.mean_cost >= (self.baseline_cost or 0):
            yield f"It saves nothing: it costs {self.mean_cost:.3g} a row, against {self._baseline}."
        low, high = metrics.share_interval(round(self.share_declined * rows), rows)
        if (aim := self.review_share) and not low / (1 + SHARE_TOLERANCE) <= aim <= high / (
            1 - SHARE_TOLERANCE
        ):
            yield (
                f"It declines {wording.percent(self.share_declined)} of the rows, "
                f"where about {wording.stated(aim)} was asked for."
            )

    @property
    def _baseline(self) -> str:
        way = (
            "reviewing every row"
            if self.baseline_label is None
            else f"always naming {quoted(self.baseline_label)}"
        )
        return f"{self.baseline_cost:.3g} for {way}"


def mean_cost(policy: Policy, by_class: Sequence[ClassFigures]) -> float | None:
    counts = [
        ClassCount(name=c.name, rows=c.rows, answered=c.caught + c.missed, wrong=c.missed) for c in by_class
    ]
    return policy.model_copy(update={"by_class": tuple(counts)}).mean_cost
