"""Counts of requests, batches and reloads, which run on from one model to the next."""

import time
from collections.abc import Iterator

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from demur_service.observe.shared_counters import Buckets, CellAllocator, SharedCounters, WorkerSlot

PREDICT, INFER, OTHER = "/predict", "/v2/infer", "other"
ROUTES = (
    PREDICT,
    INFER,
    "/healthz",
    "/readyz",
    "/model",
    "/metrics",
    "/openapi.json",
    "/docs",
    "/v2",
    "/",
    OTHER,
)

# These are shown from the start, so that Prometheus sees the first of each as an increase.
_USUAL_STATUSES = (200, 400, 401, 413, 422, 499, 500, 503, 504)
_STATUSES = 600
_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class ServiceCounts:
    def __init__(self, slot: WorkerSlot | None) -> None:
        allocator = CellAllocator()
        self._requests = {route: allocator.take(_STATUSES) for route in ROUTES}
        self._durations = {route: Buckets(allocator, _SECONDS) for route in (PREDICT, INFER)}
        self._waits, self._runs = Buckets(allocator, _SECONDS), Buckets(allocator, _SECONDS)
        self._batch_sizes = Buckets(allocator, [2**power for power in range(9)])
        self._reloads = {"success": allocator.take(), "failure": allocator.take()}
        self._cpu, self._memory, self._in_progress = allocator.take(), allocator.take(), allocator.take()
        self._reload_failed, self._broken = allocator.take(), allocator.take()
        self._counters = SharedCounters("service", allocator.size, slot)
        self._cells = self._counters.cells
        self._earlier_cpu = self._cells[self._cpu]
        self._process = ProcessCollector(registry=None)
        for state in (self._in_progress, self._reload_failed, self._broken):
            self._cells[state] = 0.0

    def count_request(self, route: str, status: int) -> None:
        self._cells[self._requests[route] + status] += 1.0

    def count_prediction_request(self, route: str, status: int, seconds: float) -> None:
        self._cells[self._requests[route] + status] += 1.0
        self._durations[route].observe(self._cells, seconds)

    def count_wait(self, seconds: float) -> None:
        self._waits.observe(self._cells, seconds)

    def count_batch(self, rows: int, seconds: float) -> None:
        self._batch_sizes.observe(self._cells, rows)
        self._runs.observe(self._cells, seconds)

    def count_reload(self, *, worked: bool) -> None:
        self._cells[self._reloads["success" if worked else "failure"]] += 1.0
        self.set_reload_failed(not worked)

    def set_reload_failed(self, failed: bool) -> None:
        self._cells[self._reload_failed] = failed

    def set_broken(self, broken: bool) -> None:
        self._cells[self._broken] = broken

    def any_worker_broken(self) -> bool:
        return bool(self._counters.by_worker()[:, self._broken].any())

    def publish_load(self, in_progress: int) -> None:
        self._cells[self._in_progress] = in_progress
        self._cells[self._cpu] = self._earlier_cpu + time.process_time()
        for metric in self._process.collect():
            if metric.name == "process_resident_memory_bytes":
                self._cells[self._memory] = metric.samples[0].value

    def collect(self) -> Iterator[Metric]:
        by_worker = self._counters.by_worker()
        totals, highest = by_worker.sum(0), by_worker.max(0)

        requests = CounterMetricFamily("demur_requests", "HTTP requests.", labels=["route", "status"])
        for route, first in self._requests.items():
            seen = totals[first : first + _STATUSES].nonzero()[0].tolist()
            for status in sorted({*seen, *(_USUAL_STATUSES if route in self._durations else ())}):
                requests.add_metric([route, str(status)], totals[first + status])
        yield requests

        durations = HistogramMetricFamily(
            "demur_request_duration_seconds", "From a request's headers to its answer.", labels=["route"]
        )
        for route, buckets in self._durations.items():
            durations.add_metric([route], *buckets.read(totals))
        yield durations

        for name, meaning, buckets in (
            ("demur_queue_duration_seconds", "The wait for a place in a batch.", self._waits),
            ("demur_inference_duration_seconds", "The model's time for one batch.", self._runs),
            ("demur_batch_size", "Instances in one run of the model.", self._batch_sizes),
        ):
            yield HistogramMetricFamily(name, meaning, *buckets.read(totals))

        reloads = CounterMetricFamily("demur_model_reloads", "Changes of the model file.", labels=["result"])
        for result, cell in self._reloads.items():
            reloads.add_metric([result], highest[cell])  # every worker sees the same change
        yield reloads

        yield CounterMetricFamily("process_cpu_seconds", "CPU time of all workers.", totals[self._cpu])
        for name, meaning, value in (
            ("process_resident_memory_bytes", "Memory of all workers.", totals[self._memory]),
            ("demur_requests_in_progress", "Requests accepted and not answered.", totals[self._in_progress]),
            (
                "demur_model_last_reload_successful",
                "0 while the file on disk can't be loaded.",
                1 - highest[self._reload_failed],
            ),
        ):
            yield GaugeMetricFamily(name, meaning, value)
