"""Features of a text view, from a pretrained network or a user's own."""

import torch
from torch import Tensor, nn

from demur_model.nn.encoders.encoder import Encoded, NetworkEncoder

NO_TOKEN = -1


class TextEncoder(NetworkEncoder):
    """The network takes int64 [N, 3, L]: ids, mask, segment. Trust is the share of tokens that it knows."""

    def __init__(self, network: nn.Module, vocabulary_size: int, unknown: int, marks: int) -> None:
        super().__init__(network)
        self.largest = nn.Buffer(torch.tensor([vocabulary_size - 1, 1, 1]).view(3, 1))
        self.unknown = unknown
        self.marks = marks

    def forward(self, tokens: Tensor) -> Encoded:
        # Anything may fill a missing view, and an id outside the vocabulary would fail the whole batch.
        tokens = torch.minimum(tokens.clamp(min=0), self.largest)
        mask = tokens[:, 1].float()
        words = mask.sum(1, keepdim=True) - self.marks  # [N, 1]
        unknown = ((tokens[:, 0] == self.unknown) * mask).sum(1, keepdim=True)
        trust = ((words - unknown) / words.clamp(min=1)).clamp(0, 1)
        return Encoded(self.network(tokens).flatten(1).float(), trust)


class PretrainedText(nn.Module):
    """One vector a text, or a pair, from a Transformers model."""

    def __init__(self, model: nn.Module, *, pair: bool, separator: int, has_segments: bool) -> None:
        super().__init__()
        self.model = model
        self.pair = pair
        self.separator = separator
        self.has_segments = has_segments

    def forward(self, tokens: Tensor) -> Tensor:
        ids, mask, segment = _without_padding(tokens).unbind(1)  # [N, L]
        segments = {"token_type_ids": segment} if self.has_segments else {}
        states = self.model(input_ids=ids, attention_mask=mask, **segments).last_hidden_state  # [N, L, width]
        if not self.pair:
            return _mean(states, mask)
        # Some tokenizers mark the second text by a separator alone.
        separators = (ids == self.separator).long()
        later = (segment + separators.cumsum(1) - separators).clamp(max=1)
        first, second = _mean(states, mask * (1 - later)), _mean(states, mask * later)
        return torch.cat([states[:, 0], first, second, (first - second).abs(), first * second], 1)


def _without_padding(tokens: Tensor) -> Tensor:
    """Cut the batch to its longest text. Most texts are far shorter than the limit, and time is per token."""
    places = torch.arange(1, tokens.shape[2] + 1, device=tokens.device)
    longest = (tokens[:, 1] * places).max().clamp(min=2).item()
    torch._check(longest >= 2)
    torch._check(longest <= tokens.shape[2])
    return tokens[:, :, :longest]


def _mean(states: Tensor, mask: Tensor) -> Tensor:
    weights = mask[:, :, None].float()
    return (states * weights).sum(1) / weights.sum(1).clamp(min=1)
