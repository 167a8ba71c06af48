"""One version's audit rows, and the two orders in which they may be counted."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Any, Self

import numpy as np
from msgspec.json import decode
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from demur_model.guarantees import Promise, Within
from demur_model.manifest import Manifest
from demur_model.views import Column, TableView
from demur_service.store.evidence import AuditTrials, Flags, reach
from demur_service.store.labels import model_labelled
from demur_service.store.queue import NEVER
from demur_service.store.schema import predictions, sample, shadows
from demur_service.store.versions import VersionKey, manifest_of

Rows = NDArray[np.intp]
_ANOTHER_CLASS = ""
_FEW_INPUTS = 1000


@dataclass(frozen=True)
class Decisions:
    """Few rows differ in both decision and label, so each distinct case is judged once."""

    cases: list[tuple[str | None, list[str] | None, str | None]]
    """The answer (None for an abstention), the prediction set, and the truth (None without a label)."""
    case_of: Rows

    @classmethod
    def of(cls, decisions: Any, truths: Any) -> Self:
        distinct, case_of = _numbered(zip(decisions, truths, strict=True))
        cases: list[Any] = [(*decode(decision), truth) for decision, truth in distinct]
        return cls(cases, case_of)

    @property
    def answered(self) -> Flags:
        return np.array([answer is not None for answer, _, _ in self.cases], np.bool_)[self.case_of]

    def trials(self, promise: Promise) -> tuple[AuditTrials, Flags]:
        """Also which rows the promise could count, whatever their labels say."""

        @cache
        def possible(answer: str | None, *in_set: str) -> set[bool | None]:
            truths = {answer, promise.class_name, *in_set[:1], _ANOTHER_CLASS}
            return {promise.judge(answer, in_set, truth) for truth in truths if truth is not None}

        judged = []
        for answer, in_set, truth in self.cases:
            may = possible(answer, *in_set or ())
            fails = None if truth is None else promise.judge(answer, in_set, truth)
            outcome = truth is not None, fails is False, fails is True
            judged.append((*outcome, False in may, True in may, may != {None}))
        *trials, could_count = np.array(judged, np.bool_).reshape(-1, 6)[self.case_of].T
        return AuditTrials(*trials), could_count


@dataclass(frozen=True)
class AuditSample:
    ids: list[str]
    decisions: Decisions
    served_by: NDArray[Any]
    """Another version, where this one answered in its shadow."""
    served: Decisions
    labelled: Flags
    model_labelled: int
    label_times: NDArray[np.int64]
    inputs: Rows
    """A number that rows with the same inputs share."""
    cases: Rows | None
    """The same for inputs and `_id`, if the model has so few inputs that they repeat by chance."""
    categories: tuple[list[bytes | None], Rows]
    orders: tuple[Rows, Rows]
    """As drawn, which suits labels that come back by themselves; and as the queue came to them."""

    def within(self, part: Within | None) -> Flags:
        distinct, numbers = self.categories
        holds = [not part or decode(cells or b"{}").get(part.column) == part.value for cells in distinct]
        return np.array(holds, np.bool_)[numbers]

    def covered(self, wanted: Flags, least_share: float) -> Rows:
        """The wanted rows that labels or "can't tell" reach, in the order in which they reach furthest."""
        orders, is_seen = [order[wanted[order]] for order in self.orders], self.label_times > 0
        best, order = max(
            ((reach(is_seen[order], least_share), order) for order in orders),
            key=lambda found: found[0].lead,
        )
        return order[: best.rows]


def read_sample(connection: Connection, key: VersionKey) -> AuditSample:
    names = ("prediction_id", "version", "decision", "truth", "truth_time", "turn", "place", "fingerprint")
    columns = sample.c[*names, "categories"]
    own = select(*columns, sample.c.decision).filter_by(**key._asdict())
    shadowed = (
        select(*columns, shadows.c.decision)
        .join_from(sample, shadows, shadows.c.prediction_id == sample.c.prediction_id)
        .where(sample.c.model == key.model, sample.c.version != key.version, shadows.c.version == key.version)
    )
    rows = sorted(tuple(row) for query in (own, shadowed) for row in connection.execute(query).all())
    ids, served_by, served, truths, times, turns, places, fingerprints, categories, decisions = (
        zip(*rows, strict=True) if rows else [()] * 10
    )
    turn = np.array([NEVER if turn is None else turn for turn in turns], np.int64)
    by_turn = np.lexsort((np.array(places, np.int64), turn))
    inputs, cases = [each or name for each, name in zip(fingerprints, ids, strict=True)], None
    if _has_few_inputs(manifest_of(connection, key)):
        named = select(sample.c.prediction_id, predictions.c.given_id).where(sample.c.model == key.model)
        named = named.join_from(sample, predictions, sample.c.prediction_id == predictions.c.prediction_id)
        given_ids = dict(connection.execute(named).all())
        cases = _numbered(zip(inputs, map(given_ids.get, ids), strict=True))[1]
    return AuditSample(
        list(ids),
        Decisions.of(decisions, truths),
        np.array(served_by, object),
        Decisions.of(served, truths),
        np.array([truth is not None for truth in truths], np.bool_),
        len(model_labelled(connection, key.model).intersection(ids)),
        np.array([time or 0 for time in times], np.int64),
        _numbered(inputs)[1],
        cases,
        _numbered(categories),
        (np.arange(len(rows)), by_turn[turn[by_turn] != NEVER]),
    )


def _has_few_inputs(manifest: Manifest) -> bool:
    def values(column: Column) -> float:
        cells = [cell for cell in column.typical if cell is not None]
        if column.kind != "number":
            return len(column.codes)
        if 0 < 2 * len(set(cells)) < len(cells):
            return len(set(cells))
        is_whole = cells and not any(cell % 1 for cell in cells)
        return column.usual[1] - column.usual[0] + 1 if is_whole and column.usual else math.inf

    sizes = (
        map(values, view.columns) if isinstance(view, TableView) else [math.inf] for view in manifest.views
    )
    return math.prod(float(size) for some in sizes for size in some) <= _FEW_INPUTS


def _numbered(values: Any) -> tuple[list[Any], Rows]:
    """The distinct values, and each one's place among them."""
    numbers: dict[Any, int] = {}
    places = [numbers.setdefault(value, len(numbers)) for value in values]
    return list(numbers), np.array(places, np.intp)
