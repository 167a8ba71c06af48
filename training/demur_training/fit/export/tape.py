"""Recording the torch calls of one forward pass."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode


class TapedCall(NamedTuple):
    function: Callable[..., Any]
    args: Sequence[Any]
    kwargs: dict[str, Any]
    results: list[Tensor]

    @property
    def name(self) -> str:
        """The same for `torch.add`, `x.add`, `x + y` and `x += y`."""
        if isinstance(self.function, nn.Module):
            return type(self.function).__name__
        named: Any = self.function
        if named.__name__ == "__get__":  # a property, such as `x.T`
            named = named.__self__
        return str(named.__name__).strip("_")


class Tape(NamedTuple):
    inputs: list[Tensor]
    calls: list[TapedCall]
    outputs: list[Tensor]


def record(function: Callable[..., Any], inputs: Sequence[Any], whole: Iterable[nn.Module] = ()) -> Tape:
    """A call of a module in `whole` is recorded as one, and what it does inside isn't."""
    recorder = _TapeMode()
    with ExitStack() as stack:
        for module in whole:
            stack.enter_context(module.register_forward_pre_hook(recorder.enter))
            stack.enter_context(module.register_forward_hook(recorder.leave))
        with torch.no_grad(), recorder:
            outputs = function(*inputs)
    return Tape(list(tensors_in(inputs)), recorder.calls, list(tensors_in(outputs)))


def tensors_in(nested: Any) -> Iterator[Tensor]:
    if isinstance(nested, Tensor):
        yield nested
    elif isinstance(nested, list | tuple | dict):
        for item in nested.values() if isinstance(nested, dict) else nested:
            yield from tensors_in(item)


def replace_tensors(nested: Any, replace: Callable[[Tensor], Any]) -> Any:
    if isinstance(nested, Tensor):
        return replace(nested)
    if isinstance(nested, dict):
        return {key: replace_tensors(item, replace) for key, item in nested.items()}
    if isinstance(nested, list | tuple):
        return getattr(nested, "_make", type(nested))([replace_tensors(item, replace) for item in nested])
    return nested


class _TapeMode(TorchFunctionMode):
    def __init__(self) -> None:
        self.calls: list[TapedCall] = []
        self.depth = 0

    def __torch_function__(self, function: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = function(*args, **(kwargs or {}))
        self._note(function, args, kwargs or {}, result)
        return result

    def enter(self, module: nn.Module, args: Any) -> None:
        self.depth += 1

    def leave(self, module: nn.Module, args: Any, result: Any) -> None:
        self.depth -= 1
        self._note(module, args, {}, result)

    def _note(self, function: Any, args: Any, kwargs: dict[str, Any], result: Any) -> None:
        if not self.depth:
            # A copy, since the caller may go on to change a list that it passed.
            args, kwargs = replace_tensors((args, kwargs), lambda tensor: tensor)
            self.calls.append(TapedCall(function, args, kwargs, list(tensors_in(result))))
