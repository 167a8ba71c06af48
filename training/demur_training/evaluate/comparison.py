"""Two models on the same labelled rows: the result, and how it prints."""

import json
from dataclasses import asdict, dataclass
from typing import Any, Literal

from demur_model.quoting import legible
from demur_training.display import Block, Grid, Result
from demur_training.evaluate.guarantee_checks import Promised
from demur_training.evaluate.measurement import Measurement
from demur_training.wording import counted, decimal, families, joint_promise, percent

Ranking = Literal["better", "worse", "no_difference"]


@dataclass(frozen=True)
class EqualShare:
    """Each model's error when both answer this share of the rows."""

    share: float
    old_error: float
    new_error: float


@dataclass(frozen=True)
class ClassComparison:
    name: str
    rows: int
    old_missed: int
    new_missed: int
    old_declined: int
    new_declined: int
    p_value: float
    """Of the paired test on the misses."""


@dataclass(frozen=True, repr=False)
class Comparison(Result):
    """How a new model does beside an old one. As a DataFrame it has one row for each class."""

    verdict: Ranking
    """Of the new model."""
    headline: str
    summary: str
    too_few_rows: bool
    """Whether `no_difference` only means that these rows can't tell."""
    p_value: float
    rows: int
    groups: int | None
    old: Measurement
    new: Measurement
    mean_costs: tuple[float | None, float | None] | None
    """Old and new, a row, both at the new model's costs or else the old one's."""
    equal_shares: tuple[EqualShare, ...]
    by_class: tuple[ClassComparison, ...]
    guarantees_gained: tuple[Promised, ...]
    guarantees_lost: tuple[Promised, ...]
    breaking_changes: tuple[str, ...]
    cautions: tuple[str, ...]

    def to_json(self) -> str:
        return json.dumps(asdict(self), indent=2, allow_nan=False)

    def _blocks(self) -> list[Block]:
        old, new = (f"{legible(side.model)} ({side.version})" for side in (self.old, self.new))
        groups = "" if self.groups is None else f" in {counted(self.groups, 'group')}"
        guarantees = [f"Lost: {joint_promise(each)}" for each in families(self.guarantees_lost)]
        guarantees += [f"Gained: {joint_promise(each)}" for each in families(self.guarantees_gained)]
        return [
            f"Old: {old}\nNew: {new}\nOn {counted(self.rows, 'row')}{groups}",
            self._figures(),
            self._classes(),
            _bullets("Guarantees:", guarantees) if guarantees else "No guarantee is gained or lost.",
            _bullets("These changes would break a caller:", self.breaking_changes)
            if self.breaking_changes
            else "No change of columns or classes would break a caller.",
            _bullets(f"Verdict: {self.headline}\n{self.summary}", self.cautions),
        ]

    def _figures(self) -> Grid:
        old, new = self.old, self.new
        shares = [
            ("Share answered", old.share_answered, new.share_answered),
            ("Error among the answered", old.error_among_answered, new.error_among_answered),
            *(
                (f"Error if both answer {percent(at.share)}", at.old_error, at.new_error)
                for at in self.equal_shares
            ),
        ]
        rows = [[title, percent(before), percent(after)] for title, before, after in shares]
        rows.append(["Area under the risk-coverage curve", decimal(old.aurc), decimal(new.aurc)])
        rows.append(["Calibration error", decimal(old.calibration_error), decimal(new.calibration_error)])
        if self.mean_costs:
            rows.append(["Cost a row", *(f"{cost:.3g}" for cost in self.mean_costs)])
        return Grid(["Figure", "Old", "New"], rows)

    def _classes(self) -> Grid:
        header = ["True class", "Rows", "Old missed", "New missed", "Old declined", "New declined"]
        counts = ("rows", "old_missed", "new_missed", "old_declined", "new_declined")
        return Grid(header, [[row.name, *(f"{getattr(row, n):,}" for n in counts)] for row in self.by_class])

    def _records(self) -> list[dict[str, Any]]:
        return [asdict(row) for row in self.by_class]


def _bullets(title: str, lines: list[str] | tuple[str, ...]) -> str:
    return "\n- ".join([title, *lines])
