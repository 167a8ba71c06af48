"""One `predict` with no HTTP in it: models and their versions, admission and batching."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from demur_service.engine.admission import Admission, Ticket
from demur_service.engine.device_watch import DeviceWatch
from demur_service.engine.models import Models
from demur_service.engine.observer import Answered, Keeper, Observer
from demur_service.engine.query import Query
from demur_service.engine.served import ServedModel
from demur_service.engine.shadow import Shadows
from demur_service.engine.version import ModelVersion
from demur_service.settings import Settings


class Engine:
    """`shared_folder` is one that all workers can write, if there are several."""

    def __init__(self, settings: Settings, observers: list[Observer], shared_folder: Path | None) -> None:
        self.observers = observers
        self.keepers: list[Keeper] = []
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
        for keep in self.keepers:
            await keep(answered)
        if not query.is_trial:
            for observer in self.observers:
                observer.answered(answered)
            if candidate := served.candidate:
                self._shadows.offer(candidate, answered, ticket.body_bytes)
        return answered
