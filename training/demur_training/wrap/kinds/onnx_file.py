"""A classifier in an ONNX file."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper
from torch import Tensor, nn

from demur_model import devices, names
from demur_model.errors import ConversionError, DataError, ModelFileError
from demur_training.data.column_names import listed, quoted
from demur_training.fit.export.builder import Builder
from demur_training.wrap.graphs import (
    attribute,
    constants,
    find_outputs,
    finish_classifier,
    real_inputs,
    start_graph,
    tidied,
)
from demur_training.wrap.inputs import Feature, GivenRows, Levels, Offered
from demur_training.wrap.layers import Cells, Classify, Graph, Lookup, are_probabilities
from demur_training.wrap.table_model import Reference, TableModel

_PICKLES = (".pkl", ".pickle", ".joblib", ".pt", ".pth", ".sav")
_FAR = 1e6
_KEY_LISTS = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s", "keys_floats", "classes_strings")
_ENCODERS = ("OneHotEncoder", "LabelEncoder", "CategoryMapper")
_SELECT = ("Gather", "ArrayFeatureExtractor")
_PASS_ON = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Imputer", "Where", "Concat")
# How skl2onnx writes a category that is a gap. Where there is none, its imputers take "" for one.
_GAP = "nan"


class _GraphInput(NamedTuple):
    name: str
    element_type: int
    shape: list[int]
    """0 where it is free."""
    places: list[int]

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(helper.tensor_dtype_to_np_dtype(self.element_type))

    def tensor(self, raw_columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
        block = np.column_stack([raw_columns[place] for place in self.places]).astype(self.dtype)
        return block if len(self.shape) == 2 else block[:, 0]


class OnnxModel(TableModel):
    def __init__(self, model: onnx.ModelProto, name: str) -> None:
        if any(entry.key == names.MANIFEST_KEY for entry in model.metadata_props):
            raise ModelFileError(
                f"{name} is a Demur model already. `demur calibrate` gives it a new guarantee."
            )
        self.name, content = name, model.SerializeToString()
        self._origin = {
            "producer": model.producer_name,
            "producer_version": model.producer_version,
            "sha256": hashlib.sha256(content).hexdigest(),
        }
        try:
            self._session = devices.open_on_cpu(content, None)
            self._model = tidied(model)
        except Exception as error:  # onnx's and the runtime's errors share no base class
            raise ConversionError(f"{name} can't be used as ONNX: {devices.first_line(error)}") from error
        self._outputs = find_outputs(self._model.graph, name)
        self.classes = self._outputs.classes
        self._declared = real_inputs(model.graph)
        self._inputs: list[_GraphInput] = []

    @classmethod
    def read(cls, path: Path) -> Self:
        if path.suffix.lower() in _PICKLES:
            raise ModelFileError(
                f"{path} is a pickle, and Demur opens none, since that can run any code. Load it yourself "
                "and give the model to demur.wrap in Python, or convert it to ONNX."
            )
        try:
            model = onnx.load(path, format="protobuf")
        except OSError as error:
            raise ModelFileError(f"{path} can't be read: {error.strerror}.") from error
        except onnx.checker.ValidationError as error:
            raise ModelFileError(f"{path} keeps its weights in another file, which can't be read.") from error
        except Exception as error:
            raise ModelFileError(f"{path} is damaged or isn't an ONNX file.") from error
        if not model.graph.node:
            raise ModelFileError(f"{path} is damaged or isn't an ONNX file.")
        return cls(model, str(path))

    def settings(self) -> Mapping[str, Any]:
        return self._origin

    def features(self, offered: Offered) -> list[Feature]:
        columns: list[str] = []
        for value in self._declared:
            shape = [max(0, each.dim_value) for each in value.type.tensor_type.shape.dim]
            if len(shape) not in (1, 2):
                raise ConversionError(
                    f"The input {quoted(value.name)} of {self.name} isn't a column or a table of columns, "
                    "and only a file that takes tables can be wrapped."
                )
            own = self._columns(value.name, (shape[1] or None) if len(shape) == 2 else 1, offered)
            places = list(range(len(columns), len(columns) + len(own)))
            self._inputs.append(_GraphInput(value.name, value.type.tensor_type.elem_type, shape, places))
            columns += own
        levels = _find_levels(self._model.graph, {each.name: each.places for each in self._inputs})
        if words := [
            name for place, name in enumerate(columns) if name in offered.worded and place not in levels
        ]:
            raise DataError(
                f"{self.name} takes numbers where {offered.origin} has words: {listed(words)}. Give the "
                "codes that the model was trained on, or a file that has the encoder in it."
            )
        for place in (place for place, found in levels.items() if not found.known):
            raise ConversionError(
                f"{self.name} reads {quoted(columns[place])} as free text, which can't be wrapped."
            )
        return [Feature(name, levels.get(place)) for place, name in enumerate(columns)]

    def convert(self, features: Sequence[Feature], sample: GivenRows) -> nn.Module:
        usual = self._usual_row(features, sample)
        tables = [
            self._table(each.levels, place, usual) if each.levels else None
            for place, each in enumerate(features)
        ]
        guards = nn.Sequential(Lookup(tables), self._limits(features, sample, usual))
        builder, cells = start_graph(len(features))
        feeds = [self._feed(builder, cells.name, each, features) for each in self._inputs]
        width = self._scores(self._run(usual)).shape[1]
        try:
            graph = Graph(finish_classifier(builder, _forgiving(self._model), feeds, self._outputs, width))
            return nn.Sequential(guards, Classify(graph, guards(Cells(sample.cells)).values))
        except Exception as error:
            if any(each.shape[0] for each in self._inputs):
                raise ConversionError(
                    f"{self.name} takes a fixed number of rows. Export it again with a free first axis "
                    "(in torch, dynamic_shapes)."
                ) from error
            raise ConversionError(f"{self.name} can't be converted: {devices.first_line(error)}") from error

    def answer(self, raw_columns: Sequence[NDArray[Any]]) -> Reference:
        outputs = self._run(raw_columns)
        scores = self._scores(outputs)
        if self._outputs.label is None:
            return Reference(label_of(scores), scores)
        index = {name: place for place, name in enumerate(self.classes or range(max(2, scores.shape[1])))}
        return Reference(
            np.array([index.get(each, -1) for each in np.ravel(outputs[self._outputs.label])]), scores
        )

    def _columns(self, name: str, width: int | None, offered: Offered) -> list[str]:
        if name in offered.views and width in (None, len(offered.views[name])):
            return list(offered.views[name])
        if len(self._declared) == 1 and not (width == 1 and offered.find(name)):
            return offered.in_order(width)
        if width in (1, None):
            return [offered.named(name)]
        raise DataError(f"Name the {width:,} columns of the input {quoted(name)}, with --view {name}=COLS.")

    def _run(self, raw_columns: Sequence[NDArray[Any]]) -> dict[str, list[Any]]:
        """The file as it was given, in batches of the size that it asks for."""
        rows = len(raw_columns[0])
        step = max(each.shape[0] for each in self._inputs) or rows
        outputs: dict[str, list[Any]] = {value.name: [] for value in self._session.get_outputs()}
        for start in range(0, rows, step):
            part = [column[np.arange(start, start + step) % rows] for column in raw_columns]
            results = self._session.run(None, {each.name: each.tensor(part) for each in self._inputs})
            for collected, result in zip(outputs.values(), results, strict=True):
                collected.extend(result[: rows - start])
        return outputs

    def _scores(self, outputs: dict[str, list[Any]]) -> NDArray[Any]:
        if (rows := outputs.get(self._outputs.scores)) is None:
            maps = next(rows for rows in outputs.values() if isinstance(rows[0], dict))
            rows = [[row[name] for name in self.classes or ()] for row in maps]
        return np.array(rows, np.float64).reshape(len(rows), -1)

    def _usual_row(self, features: Sequence[Feature], sample: GivenRows) -> list[NDArray[Any]]:
        row = [
            each.levels.array()[:1]
            if each.levels
            else np.nan_to_num(column[np.isnan(column).argmin(keepdims=True)])
            for each, column in zip(features, sample.raw_columns, strict=True)
        ]
        for rows in [
            row,
            *(sample.take(np.array([index])).raw_columns for index in range(min(20, len(sample.cells)))),
        ]:
            try:
                self._run(rows)
            except Exception as error:
                cause = devices.first_line(error)
            else:
                return rows
        raise ConversionError(f"{self.name} fails on the rows given: {cause}")

    def _takes(self, usual: list[NDArray[Any]], place: int, values: NDArray[Any]) -> bool:
        rows = [
            values if index == place else column.repeat(len(values)) for index, column in enumerate(usual)
        ]
        try:
            self._run(rows)
        except Exception:
            return False
        return True

    def _table(self, levels: Levels, place: int, usual: list[NDArray[Any]]) -> list[float]:
        """Words keep their slots, and numbers become themselves. What the file fails on is refused."""
        values = levels.array()
        table = np.arange(len(values), dtype=float) if levels.has_words else values.copy()
        doubtful = len(levels.known) if self._takes(usual, place, values[:-2]) else 0
        is_whole = any(place in each.places and each.dtype.kind in "iub" for each in self._inputs)
        for slot in range(doubtful, len(values)):
            if (is_whole and math.isnan(table[slot])) or not self._takes(usual, place, values[[slot]]):
                table[slot] = math.inf
        return list(table)

    def _limits(self, features: Sequence[Feature], sample: GivenRows, usual: list[NDArray[Any]]) -> nn.Module:
        """An input of whole numbers can't take a gap, and may be a position that must not be out of range."""
        low, high = torch.full((2, len(features)), math.nan)
        for place in (place for each in self._inputs if each.dtype.kind in "iub" for place in each.places):
            if features[place].levels is None:
                free = self._takes(usual, place, np.array([-_FAR, _FAR]))
                seen = torch.cat([sample.cells[:, place].nan_to_num(), torch.zeros(1)])
                low[place], high[place] = (-(2.0**62), 2.0**62) if free else seen.aminmax()
        return _RangeCheck(low, high) if low.isfinite().any() else nn.Identity()

    def _feed(self, builder: Builder, cells: str, given: _GraphInput, features: Sequence[Feature]) -> str:
        if given.places != list(range(len(features))) or len(given.shape) == 1:
            places = torch.tensor(given.places if len(given.shape) == 2 else given.places[0])
            cells = builder.node("Gather", cells, builder.operand(places), axis=1)
        if given.element_type == TensorProto.FLOAT:
            return cells
        if given.element_type != TensorProto.STRING:
            return builder.node("Cast", cells, to=given.element_type)
        words = [levels.array() for place in given.places if (levels := features[place].levels)]
        starts = builder.integers(np.cumsum([0, *map(len, words[:-1])]).tolist())
        slots = builder.node("Add", builder.node("Cast", cells, to=TensorProto.INT64), starts)
        return builder.node(
            "Gather", builder.store(onnx.numpy_helper.from_array(np.concatenate(words))), slots
        )


class _RangeCheck(nn.Module):
    """Refuses what lies beyond the limits, in the columns where those aren't NaN."""

    def __init__(self, low: Tensor, high: Tensor) -> None:
        super().__init__()
        self.low, self.high = nn.Buffer(low), nn.Buffer(high)

    def forward(self, cells: Cells) -> Cells:
        beyond = ~((cells.values >= self.low) & (cells.values <= self.high)) & self.low.isfinite()
        return Cells(torch.where(beyond, 0, cells.values), (*cells.refusals, beyond))


def label_of(scores: NDArray[Any]) -> NDArray[np.int64]:
    if scores.shape[1] > 1:
        return np.asarray(scores.argmax(1))
    return np.asarray(scores[:, 0] > (0.5 if are_probabilities(torch.tensor(scores)) else 0), np.int64)


def _forgiving(model: onnx.ModelProto) -> onnx.ModelProto:
    """A row that is refused still passes through the graph, where it must not fail its whole batch."""
    for node in model.graph.node:
        for each in node.attribute if node.op_type == "OneHotEncoder" else ():
            if each.name == "zeros":
                each.i = 1
    return model


def _find_levels(graph: onnx.GraphProto, places: Mapping[str, Sequence[int]]) -> dict[int, Levels]:
    """`places` has the numbers of each input's columns. They are followed until an encoder takes them."""
    fixed, carries = constants(graph), {name: list(columns) for name, columns in places.items()}
    worded = {
        place
        for value in graph.input
        if value.type.tensor_type.elem_type == TensorProto.STRING
        for place in places[value.name]
    }
    found: dict[int, list[Any]] = defaultdict(list, {place: [] for place in worded})
    for node in graph.node:
        if not (columns := [place for name in node.input for place in carries.get(name, [])]):
            continue
        given = [numpy_helper.to_array(fixed[name]).ravel() for name in node.input if name in fixed]
        if node.op_type in _ENCODERS:
            for place in columns:
                found[place] += attribute(node, *_KEY_LISTS) or []
        elif node.op_type in _SELECT and given and given[0].dtype.kind == "i":
            carries[node.output[0]] = [columns[index] for index in given[0] if index < len(columns)]
        elif node.op_type in _PASS_ON and (node.op_type != "Concat" or set(node.input) <= set(carries)):
            carries[node.output[0]] = columns
        elif words := [place for place in columns if place in worded]:
            for place in words:
                found[place] += [each for values in given if values.dtype == object for each in values]
            carries |= dict.fromkeys(node.output if node.op_type != "Equal" else [], words)
    return {place: _levels(keys) if place in worded else Levels.of(keys) for place, keys in found.items()}


def _levels(words: list[str]) -> Levels:
    return Levels.of([word for word in words if word not in (_GAP, "")], gap=_GAP if _GAP in words else "")
