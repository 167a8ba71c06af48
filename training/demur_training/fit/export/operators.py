"""The ONNX operators for the torch calls that Demur's own layers make.

Each translation takes the builder, the first result's type and shape, and then the call's own arguments. It
returns the results' names, or None to leave the call to torch's exporter, as any call that isn't here is.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import torch
from torch import Tensor

from demur_training.fit.export.builder import CHOICE, FREE, Builder, Operand, Value

Translation = Callable[..., str | list[str] | None]


def _elementwise(operator: str, graph: Builder, result: Value, /, *operands: Operand) -> str:
    if result.dtype == torch.bool:
        operator = {"Mul": "And", "Add": "Or"}.get(operator, operator)
    neutral = {"Add": 0, "Sub": 0, "Mul": 1, "Div": 1, "Pow": 1}.get(operator)
    first, last = operands[0], operands[-1]
    idle = (
        neutral is not None and not isinstance(last, Value) and bool((torch.as_tensor(last) == neutral).all())
    )
    if idle and isinstance(first, Value) and first.shape == result.shape:
        return graph.operand(first, result.dtype)
    if operator == "Pow" and isinstance(last, int | float) and last == 2:
        operator, operands = "Mul", (first, first)
    name = graph.node(operator, *(graph.operand(each, result.dtype) for each in operands))
    if result.dtype == torch.float32:
        _note_line(graph, name, operator, operands)
    return name


def _note_line(graph: Builder, name: str, operator: str, operands: Sequence[Operand]) -> None:
    """Follow arithmetic with plain numbers, which a clamp to [0, 1] can then do in the same step."""
    match operator, *operands:
        case "Sub", int() | float() as number, Value() as x:
            factor, addend = -1.0, number
        case "Sub", Value() as x, int() | float() as number:
            factor, addend = 1.0, -number
        case "Mul" | "Div", Value() as x, int() | float() as number if number:
            factor, addend = number if operator == "Mul" else 1 / number, 0.0
        case _:
            return
    if x.dtype == torch.float32:
        start, slope, offset = graph.lines.get(x.name, (x.name, 1.0, 0.0))
        graph.lines[name] = start, slope * factor, offset * factor + addend


def _reflected(operator: str, graph: Builder, result: Value, right: Operand, left: Operand) -> str:
    return _elementwise(operator, graph, result, left, right)


def _compare(operator: str, graph: Builder, result: Value, *operands: Operand) -> str:
    first, second = (
        torch.empty((1,) * each.ndim, dtype=each.dtype) if isinstance(each, Value) else each
        for each in operands
    )
    dtype = torch.result_type(first, second)
    return graph.node(operator, *(graph.operand(each, dtype) for each in operands))


def _where(graph: Builder, result: Value, condition: Operand, chosen: Operand, other: Operand) -> str:
    test, yes, no = graph.operand(condition), *(graph.operand(each, result.dtype) for each in (chosen, other))
    is_whole = all(isinstance(each, Value) and each.shape == result.shape for each in (chosen, other))
    if is_whole and isinstance(condition, Value) and not condition.ndim:
        return graph.node(CHOICE, test, no, yes)
    if result.dtype == torch.bool:  # which the runtime's Where doesn't take
        return graph.node("Or", graph.node("And", test, yes), graph.node("And", graph.node("Not", test), no))
    return graph.node("Where", test, yes, no)


def _clamp(graph: Builder, result: Value, x: Operand, min: Any = None, max: Any = None) -> str:
    name = graph.operand(x, result.dtype)
    is_share = type(min) is type(max) is int and (min, max) == (0, 1) and result.dtype == torch.float32
    if is_share and (
        name in graph.lines or graph.maker(name).op_type == "Gemm"
    ):  # the runtime fuses those two
        start, slope, offset = graph.lines.get(name, (name, 1.0, 0.0))
        return graph.node("HardSigmoid", start, alpha=slope, beta=offset)
    limits = ["" if limit is None else graph.operand(limit, result.dtype) for limit in (min, max)]
    if not any(getattr(limit, "ndim", 0) for limit in (min, max)):
        return graph.node("Clip", name, *limits)
    for operator, limit in zip(("Max", "Min"), limits, strict=True):
        name = graph.node(operator, name, limit) if limit else name
    return name


def _reduce(
    operator: str, graph: Builder, result: Value, x: Value, dim: Any = None, keepdim: bool = False
) -> str:
    axes = range(x.ndim) if dim is None else [dim] if isinstance(dim, int) else dim
    if all(x.shape[axis] == 1 for axis in axes):
        return graph.reshape(Value(graph.operand(x, result.dtype), result.dtype, x.shape), result.shape)
    dtype = torch.float32 if result.dtype == torch.bool else result.dtype
    name = graph.operand(x, dtype)
    if operator == "ReduceSum" and (maker := graph.maker(name)).op_type == "Mul" and len({*maker.input}) == 1:
        operator, name = "ReduceSumSquare", maker.input[0]
    name = graph.node(operator, name, *([] if dim is None else [graph.integers(axes)]), keepdims=keepdim)
    return graph.operand(Value(name, dtype, result.shape), result.dtype)


def _position(operator: str, graph: Builder, result: Value, x: Value, dim: int, keepdim: bool = False) -> str:
    return graph.node(operator, x.name, axis=dim, keepdims=keepdim)


def _along(operator: str, graph: Builder, result: Value, x: Value, dim: int, **unused: Any) -> str:
    return graph.node(operator, graph.operand(x, result.dtype), axis=dim)


def _reshape(graph: Builder, result: Value, x: Value, *args: Any, **kwargs: Any) -> str | None:
    return graph.reshape(x, result.shape) if result.shape.count(FREE) <= 1 else None


def _cast(graph: Builder, result: Value, x: Operand, *args: Any, **kwargs: Any) -> str:
    return graph.operand(x, result.dtype)


def _expand(graph: Builder, result: Value, x: Operand, *args: Any) -> str | None:
    if not isinstance(x, Value) or result.shape.count(FREE) != x.shape.count(FREE):
        return None
    if x.shape == result.shape:
        return x.name
    return graph.node("Expand", x.name, graph.integers([abs(size) for size in result.shape]))


def _permute(graph: Builder, result: Value, x: Value, *order: Any) -> str:
    axes = [axis % x.ndim for axis in (order if isinstance(order[0], int) else order[0])]
    moved = [axis for axis in axes if x.shape[axis] != 1]
    if moved == sorted(moved):
        return graph.reshape(x, result.shape)
    return graph.node("Transpose", x.name, perm=axes)


def _transpose(graph: Builder, result: Value, x: Value, dim0: int = -2, dim1: int = -1) -> str:
    order = list(range(x.ndim))
    order[dim0], order[dim1] = order[dim1], order[dim0]
    return _permute(graph, result, x, order)


def _cat(graph: Builder, result: Value, tensors: Sequence[Value | Tensor], dim: int = 0) -> str:
    parts = [graph.operand(each, result.dtype) for each in tensors if 0 not in each.shape]
    return graph.node("Concat", *parts, axis=dim) if len(parts) > 1 else parts[0]


def _stack(graph: Builder, result: Value, tensors: Sequence[Value | Tensor], dim: int = 0) -> str:
    shape = tuple(1 if axis == dim % result.ndim else size for axis, size in enumerate(result.shape))
    parts = [
        Value(graph.reshape(each, shape), each.dtype, shape)
        if isinstance(each, Value)
        else each.reshape(shape)
        for each in tensors
    ]
    return _cat(graph, result, parts, dim)


def _split(graph: Builder, result: Value, x: Value, sizes: Any, dim: int = 0) -> list[str]:
    if isinstance(sizes, int):
        sizes = [min(sizes, x.shape[dim] - start) for start in range(0, x.shape[dim], sizes)]
    if len(sizes) == 1:
        return [x.name]
    return graph.node_of_many("Split", [x.name, graph.integers(sizes)], len(sizes), axis=dim)


def _unbind(graph: Builder, result: Value, x: Value, dim: int = 0) -> list[str]:
    return [_select(graph, result, x, dim, torch.tensor(index)) for index in range(x.shape[dim])]


def _select(graph: Builder, result: Value, x: Operand, dim: int, index: Operand) -> str:
    return graph.node("Gather", graph.operand(x), graph.operand(index), axis=dim)


def _subscript(graph: Builder, result: Value, x: Value | Tensor, key: Any) -> str | None:
    """Whole numbers, slices, None and `...`; or slices and one tensor of positions."""
    items = list(key) if type(key) is tuple else [key]
    axes = [item for item in items if item is not None]
    if any(item is Ellipsis for item in axes):
        at = [item is Ellipsis for item in axes].index(True)
        axes[at : at + 1] = [slice(None)] * (x.ndim - len(axes) + 1)
    picks = [(axis, item) for axis, item in enumerate(axes) if not isinstance(item, slice)]
    if len(picks) > 1 and not all(isinstance(item, int) for _, item in picks):
        return None
    name, shape = graph.operand(x), list(x.shape)
    for axis, item in enumerate(axes):
        if isinstance(item, slice) and item != slice(None):
            kept = range(shape[axis])[item]
            if shape[axis] == FREE:
                return None
            if len(kept) != shape[axis]:
                bounds = (kept.start, kept.stop, axis, kept.step)
                name = graph.node("Slice", name, *(graph.integers([bound]) for bound in bounds))
                shape[axis] = len(kept)
    for axis, item in reversed(picks):
        index = item if isinstance(item, Value) else torch.as_tensor(item)
        if index.dtype == torch.bool:
            return None
        name = graph.node("Gather", name, graph.operand(index), axis=axis)
        shape[axis : axis + 1] = index.shape
    return graph.reshape(Value(name, x.dtype, tuple(shape)), result.shape)


def _linear(
    graph: Builder, result: Value, x: Operand, weight: Operand, bias: Operand | None = None
) -> str | None:
    if not isinstance(weight, Tensor):
        return None
    factors = [graph.operand(x), graph.operand(weight.T)]
    if bias is None:
        return graph.node("MatMul", *factors)
    if result.ndim == 2:
        return graph.node("Gemm", *factors, graph.operand(bias))
    return graph.node("Add", graph.node("MatMul", *factors), graph.operand(bias))


def _convolution(
    graph: Builder,
    result: Value,
    x: Value,
    weight: Tensor,
    bias: Tensor,
    stride: int,
    padding: int,
    dilation: int,
) -> str:
    factors = graph.operand(x), graph.operand(weight), graph.operand(bias)
    return graph.node("Conv", *factors, strides=[stride], pads=[padding] * 2, dilations=[dilation])


def _multiply_add(
    graph: Builder, result: Value, addend: Operand, left: Operand, right: Operand, by: str
) -> str:
    return graph.node(
        "Add", _elementwise(by, graph, result, left, right), graph.operand(addend, result.dtype)
    )


def _activation(operator: str, graph: Builder, result: Value, x: Value, inplace: bool = False) -> str:
    return graph.node(operator, x.name)


def _named(translation: Translation, operators: str) -> dict[str, Translation]:
    """From words such as `gt=Greater`, or `Exp` for `exp=Exp`."""
    words = [word.rpartition("=") for word in operators.split()]
    return {name or operator.lower(): partial(translation, operator) for name, _, operator in words}


TRANSLATIONS: dict[str, Translation] = {
    **_named(
        _elementwise, "Add Sub Mul Div Pow Neg Abs Sign Floor Ceil Round Reciprocal Sqrt Exp Log Sin Cos"
    ),
    **_named(_elementwise, "Tanh Sigmoid And Or invert=Not maximum=Max minimum=Min MatMul bmm=MatMul"),
    **_named(_reflected, "rsub=Sub rdiv=Div rpow=Pow"),
    **_named(_compare, "eq=Equal lt=Less le=LessOrEqual gt=Greater ge=GreaterOrEqual"),
    **_named(_reduce, "sum=ReduceSum mean=ReduceMean prod=ReduceProd amax=ReduceMax amin=ReduceMin"),
    **_named(_reduce, "any=ReduceMax all=ReduceMin logsumexp=ReduceLogSumExp"),
    **_named(_position, "ArgMax ArgMin"),
    **_named(_along, "Softmax log_softmax=LogSoftmax"),
    **_named(_activation, "Relu IsNaN IsInf"),
    **dict.fromkeys(["view", "reshape", "flatten", "unflatten", "squeeze", "unsqueeze"], _reshape),
    **dict.fromkeys(["to", "float", "double", "long", "bool", "detach", "clone", "contiguous"], _cast),
    **dict.fromkeys(["transpose", "T", "mT"], _transpose),
    **dict.fromkeys(["expand", "expand_as"], _expand),
    "where": _where,
    **dict.fromkeys(["clamp", "clip"], _clamp),
    "permute": _permute,
    "cat": _cat,
    "stack": _stack,
    "split": _split,
    "unbind": _unbind,
    "index_select": _select,
    "getitem": _subscript,
    "linear": _linear,
    "conv1d": _convolution,
    "avg_pool1d": lambda graph, result, x, size, stride: graph.node(
        "AveragePool", x.name, kernel_shape=[size], strides=[stride]
    ),
    "scatter": lambda graph, result, x, dim, index, values: graph.node(
        "ScatterElements", *map(graph.operand, (x, index, values)), axis=dim
    ),
    "addmm": lambda graph, result, addend, x, y, beta=1: graph.node(
        "Gemm", *map(graph.operand, (x, y, addend)), beta=float(beta)
    ),
    "addcmul": partial(_multiply_add, by="Mul"),
    "baddbmm": partial(_multiply_add, by="MatMul"),
    "ne": lambda graph, result, x, y: graph.node("Not", _compare("Equal", graph, result, x, y)),
    "square": lambda graph, result, x: graph.node("Mul", x.name, x.name),
    "log1p": lambda graph, result, x: graph.node("Log", _elementwise("Add", graph, result, x, 1)),
    "expm1": lambda graph, result, x: graph.node("Sub", graph.node("Exp", x.name), graph.operand(1, x.dtype)),
    "silu": lambda graph, result, x, inplace=False: graph.node("Mul", x.name, graph.node("Sigmoid", x.name)),
    "softplus": lambda graph, result, x, beta=1, threshold=20: (
        graph.node("Softplus", x.name) if beta == 1 else None
    ),
    "isfinite": lambda graph, result, x: graph.node(
        "Less", graph.node("Abs", x.name), graph.operand(torch.inf, x.dtype)
    ),
    "masked_fill": lambda graph, result, x, mask, value: _where(graph, result, mask, value, x),
    "dropout": lambda graph, result, x, p, training, inplace: None if training else x.name,
    "cumsum": lambda graph, result, x, dim: graph.node(
        "CumSum", graph.operand(x, result.dtype), graph.operand(dim)
    ),
    "gather": lambda graph, result, x, dim, index: graph.node(
        "GatherElements", graph.operand(x), graph.operand(index), axis=dim
    ),
    "einsum": lambda graph, result, equation, *operands: graph.node(
        "Einsum", *map(graph.operand, operands), equation=equation
    ),
}
