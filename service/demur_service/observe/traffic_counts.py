"""Counts of one model's requests, batches and reloads, which run on from one version to the next."""

from collections import Counter

from demur_service.engine.served import ServedModel
from demur_service.observe.shared_counters import SharedCounters, WorkerSlot

PREDICT, INFER = "/predict", "/v2/infer"
REQUESTS = ("demur_requests", "HTTP requests.")

_STATUSES = (200, 400, 401, 404, 408, 413, 415, 422, 499, 500, 503, 504)
_SECONDS = (0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30)


class TrafficCounts:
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

    def count_request(self, route: str, status: int, seconds: float) -> None:
        statuses, observe = self._routes[route]
        self.counters.cells[statuses[status]] += 1.0
        observe(seconds)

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
