"""One worker's parts, and the threads that look after them."""

import threading
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from prometheus_client.core import Metric
from pydantic import BaseModel, TypeAdapter, ValidationError

from demur_model.errors import InstanceError, SettingsError
from demur_model.runtime import Model
from demur_service.engine import Engine
from demur_service.fallback import Fallbacks
from demur_service.http.keys import Keys
from demur_service.logs import RequestLog, log_defect
from demur_service.observe.metrics import Metrics
from demur_service.observe.shared_counters import WorkerSlot
from demur_service.settings import Settings

if TYPE_CHECKING:
    from demur_service.store.live_store import Store

BROKEN = "the model no longer runs on its device"

_POLL_SECONDS = 0.25


class Example(BaseModel):
    """An instance that the playground offers."""

    title: str
    instance: dict[str, Any]

    def fits(self, model: Model) -> bool:
        try:
            return bool(model.packer.pack([self.instance]))
        except InstanceError:
            return False


class Service:
    def __init__(self, settings: Settings, slot: WorkerSlot | None) -> None:
        self.settings = settings
        self.keys = Keys(settings.api_keys, settings.api_keys_file)
        self.review_keys = Keys(settings.review_keys, settings.review_keys_file)
        self.examples = _read_examples(settings.examples) if settings.examples else []
        self.log = RequestLog(settings)
        self.metrics = Metrics(slot, gpu_wanted=settings.gpu_wanted or settings.device == "cuda")
        self.engine = Engine(settings, [self.metrics], slot.folder if slot else None)
        self.store = self._open_store(settings.store.get_secret_value(), slot) if settings.store else None
        self.fallbacks = Fallbacks(settings, self.engine, slot, self.store)
        self._join_fallbacks()
        self.is_stopping = False
        self._stopped = threading.Event()

    def works(self, name: str) -> bool:
        """Whether this model runs in every worker."""
        self.metrics.publish(self.engine)
        return not self.metrics.traffic[name].is_broken_anywhere()

    @property
    def is_alive(self) -> bool:
        names = self.engine.models.serving
        return not names or any(map(self.works, names))

    @property
    def unreadiness(self) -> str | None:
        """Why it should get no requests. One model that works is enough."""
        if self.is_stopping:
            return "the service is stopping"
        if not self.engine.models.serving:
            return "the folder holds no model that can be served"
        return None if self.is_alive else BROKEN

    def collect(self) -> Iterator[Metric]:
        of_the_store = self.store.readings() if self.store else ()
        return self.metrics.collect(self.engine, [*self.fallbacks.readings(), *of_the_store])

    def start(self) -> None:
        # Two threads, so that a revoked key doesn't wait for a large model to load.
        for name, job in (("demur-load", self._follow_files), ("demur-watch", self._look_round)):
            threading.Thread(target=self._repeat, args=[job], name=name, daemon=True).start()

    def stop(self) -> None:
        """Called after the last request."""
        self._stopped.set()
        if self.store:
            self.store.close()

    def _open_store(self, location: str, slot: WorkerSlot | None) -> "Store":
        from demur_service.store.live_store import Store  # a server without one needn't load SQLAlchemy

        store = Store(location, self.settings, self._models_in_service, slot)
        if self.settings.when_broken == "decline":
            self.engine.hooks.append(store.decliner.decline)
            self.engine.observers.append(store.decliner)
        self.engine.hooks.append(store.recorder.record)
        self.engine.observers.append(store.recorder)
        return store

    def _follow_files(self) -> None:
        self.engine.models.refresh()
        self.fallbacks.refresh()
        self._join_fallbacks()

    def _join_fallbacks(self) -> None:
        """Requests pass them only once there is one, and before the store, which keeps their answers."""
        if self.fallbacks.of and self.fallbacks not in self.engine.observers:
            hooks = self.engine.hooks
            place = hooks.index(self.store.recorder.record) if self.store else len(hooks)
            self.engine.hooks = [*hooks[:place], self.fallbacks.ask, *hooks[place:]]
            self.engine.observers.append(self.fallbacks)

    def _models_in_service(self) -> list[Model]:
        return [served.version.model for served in self.engine.models.serving.values()]

    def _look_round(self) -> None:
        self.keys.refresh()
        self.review_keys.refresh()
        self.engine.device.check()
        self.metrics.publish(self.engine)

    def _repeat(self, job: Callable[[], None]) -> None:
        while not self._stopped.wait(_POLL_SECONDS):
            try:
                job()
            except Exception as error:  # the next change must still be seen
                log_defect(error, "-")


def _read_examples(path: Path) -> list[Example]:
    try:
        return TypeAdapter(list[Example]).validate_json(path.read_text("utf-8-sig"))
    except OSError as error:
        raise SettingsError(f"The examples in {path} can't be read: {error.strerror}.") from None
    except (ValidationError, UnicodeDecodeError):
        raise SettingsError(f"{path} must be a JSON array of objects with a title and an instance.") from None
