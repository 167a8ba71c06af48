"""Passing declined rows on to a language model, or to another Demur."""

from collections.abc import Iterator
from time import perf_counter
from typing import TYPE_CHECKING

from demur_model.errors import SettingsError
from demur_service.engine import Engine
from demur_service.engine.observer import Answered, Observer
from demur_service.engine.served import ServedModel
from demur_service.engine.watched_file import WatchedFile
from demur_service.logs import logger
from demur_service.observe.shared_counters import Reading, WorkerSlot
from demur_service.settings import Settings

if TYPE_CHECKING:
    from demur_service.fallback.cascade import Cascade
    from demur_service.store.live_store import Store

SUFFIX = ".fallback.toml"
_SHARE_OF_DEADLINE = 0.8  # the rest is for storing the predictions and sending them


class Fallbacks(Observer):
    """Each model's fallback, following its file. `ask` is the engine's hook."""

    def __init__(
        self, settings: Settings, engine: Engine, slot: WorkerSlot | None, store: "Store | None"
    ) -> None:
        self._settings, self._engine, self._slot, self._store = settings, engine, slot, store
        self._is_folder = settings.model.is_dir()
        if self._is_folder and settings.fallback:
            raise SettingsError(
                f"In a folder, NAME{SUFFIX} belongs to NAME.onnx, so --fallback can't be used."
            )
        self.of: dict[str, Cascade] = {}
        """By model. It is replaced and never changed, so that another thread may read it."""
        self._earlier: dict[str, Cascade] = {}
        self._files: dict[str, WatchedFile] = {}
        self._waiting = self._waiting_bytes = 0
        self.refresh(is_first=True)

    def refresh(self, *, is_first: bool = False) -> None:
        for name, served in self._engine.models.serving.items():
            if is_new := name not in self._files:
                path = (
                    served.file.path.with_name(name + SUFFIX) if self._is_folder else self._settings.fallback
                )
                if path is None:
                    continue
                self._files[name] = WatchedFile(path)
            if is_new or self._files[name].has_changed():
                try:
                    self._load(served, is_first)
                except SettingsError as error:
                    if is_first:
                        raise
                    if self._files[name].retry_later():
                        logger.error("The fallback of %s stays as it was: %s", name, error)

    async def ask(self, answered: Answered) -> None:
        """Waiting requests get half of the queue, so that a slow fallback leaves room for the others."""
        if not (cascade := self.of.get(answered.model.name)):
            return None
        for prediction in answered.predictions:
            prediction["fallback"] = None
        declined = [row for row, prediction in enumerate(answered.predictions) if prediction["abstain"]]
        if not (declined and answered.query.wants_fallback):
            return None
        ticket, settings = self._engine.admission.current_ticket(), self._settings
        held = ticket.held_bytes
        if self._waiting >= max(1, settings.max_queue // 2) or (
            held and self._waiting_bytes and self._waiting_bytes + held > settings.max_queue_bytes // 2
        ):
            return await cascade.ask(answered, declined, None)
        self._waiting, self._waiting_bytes = self._waiting + 1, self._waiting_bytes + held
        try:
            left = ticket.started + _SHARE_OF_DEADLINE * settings.deadline_seconds - perf_counter()
            await cascade.ask(answered, declined, left)
        finally:
            self._waiting, self._waiting_bytes = self._waiting - 1, self._waiting_bytes - held

    def answered(self, answered: Answered) -> None:
        if (cascade := self.of.get(answered.model.name)) and answered.query.wants_fallback:
            size = self._engine.admission.current_ticket().body_bytes if answered.audited else 0
            cascade.learn(answered, size)

    def readings(self) -> Iterator[Reading]:
        for name, cascade in self.of.items():
            if name in self._engine.models.serving:
                yield from cascade.counters.read()

    def _load(self, served: ServedModel, is_first: bool) -> None:
        name, path = served.name, self._files[served.name].path
        if not path.exists() and (self._is_folder or not is_first):
            if name in self.of:
                self.of[name].stop_auditing()
                self.of = {other: each for other, each in self.of.items() if other != name}
                logger.info("%s is gone, so %s has no fallback.", path, name)
            return
        # A server without a fallback needn't load httpx.
        from demur_service.fallback.cascade import Cascade
        from demur_service.fallback.config import Config

        config = Config.read(path, served.version.model.manifest.classes)
        if name in self._earlier:
            self._earlier[name].configure(config)
        else:
            self._earlier[name] = Cascade(name, config, self._slot, self._store)
        self.of = self.of | {name: self._earlier[name]}
