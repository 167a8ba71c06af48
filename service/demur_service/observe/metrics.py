"""All of the service's metrics, for `/metrics`."""

import threading
import time
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from http import HTTPStatus
from weakref import ref

from prometheus_client import ProcessCollector
from prometheus_client.core import Metric

from demur_model.listing import CandidateReport
from demur_model.row_runner import Block
from demur_model.runtime import Model
from demur_service.engine import Engine
from demur_service.engine.observer import Answered, Observer
from demur_service.engine.served import ServedModel
from demur_service.engine.shadow import Candidate
from demur_service.observe.model_counts import VersionCounts, model_facts
from demur_service.observe.shared_counters import Reading, SharedCounters, WorkerSlot

PREDICT, INFER = "/predict", "/v2/infer"
OTHER = "other"
PROBES = ("/healthz", "/readyz", "/metrics")
STORE_ROUTES = ("/predictions", "/versions", "/reviews", "/feedback", "/audit", "/review")
ROUTES = (*PROBES, *STORE_ROUTES, "/model", "/models", "/openapi.json", "/docs", "/v2", "/", OTHER)
"""The routes that don't predict."""
REQUESTS = ("demur_requests", "HTTP requests.")

_OUTCOMES = ("agreed", "disagreed", "unreadable", "failed", "dropped")
_SIDES = ("model", "candidate")
_STATUSES = (200, 400, 401, 404, 408, 413, 415, 422, 499, 500, 503, 504)
_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class TrafficCounts:
    """One model's requests, batches and reloads, which run on from one version to the next."""

    def __init__(self, name: str, slot: WorkerSlot | None) -> None:
        self.counters = own = SharedCounters(slot, model=name)
        duration = ("demur_request_duration_seconds", "From a request's headers to its answer.", _SECONDS)
        self._routes = {
            route: (
                {status: own.counter(*REQUESTS, route=route, status=str(status)) for status in _STATUSES},
                own.histogram(*duration, route=route),
            )
            for route in (PREDICT, INFER)
        }
        self.wait = own.histogram("demur_queue_duration_seconds", "The wait for a batch.", _SECONDS)
        self.run = own.histogram("demur_inference_duration_seconds", "The time for one batch.", _SECONDS)
        self.batch = own.histogram("demur_batch_size", "Instances a batch.", [2**power for power in range(9)])
        self._reloads = {
            result: own.counter("demur_model_reloads", "Changes of the model file.", result=result)
            for result in ("success", "failure")
        }
        incompatible = ("demur_model_incompatible_reloads", "Files that break callers or drop a guarantee.")
        self._reloads["incompatible"] = own.counter(*incompatible, result="loaded")
        self._reloads["refused"] = own.counter(*incompatible, result="refused")
        self._candidate_failed = own.gauge("demur_candidate_load_failed", "1 while its file can't be loaded.")
        self._in_progress = own.gauge("demur_requests_in_progress", "Requests accepted and not answered.")
        self._loads = own.gauge("demur_model_last_reload_successful", "0 while the file can't be served.")
        self._broken = own.gauge("demur_model_broken", "1 while the model fails on its own example.")
        # Every worker sees the same change of a file.
        own.combine = dict.fromkeys([*self._reloads.values(), self._broken, self._candidate_failed], max)
        own.combine[self._loads] = min
        own.open()
        self._reloads_seen: Counter[str] = Counter()
        self._published: Counter[str] = Counter()

    def count_requests(self, route: str, status: int, seconds: list[float]) -> None:
        statuses, observe = self._routes[route]
        self.counters.cells[statuses[status]] += len(seconds)
        observe(*seconds)

    def publish(self, served: ServedModel, in_progress: int) -> None:
        if served.reloads is not self._reloads_seen:  # the file had gone, and is back
            self._reloads_seen, self._published = served.reloads, Counter()
        self.counters.add_growth(self._reloads, served.reloads, self._published)
        cells = self.counters.cells
        cells[self._in_progress], cells[self._loads] = in_progress, served.failure is None
        cells[self._candidate_failed] = served.candidate_failed
        cells[self._broken] = served.is_loaded and served.version.batcher.is_broken

    def is_broken_anywhere(self) -> bool:
        return bool(self.counters.totals()[self._broken])


class CandidateCounts:
    """How a candidate has fared beside one version of a model."""

    def __init__(self, candidate: Candidate, slot: WorkerSlot | None) -> None:
        self.candidate, live = candidate, candidate.live
        own = SharedCounters(slot, model=live.name, version=live.version, candidate=candidate.model.version)
        self._cells = {
            **{key: own.counter("demur_candidate_rows", "Rows offered.", outcome=key) for key in _OUTCOMES},
            **{
                key: own.counter("demur_candidate_abstentions", "On the same rows.", by=key) for key in _SIDES
            },
        }
        own.open()
        self.counters = own
        self._published: Counter[str] = Counter()

    def publish(self) -> None:
        self.counters.add_growth(self._cells, self.candidate.counts, self._published)

    def report(self) -> CandidateReport:
        totals = self.counters.totals()
        counts = {key: int(totals[cell]) for key, cell in self._cells.items()}
        rows = counts["agreed"] + counts["disagreed"]
        shares = {"agreement": "agreed", "abstention_rate": "candidate", "model_abstention_rate": "model"}
        report = {
            "version": self.candidate.model.version,
            "rows": rows,
            **{name: counts[key] / rows if rows else None for name, key in shares.items()},
            **{key: counts[key] for key in ("unreadable", "failed", "dropped")},
            "obstacles": self.candidate.obstacles,
        }
        return CandidateReport.model_validate(report)


class Metrics(Observer):
    def __init__(self, slot: WorkerSlot | None, *, gpu_wanted: bool) -> None:
        self._slot, self._gpu_wanted = slot, gpu_wanted
        self.traffic: dict[str, TrafficCounts] = {}
        self._latest: dict[str, VersionCounts] = {}
        self._versions: dict[ref[Model], VersionCounts] = {}
        """A version's last rows are counted after it has gone."""
        self._candidates: dict[str, CandidateCounts] = {}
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
        counts = VersionCounts(model, self._slot, self._latest.get(model.name))
        self._latest[model.name] = self._versions[ref(model)] = counts

    def answered(self, answered: Answered) -> None:
        self._versions[ref(answered.model)].add_answers(answered)

    def read(self, model: Model, blocks: Sequence[Block], rows: int) -> None:
        self._versions[ref(model)].add_blocks(blocks, rows)

    def ran(self, name: str, rows: int, seconds: float, waits: list[float]) -> None:
        traffic = self.traffic[name]
        traffic.batch(rows)
        traffic.run(seconds)
        traffic.wait(*waits)

    def count_requests(self, route: str, status: int, seconds: list[float], model: str = "") -> None:
        if model:
            self.traffic[model].count_requests(route, status, seconds)
        else:
            self._process.cells[self._requests[route, status]] += len(seconds)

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
            for model, counts in list(self._versions.items()):
                if model() is None:
                    del self._versions[model]
                counts.count()
            self._candidates = {name: each for name, each in self._candidates.items() if name in known}
            self._process.cells[self._cpu] = self._earlier_cpu + time.process_time()
            for metric in self._collector.collect():
                if metric.name == "process_resident_memory_bytes":
                    self._process.cells[self._memory] = metric.samples[0].value

    def collect(self, engine: Engine, others: Iterable[Reading]) -> Iterator[Metric]:
        self.publish(engine)
        families: dict[str, Metric] = {}
        for (kind, name, meaning, labels, suffix), value in (*self._read(engine), *others):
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
                yield from self._versions[ref(model)].read()
                yield from model_facts(model, gpu_wanted=self._gpu_wanted)
            if candidate := self._publish_candidate(served):
                yield from candidate.counters.read()
        yield from ((each, value) for each, value in self._process.read() if value or not each.labels)
