"""Softmax heads on the same frozen features, and the usual ways to read doubt from them."""

import copy

import numpy as np
import torch
from torch import nn

from benchmarks.media.workbench import entropy

HEADS, DROPOUT_PASSES = 5, 20


class SoftmaxHeads:
    """Of the size of `mp-enn`'s network, with the epoch chosen on a tenth of the training rows."""

    def __init__(self, features, labels):
        self.mean, self.deviation = features.mean(0), features.std(0) + 1e-6
        self.classes, indices = np.unique(labels, return_inverse=True)
        self.heads = [self.fit(self.scaled(features), torch.tensor(indices), seed) for seed in range(HEADS)]

    def scaled(self, features):
        return torch.tensor((features - self.mean) / self.deviation)

    def fit(self, features, labels, seed):
        torch.manual_seed(seed)
        held, kept = torch.randperm(len(labels)).tensor_split([len(labels) // 10])
        head = nn.Sequential(
            nn.Linear(features.shape[1], 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, len(self.classes))
        )
        optimiser = torch.optim.AdamW(head.parameters(), 5e-4)
        best_loss, best = torch.inf, None
        for _ in range(15):
            head.train()
            for rows in kept[torch.randperm(len(kept))].split(128):
                optimiser.zero_grad()
                nn.functional.cross_entropy(head(features[rows]), labels[rows]).backward()
                optimiser.step()
            with torch.no_grad():
                loss = nn.functional.cross_entropy(head.eval()(features[held]), labels[held])
            if loss < best_loss:
                best_loss, best = loss, copy.deepcopy(head)
        return best

    @torch.no_grad()
    def predicted(self, features):
        return self.classes[self.heads[0].eval()(self.scaled(features)).argmax(1)]

    @torch.no_grad()
    def doubts(self, features):
        torch.manual_seed(0)
        scaled = self.scaled(features)
        logits = torch.stack([head.eval()(scaled) for head in self.heads])
        dropped = torch.stack([self.heads[0].train()(scaled) for _ in range(DROPOUT_PASSES)])
        return {
            "Softmax entropy": entropy(logits[0].softmax(1).numpy()),
            "Energy": -logits[0].logsumexp(1).numpy(),
            "MC dropout": entropy(dropped.softmax(2).mean(0).numpy()),
            "Five-head ensemble": entropy(logits.softmax(2).mean(0).numpy()),
        }
