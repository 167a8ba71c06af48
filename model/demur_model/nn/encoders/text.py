"""Features of a text view, from a pretrained network or a user's own."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

from demur_model.nn.encoders.encoder import Encoded, NetworkEncoder
from demur_model.views import TextView

NO_TOKEN = -1
_KNOWN_FOR_FULL_TRUST = 2 / 3


class TextEncoder(NetworkEncoder):
    """The network takes int64 [N, 3, L]: ids, mask, segment. Trust falls when many tokens are unknown."""

    def __init__(self, view: TextView, network: nn.Module, unknown: int) -> None:
        super().__init__(network)
        self.largest = nn.Buffer(torch.tensor([view.vocabulary_size - 1, 1, 1]).view(3, 1))
        self.unknown, self.declines_cut = unknown, view.declines_cut
        self.marks = view.tokenizer.num_special_tokens_to_add(len(view.columns) == 2) + view.prefix_tokens

    def declines(self, tokens: Tensor) -> Tensor | None:
        return tokens[:, 1, -1:] > 0 if self.declines_cut else None

    def forward(self, tokens: Tensor) -> Encoded:
        # Anything may fill a missing view, and an id outside the vocabulary would fail the whole batch.
        tokens = torch.minimum(tokens.clamp(min=0), self.largest)
        mask = tokens[:, 1].float()
        words = mask.sum(1, keepdim=True) - self.marks  # [N, 1]
        unknown = ((tokens[:, 0] == self.unknown) * mask).sum(1, keepdim=True)
        trust = ((words - unknown) / words.clamp(min=1) / _KNOWN_FOR_FULL_TRUST).clamp(0, 1)
        return Encoded(self.network(tokens).flatten(1).float(), trust)


class PretrainedText(nn.Module):
    """One vector a text, or a pair, from a Transformers model. `pooling` starts at token `pooled_from`."""

    def __init__(
        self,
        model: nn.Module,
        *,
        pooling: Sequence[str],
        pooled_from: int,
        pair: bool,
        separator: int,
        unknown: int,
        has_segments: bool,
    ) -> None:
        super().__init__()
        self.model = model
        self.pooling, self.pooled_from = list(pooling), pooled_from
        self.pair = pair
        self.separator, self.unknown = separator, unknown
        self.has_segments = has_segments

    def forward(self, tokens: Tensor) -> Tensor:
        ids, mask, segment = without_padding(_without(self.unknown, tokens)).unbind(1)  # [N, L]
        segments = {"token_type_ids": segment} if self.has_segments else {}
        states = self.model(input_ids=ids, attention_mask=mask, **segments).last_hidden_state  # [N, L, width]
        if self.pooled_from:
            mask = mask * (mask.cumsum(1) > self.pooled_from)
        # A pair has each text's mean anyway.
        modes = ["cls"] if self.pair and self.pooling == ["mean"] else self.pooling
        whole = [POOLINGS[mode](states, mask) for mode in modes]
        if not self.pair:
            return torch.cat(whole, 1)
        # Some tokenizers mark the second text by a separator alone.
        separators = (ids == self.separator).long()
        later = (segment + separators.cumsum(1) - separators).clamp(max=1)
        first, second = _mean(states, mask * (1 - later)), _mean(states, mask * later)
        return torch.cat([*whole, first, second, (first - second).abs(), first * second], 1)


def _without(unknown: int, tokens: Tensor) -> Tensor:
    """As if unknown characters weren't there: their token says nothing, and yet shifts the whole vector."""
    ids, mask, segment = tokens.unbind(1)
    mask = mask * (ids != unknown)
    order = (torch.ones_like(mask).cumsum(1) - mask * mask.shape[1]).argsort(1)
    return torch.stack([each.gather(1, order) for each in (ids, mask, segment)], 1)


def without_padding(tokens: Tensor) -> Tensor:
    """Cut the batch to its longest text. Most texts are far shorter than the limit, and time is per token."""
    places = torch.arange(1, tokens.shape[2] + 1, device=tokens.device)
    # Not a slice: on a GPU, every shape that was computed from its end would be copied to the host.
    kept = torch.nonzero(places <= (tokens[:, 1] * places).max().clamp(min=2))[:, 0]
    torch._check(kept.shape[0] >= 2)
    torch._check(kept.shape[0] <= tokens.shape[2])
    return tokens.index_select(2, kept)


def _mean(states: Tensor, mask: Tensor) -> Tensor:
    weights = mask[:, :, None].float()
    return (states * weights).sum(1) / weights.sum(1).clamp(min=1)


def _positions(mask: Tensor) -> Tensor:
    """From 1, and 0 where the mask is."""
    return mask * torch.ones_like(mask).cumsum(1)


def _largest(states: Tensor, mask: Tensor) -> Tensor:
    return torch.where(mask[:, :, None] > 0, states, states.amin(1, keepdim=True)).amax(1)


def _last(states: Tensor, mask: Tensor) -> Tensor:
    return _mean(states, mask * (mask.cumsum(1) == mask.sum(1, keepdim=True)))


POOLINGS: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "cls": lambda states, mask: states[:, 0],
    "max": _largest,
    "mean": _mean,
    "mean_sqrt_len": lambda states, mask: _mean(states, mask) * mask.sum(1, keepdim=True).float().sqrt(),
    "weightedmean": lambda states, mask: _mean(states, _positions(mask)),
    "lasttoken": _last,
}
"""From states [N, L, width] and a mask [N, L], under the names that Sentence Transformers gives them."""
