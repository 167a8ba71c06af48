"""The kinds of model that can be wrapped. Each is a `UserModel`."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnx
from torch import nn

from demur_model.errors import SettingsError
from demur_training.data.selection import Selection
from demur_training.wrap.kinds.hugging_face import HuggingFaceModel
from demur_training.wrap.kinds.onnx_file import OnnxModel
from demur_training.wrap.kinds.scores import ScoreColumns
from demur_training.wrap.kinds.torch_module import TorchModel
from demur_training.wrap.user_model import UserModel


def is_estimator(given: Any) -> bool:
    return not (given is None or isinstance(given, str | os.PathLike | onnx.ModelProto | nn.Module))


def user_model(
    given: Any, selection: Selection, scores: Sequence[str] = (), classes: Sequence[Any] | None = None
) -> UserModel:
    if (given is None) != bool(scores):
        raise SettingsError("Give either a model, or the columns of its scores with --scores.")
    if scores:
        return ScoreColumns(scores, classes)
    is_name = isinstance(given, str | os.PathLike)
    if selection.texts or selection.images:
        if not is_name or Path(given).is_file():
            raise SettingsError(
                "With --text or --image, give a Hugging Face classifier by its name or its folder. "
                "For any other model of texts or images, use --scores."
            )
        return HuggingFaceModel(os.fspath(given))
    if is_name and (Path(given).is_dir() or not (Path(given).exists() or Path(given).suffix)):
        raise SettingsError(
            f"{given} is no ONNX file. If it is a Hugging Face classifier, name its column, with "
            "--text NAME=COL or --image NAME=COL."
        )
    if is_name:
        return OnnxModel.read(Path(given))
    if isinstance(given, onnx.ModelProto):
        return OnnxModel(given, "The ONNX model")
    if isinstance(given, nn.Module):
        return TorchModel(given)
    from demur_training.wrap.kinds.estimator.model import EstimatorModel  # it needs more libraries

    return EstimatorModel(given)
