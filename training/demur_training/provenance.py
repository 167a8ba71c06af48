"""What a model file was made from, in words for `inspect` and the report."""

import platform
from collections.abc import Mapping, Sequence
from importlib.metadata import version
from importlib.util import find_spec

import onnxruntime

from demur_model.guarantees import MODEL_LABELLED
from demur_model.manifest import Manifest, TrainingData
from demur_model.quoting import counted, legible, quoted, stated_range
from demur_model.views import View, tables_of

WRONG_MEANS = "“Wrong” means “differs from these labels”: where a label is mistaken, so are the figures."
_LIBRARIES = ("numpy", "scipy", "polars", "torch", "lightgbm", "onnx", "onnxscript")


def library_versions(views: Sequence[View]) -> dict[str, str]:
    """Of those that can change the file."""
    has_media = any(view.kind in ("image", "text") for view in views)
    found = {name: version(name) for name in (*_LIBRARIES, *("pillow", "tokenizers") * has_media)}
    if has_media and find_spec("transformers"):
        found["transformers"] = version("transformers")
    return {"python": platform.python_version(), **found, "onnxruntime": onnxruntime.__version__}


def facts(manifest: Manifest) -> dict[str, str]:
    settings = dict(manifest.settings)
    own, libraries = (settings.pop(name, None) for name in ("model_settings", "model_libraries"))
    columns = [column for view in tables_of(manifest.views) for column in view.columns]
    valid = {column.name: stated_range(column.valid) for column in columns if column.valid}
    certifiers = {_labeller(each.labels_by): None for each in manifest.guarantees}
    options = {"recipe": manifest.recipe, "seed": settings.pop("seed", None)} | manifest.options
    found = {
        "Rows given": _rows(manifest.training_data),
        "Their labels": f"The column {quoted(manifest.label)}, {_labeller(manifest.labels_by)}",
        "Calibration rows": manifest.calibration_data and _rows(manifest.calibration_data),
        "Calibration labels": "; ".join(name[0].upper() + name[1:] for name in certifiers),
        "Wrapped model": legible(str(settings.pop("model", ""))),
        "Its settings": _pairs(own),
        "Its libraries": _pairs(libraries, " "),
        "Encoders": _pairs({v.name: name for v in manifest.views if (name := getattr(v, "encoder", None))}),
        "Training options": _pairs(options),
        "Valid ranges": _pairs(valid),
        "Settings": _pairs(settings),
        "Libraries": _pairs({"demur": manifest.demur_version} | manifest.libraries, " "),
    }
    return {title: text for title, text in found.items() if isinstance(text, str) and text}


def _rows(data: TrainingData) -> str:
    return f"{counted(data.rows, 'row')}, with fingerprint {data.digest}"


def _labeller(labels_by: str | None) -> str:
    if labels_by == MODEL_LABELLED:
        return "model-labelled, by the fallback"
    return f"by {quoted(labels_by)}" if labels_by else "source not recorded (see --labels-by)"


def _pairs(given: object, between: str = "=") -> str:
    pairs = given.items() if isinstance(given, Mapping) else ()
    return legible(", ".join(f"{name}{between}{value}" for name, value in pairs if value is not None))
