"""One worker's parts, and the thread that follows their files."""

import threading
from collections.abc import Iterator
from typing import TYPE_CHECKING

from prometheus_client.core import Metric

from demur_model.runtime import Model
from demur_service.engine import Engine
from demur_service.http.examples import read_examples
from demur_service.http.keys import Keys
from demur_service.logs import RequestLog
from demur_service.observe.metrics import Metrics
from demur_service.observe.shared_counters import WorkerSlot
from demur_service.settings import Settings

if TYPE_CHECKING:
    from demur_service.store.live_store import Store

_POLL_SECONDS = 0.25


class Service:
    def __init__(self, settings: Settings, slot: WorkerSlot | None) -> None:
        self.settings = settings
        self.keys = Keys(settings.api_keys, settings.api_keys_file)
        self.review_keys = Keys(settings.review_keys, settings.review_keys_file)
        self.examples = read_examples(settings.examples)
        self.log = RequestLog(settings)
        self.metrics = Metrics(slot, gpu_wanted=settings.gpu_wanted or settings.device == "cuda")
        self.engine = Engine(settings, [self.metrics], slot.folder if slot else None)
        self.store = self._open_store(settings.store.get_secret_value(), slot) if settings.store else None
        self.is_stopping = False
        self._stopped = threading.Event()

    @property
    def is_alive(self) -> bool:
        self.metrics.publish(self.engine)
        return not all(self.metrics.traffic[name].is_broken_anywhere() for name in self.engine.models)

    @property
    def is_ready(self) -> bool:
        return not self.is_stopping and self.is_alive

    def collect(self) -> Iterator[Metric]:
        yield from self.metrics.collect(self.engine)
        if self.store:
            yield from self.store.collect()

    def start(self) -> None:
        """Called in the event loop, before the first request."""
        threading.Thread(target=self._watch, name="demur-watch", daemon=True).start()

    async def stop(self) -> None:
        """Called after the last request."""
        self._stopped.set()
        if self.store:
            self.store.close()

    def _open_store(self, location: str, slot: WorkerSlot | None) -> "Store":
        from demur_service.store.live_store import Store  # a server without one needn't load SQLAlchemy

        store = Store(location, self.settings, self._models_in_service, slot)
        self.engine.keepers.append(store.recorder.record)
        return store

    def _models_in_service(self) -> list[Model]:
        return [served.version.model for served in self.engine.models.values()]

    def _watch(self) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            self.keys.refresh()
            self.review_keys.refresh()
            self.engine.refresh()
            self.metrics.publish(self.engine)
