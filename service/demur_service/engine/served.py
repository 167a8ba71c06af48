"""A model in service: a name, the files that it follows, the version that answers, and its candidate."""

import hashlib
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from demur_model import devices
from demur_model.compatibility import Changes
from demur_model.cpu_limit import usable_cores
from demur_model.errors import DemurError
from demur_model.files import replacing
from demur_model.runtime import Model, read_model, version_of
from demur_service.engine.observer import Observer
from demur_service.engine.shadow import Candidate
from demur_service.engine.version import ModelVersion
from demur_service.engine.watched_file import WatchedFile
from demur_service.logs import logger
from demur_service.settings import Settings

CANDIDATE = ".candidate.onnx"


class ServedModel:
    """It has no `version` until its file has loaded once. All but reading it happens in one thread.

    In the `shared` folder, workers keep a copy of the last good file for one that starts later.
    """

    version: ModelVersion

    def __init__(
        self, name: str, path: Path, settings: Settings, observers: Sequence[Observer], shared: Path | None
    ) -> None:
        self.name, self._settings, self._observers = name, settings, observers
        self._last_good_copy = shared and shared / f"{hashlib.sha256(name.encode()).hexdigest()[:16]}.onnx"
        self.file, self._candidate_file = (
            WatchedFile(path),
            WatchedFile(path.with_name(path.stem + CANDIDATE)),
        )
        self.is_loaded = False
        self.candidate: Candidate | None = None
        self.failure: Exception | None = None
        """Why the file on disk isn't the one that serves."""
        self.candidate_failed = False
        self.reloads: Counter[str] = Counter()

    def start(self) -> None:
        if self._last_good_copy and self._last_good_copy.exists():  # a worker must serve what the others do
            with suppress(DemurError):
                self._serve(self._open(read_model(self._last_good_copy)), None)
        self._reload(is_first=True)

    def refresh(self, *, may_go: bool) -> None:
        if self.file.has_changed() and not (self.file.is_gone and may_go):
            self._reload()
        if self._candidate_file.has_changed() and self.is_loaded:
            self._load_candidate()

    def report_failure(self) -> None:
        if not self.is_loaded:
            logger.error("%s isn't served: %s", self.name, self.failure)

    def retire(self) -> None:
        if self._last_good_copy:
            self._last_good_copy.unlink(missing_ok=True)
        logger.info("%s is gone, so %s is no longer served.", self.file.path, self.name)

    def _reload(self, *, is_first: bool = False) -> None:
        try:
            self._load()
        except Exception as error:  # whatever the file does, the next change must still be seen
            self.failure = error
            is_news = self.file.retry_later()
            if is_news and self.is_loaded:
                self.reloads["failure"] += 1
                current = self.version.model.version
                logger.error("Reload failed, so %s %s still serves: %s", self.name, current, error)
            elif is_news and not is_first:  # whoever starts it says so, or stops
                self.report_failure()

    def _load(self) -> None:
        content = read_model(self.file.path)
        if not self.is_loaded:
            self._serve(self._open(content), content)
        elif version_of(content) != self.version.model.version:
            fresh = self._open(content)
            if not self._may_replace(fresh.model):
                return
            self.reloads["success"] += 1
            self._serve(fresh, content)
        self.failure = None

    def _may_replace(self, fresh: Model) -> bool:
        current = self.version.model
        if not (obstacles := " ".join(Changes.between(current.manifest, fresh.manifest).obstacles)):
            return True
        is_refused = self._settings.reload == "compatible"
        self.reloads["refused" if is_refused else "incompatible"] += 1
        if is_refused:
            self.reloads["failure"] += 1
            self.failure = DemurError(obstacles)
        outcome = "so it is refused and that one goes on" if is_refused else "and replaces it all the same"
        message = "%s %s is incompatible with %s, %s. %s"
        logger.warning(message, self.name, fresh.version, current.version, outcome, obstacles)
        return not is_refused

    def _serve(self, version: ModelVersion, content: bytes | None) -> None:
        if self._last_good_copy and content:
            with suppress(OSError, DemurError), replacing(self._last_good_copy) as draft:
                draft.write_bytes(content)
        for observer in self._observers:
            observer.loaded(version.model)
        verb, model = "Reloaded" if self.is_loaded else "Loaded", version.model
        self.version, self.is_loaded, self.failure = version, True, None
        is_amiss = self._settings.gpu_wanted and model.provider != devices.CUDA
        report = logger.warning if is_amiss else logger.info
        report("%s %s %s on %s: %s.", verb, model.name, model.version, model.provider, model.provider_reason)
        if self.candidate:
            self._pair(self.candidate.model)
        else:
            self._load_candidate()

    def _load_candidate(self) -> None:
        file, model, self.candidate_failed = self._candidate_file, None, False
        try:
            if file.path.exists():
                # On the GPU it could take the model's memory, or end the context that both share.
                opened = Model(read_model(file.path), self.name, threads=1, origin=str(file.path))
                model = ModelVersion(opened, str(file.path), ()).model
                logger.info("The candidate %s runs in the shadow of %s.", model.version, self.name)
        except Exception as error:
            self.candidate_failed = True
            if file.retry_later():
                logger.error("%s has no candidate: %s", self.name, error)
        self._pair(model)

    def _pair(self, model: Model | None) -> None:
        """Counting starts anew when either side changes."""
        live, known = self.version.model, self.candidate
        if model is None:
            self.candidate = None
        elif not known or (known.model.version, known.live.version) != (model.version, live.version):
            self.candidate = Candidate(model, live)

    def _open(self, content: bytes) -> ModelVersion:
        settings, origin = self._settings, str(self.file.path)
        threads = settings.threads or max(1, usable_cores() // settings.workers)
        model = Model(content, self.name, device=settings.device, threads=threads, origin=origin)
        return ModelVersion(model, origin, self._observers)
