"""From a recorded forward pass to ONNX nodes.

torch's exporter takes longer to start than a small table takes to train, so the usual calls are translated
here. The pass is recorded at two batch sizes: what differs between them is what grows with the batch.
"""

import inspect
from collections.abc import Mapping, Sequence

import onnx
from onnx import helper, numpy_helper
from torch import Tensor, nn

from demur_model import names
from demur_model.nn.fusion import Rule
from demur_model.nn.stand_in import StandIn
from demur_training.fit.export.builder import FREE, Builder, Value, describe
from demur_training.fit.export.operators import TRANSLATIONS
from demur_training.fit.export.tape import Tape, TapedCall, record, replace_tensors, tensors_in
from demur_training.fit.export.torch_exporter import export_call

# Through these, a value would reach the results without passing through the graph.
_ESCAPES = {"setitem", "item", "tolist", "numpy", "array", "bool", "int", "float", "index"}


def translate(
    tape: Tape, larger: Tape, inputs: Sequence[str], outputs: Sequence[str], settings: Mapping[str, Tensor]
) -> onnx.ModelProto:
    """`larger` has more rows. `settings` stay initializers under their names, so that they can be changed."""
    translator = _Translator(tape.inputs[0], inputs[0])
    graph = translator.builder.graph
    for name, tensor, twin in zip(inputs, tape.inputs, larger.inputs, strict=True):
        translator.values[id(tensor)] = _value(name, tensor, twin)
        graph.input.append(describe(translator.values[id(tensor)]))
    for name, tensor in settings.items():
        translator.values[id(tensor)] = _value(name, tensor, tensor)
        graph.initializer.append(numpy_helper.from_array(tensor.numpy(), name))
    for call, twin_call in zip(tape.calls, larger.calls, strict=True):
        translator.add(call, twin_call)
    return translator.builder.finish(
        {name: translator.values[id(tensor)] for name, tensor in zip(outputs, tape.outputs, strict=True)}
    )


class _Translator:
    def __init__(self, first_input: Tensor, name: str) -> None:
        self.builder = Builder()
        self.values: dict[int, Value] = {}  # by id; a tensor that isn't here is a constant
        self.rows, self.first_input = len(first_input), name

    def add(self, call: TapedCall, twin: TapedCall) -> None:
        inputs = {id(each): each for each in tensors_in((call.args, call.kwargs)) if id(each) in self.values}
        if not call.results:
            if inputs and call.name in _ESCAPES:
                raise NotImplementedError(
                    f"A layer uses {call.name!r} on its input, which can't be exported."
                )
            return
        results = [_value("", *pair) for pair in zip(call.results, twin.results, strict=True)]
        if not any(tensor.numel() for tensor in call.results):
            return
        if inputs and not call.name.endswith("_like") and not call.name.startswith("new_"):
            made = self._operators(call, results[0]) or self._whole(call, twin, list(inputs.values()))
        elif FREE in results[0].shape:
            made = [self._filled(*pair) for pair in zip(call.results, results, strict=True)]
        else:
            return
        for tensor, result, name in zip(call.results, results, made, strict=True):
            self.values[id(tensor)] = result._replace(name=name)

    def _operators(self, call: TapedCall, result: Value) -> list[str] | None:
        if isinstance(call.function, nn.Module) or (translation := TRANSLATIONS.get(call.name)) is None:
            return None
        args, kwargs = replace_tensors((call.args, call.kwargs), lambda each: self.values.get(id(each), each))
        try:
            inspect.signature(translation).bind(self.builder, result, *args, **kwargs)
        except TypeError:  # a rarer form of the call
            return None
        made = translation(self.builder, result, *args, **kwargs)
        return [made] if isinstance(made, str) else made

    def _whole(self, call: TapedCall, twin: TapedCall, inputs: list[Tensor]) -> list[str]:
        if isinstance(call.function, Rule):
            return self._fusion(call.function, call, twin)
        if isinstance(call.function, StandIn):
            return self.builder.splice(call.function.to_onnx(), self._arguments(call))
        values = [self.values[id(tensor)] for tensor in inputs]
        part = export_call(call, inputs, [value.shape for value in values])
        return self.builder.splice(part, [value.name for value in values])

    def _fusion(self, rule: Rule, call: TapedCall, twin: TapedCall) -> list[str]:
        inputs, outputs = ["source_belief", "source_vacuity"], ["belief", "vacuity"]
        body = translate(record(rule, call.args), record(rule, twin.args), inputs, outputs, {})
        # A function has no initializers.
        constants = [
            helper.make_node("Constant", [], [each.name], value=each) for each in body.graph.initializer
        ]
        function = helper.make_function(
            names.DOMAIN,
            rule.function_name,
            inputs,
            outputs,
            [*constants, *body.graph.node],
            body.opset_import,
        )
        if function not in self.builder.model.functions:
            self.builder.model.functions.append(function)
        self.builder.opsets[names.DOMAIN] = 1
        return self.builder.node_of_many(function.name, self._arguments(call), 2, domain=names.DOMAIN)

    def _arguments(self, call: TapedCall) -> list[str]:
        return [self.builder.operand(self.values.get(id(each), each)) for each in tensors_in(call.args)]

    def _filled(self, tensor: Tensor, result: Value) -> str:
        """A constant that is repeated for each row."""
        graph, axis = self.builder, result.shape.index(FREE)
        one = tensor.narrow(axis, 0, 1)
        if tensor.shape[axis] != self.rows or not tensor.isclose(one, 0, 0, equal_nan=True).all():
            raise NotImplementedError(
                "A layer makes a constant that differs by row, which can't be exported."
            )
        shape = graph.node("Shape", self.first_input, end=1)
        if later_axes := tensor.ndim - axis - 1:
            shape = graph.node("Concat", shape, graph.integers([1] * later_axes), axis=0)
        return graph.node("Expand", graph.operand(one), shape)


def _value(name: str, tensor: Tensor, twin: Tensor) -> Value:
    sizes = zip(tensor.shape, twin.shape, strict=True)
    return Value(name, tensor.dtype, tuple(size if size == other else FREE for size, other in sizes))
