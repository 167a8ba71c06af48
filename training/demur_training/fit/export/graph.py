"""From trained torch layers to one ONNX graph."""

from collections.abc import Sequence
from functools import partial

import onnx
import torch
from torch import Tensor, nn

from demur_model import names
from demur_model.decision_rule import DecisionRule
from demur_model.errors import TrainingError
from demur_model.instances import Tensors
from demur_model.nn.classifier import EvidentialClassifier
from demur_model.nn.decision import decide, on_device, uncalibrated
from demur_model.nn.encoders import Encoders
from demur_model.nn.encoders.encoder import NetworkEncoder
from demur_model.nn.fusion import Rule
from demur_model.nn.limits import ValueLimits
from demur_model.nn.stand_in import StandIn
from demur_model.views import View
from demur_training.fit.encoders.pretrained import first_line
from demur_training.fit.export.tape import record
from demur_training.fit.export.translation import translate

# An export traced with one row can freeze the batch size.
_TRACED_ROWS = ([0, 1], [0, 1, 0])


class Network(nn.Module):
    """The whole model, with the file's inputs and outputs in order."""

    def __init__(
        self, encoders: Encoders, classifier: EvidentialClassifier, views: Sequence[View] = ()
    ) -> None:
        super().__init__()
        self.encoders = encoders
        self.classifier = classifier
        self.limits = ValueLimits(encoders, views, classifier.sources)
        self.input_names = (*encoders.layout.views, names.VIEWS_PRESENT)

    def forward(
        self, inputs: Sequence[Tensor], rule: DecisionRule[Tensor] | None = None
    ) -> tuple[Tensor, ...]:
        features = self.encoders(inputs[:-1], inputs[-1])
        outputs = decide(self.classifier, features, rule, _tables(inputs), partial(self.limits, inputs))
        return tuple(outputs[name] for name in names.OUTPUTS)

    @torch.no_grad()
    def run(self, inputs: Tensors) -> Tensors:
        outputs = self([torch.tensor(inputs[name]) for name in self.input_names])
        return {name: output.numpy() for name, output in zip(names.OUTPUTS, outputs, strict=True)}


def to_onnx(network: Network, sample: Tensors) -> onnx.ModelProto:
    """The graph, without its manifest. `sample` is any batch of at least two rows."""
    whole = [module for module in network.modules() if isinstance(module, Rule | StandIn | NetworkEncoder)]
    few = {name: sample[name][:2] for name in network.input_names}
    classes, tables = network.run(few)["belief"].shape[1], _tables([*map(torch.tensor, few.values())])
    rule = on_device(uncalibrated(network.classifier, classes, tables), torch.device("cpu"))
    tape, larger = (
        record(
            lambda *inputs: network(inputs, rule),
            [torch.tensor(sample[name][rows]) for name in network.input_names],
            whole,
        )
        for rows in _TRACED_ROWS
    )
    try:
        model = translate(tape, larger, network.input_names, names.OUTPUTS, rule.initializers())
    except torch.onnx.OnnxExporterError as error:
        cause = first_line(error.__cause__ or error)
        raise TrainingError(f"An encoder can't be exported to ONNX: {cause}.") from error
    model.graph.name = "demur"
    return model


def _tables(inputs: Sequence[Tensor]) -> list[Tensor]:
    return [tensor for tensor in inputs if tensor.ndim == 2 and tensor.is_floating_point()]
