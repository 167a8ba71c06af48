"""What every fit needs: passes over the rows, and a search for a few numbers."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from numpy.typing import NDArray
from scipy import optimize
from torch import Tensor, nn
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LRScheduler

from demur_model.errors import TrainingError

# Rows for one pass without gradients.
CHUNK = 2048


def run_epoch(
    module: nn.Module,
    rows: Tensor,
    batch_size: int,
    loss_of: Callable[[Tensor], Tensor],
    optimiser: Optimizer,
    schedule: LRScheduler | None = None,
) -> None:
    """One pass over the rows in a random order. Leaves the module in evaluation mode."""
    module.train()
    total = torch.zeros((), device=rows.device)
    shuffled = rows[torch.randperm(len(rows), device=rows.device)]
    for batch in shuffled.tensor_split(batch_count(len(rows), batch_size)):
        optimiser.zero_grad()
        loss = loss_of(batch)
        loss.backward()
        optimiser.step()
        if schedule:
            schedule.step()
        total += loss.detach()
    module.eval()
    check_finite(total)


def batch_count(rows: int, batch_size: int) -> int:
    return -(-rows // batch_size)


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


class QuickDropout:
    """Each mask is a stretch of one long one, since drawing it anew takes longer than a small layer does.

    `size` is the most units that it is given at once.
    """

    def __init__(self, share: float, size: int, device: torch.device) -> None:
        self.size = size
        self.masks = (torch.rand(3 * size, device=device) >= share) / (1 - share)

    def __call__(self, units: Tensor) -> Tensor:
        start = int(torch.randint(2 * self.size, ()))
        return units * self.masks.narrow(0, start, units.numel()).view_as(units)
