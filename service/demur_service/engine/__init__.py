"""One `predict` with no HTTP in it: models and their versions, admission and batching."""

from collections.abc import Awaitable, Callable
from pathlib import Path

from demur_service.engine.admission import Admission, Ticket
from demur_service.engine.observer import Answered, Keeper, Observer
from demur_service.engine.query import Query
from demur_service.engine.served import ServedModel
from demur_service.engine.version import ModelVersion
from demur_service.refusals import NotFound
from demur_service.settings import Settings


class Engine:
    """`shared_folder` is one that all workers can write, if there are several."""

    def __init__(self, settings: Settings, observers: list[Observer], shared_folder: Path | None) -> None:
        self.observers = observers
        self.keepers: list[Keeper] = []
        self.admission = Admission(settings)
        name, spare = settings.model_name, shared_folder and shared_folder / "last-good.onnx"
        self.models = {name: ServedModel(name, settings.model, settings, observers, spare)}

    def find(self, name: str | None = None) -> ServedModel:
        """The model of this name, or the default one."""
        if name is None:
            return next(iter(self.models.values()))
        if name not in self.models:
            raise NotFound("no model has this name; GET /model shows the one in service")
        return self.models[name]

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
        for observer in self.observers:
            observer.answered(answered)
        return answered

    def refresh(self) -> None:
        """Follow the files. Loading takes a while, so call it in a thread."""
        for served in self.models.values():
            served.refresh()
