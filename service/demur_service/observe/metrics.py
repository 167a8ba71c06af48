"""All of the service's metrics, for `/metrics`."""

import threading
import time
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from weakref import WeakKeyDictionary

from prometheus_client import ProcessCollector
from prometheus_client.core import Metric

from demur_model.row_runner import Block
from demur_service.engine import Engine
from demur_service.engine.observer import Answered, Observer
from demur_service.engine.version import ModelVersion
from demur_service.observe.model_facts import model_facts
from demur_service.observe.prediction_counts import PredictionCounts
from demur_service.observe.shared_counters import Reading, SharedCounters, WorkerSlot
from demur_service.observe.traffic_counts import INFER, PREDICT, REQUESTS, TrafficCounts

OTHER = "other"
PROBES = ("/healthz", "/readyz", "/metrics")
STORE_ROUTES = ("/predictions", "/versions", "/reviews", "/feedback", "/audit", "/review")
ROUTES = (*PROBES, *STORE_ROUTES, "/model", "/openapi.json", "/docs", "/v2", "/", OTHER)
"""The routes that don't predict."""


class Metrics(Observer):
    def __init__(self, slot: WorkerSlot | None, *, gpu_wanted: bool) -> None:
        self._slot, self._gpu_wanted = slot, gpu_wanted
        self.traffic: dict[str, TrafficCounts] = {}
        self._latest: dict[str, PredictionCounts] = {}
        self._predictions: WeakKeyDictionary[ModelVersion, PredictionCounts] = WeakKeyDictionary()
        self._process = own = SharedCounters(slot)
        self._requests = {
            (route, status): own.counter(*REQUESTS, route=route, status=str(status))
            for route in (PREDICT, INFER, *ROUTES)
            for status in (*map(int, HTTPStatus), 499)
        }
        self._cpu = own.counter("process_cpu_seconds", "CPU time of all workers.")
        self._memory = own.gauge("process_resident_memory_bytes", "Memory of all workers.")
        own.open()
        self._earlier_cpu = own.cells[self._cpu]
        self._collector, self._publishing = ProcessCollector(registry=None), threading.Lock()

    def loaded(self, version: ModelVersion) -> None:
        name = version.model.name
        if name not in self.traffic:
            self.traffic[name] = TrafficCounts(name, self._slot)
        counts = PredictionCounts(version.model, self._slot, self._latest.get(name))
        self._latest[name] = self._predictions[version] = counts

    def answered(self, answered: Answered) -> None:
        self._predictions[answered.version].count(answered)

    def ran(self, name: str, blocks: Sequence[Block], rows: int, seconds: float, waits: list[float]) -> None:
        traffic = self.traffic[name]
        traffic.batch(rows)
        traffic.run(seconds)
        for wait in waits:
            traffic.wait(wait)

    def count_request(self, route: str, status: int, seconds: float, model: str = "") -> None:
        if model:
            self.traffic[model].count_request(route, status, seconds)
        else:
            self._process.cells[self._requests[route, status]] += 1.0

    def publish(self, engine: Engine) -> None:
        """Put this worker's state where the others can read it."""
        with self._publishing:
            for name, served in engine.models.items():
                self.traffic[name].publish(served, engine.admission.in_progress[name])
            self._process.cells[self._cpu] = self._earlier_cpu + time.process_time()
            for metric in self._collector.collect():
                if metric.name == "process_resident_memory_bytes":
                    self._process.cells[self._memory] = metric.samples[0].value

    def collect(self, engine: Engine) -> Iterator[Metric]:
        self.publish(engine)
        families: dict[str, Metric] = {}
        for (kind, name, meaning, labels, suffix), value in self._read(engine):
            if name not in families:
                families[name] = Metric(name, meaning, kind)
            families[name].add_sample(name + suffix, labels, value)
        yield from families.values()

    def _read(self, engine: Engine) -> Iterator[Reading]:
        for name, served in engine.models.items():
            version = served.version
            yield from self.traffic[name].counters.read()
            yield from self._predictions[version].read()
            yield from model_facts(version.model, gpu_wanted=self._gpu_wanted)
        yield from ((each, value) for each, value in self._process.read() if value or not each.labels)
