"""How many threads torch uses. It counts the host's cores, whatever a container allows."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from demur_model.cpu_limit import usable_cores


@contextmanager
def torch_threads(most: int | None = None) -> Iterator[None]:
    """Use no more than `most`, the usable cores or the caller's own setting, which is then put back.

    A small network is best on one: threads would wait for each other, and far longer on a shared core.
    """
    before = torch.get_num_threads()
    torch.set_num_threads(min(before, usable_cores(), most or before))
    try:
        yield
    finally:
        torch.set_num_threads(before)
