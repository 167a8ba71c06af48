"""Building an ONNX graph node by node, with nothing computed or stored twice."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import onnx
import torch
from onnx import helper, numpy_helper
from torch import Tensor

from demur_model import names

FREE = -1
CHOICE = "Choice"
"""Of a condition, a usual value and another. It ends as an If, with what only the other needs inside."""


class Value(NamedTuple):
    """A tensor that the graph computes. Its size is `FREE` along an axis that grows with the batch."""

    name: str
    dtype: torch.dtype
    shape: tuple[int, ...]

    @property
    def ndim(self) -> int:
        return len(self.shape)


Operand = Value | Tensor | float


def element_type(dtype: torch.dtype) -> int:
    return helper.np_dtype_to_tensor_dtype(torch.empty(0, dtype=dtype).numpy().dtype)


class Builder:
    def __init__(self) -> None:
        self.model = onnx.ModelProto(producer_name="demur")
        self.graph = self.model.graph
        self.opsets = {"": names.OPSET}
        self._known: dict[bytes, Any] = {}
        self._before_reshape: dict[str, Value] = {}
        self.lines: dict[str, tuple[str, float, float]] = {}  # values that are another × slope + offset
        self._count = 0

    def node(self, operator: str, *inputs: str, **attributes: Any) -> str:
        return self.node_of_many(operator, inputs, 1, **attributes)[0]

    def node_of_many(
        self, operator: str, inputs: Sequence[str], outputs: int, **attributes: Any
    ) -> list[str]:
        node = helper.make_node(operator, inputs, [""] * outputs, **attributes)
        if (key := node.SerializeToString()) not in self._known:
            node.name = self._new_name(operator)
            node.output[:] = self._known[key] = [f"{node.name}.{index}" for index in range(outputs)]
            self.graph.node.append(node)
        return list(self._known[key])

    def maker(self, name: str) -> onnx.NodeProto:
        """The node that computes a value; an empty one for an input or a constant."""
        return next((node for node in reversed(self.graph.node) if name in node.output), onnx.NodeProto())

    def operand(self, given: Operand, dtype: torch.dtype | None = None) -> str:
        """The name of a value or a constant, in this type."""
        if not isinstance(given, Value):
            return self.store(numpy_helper.from_array(torch.as_tensor(given, dtype=dtype).numpy(force=True)))
        if dtype in (None, given.dtype):
            return given.name
        return self.node("Cast", given.name, to=element_type(dtype))

    def store(self, tensor: onnx.TensorProto) -> str:
        content = numpy_helper.to_array(tensor)
        digest = hashlib.sha256(repr((tensor.data_type, content.shape)).encode())
        digest.update(repr(content.tolist()).encode() if content.dtype == object else content.tobytes())
        if (key := digest.digest()) not in self._known:
            self.graph.initializer.append(tensor)
            stored = self.graph.initializer[-1]
            stored.name = self._known[key] = self._new_name("constant")
            stored.ClearField("doc_string")
            stored.ClearField("metadata_props")
        return str(self._known[key])

    def integers(self, values: Sequence[int]) -> str:
        return self.operand(torch.tensor(values, dtype=torch.int64))

    def reshape(self, value: Value, shape: Sequence[int]) -> str:
        value = self._before_reshape.get(value.name, value)
        if value.shape == tuple(shape):
            return value.name
        name = self.node("Reshape", value.name, self.integers(shape))
        self._before_reshape[name] = value
        return name

    def splice(self, part: onnx.ModelProto, inputs: Sequence[str]) -> list[str]:
        """Add another model's nodes, fed by `inputs`, and return the names of its outputs."""
        prefix = self._new_name("part")
        renamed = {value.name: name for value, name in zip(part.graph.input, inputs, strict=True)} | {"": ""}
        for weight in part.graph.initializer:
            renamed[weight.name] = self.store(weight)
        copy = onnx.GraphProto(node=part.graph.node, output=part.graph.output)
        copy.value_info.extend(value for value in part.graph.value_info if value.name not in renamed)
        for graph in graphs_in(copy):
            # An exporter's notes hold paths of the machine that it ran on.
            for item in (
                graph,
                *graph.node,
                *graph.input,
                *graph.output,
                *graph.value_info,
                *graph.initializer,
            ):
                item.name = renamed.get(item.name, f"{prefix}.{item.name}")
                item.ClearField("doc_string")
                item.ClearField("metadata_props")
            # The runtime takes sizes of one name to be equal, and each export names its own alike.
            for value in (*graph.input, *graph.output, *graph.value_info):
                for size in value.type.tensor_type.shape.dim:
                    if size.dim_param:
                        size.dim_param = f"{prefix}.{size.dim_param}"
            for node in graph.node:
                node.name = self._new_name(node.op_type)
                for ends in (node.input, node.output):
                    ends[:] = [renamed.get(name, f"{prefix}.{name}") for name in ends]
        self.graph.node.extend(copy.node)
        self.graph.value_info.extend(copy.value_info)
        # A later opset only adds types to the operators that Demur's own layers use.
        for each in part.opset_import:
            self.opsets[each.domain] = max(each.version, self.opsets.get(each.domain, 0))
        return [value.name for value in copy.output]

    def finish(self, outputs: dict[str, Value]) -> onnx.ModelProto:
        """Name the outputs, and drop whatever they don't need."""
        computed = {name for node in self.graph.node for name in node.output}
        renamed: dict[str, str] = {}
        for name, value in outputs.items():
            if value.name in computed and value.name not in renamed:
                renamed[value.name] = name
            else:
                self.graph.node.append(helper.make_node("Identity", [value.name], [name]))
            self.graph.output.append(describe(value._replace(name=name)))
        for graph in graphs_in(self.graph):
            for node in graph.node:
                for ends in (node.input, node.output):
                    ends[:] = [renamed.get(name, name) for name in ends]
        self._prune(set(outputs))
        used = {node.domain for graph in graphs_in(self.graph) for node in graph.node} | {""}
        self.model.opset_import.extend(helper.make_opsetid(name, self.opsets[name]) for name in sorted(used))
        for function in self.model.functions:
            function.opset_import[0].version = self.opsets[""]
        self.model.ir_version = max(
            names.IR_VERSION, helper.find_min_ir_version_for(self.model.opset_import, True)
        )
        return self.model

    def _prune(self, outputs: set[str]) -> None:
        nodes = _needed(list(self.graph.node), outputs, set())
        del self.graph.node[:]
        self.graph.node.extend(nodes)
        needed = outputs | {name for node in nodes for name in _reads(node)}
        for items in (self.graph.initializer, self.graph.value_info):
            for index in reversed([index for index, item in enumerate(items) if item.name not in needed]):
                del items[index]

    def _new_name(self, kind: str) -> str:
        self._count += 1
        return f"{names.INTERNAL_PREFIX}{kind}_{self._count}"


def describe(value: Value) -> onnx.ValueInfoProto:
    shape = ["batch" if size == FREE else size for size in value.shape]
    return helper.make_tensor_value_info(value.name, element_type(value.dtype), shape)


def graphs_in(graph: onnx.GraphProto) -> Iterator[onnx.GraphProto]:
    """The graph, and the bodies of its branches and loops."""
    yield graph
    for node in graph.node:
        for body in _bodies(node):
            yield from graphs_in(body)


def _needed(nodes: Sequence[onnx.NodeProto], wanted: set[str], given: set[str]) -> list[onnx.NodeProto]:
    """The nodes that make `wanted` from `given`, in order."""
    kept, wanted = [], wanted - given
    for node in reversed(nodes):
        if not wanted.isdisjoint(node.output):
            kept.append(node)
            wanted |= set(node.input[:2] if node.op_type == CHOICE else _reads(node)) - given
    given = given | {name for node in kept for name in node.output}

    def branch(value: str, name: str) -> onnx.GraphProto:
        body = [*_needed(nodes, {value}, given), helper.make_node("Identity", [value], [name])]
        return helper.make_graph(body, name, [], [onnx.ValueInfoProto(name=name)])

    def as_if(node: onnx.NodeProto) -> onnx.NodeProto:
        condition, usual, other = node.input
        yes, no = branch(other, f"{node.name}.then"), branch(usual, f"{node.name}.else")
        return helper.make_node("If", [condition], node.output, node.name, then_branch=yes, else_branch=no)

    return [as_if(node) if node.op_type == CHOICE else node for node in reversed(kept)]


def _reads(node: onnx.NodeProto) -> list[str]:
    return [*node.input, *(name for body in _bodies(node) for each in body.node for name in _reads(each))]


def _bodies(node: onnx.NodeProto) -> list[onnx.GraphProto]:
    return [each.g for each in node.attribute if each.type == onnx.AttributeProto.GRAPH]
