"""Making another program's ONNX graph fit to be part of Demur's."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import onnx
import torch
from onnx import TensorProto, helper, inliner, numpy_helper, version_converter

from demur_model import names
from demur_model.errors import ConversionError
from demur_training.fit.export.builder import FREE, Builder, Value, describe

ML = "ai.onnx.ml"
_CLASS_LISTS = ("classlabels_strings", "classlabels_int64s", "classlabels_ints")
_FRACTIONAL = (TensorProto.FLOAT, TensorProto.DOUBLE, TensorProto.FLOAT16)
_PASS_LABEL_ON = ("Identity", "Cast", "Reshape", "Squeeze", "Concat", "Flatten")


class Outputs(NamedTuple):
    scores: str
    label: str | None
    classes: tuple[Any, ...] | None


def tidied(original: onnx.ModelProto) -> onnx.ModelProto:
    """A copy without functions, weights among its inputs or promises of shapes, in a recent enough opset."""
    model = inliner.inline_local_functions(original, convert_version=True)
    graph = model.graph
    inputs = real_inputs(graph)
    del graph.input[:], graph.value_info[:]
    graph.input.extend(inputs)
    for value in graph.input:
        for dimension in value.type.tensor_type.shape.dim[:1]:
            dimension.dim_param = "batch"
    for value in graph.output:
        if value.type.HasField("tensor_type"):
            value.type.tensor_type.ClearField("shape")
    opsets = {"" if each.domain == "ai.onnx" else each.domain: each.version for each in model.opset_import}
    opsets = {"": names.OPSET} | opsets
    del model.opset_import[:]
    model.opset_import.extend(helper.make_opsetid(*each) for each in opsets.items())
    model.ir_version = max(model.ir_version, names.IR_VERSION)
    if opsets[""] < names.OPSET:
        model = version_converter.convert_version(model, names.OPSET)
        del model.graph.value_info[:]
    return model


def real_inputs(graph: onnx.GraphProto) -> list[onnx.ValueInfoProto]:
    weights = {weight.name for weight in graph.initializer}
    return [value for value in graph.input if value.name not in weights]


def constants(graph: onnx.GraphProto) -> dict[str, TensorProto]:
    nodes = [node for node in graph.node if node.op_type == "Constant" and node.attribute[0].name == "value"]
    return {each.name: each for each in graph.initializer} | {n.output[0]: n.attribute[0].t for n in nodes}


def attribute(node: onnx.NodeProto, *choices: str) -> list[Any] | None:
    """The first of these lists that the node has."""
    for each in node.attribute:
        if each.name in choices and len(values := each.strings or each.ints or each.floats):
            return [value.decode() if isinstance(value, bytes) else value for value in values]
    return None


def find_outputs(graph: onnx.GraphProto, name: str) -> Outputs:
    """Which of a classifier's outputs is which."""
    maker = {output: node for node in graph.node for output in node.output}
    labels: list[str] = []
    scores, classes = [], None
    for value in graph.output:
        node = maker.get(value.name)
        while node is not None and node.op_type == "Identity":
            node = maker.get(node.input[0])
        if node is not None and node.op_type == "ZipMap":
            scores.append(node.input[0])
            classes = attribute(node, *_CLASS_LISTS)
        elif value.type.HasField("tensor_type"):
            (scores if value.type.tensor_type.elem_type in _FRACTIONAL else labels).append(value.name)
    if len(scores) > 1:
        scores = [each for each in scores if "prob" in each.lower()] or [
            each for each in scores if "logit" in each.lower()
        ]
    if len(scores) != 1:
        found = ", ".join(repr(value.name) for value in graph.output)
        raise ConversionError(
            f"{name} must have one output of probabilities or logits, and its outputs are {found}."
        )
    labels = [each for each in labels if "class_labels" not in each]
    label = labels[0] if len(labels) == 1 else next((each for each in labels if "label" in each), None)
    if label is not None and classes is None:
        classes = _classes_behind(maker.get(label), maker, constants(graph))
    return Outputs(scores[0], label, None if classes is None else tuple(classes))


def _classes_behind(
    node: onnx.NodeProto | None, maker: dict[str, onnx.NodeProto], fixed: dict[str, TensorProto]
) -> list[Any] | None:
    while node is not None and node.op_type in _PASS_LABEL_ON:
        node = maker.get(node.input[0])
    if node is None:
        return None
    if node.op_type in ("ArrayFeatureExtractor", "Gather") and node.input[0] in fixed:
        return list(numpy_helper.to_array(fixed[node.input[0]]).ravel().tolist())
    return attribute(node, *_CLASS_LISTS)


def start_graph(width: int, dtype: torch.dtype = torch.float32) -> tuple[Builder, Value]:
    builder, cells = Builder(), Value("cells", dtype, (FREE, width))
    builder.graph.name = "wrapped"
    builder.graph.input.append(describe(cells))
    return builder, cells


def finish_classifier(
    builder: Builder, model: onnx.ModelProto, feeds: Sequence[str], outputs: Outputs, width: int
) -> onnx.ModelProto:
    """Add the model, and end in float32 scores [N, width] and any label's number [N, 1]."""
    del model.graph.output[:]
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in outputs[:2] if name is not None)
    scores, *labels = builder.splice(model, feeds)
    scores = builder.node(
        "Reshape", builder.node("Cast", scores, to=TensorProto.FLOAT), builder.integers([-1, width])
    )
    ends = {"scores": Value(scores, torch.float32, (FREE, width))}
    for label in labels:
        classes = outputs.classes or range(max(2, width))
        if isinstance(classes[0], str):
            builder.opsets.setdefault(ML, 1)
            numbers = list(range(len(classes)))
            index = builder.node(
                "CategoryMapper", label, domain=ML, cats_strings=classes, cats_int64s=numbers
            )
            index = builder.node("Reshape", index, builder.integers([-1, 1]))
        else:
            index = builder.node(
                "Reshape", builder.node("Cast", label, to=TensorProto.INT64), builder.integers([-1, 1])
            )
            if list(classes) != list(range(len(classes))):
                matches = builder.node("Equal", index, builder.integers([int(each) for each in classes]))
                index = builder.node("ArgMax", builder.node("Cast", matches, to=TensorProto.FLOAT), axis=1)
        ends["label"] = Value(index, torch.int64, (FREE, 1))
    return builder.finish(ends)
