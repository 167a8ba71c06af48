"""Whether each guarantee still holds, from the labels of the audit sample."""

import threading
import time
from datetime import datetime
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection

from demur_model.manifest import Manifest
from demur_service.store.evidence import Alarm, Trials, first_alarm, intervals, reach
from demur_service.store.identifiers import to_datetime
from demur_service.store.sample import COVERAGE_KINDS, Sample, covered_rows, read_sample
from demur_service.store.versions import VersionKey, manifest_of, revisions

ALPHA = 0.05
_HISTORY_POINTS = 100
_REST_FACTOR = 20

Status = Literal["undecided", "holding", "broken"]


class Hypothesis(NamedTuple):
    """A guarantee as it is tested. Without a bound, the rate is only estimated."""

    kind: str
    of_class: str | None
    bound: float | None
    alpha: float = ALPHA


class Point(msgspec.Struct):
    rows: int
    time: datetime | None
    observed: float | None
    interval: tuple[float, float]
    status: Status


class Breach(msgspec.Struct):
    """The stretch of rows that raised the alarm."""

    time: datetime
    rows: int
    observed: float


class Check(msgspec.Struct, rename={"of_class": "class"}):
    model: str
    version: str
    kind: str
    of_class: str | None
    bound: float | None
    rows: int
    unlabelled: int
    observed: float | None
    interval: tuple[float, float]
    status: Status
    alarm: Breach | None
    history: list[Point]


class Pairing(msgspec.Struct):
    """A version and its candidate on the same labelled rows. Each pair of counts has the candidate's last."""

    model: str
    version: str
    candidate: str
    rows: int
    answered: list[int]
    wrong: list[int]


class Findings(NamedTuple):
    revision: int
    checks: list[Check]
    pairings: list[Pairing]
    rest_until: float


class LiveCheck:
    """A version's findings stand until one of its audit rows gets another label."""

    def __init__(self) -> None:
        self.findings: dict[VersionKey, Findings] = {}
        self._lock = threading.Lock()

    def of(self, connection: Connection, model: str | None = None) -> list[Findings]:
        return [self._current(connection, *found) for found in revisions(connection, model).items()]

    def refresh(self, connection: Connection, keys: set[VersionKey]) -> None:
        """As a large sample takes longer it is read less often, so that this takes little of the process."""
        for key, revision in revisions(connection).items():
            if key in keys and (key not in self.findings or self.findings[key].rest_until < time.monotonic()):
                self._current(connection, key, revision)

    def _current(self, connection: Connection, key: VersionKey, revision: int) -> Findings:
        with self._lock:
            if key not in self.findings or self.findings[key].revision != revision:
                started = time.thread_time()
                drawn = read_sample(connection, key)
                checks = [check(key, each, drawn) for each in hypotheses(manifest_of(connection, key))]
                rest_until = time.monotonic() + _REST_FACTOR * (time.thread_time() - started)
                self.findings[key] = Findings(revision, checks, _pairings(key, drawn), rest_until)
            return self.findings[key]


def hypotheses(manifest: Manifest) -> list[Hypothesis]:
    """`class_coverage` is one promise about every class, so its classes share the chance of a false alarm."""
    classes = sum(each.kind == "class_coverage" for each in manifest.guarantees)
    return [
        Hypothesis(
            each.kind, each.class_name, each.bound, ALPHA / (classes if each.kind == "class_coverage" else 1)
        )
        for each in manifest.guarantees
    ] or [Hypothesis("error", None, None)]


def check(key: VersionKey, hypothesis: Hypothesis, drawn: Sample) -> Check:
    """Each of the sample's orders gets half of `alpha`. Either may raise the alarm; the fuller is shown."""
    trials, orders = drawn.decisions.trials(hypothesis.kind, hypothesis.of_class), drawn.orders
    if hypothesis.kind in ("max_error", "error"):
        answered = drawn.decisions.answered
        orders = (orders[0][answered[orders[0]]], orders[1][answered[orders[1]]])
    readings = [_Reading(hypothesis, trials.take(order), drawn.label_times[order]) for order in orders]
    shown = max(readings, key=lambda reading: reading.lead)
    alarm = next((reading.breach() for reading in (shown, *readings) if reading.alarm), None)

    *history, last = shown.history()
    last.status = "broken" if alarm else last.status
    unlabelled = int((~shown.trials.labelled[: shown.reach]).sum())
    return Check(
        *key,
        kind=hypothesis.kind,
        of_class=hypothesis.of_class,
        bound=hypothesis.bound,
        rows=last.rows,
        unlabelled=unlabelled,
        observed=last.observed,
        interval=last.interval,
        status=last.status,
        alarm=alarm,
        history=[*history, last] if last.rows else [],
    )


class _Reading:
    """One hypothesis, on the rows in one order. Its counts are of the rows before each index."""

    def __init__(self, hypothesis: Hypothesis, trials: Trials, label_times: NDArray[np.int64]) -> None:
        self.trials, self._alpha = trials, hypothesis.alpha / 2
        self._is_coverage = hypothesis.kind in COVERAGE_KINDS
        self._bound = None if hypothesis.bound is None else self._as_promised(hypothesis.bound)
        self._failures = np.r_[0, trials.failed.cumsum()]
        self.rows = self._failures + np.r_[0, trials.passed.cumsum()]
        self._times = np.maximum.accumulate(np.r_[0, label_times])
        self.lead, self.reach = reach(trials.labelled)
        self.alarm = None if self._bound is None else first_alarm(trials, self._bound, self._alpha)

    def history(self) -> list[Point]:
        stops = np.unique(
            np.linspace(min(1, self.reach), self.reach, _HISTORY_POINTS).round().astype(np.intp)
        )
        points = []
        for stop, (low, high) in zip(stops, intervals(self.trials, stops, self._alpha).tolist(), strict=True):
            rows = int(self.rows[stop])
            status: Status = "holding" if self._bound is not None and high <= self._bound else "undecided"
            low, high = sorted((self._as_promised(low), self._as_promised(high)))
            points.append(
                Point(
                    rows,
                    to_datetime(int(self._times[stop])) if rows else None,
                    self._as_promised(self._failures[stop] / rows) if rows else None,
                    (low, high),
                    "broken" if self.alarm and stop >= self.alarm.stop else status,
                )
            )
        return [point for point in points[:-1] if point.rows] + points[-1:]

    def breach(self) -> Breach:
        start, stop = self.alarm or Alarm(0, 0)
        rows = int(self.rows[stop] - self.rows[start] + self.trials.may_pass[start:stop].sum())
        observed = self._as_promised((self._failures[stop] - self._failures[start]) / rows)
        return Breach(to_datetime(int(self._times[stop])), rows, observed)

    def _as_promised(self, rate: float) -> float:
        """Between a rate of failures and the promise's own terms, either way."""
        return round(float(1 - rate if self._is_coverage else rate), 9)


def _pairings(key: VersionKey, drawn: Sample) -> list[Pairing]:
    rows, pairings = covered_rows(drawn, 0.5), []
    both = [(each.answered, each.trials("error", None).failed) for each in (drawn.served, drawn.decisions)]
    for version in dict.fromkeys(drawn.served_by):
        if version != key.version:
            shared = rows[(drawn.served_by[rows] == version) & drawn.labelled[rows]]
            answered, wrong = (
                [int(flags[shared].sum()) for flags in pair] for pair in zip(*both, strict=True)
            )
            pairings.append(Pairing(key.model, version, key.version, len(shared), answered, wrong))
    return pairings
