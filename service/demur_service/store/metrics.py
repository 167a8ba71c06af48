"""The store's state, the queue and the live check, for Prometheus."""

from collections.abc import Iterator
from typing import get_args

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from demur_service.observe.shared_counters import SharedCounters, WorkerSlot
from demur_service.store.identifiers import SECOND, now
from demur_service.store.live_check import Status
from demur_service.store.upkeep import Upkeep

_STORED = ("demur_store_predictions", "Predictions, by whether they were stored.")
_OF_A_GUARANTEE = ["model", "version", "kind", "class", "within"]


class StoreCounts:
    """Of all workers."""

    def __init__(self, slot: WorkerSlot | None) -> None:
        self._counters = SharedCounters(slot)
        self._cells = [self._counters.counter(*_STORED, stored=flag) for flag in ("false", "true")]
        self._counters.open()

    def count(self, stored: bool, predictions: int) -> None:
        self._counters.cells[self._cells[stored]] += predictions

    def collect(self) -> Iterator[Metric]:
        counts = CounterMetricFamily(*_STORED, labels=["stored"])
        for series, value in self._counters.read():
            counts.add_metric([series.labels["stored"]], value)
        yield counts


def store_metrics(upkeep: Upkeep, is_up: bool) -> Iterator[Metric]:
    yield GaugeMetricFamily("demur_store_up", "0 while the store can't be read or written.", is_up)

    length = GaugeMetricFamily("demur_review_queue_length", "Rows without a label.", labels=["model", "kind"])
    age = GaugeMetricFamily("demur_review_queue_age_seconds", "The age of the oldest.", labels=["model"])
    for model, waiting in upkeep.waiting.items():
        length.add_metric([model, "audit"], waiting.audits)
        length.add_metric([model, "abstention"], waiting.abstentions)
        age.add_metric([model], max(0, now() - waiting.oldest) / SECOND if waiting.oldest else 0)
    yield from (length, age)

    status = GaugeMetricFamily(
        "demur_audit_status", "1 for the live check's status.", labels=[*_OF_A_GUARANTEE, "status"]
    )
    rows = GaugeMetricFamily(
        "demur_audit_rows", "Labelled rows that the check counts.", labels=_OF_A_GUARANTEE
    )
    ratio = GaugeMetricFamily(
        "demur_audit_ratio",
        "The observed rate, its interval, and the bound.",
        labels=[*_OF_A_GUARANTEE, "figure"],
    )
    recurring = GaugeMetricFamily(
        "demur_audit_recurring", "1 if only repeated inputs break the bound.", labels=_OF_A_GUARANTEE
    )
    for check in upkeep.checks():
        within = f"{check.within.column}={check.within.value}" if check.within else ""
        names = [check.model, check.version, check.kind, check.of_class or "", within]
        recurring.add_metric(names, check.recurring)
        for each in get_args(Status):
            status.add_metric([*names, each], check.status == each)
        rows.add_metric(names, check.rows)
        low, high = check.interval
        for figure, value in {
            "observed": check.observed,
            "low": low,
            "high": high,
            "bound": check.bound,
        }.items():
            if value is not None:
                ratio.add_metric([*names, figure], value)
    yield from (status, rows, ratio, recurring)
