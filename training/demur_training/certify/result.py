"""A calibration, as the terminal and a notebook show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from demur_model.guarantees import ClassCount, Guarantee
from demur_model.manifest import Policy
from demur_training import wording
from demur_training.display import Block, Grid, Result


@dataclass(frozen=True, repr=False)
class Calibration(Result):
    """A certified model. As a DataFrame it has one row for each guarantee and class."""

    content: bytes
    """The certified model file."""
    guarantees: tuple[Guarantee, ...]
    dropped: tuple[Guarantee, ...]
    """Earlier guarantees that the file no longer gives."""
    policy: Policy | None = None
    by_class: tuple[ClassCount, ...] = ()
    """How the final rule did on the rows that set it."""

    def _blocks(self) -> list[Block]:
        return [*wording.commonest_class(self.guarantees), *self._findings()]

    def _findings(self) -> list[Block]:
        blocks: list[Block] = []
        said: set[str] = set()
        for family in wording.families(self.guarantees):
            first = family[0]
            conditions = first.conditions if len(family) == 1 else first.shared_conditions
            lines = [f"Certified: {wording.joint_promise(family)}", *[first.evidence] * (len(family) == 1)]
            blocks.append("\n".join([*lines, *(f"- {each}" for each in conditions if each not in said)]))
            said.update(conditions)
            if len(family) > 1 or not first.promise.is_bound:
                blocks.append(calibration_grid(family))
        if self.policy:
            blocks.append(f"Policy: {wording.policy(self.policy)}\n{wording.policy_evidence(self.policy)}")
        if self.policy or any(guarantee.confidence for guarantee in self.guarantees):
            blocks.append(_answers_grid(self.by_class))
        return blocks

    def _records(self) -> list[dict[str, Any]]:
        records = [
            guarantee.model_dump(include={"kind", "bound", "confidence"})
            | ({"within": guarantee.within.value} if guarantee.within else {})
            | count.model_dump()
            for guarantee in self.guarantees
            for count in guarantee.by_class
        ]
        return records or [count.model_dump() for count in self.by_class]


def calibration_grid(family: Sequence[Guarantee]) -> Grid:
    """The figures that go with a certificate: by class, since it can fail a rare one, or by its parts."""
    promise, counts = family[0].promise, family[0].by_class
    if len(family) > 1:
        rows = [
            [wording.part(each.promise), f"{each.rows:,}"]
            + [_share(each.answered, each.rows)] * promise.is_bound
            + [wording.percent(each.observed)]
            for each in family
        ]
        answered = ["Answered"] * promise.is_bound
        return Grid([wording.part_title(promise), "Rows", *answered, promise.fate.capitalize()], rows)
    if promise.is_bound:
        return _answers_grid(counts)
    rows = [[c.name, f"{c.rows:,}", _share(c.rows - c.wrong, c.rows)] for c in counts]
    return Grid(["True class", "Rows", "In the set"], rows)


def _answers_grid(counts: Sequence[ClassCount]) -> Grid:
    rows = [
        [c.name, f"{c.rows:,}", _share(c.answered, c.rows), f"{c.wrong:,}", _share(c.wrong, c.answered)]
        for c in counts
    ]
    return Grid(["True class", "Rows", "Answered", "Wrong", "Error"], rows)


def _share(part: int, whole: int) -> str:
    return wording.percent(part / whole if whole else None)
