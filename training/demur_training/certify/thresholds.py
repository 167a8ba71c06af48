"""Writing thresholds and guarantees into a model file."""

from dataclasses import dataclass

import numpy as np
import onnx

from demur_model import model_file, names
from demur_model.errors import ModelFileError
from demur_model.manifest import Manifest


@dataclass(frozen=True)
class Thresholds:
    """The defaults are those of a model with no guarantee."""

    risk: float = 0.0
    required_views: tuple[str, ...] = ()
    prediction_set: float = 0.0


def rewritten(content: bytes, thresholds: Thresholds, manifest: Manifest) -> bytes:
    """The same file with these thresholds and this manifest."""
    values = {
        names.RISK_THRESHOLD: np.array([thresholds.risk], np.float32),
        names.REQUIRED_VIEWS: np.array([view.name in thresholds.required_views for view in manifest.views]),
        names.SET_THRESHOLD: np.array([thresholds.prediction_set], np.float32),
    }
    model = onnx.load_model_from_string(content)
    initializers = {initializer.name: initializer for initializer in model.graph.initializer}
    for name, value in values.items():
        if name not in initializers:
            raise ModelFileError(
                f"The model can't be calibrated: its graph has lost {name}. "
                "Calibrate the file that `demur train` wrote, before any other tool changes it."
            )
        initializers[name].CopyFrom(onnx.numpy_helper.from_array(value, name))
    return model_file.to_bytes(model, manifest)
