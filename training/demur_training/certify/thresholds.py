"""Writing a decision rule and its guarantees into a model file."""

import onnx

from demur_model import decision_rule, model_file
from demur_model.decision_rule import StoredRule
from demur_model.errors import ModelFileError
from demur_model.manifest import Manifest
from demur_model.views import tables_of


def as_trained(manifest: Manifest) -> StoredRule:
    """The model's rule before any calibration."""
    columns = sum(len(view.columns) for view in tables_of(manifest.views))
    caution = manifest.policy.trained_caution if manifest.policy else manifest.caution
    sizes = len(manifest.classes), len(manifest.views), len(manifest.sources)
    return decision_rule.uncalibrated(*sizes, columns, caution)


def rewritten(content: bytes, rule: StoredRule, manifest: Manifest) -> bytes:
    """The same file with this rule and this manifest."""
    values = rule.initializers()
    if manifest.format_version == 1:  # three initializers, and one threshold for the sets
        values = dict(list(rule._replace(set_threshold=rule.set_threshold[:1]).initializers().items())[:3])
    elif manifest.caution is None:
        del values["demur.caution"]
    model = onnx.load_model_from_string(content)
    initializers = {initializer.name: initializer for initializer in model.graph.initializer}
    for name, value in values.items():
        if name in initializers:
            initializers[name].CopyFrom(onnx.numpy_helper.from_array(value, name))
        elif value.size:
            raise ModelFileError(
                f"The model can't be calibrated: its graph has lost {name}. "
                "Calibrate the file that `demur train` wrote, before any other tool changes it."
            )
    return model_file.to_bytes(model, manifest)
