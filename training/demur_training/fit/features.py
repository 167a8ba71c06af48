"""Choosing each view's encoder, and computing the features once."""

import torch

from demur_model.names import VIEWS_PRESENT
from demur_model.nn.encoders import Encoders, TableEncoder
from demur_model.nn.features import Features
from demur_training.data.dataset import Dataset


def build_encoders(dataset: Dataset) -> Encoders:
    return Encoders({view.name: TableEncoder(view) for view in dataset.views}).eval()


@torch.no_grad()
def compute_features(encoders: Encoders, dataset: Dataset, device: torch.device) -> Features:
    values = torch.empty(len(dataset), sum(encoders.layout.widths), device=device)
    trust = torch.empty(len(dataset), len(dataset.views), device=device)
    start = 0
    for batch in dataset.batches():
        tensors = {name: torch.tensor(array, device=device) for name, array in batch.items()}
        present = tensors.pop(VIEWS_PRESENT)
        end = start + len(present)
        values[start:end], trust[start:end] = encoders(list(tensors.values()), present)
        start = end
    return Features(values, trust)
