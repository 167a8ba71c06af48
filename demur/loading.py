"""`demur.load`."""

import os

from demur.arguments import names_wrong_types
from demur_model.devices import Device
from demur_model.runtime import Model


@names_wrong_types
def load(path: str | os.PathLike[str], *, device: Device = "cpu", threads: int | None = None) -> Model:
    """Open a model file, to predict in this process. `device` is "cpu", "cuda" or "auto"."""
    return Model.load(path, device=device, threads=threads)
