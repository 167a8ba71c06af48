"""Gradient descent over rows."""

from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from demur_training.fit.optimisers import check_finite

# Rows for one pass without gradients.
CHUNK = 2048


def run_epoch(
    module: nn.Module,
    rows: Tensor,
    batch_size: int,
    loss_of: Callable[[Tensor], Tensor],
    optimiser: Optimizer,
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
        total += loss.detach()
    module.eval()
    check_finite(total)


def batch_count(rows: int, batch_size: int) -> int:
    return -(-rows // batch_size)
