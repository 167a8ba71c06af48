"""The models in service: one file, or each file of a folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from demur_model.errors import SettingsError
from demur_service.engine.observer import Observer
from demur_service.engine.served import CANDIDATE, ServedModel
from demur_service.logs import logger
from demur_service.refusals import NotFound
from demur_service.settings import Settings

_PASSED_OVER = (CANDIDATE, ".uncertified.onnx")


class Models:
    """`refresh` replaces the dictionaries and never changes them, so that another thread may read them."""

    def __init__(self, settings: Settings, observers: Sequence[Observer], shared: Path | None) -> None:
        self._settings, self._observers, self._shared = settings, observers, shared
        self._is_folder = settings.model.is_dir()
        if self._is_folder and settings.name:
            raise SettingsError("In a folder, each model has its file's name, so --name can't be used.")
        try:
            files = self._files()
        except OSError as error:
            raise SettingsError(f"{settings.model} can't be read: {error.strerror}.") from None
        self._default = settings.default if self._is_folder else settings.default or settings.model_name
        if self._default is not None and self._default not in files:
            known = ", ".join(files) or "none"
            raise SettingsError(f"The default {self._default!r} isn't one of the models, which are: {known}.")
        self.known = {name: self._start(name, path) for name, path in files.items()}
        """Also those whose file has never loaded."""
        self.serving = {name: served for name, served in self.known.items() if served.is_loaded}
        for served in self.known.values():
            if served.failure and not self.serving:
                raise served.failure
            served.report_failure()
        if not files:
            logger.warning("%s holds no .onnx file, so the service is unready until it does.", settings.model)

    @property
    def default(self) -> str | None:
        """A file that can't be loaded still counts, or its callers would get another model's answers."""
        known = self.known
        return self._default or (next(iter(known)) if len(known) == 1 else None)

    def find(self, name: str | None = None) -> ServedModel:
        """The model of this name, or the default one."""
        if served := self.serving.get(name := name or self.default or ""):
            return served
        if name in self.known:
            raise NotFound("this model's file can't be loaded; the log has the cause")
        if name or not self.known:
            raise NotFound("no model has this name; GET /models lists those in service")
        raise NotFound("there are several models and no --default; use /models/NAME and /models/NAME/predict")

    def refresh(self) -> None:
        """Follow the files. Loading takes a while, so call it in a thread."""
        with suppress(OSError):  # a folder that can't be listed for now has lost nothing
            files = self._files()
            for name, served in self.known.items():
                may_go = self._is_folder and name != self._default
                served.refresh(may_go=may_go)
                if may_go and served.file.is_gone and name not in files:
                    self._set({other: each for other, each in self.known.items() if other != name})
                    served.retire()
            for name in files.keys() - self.known.keys():
                self._set(self.known | {name: (served := self._start(name, files[name]))})
                served.report_failure()
            self._set(self.known)

    def _set(self, known: dict[str, ServedModel]) -> None:
        only, self.known = self.default, dict(sorted(known.items()))
        if only and known and not self.default:
            logger.warning("With several models and no --default, /predict no longer means %s.", only)
        self.serving = {name: served for name, served in self.known.items() if served.is_loaded}

    def _files(self) -> dict[str, Path]:
        if not self._is_folder:
            return {self._settings.model_name: self._settings.model}
        return {
            path.stem: path
            for path in sorted(self._settings.model.iterdir())
            if path.suffix == ".onnx" and path.name.isprintable() and not path.name.startswith(".")
            if not path.name.endswith(_PASSED_OVER) and path.is_file()
        }

    def _start(self, name: str, path: Path) -> ServedModel:
        served = ServedModel(name, path, self._settings, self._observers, self._shared)
        served.start()
        return served
