"""A calibration, as the terminal and a notebook show it."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from demur_model.manifest import ClassCount, Guarantee, Policy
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
        for kind, alike in groupby(self.guarantees, lambda guarantee: guarantee.kind):
            given = list(alike)
            if kind == "class_coverage":  # one promise for all classes
                counts = tuple(count for each in given for count in each.by_class)
                whole = {"class_name": None, "by_class": counts, "rows": sum(each.rows for each in given)}
                given = [given[0].model_copy(update=whole)]
            for guarantee in given:
                lines = [f"Certified: {wording.promise(guarantee)}", wording.evidence(guarantee)]
                lines += [f"- {each}" for each in wording.conditions(guarantee) if each not in said]
                said.update(wording.conditions(guarantee))
                blocks += ["\n".join(lines), *([class_grid(guarantee)] if kind.endswith("coverage") else [])]
        if self.policy:
            blocks.append(f"Policy: {wording.policy(self.policy)}\n{wording.policy_evidence(self.policy)}")
        if self.policy or any(guarantee.confidence for guarantee in self.guarantees):
            blocks.append(_answers_grid(self.by_class))
        return blocks

    def _records(self) -> list[dict[str, Any]]:
        records = [
            guarantee.model_dump(include={"kind", "bound", "confidence"}) | count.model_dump()
            for guarantee in self.guarantees
            for count in guarantee.by_class
        ]
        return records or [count.model_dump() for count in self.by_class]


def class_grid(guarantee: Guarantee) -> Grid:
    """The figures by class that go with a certificate: it can hold overall and fail a rare class."""
    if not guarantee.kind.endswith("coverage"):
        return _answers_grid(guarantee.by_class)
    rows = [[c.name, f"{c.rows:,}", _share(c.rows - c.wrong, c.rows)] for c in guarantee.by_class]
    return Grid(["True class", "Rows", "In the set"], rows)


def _answers_grid(counts: Sequence[ClassCount]) -> Grid:
    rows = [
        [c.name, f"{c.rows:,}", _share(c.answered, c.rows), f"{c.wrong:,}", _share(c.wrong, c.answered)]
        for c in counts
    ]
    return Grid(["True class", "Rows", "Answered", "Wrong", "Error"], rows)


def _share(part: int, whole: int) -> str:
    return wording.percent(part / whole if whole else None)
