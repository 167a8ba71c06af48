"""Optimisers that start at once. torch's classes import its compiler, which takes as long as torch itself."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize
from torch import Tensor
from torch.optim.adamw import adamw

from demur_model.errors import TrainingError


class AdamW:
    def __init__(self, weights: Iterable[Tensor], decay: float, second_moment: float = 0.999) -> None:
        self.weights, self.decay, self.second_moment = list(weights), decay, second_moment
        self.means, self.squares = ([torch.zeros_like(each) for each in self.weights] for _ in range(2))
        self.steps = [each.new_zeros(()) for each in self.weights]

    @torch.no_grad()
    def step(self, rate: float) -> None:
        """Use the weights' gradients up."""
        adamw(
            self.weights,
            [torch.zeros_like(each) if each.grad is None else each.grad for each in self.weights],
            self.means,
            self.squares,
            [],
            self.steps,
            fused=True,
            amsgrad=False,
            beta1=0.9,
            beta2=self.second_moment,
            lr=rate,
            weight_decay=self.decay,
            eps=1e-8,
            maximize=False,
        )
        for each in self.weights:
            each.grad = None


def minimise(
    objective: Callable[[Tensor], Tensor], start: Tensor, bounds: Sequence[tuple[float, float]] | None = None
) -> Tensor:
    """L-BFGS, for a few dozen numbers in one vector."""

    def with_gradient(numbers: NDArray[np.float64]) -> tuple[float, NDArray[np.float64]]:
        point = start.new_tensor(numbers, requires_grad=True)
        (loss := objective(point)).backward()
        assert point.grad is not None
        return float(loss.detach()), point.grad.cpu().double().numpy()

    options = {"maxiter": 30, "ftol": 1e-7}
    with torch.enable_grad():
        found = optimize.minimize(
            with_gradient, start.cpu().numpy(), jac=True, bounds=bounds, method="L-BFGS-B", options=options
        )
    return start.new_tensor(found.x)


def check_finite(loss: Tensor) -> None:
    if not loss.isfinite():
        raise TrainingError("Training diverged: the loss is no longer finite. Try a lower learning_rate.")
