"""Noticing categories that are each known, but that no real row would hold together."""

import torch
from torch import Tensor, nn
from torch.nn.functional import one_hot

from demur_model.nn.features import FeatureLayout

# With fewer columns, nearly every combination is a plausible one. With more, the pairs take too long.
_COLUMNS = range(3, 201)
_MOST_VALUES, _MOST_ROWS = 32, 5000
# A pair of values is believed as far as it has more rows than this.
_DOUBTED_ROWS = 10
# Any cell may be random with this chance, so that one rare value stays under `LEAST_ODDS`.
_STRAY_SHARE = 0.03
LEAST_ODDS = 4.0
"""Were the tree exact, fewer than e⁻⁴ of real rows could have higher log odds against either rival."""


class Scrambling(nn.Module):
    """The log odds [N, V, 1] that a view's categories and booleans were drawn at random.

    Each depends on the earlier column that tells most about it, as in a Chow–Liu tree. The tree has two
    rivals: columns that were shuffled apart, and values that are all equally likely.
    """

    def __init__(self, layout: FeatureLayout, values: Tensor) -> None:
        """`values` [N, D] are the training rows'."""
        super().__init__()
        values, view_of = values[:: 1 + len(values) // _MOST_ROWS].cpu(), layout.view_of()
        codes = values.nan_to_num(-1)
        sizes = codes.amax(0) + 1
        fits = torch.tensor(layout.indicators) & (codes == codes.floor()).all(0)
        fits &= (sizes > 1) & (sizes <= _MOST_VALUES)
        counts = view_of[fits].bincount(minlength=len(layout.views)).tolist()
        fits &= torch.tensor([count in _COLUMNS for count in counts])[view_of]
        self.columns = nn.Buffer(torch.nonzero(fits)[:, 0])
        self.sizes = nn.Buffer(sizes[fits])
        self.membership = nn.Buffer(layout.membership()[fits].T.contiguous())  # [V, C]
        if not fits.any():
            return
        slots, views = self._slots(values).long().T, view_of[fits]
        flags = [one_hot(own, int(size) + 1).float() for own, size in zip(slots, self.sizes, strict=True)]
        parents, tables = [], []
        for column, own in enumerate(flags):
            earlier = torch.nonzero(views[:column] == views[column])[:, 0].tolist()
            # A view's first column is its own parent, with a table that ignores it.
            pairs = {other: flags[other].T @ own for other in earlier} or {column: own.T @ own * 0}
            parents.append(max(pairs, key=lambda other: _information(pairs[other])))
            tables.append(_odds(pairs[parents[-1]], own.sum(0)))
        lengths = torch.tensor([len(table) for table in tables])
        self.parents = nn.Buffer(torch.tensor(parents))
        self.first = nn.Buffer((lengths.cumsum(0) - lengths).float())
        self.odds = nn.Buffer(torch.cat(tables))

    def forward(self, values: Tensor) -> Tensor:
        slots = self._slots(values)
        rows = slots.index_select(1, self.parents) * (self.sizes + 1) + slots + self.first
        return (self.membership @ self.odds[rows.long()]).amax(2, keepdim=True)

    def _slots(self, values: Tensor) -> Tensor:
        """[N, C]: 0 for a gap or an unseen value, or else one more than the code."""
        codes = values.index_select(1, self.columns)
        return torch.where(codes < self.sizes, codes, -1).clamp(min=-1).floor() + 1


def _information(pairs: Tensor) -> float:
    """The mutual information of a table of counts, in all its rows, less what chance gives to its size."""
    known = pairs[1:, 1:]
    expected = known.sum(1).outer(known.sum(0)) / known.sum().clamp(min=1)
    return float(known.xlogy(known / expected.clamp(min=1e-9)).sum() - known.numel() / 2)


def _odds(pairs: Tensor, counts: Tensor) -> Tensor:
    """For each slot of the parent and then of the column, the log odds of both rivals. A gap says nothing."""
    even, alone = 1 / (len(counts) - 1), counts[1:] / counts[1:].sum()
    known = pairs[:, 1:].index_fill(0, torch.tensor(0), 0)
    given = (known + _DOUBTED_ROWS * alone) / (known.sum(1, keepdim=True) + _DOUBTED_ROWS)
    given, alone = (each * (1 - _STRAY_SHARE) + even * _STRAY_SHARE for each in (given, alone))
    odds = torch.stack([alone / given, even / given], 2).log()
    return torch.cat([torch.zeros(len(odds), 1, 2), odds], 1).flatten(0, 1)
