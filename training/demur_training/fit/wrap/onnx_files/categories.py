"""Finding in a graph which input columns are categories, and which categories it knows."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import onnx
from onnx import TensorProto, numpy_helper

from demur_training.fit.wrap.onnx_files.tidying import attribute, constants
from demur_training.fit.wrap.user_model import Levels

_KEY_LISTS = ("cats_strings", "cats_int64s", "keys_strings", "keys_int64s", "keys_floats", "classes_strings")
_ENCODERS = ("OneHotEncoder", "LabelEncoder", "CategoryMapper")
_SELECT = ("Gather", "ArrayFeatureExtractor")
_PASS_ON = ("Identity", "Cast", "Reshape", "Squeeze", "Unsqueeze", "Flatten", "Imputer", "Where", "Concat")
# How skl2onnx writes a category that is a gap. Where there is none, its imputers take "" for one.
_GAP = "nan"


def find_levels(graph: onnx.GraphProto, places: Mapping[str, Sequence[int]]) -> dict[int, Levels]:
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
