"""Whether each guarantee still holds, from the labels of the audit sample."""

import threading
import time
from bisect import bisect_left
from collections import Counter
from dataclasses import replace
from datetime import datetime
from functools import partial
from operator import attrgetter
from typing import Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray
from sqlalchemy import Connection, select

from demur_model.guarantees import MaxError, Promise, Within
from demur_model.manifest import Manifest
from demur_service.store.evidence import AuditTrials, Flags, first_alarm, intervals, reach
from demur_service.store.identifiers import to_datetime
from demur_service.store.sample import AuditSample, Rows, read_sample
from demur_service.store.schema import sample
from demur_service.store.versions import VersionKey, manifest_of, revisions

ALPHA = 0.05
_HISTORY_POINTS = 100
_LOTS = 16
"""Inputs are excused in so many lots, since one by one would take too long."""
_STOP = attrgetter("stop")
_ANY_ERROR = MaxError(1)
"""It stands in for a guarantee where the error is only estimated."""

Status = Literal["undecided", "holding", "broken"]


class Wording(msgspec.Struct):
    claim: str
    unit: str
    fate: str
    is_floor: bool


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
    within: Within | None
    bound: float | None
    wording: Wording | None
    rows: int
    inputs: int
    """The distinct ones among `rows`."""
    unlabelled: int
    labelled: int
    """The version's audit rows with a label, whether or not they count."""
    observed: float | None
    interval: tuple[float, float]
    status: Status
    alarm: Breach | None
    recurring: bool
    """Whether the bound is broken only as long as repeated inputs count each time."""
    history: list[Point]
    model_labelled: int
    """Of `labelled`, those by the fallback. On them the check is of agreement with that model."""
    declining: bool
    """Whether a server that declines would, were this version in service."""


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
    broken_bounds: list[Promise]
    rest_until: float


class LiveCheck:
    """A version's findings stand until one of its audit rows gets another label."""

    def __init__(self) -> None:
        self.findings: dict[VersionKey, Findings] = {}
        self._lock = threading.Lock()

    def of(self, connection: Connection, model: str | None = None) -> list[Findings]:
        return [self._current(connection, *found) for found in revisions(connection, model).items()]

    def refresh(self, connection: Connection, keys: set[VersionKey], *, may_rest: bool = True) -> None:
        """As a large sample takes longer it is read less often, so that this takes little of the process."""
        for key, revision in revisions(connection).items():
            rests = may_rest and key in self.findings and self.findings[key].rest_until > time.monotonic()
            if key in keys and not rests:
                self._current(connection, key, revision)

    def _current(self, connection: Connection, key: VersionKey, revision: int) -> Findings:
        with self._lock:
            if key not in self.findings or self.findings[key].revision != revision:
                started = time.thread_time()
                drawn, tested = read_sample(connection, key), _promises(manifest_of(connection, key))
                checks = {promise: _check(key, promise, alpha, drawn) for promise, alpha in tested.items()}
                broken = [promise for promise, check in checks.items() if check.declining]
                spent = time.thread_time() - started
                rest_until = time.monotonic() + min(20 * spent, 2 + 4 * spent)
                self.findings[key] = Findings(
                    revision, list(checks.values()), _pairings(key, drawn), broken, rest_until
                )
            return self.findings[key]


def last_alarm(connection: Connection, key: VersionKey) -> datetime | None:
    """This version's latest or, if it has none, the latest of the model's versions that have served.

    A bound's goes first. The rows labelled since then often break a coverage too, and must still count.
    """
    served = set(connection.scalars(select(sample.c.version).filter_by(model=key.model).distinct()))
    alarms = [
        (is_own := check.version == key.version, is_own and check.declining, check.alarm.time)
        for findings in LiveCheck().of(connection, key.model)
        for check in findings.checks
        if check.alarm and check.version in (key.version, *served)
    ]
    return max(alarms)[-1] if alarms else None


def _promises(manifest: Manifest) -> dict[Promise, float]:
    """Each with its chance of a false alarm. Those that one flag gave, by class or by value, share theirs."""
    promises = [guarantee.promise for guarantee in manifest.guarantees] or [_ANY_ERROR]
    flags = [(each.kind, each.classes == "named" and each.class_name) for each in promises]
    sharing = Counter(flags)
    return {promise: ALPHA / sharing[flag] for promise, flag in zip(promises, flags, strict=True)}


def _check(key: VersionKey, promise: Promise, alpha: float, drawn: AuditSample) -> Check:
    """Each of the sample's orders gets half of `alpha`. Either may raise the alarm; the fuller is shown."""
    trials, could_count = drawn.decisions.trials(promise)
    could_count &= drawn.within(promise.within)
    readings = [
        _Reading(promise, alpha / 2, trials, drawn, order[could_count[order]]) for order in drawn.orders
    ]
    shown = max(readings, key=lambda reading: reading.lead)
    breaches = filter(None, (reading.breach() for reading in readings))
    alarm = min(breaches, key=lambda breach: breach.time, default=None)

    *history, last = shown.history()
    if any(count.stop for reading in readings for count in reading.counts):
        last.status = "broken" if alarm else "undecided"
    is_promised = promise is not _ANY_ERROR
    return Check(
        *key,
        kind=promise.kind if is_promised else "error",
        of_class=promise.class_name,
        within=promise.within,
        bound=promise.bound if is_promised else None,
        wording=Wording(str(promise), promise.unit, promise.fate, promise.is_floor) if is_promised else None,
        rows=last.rows,
        inputs=int(shown.counts[-1].rows[shown.reach]),
        unlabelled=int((~shown.counts[0].trials.labelled[: shown.reach]).sum()),
        labelled=int(drawn.labelled.sum()),
        observed=last.observed,
        interval=last.interval,
        status=last.status,
        alarm=alarm,
        recurring=not alarm and any(reading.counts[0].stop for reading in readings),
        history=[*history, last] if last.rows else [],
        model_labelled=drawn.model_labelled,
        declining=promise.is_bound and alarm is not None,
    )


class _Count:
    """Its sums are of the rows before each index."""

    def __init__(self, trials: AuditTrials, most: float, alpha: float) -> None:
        self.trials = trials
        self.failures = np.r_[0, trials.failed.cumsum()]
        self.rows = self.failures + np.r_[0, trials.passed.cumsum()]
        self.start, self.stop = first_alarm(trials, most, alpha) or (0, 0)
        """Of the stretch that raises the alarm, if one does."""


class _Reading:
    """One promise, on the rows in one order.

    A repeated input is a retry, which is no new evidence, or a recurrence, which carries its weight. Nothing
    tells which, so it is counted both ways, and a status needs both counts.

    A model with few inputs could never break so. There, each `_id` counts in place of each input. A retry may
    bring a new `_id`, so the bound must also break whichever input's failures are excused.
    """

    def __init__(
        self, promise: Promise, alpha: float, trials: AuditTrials, drawn: AuditSample, order: Rows
    ) -> None:
        self._promise, self._alpha, trials = promise, alpha, trials.take(order)
        count = partial(_Count, most=promise.failure_rate, alpha=alpha)
        is_first = _is_first(inputs := drawn.inputs[order])
        self.counts = [count(trials), *([] if is_first.all() else [count(trials.only(is_first))])]
        """Of every row, and last of each input once."""
        proofs = [self.counts]
        if drawn.cases is not None and self.counts[0].stop:
            cases, lots = trials.only(_is_first(drawn.cases[order])), inputs % _LOTS
            excused = (cases.failed & (lots != lot) for lot in np.unique(lots[trials.failed]))
            proofs.append([self.counts[0], *(count(replace(cases, failed=each)) for each in excused)])
        self._proofs = [counts for counts in proofs if all(each.stop for each in counts)]
        self._last_to_show = min((max(each, key=_STOP) for each in self._proofs), key=_STOP, default=None)
        self._label_times = drawn.label_times[order]
        self._times: NDArray[np.int64] = np.maximum.accumulate(np.r_[0, self._label_times])
        self.lead, self.reach = reach(trials.labelled)

    def history(self) -> list[Point]:
        stops = np.linspace(min(1, self.reach), self.reach, _HISTORY_POINTS).round().astype(np.intp)
        stops, every_row, points = np.unique(stops), self.counts[0], []
        limits = np.array([intervals(count.trials, stops, self._alpha) for count in self.counts])
        for stop, low, high in zip(stops, limits[..., 0].min(0), limits[..., 1].max(0), strict=True):
            status: Status = "undecided"
            if self._last_to_show and stop >= self._last_to_show.stop:
                status = "broken"
            elif high <= self._promise.failure_rate < 1 and not any(
                0 < each.stop <= stop for each in self.counts
            ):
                status = "holding"
            rows = int(every_row.rows[stop])
            low, high = sorted((self._as_promised(low), self._as_promised(high)))
            observed = self._as_promised(every_row.failures[stop] / rows) if rows else None
            when = to_datetime(int(self._times[stop])) if rows else None
            points.append(Point(rows, when, observed, (low, high), status))
        return [point for point in points[:-1] if point.rows] + points[-1:]

    def breach(self) -> Breach | None:
        """Its time is when the labels first showed it. Later ones, even of older rows, must not move that."""
        if (count := self._last_to_show) is None:
            return None

        def showed_it(moment: int) -> bool:
            known, most = self._label_times <= moment, self._promise.failure_rate
            return any(
                all(first_alarm(each.trials.knowing(known), most, self._alpha) for each in counts)
                for counts in self._proofs
            )

        latest = self._times[count.stop]
        moments = np.unique(self._label_times[self.counts[0].trials.failed & (self._label_times < latest)])
        found_at = np.r_[moments, latest][bisect_left(moments, True, key=showed_it)]
        failures = count.failures[count.stop] - count.failures[count.start]
        rows = int(failures + count.trials.at_best[count.start : count.stop].sum())
        return Breach(to_datetime(int(found_at)), rows, self._as_promised(failures / rows))

    def _as_promised(self, rate: float) -> float:
        return round(self._promise.as_promised(float(rate)), 9)


def _is_first(numbers: Rows) -> Flags:
    is_first = np.zeros(len(numbers), np.bool_)
    is_first[np.unique(numbers, return_index=True)[1]] = True
    return is_first


def _pairings(key: VersionKey, drawn: AuditSample) -> list[Pairing]:
    rows, pairings = drawn.covered(drawn.within(None), 0.5), []
    both = [(each.answered, each.trials(_ANY_ERROR)[0].failed) for each in (drawn.served, drawn.decisions)]
    for version in dict.fromkeys(drawn.served_by):
        if version != key.version:
            shared = rows[(drawn.served_by[rows] == version) & drawn.labelled[rows]]
            answered, wrong = (
                [int(flags[shared].sum()) for flags in pair] for pair in zip(*both, strict=True)
            )
            pairings.append(Pairing(key.model, version, key.version, len(shared), answered, wrong))
    return pairings
