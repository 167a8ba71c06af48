"""Running a model file, without torch."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Self

import onnxruntime

from demur_model import names
from demur_model.answers import to_records
from demur_model.errors import ModelFileError
from demur_model.instances import Tensors, to_tensors
from demur_model.manifest import parse_manifest
from demur_model.prediction import Predictions


class Model:
    """A loaded model file."""

    def __init__(self, content: bytes, name: str) -> None:
        try:
            self._session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        except Exception as error:  # the runtime's errors share no base class
            raise ModelFileError(f"{name} is damaged or isn't an ONNX file.") from error
        metadata = self._session.get_modelmeta().custom_metadata_map
        self.manifest = parse_manifest(metadata.get(names.MANIFEST_KEY), name)
        self.name = name
        self.version = hashlib.sha256(content).hexdigest()[:12]

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        try:
            content = Path(path).read_bytes()
        except OSError as error:
            raise ModelFileError(f"{path} can't be read: {error.strerror}.") from error
        return cls(content, Path(path).stem)

    def run(self, inputs: Tensors) -> Tensors:
        """The graph's outputs for its inputs."""
        return dict(zip(names.OUTPUTS, self._session.run(names.OUTPUTS, inputs), strict=True))

    def predict(self, instances: Sequence[Mapping[str, Any]]) -> Predictions:
        inputs = to_tensors(self.manifest.views, instances)
        ids = [instance.get("_id") for instance in instances]
        records = to_records(self.manifest, self.run(inputs), inputs[names.VIEWS_PRESENT], ids)
        identity = {"name": self.name, "version": self.version}
        return Predictions.model_validate(
            {"model": identity, "classes": self.manifest.classes, "predictions": records}
        )
