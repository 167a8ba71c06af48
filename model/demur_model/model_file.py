"""Writing a model file."""

from pathlib import Path

import onnx

from demur_model import names
from demur_model.errors import ModelFileError
from demur_model.files import replacing
from demur_model.manifest import Manifest

MAX_BYTES = 2**31 - 1


def to_bytes(graph: onnx.ModelProto, manifest: Manifest) -> bytes:
    """The file's content: the graph with this manifest in place of any earlier one."""
    metadata = {entry.key: entry.value for entry in graph.metadata_props}
    metadata[names.MANIFEST_KEY] = manifest.model_dump_json()
    onnx.helper.set_model_props(graph, metadata)
    if graph.ByteSize() > MAX_BYTES:
        raise ModelFileError("The model is larger than the 2 GiB that one ONNX file can hold.")
    content: bytes = graph.SerializeToString(deterministic=True)
    return content


def write(content: bytes, path: Path) -> None:
    try:
        with replacing(path) as draft:
            draft.write_bytes(content)
    except OSError as error:
        raise ModelFileError(f"{path} can't be written: {error.strerror}.") from error
