"""Where torch trains, and how precisely."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch

from demur_model.errors import DeviceError, SettingsError

CPU = torch.device("cpu")


def choose_device(name: str) -> torch.device:
    if name not in ("auto", "cpu", "cuda"):
        raise SettingsError(f"The device must be auto, cpu or cuda, not {name!r}.")
    if name != "cpu" and torch.cuda.is_available():
        return torch.device("cuda")
    if name != "cuda":
        return CPU
    cause = "torch finds no usable GPU" if torch.version.cuda else "this build of torch has no CUDA support"
    raise DeviceError(f"Training can't run on CUDA: {cause}.")


@contextmanager
def seeded(seed: int, device: torch.device = CPU) -> Iterator[None]:
    """The caller's random state is left as it was, and no other device is touched."""
    on_gpu = device.type == "cuda"
    with torch.random.fork_rng([torch.cuda.current_device()] if on_gpu else []):
        torch.default_generator.manual_seed(seed)
        if on_gpu:
            torch.cuda.manual_seed(seed)
        yield


@contextmanager
def full_precision() -> Iterator[None]:
    """Without TF32, as in serving. Limits fitted to its rounded features would not suit the file."""
    backends: Any = torch.backends
    kinds = [backends.cudnn.conv, backends.cudnn.rnn, backends.cuda.matmul]
    before = [kind.fp32_precision for kind in kinds]
    for kind in kinds:
        kind.fp32_precision = "ieee"
    try:
        yield
    finally:
        for kind, precision in zip(kinds, before, strict=True):
            kind.fp32_precision = precision
