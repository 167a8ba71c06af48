"""Telling a passing failure from a device that is lost. A CUDA context never recovers from a fatal error."""

from time import monotonic

from demur_model import devices
from demur_service.engine.models import Models


class DeviceWatch:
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
