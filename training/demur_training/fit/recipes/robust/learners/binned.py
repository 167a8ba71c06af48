"""Networks that cut each number into bins, so that they can learn a step as easily as a slope.

The embedding is the piecewise-linear one of Gorishniy, Rubachev and Babenko (arXiv 2203.05556). One network
for each fold and one for all rows train together, until held-out rows stop gaining.
"""

import copy
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, pad, silu
from torch.optim import AdamW
from torch.optim.lr_scheduler import LinearLR

from demur_model.nn.features import FeatureLayout
from demur_model.views.column import UNSEEN_CATEGORY
from demur_training.fit.loop import CHUNK, QuickDropout, batch_count, check_finite
from demur_training.fit.recipes.robust.learners.learner import NARROW, LabelledCells, Learner
from demur_training.fit.recipes.robust.settings import RobustSettings

_BINS, _EMBEDDING = 16, 4
_EXTREME_SHARE = 0.001
_LARGEST_SCALE = 10.0
_RATE, _DECAY, _DROPOUT = 0.012, 0.12, 0.15
# The share of categories hidden in training, so that the networks know what to do with an unseen one.
_UNSEEN_SHARE = 0.03
_LARGEST_BATCH, _SAMPLED_ROWS, _LEAST_STEPS_BETWEEN_CHECKS = 256, 8192, 25
# Overconfidence is mended later, so it mustn't stop a network that still ranks the rows better.
_TEMPERATURES = (0.7, 0.85, 1.0, 1.15)


class Binned(Learner):
    def is_promising(self, loss_to_beat: float) -> bool:
        return self.settings.binned_hidden > 0 and 0 < len(self.table.layout.columns()) <= NARROW

    def train(self) -> list[nn.Module]:
        networks = _train(self.table, self.settings)
        return [_Member(networks, index) for index in range(networks.members)]


class _Member(nn.Module):
    def __init__(self, networks: "BinnedNetworks", index: int) -> None:
        super().__init__()
        self.network = own = copy.deepcopy(networks)
        own.members, columns = 1, slice(index * _EMBEDDING, (index + 1) * _EMBEDDING)
        for embedding in (own.slopes, own.categories):
            embedding.data = embedding[..., columns].contiguous()
        for layer in (*own.weights, *own.biases):
            layer.data = layer[index : index + 1]

    def forward(self, cells: Tensor) -> Tensor:
        scores: Tensor = self.network(cells).squeeze(0)
        return scores


class Bins(nn.Module):
    """Numbers [N, C] to [C, N, B + 2]: how far each has crossed each bin, its size, and if it is a gap."""

    def __init__(self, sample: Tensor) -> None:
        super().__init__()
        knots = torch.stack([_knots(column[column.isfinite()].double()) for column in sample.T])
        first, last = knots[:, :1], knots[:, -1:]
        # One more bin spans the column and half as much again each way, so a slope goes on past the knots.
        starts = torch.cat([knots[:, :-1], first - (last - first) / 2], 1)
        widths = torch.cat([knots.diff(), 2 * (last - first)], 1)
        self.start = nn.Buffer(starts.clamp(-3e38, 3e38).float()[:, None])
        self.width = nn.Buffer(torch.where(widths > 1e-30, widths.clamp(max=3e38), 1).float()[:, None])
        self.median = nn.Buffer(sample.nanmedian(0).values.nan_to_num()[:, None, None])
        self.centre = nn.Buffer(torch.zeros(sample.shape[1], 1, _BINS + 2, device=sample.device))
        self.scale = nn.Buffer(torch.ones_like(self.centre))
        crossings = self(sample)
        self.centre.copy_(crossings.mean(1, keepdim=True))
        # A bin that no row crosses, or a flag that none raises, would keep the weights that it was born with.
        spread = crossings.std(1, correction=0, keepdim=True)
        self.scale.copy_((spread > 0) * pad(widths > 1e-30, (0, 1), value=True)[:, None])
        self.scale[..., _BINS] /= spread[..., _BINS].clamp(min=1 / _LARGEST_SCALE)

    def forward(self, numbers: Tensor) -> Tensor:
        numbers = numbers.T[..., None]  # [C, N, 1]
        gaps = numbers.isnan()
        crossings = ((torch.where(gaps, self.median, numbers) - self.start) / self.width).clamp(0, 1)
        return (torch.cat([crossings, gaps.float()], 2) - self.centre) * self.scale


class BinnedNetworks(nn.Module):
    """Several networks, run as one: features [N, D] to scores [M, N, K]. Only a table's columns count."""

    def __init__(
        self, layout: FeatureLayout, sample: Tensor, members: int, hidden: int, classes: int
    ) -> None:
        """`sample` [N, D] places the bins, and shows which columns have gaps."""
        super().__init__()
        columns, counts = layout.columns(), torch.tensor(layout.categories)
        self.members = members
        self.numbers = nn.Buffer(columns[counts[columns] == 0])
        self.codes = nn.Buffer(columns[counts[columns] > 0])
        self.bins = Bins(sample[:, self.numbers]) if len(self.numbers) else None
        # Each column's rows of the table of categories: unseen, its categories, and a gap.
        counts = counts[self.codes]
        self.count = nn.Buffer(counts.float()[:, None])
        self.first = nn.Buffer(((counts + 2).cumsum(0) - counts - 1).float()[:, None])
        self.gap = nn.Buffer(
            torch.where(sample[:, self.codes].isnan().any(0).cpu(), counts, UNSEEN_CATEGORY)[:, None]
        )

        slopes = _uniform(0.03, len(self.numbers), _BINS + 2, members * _EMBEDDING)
        slopes[:, _BINS].uniform_(-1, 1)
        self.slopes = nn.Parameter(slopes)
        self.categories = nn.Parameter(_uniform(0.2, int((counts + 2).sum()), members * _EMBEDDING))
        shapes = [(len(columns) * _EMBEDDING, hidden), (hidden, hidden), (hidden, classes)]
        self.weights = nn.ParameterList(_uniform(size**-0.5, members, size, out) for size, out in shapes)
        self.biases = nn.ParameterList(_uniform(size**-0.5, members, 1, out) for size, out in shapes)

    def forward(self, values: Tensor, dropout: Callable[[Tensor], Tensor] = lambda kept: kept) -> Tensor:
        parts = []  # [C, N, M·E]
        if self.bins is not None:
            parts.append(self.bins(values.index_select(1, self.numbers)) @ self.slopes)
        if len(self.codes):
            codes = values.index_select(1, self.codes).T  # [C, N]
            known = torch.where(codes < self.count, codes.clamp(min=UNSEEN_CATEGORY), UNSEEN_CATEGORY)
            rows = (torch.where(codes.isnan(), self.gap, known) + self.first).long()
            parts.append(self.categories.index_select(0, rows.flatten()).unflatten(0, (len(codes), -1)))
        hidden = torch.cat(parts).unflatten(2, (self.members, -1)).permute(2, 1, 0, 3).flatten(2)
        *layers, (last_weight, last_bias) = zip(self.weights, self.biases, strict=True)
        for weight, bias in layers:
            hidden = dropout(silu(torch.baddbmm(bias, hidden, weight)))
        return torch.baddbmm(last_bias, hidden, last_weight)


def _knots(values: Tensor) -> Tensor:
    """Quantiles in which no one value fills more than a bin, so that a column of mostly zeros keeps them."""
    if not len(values):
        return values.new_zeros(_BINS + 1)
    distinct, counts = values.unique(return_counts=True)
    weights, levels = counts.double(), torch.linspace(_EXTREME_SHARE, 1 - _EXTREME_SHARE, _BINS + 1)
    for _ in range(3):
        weights = weights.clamp(max=max(1, float(weights.sum()) / _BINS))
    knots: Tensor = distinct[torch.searchsorted(weights.cumsum(0) / weights.sum(), levels.to(weights))]
    return knots


def _uniform(reach: float, *shape: int) -> Tensor:
    return torch.empty(shape).uniform_(-reach, reach)


def _train(table: LabelledCells, settings: RobustSettings) -> BinnedNetworks:
    rows, members, device = len(table.labels), len(table.splits) + 1, table.cells.device
    sample = table.with_lost_views(table.cells[torch.randperm(rows)[:_SAMPLED_ROWS]])
    networks = BinnedNetworks(table.layout, sample, members, settings.binned_hidden, len(table.log_prior))
    # The running mean of the weights is kept. It is steadier than they are, and needs no falling rate.
    mean = copy.deepcopy(networks.to(device)).requires_grad_(False)
    trains_on = torch.zeros(members, rows, device=device)
    for member, kept in zip(trains_on, [*(kept for kept, _ in table.splits), slice(None)], strict=True):
        member[kept] = 1
    batch = min(_LARGEST_BATCH, max(32, rows // 8))
    dropout = QuickDropout(_DROPOUT, members * batch * settings.binned_hidden, device)
    hidden_share = torch.tensor(table.layout.categories, device=device).sign() * _UNSEEN_SHARE
    optimiser = AdamW(networks.parameters(), _RATE, betas=(0.9, 0.97), weight_decay=_DECAY, fused=True)
    warm_up = LinearLR(optimiser, 0.1, total_iters=9)

    steps = 2 * settings.epochs_for(rows) * batch_count(rows, settings.batch_size)
    best_loss, best_step, best, next_check = torch.inf, 0, mean, _LEAST_STEPS_BETWEEN_CHECKS
    for step in range(1, steps + 1):
        chosen = torch.randint(rows, (batch,), device=device)
        cells = table.cells[chosen]
        cells = table.with_lost_views(
            torch.where(torch.rand_like(cells) < hidden_share, UNSEEN_CATEGORY, cells)
        )
        logits = (networks(cells, dropout) + table.log_prior).transpose(1, 2)  # [M, K, N]
        losses = cross_entropy(logits, table.labels[chosen].expand(members, -1), reduction="none")
        (losses * trains_on[:, chosen]).mean().backward()
        optimiser.step()
        optimiser.zero_grad()
        warm_up.step()
        for averaged, weight in zip(mean.parameters(), networks.parameters(), strict=True):
            averaged.lerp_(weight.detach(), 8 / (step + 8))
        if step in (next_check, steps):
            next_check += max(_LEAST_STEPS_BETWEEN_CHECKS, step // 8)
            if (loss := _held_out_loss(mean, table)) < best_loss:
                best_loss, best_step, best = loss, step, copy.deepcopy(mean)
            elif step > 1.4 * best_step + 50:
                break
    return best.eval()


def _held_out_loss(networks: BinnedNetworks, table: LabelledCells) -> float:
    held = [rows[:: batch_count(len(rows) * len(table.splits), _SAMPLED_ROWS)] for _, rows in table.splits]
    scores = torch.cat(
        [
            networks(table.cells[part])[member]
            for member, rows in enumerate(held)
            for part in rows.split(CHUNK)
        ]
    )
    labels = table.labels[torch.cat(held)]
    loss = torch.stack(
        [cross_entropy(scores * each + table.log_prior, labels) for each in _TEMPERATURES]
    ).min()
    check_finite(loss)
    return float(loss)
