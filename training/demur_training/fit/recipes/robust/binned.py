"""Training a binned network for each fold and one on all rows, together, until held-out rows stop gaining."""

import copy

import torch
from torch.nn.functional import cross_entropy

from demur_model.nn.binned import BinnedNetworks
from demur_model.views.column import UNSEEN_CATEGORY
from demur_training.fit.loop import CHUNK, batch_count
from demur_training.fit.optimisers import AdamW, check_finite
from demur_training.fit.recipes.robust.cells import LabelledCells
from demur_training.fit.recipes.robust.dropout import QuickDropout
from demur_training.fit.recipes.robust.settings import RobustSettings

_RATE, _DECAY, _DROPOUT = 0.012, 0.12, 0.15
# The share of categories hidden in training, so that the networks know what to do with an unseen one.
_UNSEEN_SHARE = 0.03
_LARGEST_BATCH, _SAMPLED_ROWS, _LEAST_STEPS_BETWEEN_CHECKS = 256, 8192, 25
# Overconfidence is mended later, so it mustn't stop a network that still ranks the rows better.
_TEMPERATURES = (0.7, 0.85, 1.0, 1.15)


def train_binned(table: LabelledCells, settings: RobustSettings) -> BinnedNetworks:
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
    optimiser = AdamW(networks.parameters(), _DECAY, second_moment=0.97)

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
        optimiser.step(_RATE * min(1, step / 10))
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
