"""The guarantees and the policy that a user asks for."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from demur_model.errors import SettingsError
from demur_model.quoting import listed, quoted
from demur_model.views.words import Vocabulary

ByClass = Mapping[Any, float]
"""Keyed by a class's name, or by the number or boolean that the label column holds."""


@dataclass(frozen=True)
class Targets:
    """False when it asks for nothing."""

    max_error: float | None = None
    confidence: float = 0.95
    set_coverage: float | None = None
    max_miss: ByClass | None = None
    class_coverage: float | None = None
    costs: ByClass | None = None
    review_cost: float | None = None
    review_share: float | None = None

    def __post_init__(self) -> None:
        for keyword in ("max_miss", "costs"):
            if not isinstance(getattr(self, keyword) or {}, Mapping):
                raise SettingsError(f'{keyword} maps a class to a number, such as {{"fault": 0.1}}.')
        for flag, value, example in (
            ("--max-error", self.max_error, "0.05 for 5%"),
            ("--confidence", self.confidence, "0.95 for 95%"),
            ("--set-coverage", self.set_coverage, "0.9 for 90%"),
            ("--class-coverage", self.class_coverage, "0.9 for 90%"),
            ("--review-share", self.review_share, "0.1 for one row in ten"),
            *(("--max-miss", share, "fault=0.1 for 10%") for share in (self.max_miss or {}).values()),
        ):
            if value is not None and not 0 < value < 1:
                raise SettingsError(f"{flag} must be above 0 and below 1, such as {example}, not {value:g}.")
        if self.confidence < 0.5:
            raise SettingsError(
                f"--confidence is the chance that the guarantee is true, so it must be at least 0.5, "
                f"such as 0.95 for 95%, not {self.confidence:g}."
            )
        if self.costs and self.review_cost is None:
            raise SettingsError("--cost needs --review-cost: what an abstention costs, in the same unit.")
        if self.review_cost is not None and not 0 < self.review_cost < math.inf:
            raise SettingsError(f"--review-cost must be a number above 0, not {self.review_cost:g}.")
        for cost in (self.costs or {}).values():
            if not 0 <= cost < math.inf:
                raise SettingsError(f"--cost must be a number of at least 0, not {cost:g}.")

    def __bool__(self) -> bool:
        return self.has_guarantee or self.has_policy

    @property
    def has_guarantee(self) -> bool:
        return bool(self.bounds or self.set_coverage or self.class_coverage)

    @property
    def has_policy(self) -> bool:
        """Whether it asks for costs or a review share, which promise nothing and may lower the caution."""
        return bool(self.review_cost or self.review_share)

    @property
    def bounds(self) -> int:
        """How many guarantees share the confidence."""
        return bool(self.max_error) + len(self.max_miss or {})

    @property
    def level(self) -> float:
        """The chance that each bound may be false, so that all hold together at the confidence."""
        return (1 - self.confidence) / self.bounds

    def for_model(self, classes: Sequence[str], *, has_caution: bool, format_version: int = 2) -> Self:
        """With the model's own spelling of each class. Refuses what the model can't do."""
        newer = {
            "--max-miss": self.max_miss,
            "--class-coverage": self.class_coverage,
            "--review-cost": self.review_cost,
            "--review-share": self.review_share,
        }
        if format_version < 2 and (asked := [flag for flag, value in newer.items() if value]):
            raise SettingsError(
                f"{' and '.join(asked)} can't apply to a format 1 file, whose graph has no such rule. "
                "Train the model again, or use --max-error and --set-coverage."
            )
        if self.review_share and not has_caution:
            raise SettingsError(
                "--review-share can't apply to a paper's recipe, which has no caution to set. "
                "Use the default recipe, robust."
            )
        return replace(
            self,
            max_miss=_by_name(self.max_miss, classes, "--max-miss"),
            costs=_by_name(self.costs, classes, "--cost"),
        )


def _by_name(given: ByClass | None, classes: Sequence[str], flag: str) -> dict[str, float]:
    found, vocabulary = dict[str, float](), Vocabulary(classes)
    for key, value in (given or {}).items():
        if (index := vocabulary.find(str(key).strip())) is None:
            raise SettingsError(f"{flag} names {quoted(str(key))}, but the classes are {listed(classes)}.")
        if classes[index] in found:
            raise SettingsError(f"{flag} names the class {quoted(classes[index])} twice.")
        found[classes[index]] = float(value)
    return found
