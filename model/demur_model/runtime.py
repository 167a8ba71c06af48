"""Running a model file, without torch."""

import hashlib
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from demur_model import devices, names
from demur_model.answers import REASONS, AnswerWriter, Record
from demur_model.devices import Device, Session
from demur_model.errors import DeviceError, InstanceError, ModelFileError, SettingsError
from demur_model.explanations import Explainer
from demur_model.explanations.drivers import find_drivers
from demur_model.frames import rows_of
from demur_model.instances import Packer, Row, Tensors, example_instance
from demur_model.manifest import Manifest, parse_manifest
from demur_model.prediction import Instances, Predictions
from demur_model.views import with_tokenizers

_TENSOR_TYPES = {"float32": "float", "float64": "double"}


class Model:
    """A loaded model file.

    `threads` defaults to the cores that the process may use. `origin` names the file in errors.
    """

    def __init__(
        self,
        content: bytes,
        name: str,
        *,
        device: Device = "cpu",
        threads: int | None = None,
        origin: str | None = None,
    ) -> None:
        if device not in get_args(Device):
            raise SettingsError(f"The device must be auto, cpu or cuda, not {device!r}.")
        origin = origin or name
        self.name = name
        self.version = version_of(content)
        # The CPU comes first, so that a fault of the file is never blamed on the GPU.
        self.session = _open(content, threads, origin)
        metadata = self.session.get_modelmeta().custom_metadata_map
        manifest = parse_manifest(metadata.get(names.MANIFEST_KEY), origin)
        self.manifest = manifest.model_copy(
            update={"views": with_tokenizers(manifest.views, metadata, origin)}
        )
        self.packer = Packer(self.manifest.views)
        self.writer = AnswerWriter(self.manifest)
        in_graph = {node.name for node in self.session.get_outputs()}
        later = set(names.LATER_OUTPUTS) - in_graph
        self.outputs = [entry for entry in output_types(self.manifest) if entry[0] not in later]
        """The name, row shape and element type of each graph output."""
        self._check_graph(origin)
        self.provider = devices.CPU
        self.provider_reason = "it was asked for"
        if device != "cpu":
            try:
                self._move_to_cuda(content, threads)
            except DeviceError as obstacle:
                if device == "cuda":
                    raise DeviceError(f"{origin} can't run on CUDA: {obstacle}.") from obstacle
                self.provider_reason = str(obstacle)

    @classmethod
    def load(
        cls, path: str | os.PathLike[str], *, device: Device = "cpu", threads: int | None = None
    ) -> Self:
        content = read_model(Path(path))
        return cls(content, Path(path).stem, device=device, threads=threads, origin=os.fspath(path))

    def __repr__(self) -> str:
        views = ", ".join(view.name for view in self.manifest.views)
        return f"<Model {self.name} {self.version}: {len(self.manifest.classes)} classes; views {views}>"

    @property
    def batch_rows(self) -> int:
        """How many rows are worth running together."""
        if not any(view.costly for view in self.manifest.views):
            return 256
        # An encoder's activations for a larger batch outgrow the CPU's cache, and each row gets slower.
        return 8 if self.provider == devices.CPU else 32

    def run(self, inputs: Tensors) -> Tensors:
        """The graph's outputs for its inputs."""
        wanted = [name for name, _, _ in self.outputs]
        return dict(zip(wanted, self.session.run(wanted, inputs), strict=True))

    def predict(self, instances: Instances, *, explain: bool = False) -> Predictions:
        """Answer for each row of a pandas or Polars DataFrame, or for each instance of a list.

        An instance maps view names to lists, NumPy arrays or cells by name. None or NaN is a missing cell,
        and a view that is None or left out is missing.
        """
        flat = rows_of(instances)
        given, pack = (instances, self.packer.pack) if flat is None else (flat, self.packer.pack_rows)
        if not isinstance(given, Sequence) or isinstance(given, str):
            raise InstanceError("instances must be a list of mappings of views, or a DataFrame")
        records: list[Record] = []
        for first in range(0, len(given), step := self.batch_rows):
            rows = pack(given[first : first + step], first=first)
            records += self.writer.write(self.run(self.packer.stack(rows)), [row[-1] for row in rows])
            if explain:
                self.add_explanations(records[first:], rows)
        for record, instance in zip(records, given, strict=True):
            record["_id"] = _plain(instance.get("_id"))
        identity = {"name": self.name, "version": self.version}
        return Predictions.model_validate(
            {"model": identity, "classes": self.manifest.classes, "predictions": records}
        ).indexed_like(instances)

    def add_explanations(self, predictions: Sequence[Record], rows: Sequence[Row]) -> None:
        explainer = Explainer(self.manifest)
        for prediction, row in zip(predictions, rows, strict=True):
            prediction["explanation"] = explainer.explain(prediction, row)
            prediction["explanation"]["drivers"] = self.drivers(prediction["label"], row)

    def drivers(self, label: str | None, row: Row) -> list[dict[str, Any]]:
        """What drove this row towards `label`. It runs the graph on many variants of the row."""
        if label is None:
            return []
        wanted = self.manifest.classes.index(label)

        def probability(inputs: Tensors) -> NDArray[np.float32]:
            starts = range(0, len(inputs[names.VIEWS_PRESENT]), step := self.batch_rows)
            batches = ({name: rows[at : at + step] for name, rows in inputs.items()} for at in starts)
            return np.concatenate([self.session.run(["probability"], each)[0][:, wanted] for each in batches])

        return find_drivers(self.manifest, probability, self.packer.stack([row]))

    def _check_graph(self, origin: str) -> None:
        inputs = {node.name: (node.type, node.shape[1:]) for node in self.session.get_inputs()}
        described = {
            name: (f"tensor({_TENSOR_TYPES.get(dtype.name, dtype.name)})", list(shape))
            for name, shape, dtype in self.packer.inputs
        }
        outputs = {node.name: node.shape for node in self.session.get_outputs()}
        unlike = [name for name in described | inputs if inputs.get(name) != described.get(name)]
        unlike += [
            name
            for name, shape, _ in self.outputs
            if name not in outputs or _contradicts(outputs[name][1:], shape)
        ]
        if unlike:
            raise ModelFileError(
                f"{origin} is damaged: its graph and its manifest disagree on {unlike[0]!r}."
            )

    def _move_to_cuda(self, content: bytes, threads: int | None) -> None:
        session = devices.open_on_cuda(content, threads)
        trial = self.packer.stack(self.packer.pack([example_instance(self.manifest.views)]))
        try:
            session.run(None, trial)
        except Exception as error:
            raise DeviceError(f"a trial run on the GPU failed ({devices.first_line(error)})") from error
        self.session, self.provider = session, devices.CUDA
        self.provider_reason = "a trial run on the GPU worked"


def read_model(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise ModelFileError(f"{path} can't be read: {error.strerror}.") from error


def version_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


def output_types(manifest: Manifest) -> list[tuple[str, tuple[int, ...], np.dtype[Any]]]:
    """The name, row shape and element type of each graph output."""
    classes, sources = len(manifest.classes), len(manifest.sources)
    shapes: dict[str, tuple[int, ...]] = {
        **dict.fromkeys(("belief", "plausibility", "probability", "prediction_set"), (classes,)),
        **dict.fromkeys(("source_vacuity", "source_trust"), (sources,)),
        "source_belief": (sources, classes),
        "belief_factors": (len(names.FACTORS),),
    }
    flags = ("prediction_set", "abstain", *REASONS.values())
    types = {**dict.fromkeys(flags, "bool"), "label_index": "int64"}
    return [(name, shapes.get(name, ()), np.dtype(types.get(name, "float32"))) for name in names.OUTPUTS]


def _plain(given: object) -> object:
    return given.item() if isinstance(given, np.generic) else given


def _contradicts(declared: list[int | str | None], shape: tuple[int, ...]) -> bool:
    return any(
        isinstance(size, int) and size != wanted for size, wanted in zip(declared, shape, strict=False)
    )


def _open(content: bytes, threads: int | None, origin: str) -> Session:
    try:
        return devices.open_on_cpu(content, threads)
    except Exception as error:  # the runtime's errors share no base class
        # A newer Demur may have used operators that this runtime lacks; its manifest would say so.
        if (manifest := _manifest_text(content)) is not None:
            parse_manifest(manifest, origin)
        raise ModelFileError(f"{origin} is damaged or isn't an ONNX file.") from error


def _manifest_text(content: bytes) -> str | None:
    import onnx

    try:
        entries = onnx.load_from_string(content).metadata_props
    except Exception:
        return None
    return next((entry.value for entry in entries if entry.key == names.MANIFEST_KEY), None)
