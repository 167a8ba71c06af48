"""Graph inputs to features, one file for each kind of view."""

from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from demur_model.nn.encoders.encoder import Encoded, Encoder
from demur_model.nn.encoders.table import TableEncoder
from demur_model.nn.features import FeatureLayout, Features

__all__ = ["Encoded", "Encoder", "Encoders", "TableEncoder"]


class Encoders(nn.Module):
    """One encoder for each view, in the views' order."""

    def __init__(self, by_view: Mapping[str, Encoder]) -> None:
        super().__init__()
        self.each = nn.ModuleList(by_view.values())
        self.layout = FeatureLayout(
            views=tuple(by_view),
            widths=tuple(len(encoder.indicators) for encoder in by_view.values()),
            embeddings=tuple(encoder.is_embedding for encoder in by_view.values()),
            indicators=tuple(flag for encoder in by_view.values() for flag in encoder.indicators),
            categories=tuple(count for encoder in by_view.values() for count in encoder.categories),
        )

    def forward(self, inputs: Sequence[Tensor], present: Tensor) -> Features:
        encoded: list[Encoded] = [encoder(tensor) for encoder, tensor in zip(self.each, inputs, strict=True)]
        trust = present.float()  # [N, V]
        if any(view.trust is not None for view in encoded):
            full = torch.ones_like(trust[:, :1])
            own = torch.cat([full if view.trust is None else view.trust for view in encoded], 1)
            trust = torch.where(present, own, 0)
        return Features(torch.cat([view.features for view in encoded], 1), trust)
