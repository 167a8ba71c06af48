"""All of the service's metrics, for `/metrics`."""

import threading
import time
from collections.abc import Iterator, Sequence
from http import HTTPStatus
from weakref import WeakKeyDictionary

from prometheus_client import ProcessCollector
from prometheus_client.core import Metric

from demur_model.listing import CandidateReport
from demur_model.row_runner import Block
from demur_model.runtime import Model
from demur_service.engine import Engine
from demur_service.engine.observer import Answered, Observer
from demur_service.engine.served import ServedModel
from demur_service.observe.candidate_counts import CandidateCounts
from demur_service.observe.gap_counts import GapCounts
from demur_service.observe.model_facts import model_facts
from demur_service.observe.prediction_counts import PredictionCounts
from demur_service.observe.shared_counters import Reading, SharedCounters, WorkerSlot
from demur_service.observe.traffic_counts import INFER, PREDICT, REQUESTS, TrafficCounts

OTHER = "other"
PROBES = ("/healthz", "/readyz", "/metrics")
STORE_ROUTES = ("/predictions", "/versions", "/reviews", "/feedback", "/audit", "/review")
ROUTES = (*PROBES, *STORE_ROUTES, "/model", "/models", "/openapi.json", "/docs", "/v2", "/", OTHER)
"""The routes that don't predict."""


class Metrics(Observer):
    def __init__(self, slot: WorkerSlot | None, *, gpu_wanted: bool) -> None:
        self._slot, self._gpu_wanted = slot, gpu_wanted
        self.traffic: dict[str, TrafficCounts] = {}
        self._latest: dict[str, tuple[PredictionCounts, GapCounts]] = {}
        self._gaps: WeakKeyDictionary[Model, GapCounts] = WeakKeyDictionary()
        self._candidates: dict[str, CandidateCounts] = {}
        self._predictions: WeakKeyDictionary[Model, PredictionCounts] = WeakKeyDictionary()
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
        self._collector, self._publishing = ProcessCollector(registry=None), threading.RLock()

    def loaded(self, model: Model) -> None:
        self._traffic_of(model.name)
        predictions, gaps = self._latest.get(model.name, (None, None))
        counts = PredictionCounts(model, self._slot, predictions), GapCounts(model, self._slot, gaps)
        self._latest[model.name] = self._predictions[model], self._gaps[model] = counts

    def answered(self, answered: Answered) -> None:
        self._predictions[answered.model].count(answered)

    def read(self, model: Model, blocks: Sequence[Block], rows: int) -> None:
        self._gaps[model].add(blocks, rows)

    def ran(self, name: str, rows: int, seconds: float, waits: list[float]) -> None:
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

    def candidate_report(self, served: ServedModel) -> CandidateReport | None:
        counts = self._publish_candidate(served)
        return counts.report() if counts else None

    def publish(self, engine: Engine) -> None:
        """Put this worker's state where the others can read it."""
        with self._publishing:
            known = engine.models.known
            for name, served in known.items():
                self._traffic_of(name).publish(served, engine.admission.in_progress[name])
                self._publish_candidate(served)
                if served.is_loaded:
                    self._gaps[served.version.model].count()
            self._candidates = {name: each for name, each in self._candidates.items() if name in known}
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

    def _traffic_of(self, name: str) -> TrafficCounts:
        with self._publishing:
            if name not in self.traffic:
                self.traffic[name] = TrafficCounts(name, self._slot)
            return self.traffic[name]

    def _publish_candidate(self, served: ServedModel) -> CandidateCounts | None:
        with self._publishing:
            candidate, counts = served.candidate, self._candidates.pop(served.name, None)
            if candidate is None:
                return None
            if counts is None or counts.candidate is not candidate:
                counts = CandidateCounts(candidate, self._slot)
            counts.publish()
            self._candidates[served.name] = counts
            return counts

    def _read(self, engine: Engine) -> Iterator[Reading]:
        for name, served in engine.models.known.items():
            yield from self._traffic_of(name).counters.read()
            if served.is_loaded:
                model = served.version.model
                yield from self._predictions[model].read()
                yield from self._gaps[model].counters.read()
                yield from model_facts(model, gpu_wanted=self._gpu_wanted)
            if candidate := self._publish_candidate(served):
                yield from candidate.counters.read()
        yield from ((each, value) for each, value in self._process.read() if value or not each.labels)
