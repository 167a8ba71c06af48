"""From trained torch layers to one ONNX graph."""

import logging
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import cache

import onnx
import onnx_ir as ir
import torch
from torch import Tensor, nn

from demur_model import names
from demur_model.errors import TrainingError
from demur_model.instances import Tensors
from demur_model.nn.classifier import Classifier
from demur_model.nn.decision import DecisionRule, decide
from demur_model.nn.encoders import Encoders
from demur_model.nn.fusion import Rule
from demur_model.nn.opinion import Opinion
from demur_training.fit.encoders.pretrained import first_line

_THRESHOLD_NAMES = (names.RISK_THRESHOLD, names.REQUIRED_VIEWS, names.SET_THRESHOLD)
_BATCH = "batch"
# An export traced with one row can freeze the batch size.
_TRACED_ROWS = 2


class Network(nn.Module):
    """The whole model, with the file's inputs and outputs in order."""

    def __init__(self, encoders: Encoders, classifier: Classifier) -> None:
        super().__init__()
        self.encoders = encoders
        self.classifier = classifier
        self.input_names = (*encoders.layout.views, names.VIEWS_PRESENT)
        self.uncalibrated = DecisionRule.uncalibrated(len(encoders.layout.views))

    def forward(self, inputs: Sequence[Tensor], thresholds: Sequence[Tensor]) -> tuple[Tensor, ...]:
        outputs = decide(self.classifier, self.encoders(inputs[:-1], inputs[-1]), DecisionRule(*thresholds))
        return tuple(outputs[name] for name in names.OUTPUTS)

    @torch.no_grad()
    def run(self, inputs: Tensors) -> Tensors:
        outputs = self([torch.tensor(inputs[name]) for name in self.input_names], self.uncalibrated)
        return {name: output.numpy() for name, output in zip(names.OUTPUTS, outputs, strict=True)}


class _RuleBody(nn.Module):
    def __init__(self, rule: Rule) -> None:
        super().__init__()
        self.rule = rule

    def forward(self, inputs: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(self.rule.combine(Opinion(*inputs)))


def to_onnx(network: Network, sample: Tensors) -> onnx.ModelProto:
    """The graph, without its manifest. `sample` is any batch of at least two rows."""
    inputs = [torch.tensor(sample[name][:_TRACED_ROWS]) for name in network.input_names]
    # The thresholds are traced as inputs, so that the optimiser can't fold them away.
    try:
        model = _trace(network, inputs, list(network.uncalibrated))
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise TrainingError(f"An encoder can't be exported to ONNX: {cause}.") from error
    _name(model.graph, [*network.input_names, *_THRESHOLD_NAMES], names.OUTPUTS)
    for threshold in reversed(network.uncalibrated):
        value = model.graph.inputs.pop()
        value.const_value = ir.tensor(threshold.numpy())
        model.graph.register_initializer(value)
    for value in (*model.graph.inputs, *model.graph.outputs):
        assert value.shape is not None
        value.shape = ir.Shape([_BATCH, *value.shape[1:]])
    model.graph.name = "demur"
    model.producer_name, model.producer_version, model.ir_version = "demur", "", names.IR_VERSION
    proto = ir.to_proto(model)
    _, sources, classes = network.run(sample)["source_belief"].shape
    proto.functions.append(_fusion_function(type(network.classifier.rule), sources, classes))
    return proto


@cache
def _fusion_function(kind: type[Rule], sources: int, classes: int) -> onnx.FunctionProto:
    rule = kind()
    opinions = Opinion.from_evidence(torch.ones(_TRACED_ROWS, sources, classes), classes)
    model = _trace(_RuleBody(rule).eval(), list(opinions))
    _name(model.graph, ["source_belief", "source_vacuity"], ["belief", "vacuity"])
    graph = ir.to_proto(model).graph
    # A function has no initializers.
    constants = [onnx.helper.make_node("Constant", [], [each.name], value=each) for each in graph.initializer]
    return onnx.helper.make_function(
        names.DOMAIN,
        rule.function_name,
        [value.name for value in graph.input],
        [value.name for value in graph.output],
        [*constants, *graph.node],
        [onnx.helper.make_opsetid("", names.OPSET)],
    )


def _trace(module: nn.Module, batched: list[Tensor], *fixed: list[Tensor]) -> ir.Model:
    free_rows: list[Mapping[int, object]] = [{0: torch.export.Dim.DYNAMIC} for _ in batched]
    shapes = (free_rows, *([None] * len(tensors) for tensors in fixed))
    with _quiet_exporter():
        program = torch.onnx.export(
            module, (batched, *fixed), dynamic_shapes=shapes, opset_version=names.OPSET, verbose=False
        )
    assert program is not None
    model: ir.Model = program.model
    return model


def _name(graph: ir.Graph, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Prefix every name, then name the ends. Drop the exporter's notes, which hold paths."""
    nodes = list(graph.all_nodes())
    weights = list(graph.initializers.values())
    graph.initializers.clear()
    values = [*graph.inputs, *weights, *(value for node in nodes for value in node.outputs)]
    for value in values:
        value.name = f"{names.INTERNAL_PREFIX}{value.name}"
    for node in nodes:
        node.name = f"{names.INTERNAL_PREFIX}{node.name}"
    annotated: list[ir.Graph | ir.Node | ir.Value] = [graph, *nodes, *values]
    for item in annotated:
        item.metadata_props.clear()
        item.doc_string = None
    for weight in weights:
        graph.register_initializer(weight)
    for value, name in zip((*graph.inputs, *graph.outputs), (*inputs, *outputs), strict=True):
        value.name = name


@contextmanager
def _quiet_exporter() -> Iterator[None]:
    """The exporter warns about its own internals, which a user can do nothing about."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
