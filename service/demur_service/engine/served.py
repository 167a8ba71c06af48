"""A model in service: a name, the file that it follows, and the version that answers."""

from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from demur_model import devices
from demur_model.cpu_limit import usable_cores
from demur_model.errors import DemurError
from demur_model.files import replacing
from demur_model.runtime import Model, read_model, version_of
from demur_service.engine.observer import Observer
from demur_service.engine.version import ModelVersion
from demur_service.engine.watched_file import WatchedFile
from demur_service.logs import logger
from demur_service.settings import Settings


class ServedModel:
    """`spare` is where workers keep a copy of the last good file, for one that starts later."""

    def __init__(
        self, name: str, path: Path, settings: Settings, observers: Sequence[Observer], spare: Path | None
    ) -> None:
        self.name, self._settings, self._observers, self._spare = name, settings, observers, spare
        self.reloads: Counter[str] = Counter()
        self.reload_failed = False
        self._file = WatchedFile(path)
        try:
            self._serve(read_model(path), "Loaded")
        except DemurError as error:
            if spare is None or not spare.exists():
                raise
            logger.error("This worker starts from the last good model: %s", error)
            self._serve(read_model(spare), "Loaded")
            self.reload_failed = True

    def refresh(self) -> None:
        if not self._file.has_changed():
            return
        try:
            content = read_model(self._file.path)
            if version_of(content) != self.version.model.version:
                self._serve(content, "Reloaded")
                self.reloads["success"] += 1
            self.reload_failed = False
        except Exception as error:  # whatever the file does, the next change must still be seen
            self.reloads["failure"] += 1
            self.reload_failed = True
            logger.error("Reload failed, so %s still serves: %s", self.version.model.version, error)

    def _serve(self, content: bytes, verb: str) -> None:
        settings, origin = self._settings, str(self._file.path)
        threads = settings.threads or max(1, usable_cores() // settings.workers)
        model = Model(content, self.name, device=settings.device, threads=threads, origin=origin)
        version = ModelVersion(model, origin, self._observers)
        if self._spare:
            with suppress(OSError, DemurError), replacing(self._spare) as draft:
                draft.write_bytes(content)
        for observer in self._observers:
            observer.loaded(version)
        self.version = version
        report = logger.warning if settings.gpu_wanted and model.provider != devices.CUDA else logger.info
        report("%s %s %s on %s: %s.", verb, model.name, model.version, model.provider, model.provider_reason)
