"""One `predict` with no HTTP in it: models and their versions, admission and batching."""

from collections.abc import Awaitable, Callable
from pathlib import Path
from time import monotonic

from demur_model import devices
from demur_service.engine.admission import Admission, Ticket
from demur_service.engine.models import Models
from demur_service.engine.observer import Answered, AnswerHook, Observer
from demur_service.engine.query import Query
from demur_service.engine.served import ServedModel
from demur_service.engine.shadow import Shadows
from demur_service.engine.version import ModelVersion
from demur_service.settings import Settings


class Engine:
    """`shared_folder` is one that all workers can write, if there are several."""

    def __init__(self, settings: Settings, observers: list[Observer], shared_folder: Path | None) -> None:
        self.observers = observers
        self.hooks: list[AnswerHook] = []
        """Awaited in this order."""
        self.admission = Admission(settings)
        self.models = Models(settings, observers, shared_folder)
        self.device = DeviceWatch(self.models)
        self._shadows = Shadows(self.admission, observers)

    async def predict(
        self, served: ServedModel, ticket: Ticket, read: Callable[[ModelVersion], Awaitable[Query]]
    ) -> Answered:
        """`read` decodes the request, once it has a place. The ticket must have entered the admission."""
        version = served.version
        self.admission.take_place(ticket, version.batcher.backlog_seconds())
        query = await read(version)
        self.admission.hold(ticket, len(query.ids) * version.answer_bytes)
        answered = await version.answer(query)
        await self.finish(served, version, answered, ticket.body_bytes)
        return answered

    async def finish(self, served: ServedModel, version: ModelVersion, answered: Answered, size: int) -> None:
        """`size` is that of the request's body."""
        for hook in self.hooks:
            await hook(answered)
        self.tell(served, version, answered, size)

    def tell(self, served: ServedModel, version: ModelVersion, answered: Answered, size: int) -> None:
        """All of `finish`, if there are no hooks."""
        if not answered.query.is_trial:
            for observer in self.observers:
                observer.answered(answered)
            if candidate := served.candidate:
                self._shadows.offer(candidate, version, answered, size)


class DeviceWatch:
    """Tells a passing failure from a lost device. A CUDA context never recovers from a fatal error."""

    def __init__(self, models: Models) -> None:
        self._models = models
        self._lost_at: float | None = None

    @property
    def seconds_lost(self) -> float:
        """For how long every model on the GPU, or without one every model, has failed on its own example."""
        lost_at = self._lost_at
        return 0 if lost_at is None else monotonic() - lost_at

    def check(self) -> None:
        """While a model is broken, all are tried without waiting for requests, which may have stopped."""
        versions = [served.version for served in self._models.serving.values()]
        on_device = [version for version in versions if version.model.provider == devices.CUDA] or versions
        if any(version.batcher.is_broken for version in versions):
            for version in versions:
                version.batcher.try_example()
        is_lost = on_device and all(version.batcher.is_broken for version in on_device)
        self._lost_at = (self._lost_at or monotonic()) if is_lost else None
