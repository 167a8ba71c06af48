"""One worker's state: the model in service, reloading, keys, health and metrics."""

import asyncio
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from prometheus_client.core import Metric

from demur_model import devices
from demur_model.cpu_limit import usable_cores
from demur_model.errors import DemurError
from demur_model.files import replacing
from demur_model.runtime import Model, read_model, version_of
from demur_service.engine.version import ModelVersion
from demur_service.engine.watched_file import WatchedFile
from demur_service.http.admission import Admission
from demur_service.http.examples import read_examples
from demur_service.http.keys import Keys
from demur_service.logs import logger
from demur_service.observe.model_facts import model_facts
from demur_service.observe.service_counts import ServiceCounts
from demur_service.observe.shared_counters import WorkerSlot
from demur_service.settings import Settings

_POLL_SECONDS = 0.25
_LAST_GOOD = "last-good.onnx"


class Service:
    def __init__(self, settings: Settings, slot: WorkerSlot | None) -> None:
        self.settings, self._slot = settings, slot
        self.keys = Keys(settings)
        self.examples = read_examples(settings.examples)
        self.counts = ServiceCounts(slot)
        self.admission = Admission(settings, self.keys, self.counts, lambda: self.served)
        self.is_stopping = False
        self._file = WatchedFile(settings.model)
        self.served: ModelVersion = self._load_first()
        self._announce("Loaded")

    @property
    def is_alive(self) -> bool:
        return not self.counts.any_worker_broken()

    @property
    def is_ready(self) -> bool:
        return not self.is_stopping and self.is_alive

    def collect(self) -> Iterator[Metric]:
        self.counts.publish_load(self.admission.in_progress)
        yield from self.counts.collect()
        yield from self.served.counts.collect()
        gpu_wanted = self.settings.gpu_wanted or self.settings.device == "cuda"
        yield from model_facts(self.served.model, gpu_wanted=gpu_wanted)

    async def watch(self) -> None:
        """Follow the model file and the key file, until cancelled."""
        while True:
            await asyncio.sleep(_POLL_SECONDS)
            self.keys.refresh()
            if self._slot:
                self.counts.publish_load(self.admission.in_progress)
            if self._file.has_changed():
                await self._reload()

    async def _reload(self) -> None:
        try:
            fresh = await asyncio.to_thread(self._load, self.settings.model, self.served)
        except Exception as error:  # whatever the file does, the next change must still be seen
            self.counts.count_reload(worked=False)
            logger.error("Reload failed, so %s still serves: %s", self.served.model.version, error)
            return
        if fresh is self.served:
            self.counts.set_reload_failed(False)
            return
        self.served = fresh
        self.counts.set_broken(False)
        self.counts.count_reload(worked=True)
        self._announce("Reloaded")

    def _load_first(self) -> ModelVersion:
        try:
            return self._load(self.settings.model, None)
        except DemurError as error:
            # A worker that replaces a dead one must serve what the others do.
            if self._slot is None or not (self._slot.folder / _LAST_GOOD).exists():
                raise
            logger.error("This worker starts from the last good model: %s", error)
            self.counts.set_reload_failed(True)
            return self._load(self._slot.folder / _LAST_GOOD, None)

    def _load(self, path: Path, current: ModelVersion | None) -> ModelVersion:
        settings, content = self.settings, read_model(path)
        if current and version_of(content) == current.model.version:
            return current
        threads = settings.threads or max(1, usable_cores() // settings.workers)
        model = Model(content, settings.model_name, device=settings.device, threads=threads, origin=str(path))
        served = ModelVersion(model, self.counts, self._slot, current)
        served.warm_up(str(path))
        if self._slot:
            with suppress(OSError, DemurError), replacing(self._slot.folder / _LAST_GOOD) as draft:
                draft.write_bytes(content)
        return served

    def _announce(self, verb: str) -> None:
        model = self.served.model
        report = (
            logger.warning if self.settings.gpu_wanted and model.provider != devices.CUDA else logger.info
        )
        report("%s %s %s on %s: %s.", verb, model.name, model.version, model.provider, model.provider_reason)
