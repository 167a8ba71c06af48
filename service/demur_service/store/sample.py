"""One version's audit rows, and the two orders in which they may be counted."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from msgspec.json import decode
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from demur_service.store.evidence import Flags, Trials, reach
from demur_service.store.queue import NEVER
from demur_service.store.schema import sample, shadows
from demur_service.store.versions import VersionKey

Rows = NDArray[np.intp]
COVERAGE_KINDS = ("set_coverage", "class_coverage")


@dataclass(frozen=True)
class Decisions:
    """Few rows differ in both decision and label, so each distinct case is judged once."""

    cases: list[tuple[str | None, list[str] | None, str | None]]
    """The answer (None for an abstention), the prediction set, and the truth (None without a label)."""
    case_of: Rows

    @classmethod
    def of(cls, decisions: Any, truths: Any) -> Self:
        numbers: dict[tuple[bytes, str | None], int] = {}
        case_of = [numbers.setdefault(case, len(numbers)) for case in zip(decisions, truths, strict=True)]
        cases: list[Any] = [(*decode(decision), truth) for decision, truth in numbers]
        return cls(cases, np.array(case_of, np.intp))

    @property
    def answered(self) -> Flags:
        return np.array([answer is not None for answer, _, _ in self.cases], np.bool_)[self.case_of]

    def trials(self, kind: str, of_class: str | None) -> Trials:
        """`of_class` restricts a guarantee to the rows that truly are of that class."""
        judged = [_judge(kind, of_class, *case) for case in self.cases]
        return Trials(*np.array(judged, np.bool_).reshape(-1, 5)[self.case_of].T)


def _judge(
    kind: str, of_class: str | None, answer: str | None, in_set: list[str] | None, truth: str | None
) -> tuple[bool, ...]:
    """One row of `Trials`."""

    def passes(label: str) -> bool:
        return label in (in_set or ()) if kind in COVERAGE_KINDS else answer in (None, label)

    if truth is not None:
        counts = of_class in (None, truth)
        return True, counts and passes(truth), counts and not passes(truth), False, False
    if of_class is None:
        return False, False, False, True, True
    return False, False, False, passes(of_class), not passes(of_class)


@dataclass(frozen=True)
class Sample:
    ids: list[str]
    decisions: Decisions
    served_by: NDArray[Any]
    """Another version, where this one answered in its shadow."""
    served: Decisions
    labelled: Flags
    label_times: NDArray[np.int64]
    orders: tuple[Rows, Rows]
    """As drawn, which suits labels that come back by themselves; and as the queue came to them."""


def read_sample(connection: Connection, key: VersionKey) -> Sample:
    columns = sample.c["prediction_id", "version", "decision", "truth", "truth_time", "turn", "place"]
    own = select(*columns, sample.c.decision).filter_by(**key._asdict())
    shadowed = (
        select(*columns, shadows.c.decision)
        .join_from(sample, shadows, shadows.c.prediction_id == sample.c.prediction_id)
        .where(sample.c.model == key.model, sample.c.version != key.version, shadows.c.version == key.version)
    )
    rows = sorted(tuple(row) for query in (own, shadowed) for row in connection.execute(query).all())
    ids, served_by, served, truths, times, turns, places, decisions = (
        zip(*rows, strict=True) if rows else [()] * 8
    )
    turn = np.array([NEVER if turn is None else turn for turn in turns], np.int64)
    by_turn = np.lexsort((np.array(places, np.int64), turn))
    return Sample(
        list(ids),
        Decisions.of(decisions, truths),
        np.array(served_by, object),
        Decisions.of(served, truths),
        np.array([truth is not None for truth in truths], np.bool_),
        np.array([time or 0 for time in times], np.int64),
        (np.arange(len(rows)), by_turn[turn[by_turn] != NEVER]),
    )


def covered_rows(drawn: Sample, least_share: float) -> Rows:
    """The rows that the labels reach, in the order in which they reach furthest."""
    reaches = [(reach(drawn.labelled[order], least_share), order) for order in drawn.orders]
    best, order = max(reaches, key=lambda found: found[0].lead)
    return order[: best.rows]
