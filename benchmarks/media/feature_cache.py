"""Running each frozen network once an input, however many models are trained and scored on it."""

import hashlib
import sqlite3
from contextlib import contextmanager

import numpy as np
import torch

from demur_training.fit.encoders.features import compute_features


class Remembering(torch.nn.Module):
    def __init__(self, network, name, store):
        super().__init__()
        self.network, self.name, self.store = network, name, store

    def forward(self, batch):
        start = f"{self.name} {tuple(batch.shape[1:])}".encode()
        keys = [hashlib.sha256(start + row.cpu().numpy().tobytes()).digest() for row in batch]
        unknown = {key: row for row, key in enumerate(keys) if self.find(key) is None}
        if unknown:
            features = self.network(batch[list(unknown.values())]).cpu().numpy()
            with self.store:
                pairs = zip(unknown, map(np.ndarray.tobytes, features), strict=True)
                self.store.executemany("INSERT OR IGNORE INTO features VALUES (?, ?)", pairs)
        found = [np.frombuffer(self.find(key)[0], np.float32) for key in keys]
        return torch.tensor(np.stack(found), device=batch.device)

    def find(self, key):
        return self.store.execute("SELECT value FROM features WHERE key = ?", [key]).fetchone()


class FeatureCache:
    def __init__(self, folder):
        self.store = sqlite3.connect(folder / "features.sqlite", timeout=600)
        self.store.execute("PRAGMA synchronous = OFF")
        self.store.execute("CREATE TABLE IF NOT EXISTS features (key BLOB PRIMARY KEY, value BLOB)")

    def compute_features(self, encoders, dataset, device, reporter):
        """Stands in for training's own function, and gives the same result."""
        with self.remembering(encoders, dataset.views):
            return compute_features(encoders, dataset, device, reporter)

    @contextmanager
    def remembering(self, encoders, views):
        for encoder, view in zip(encoders.each, views, strict=True):
            encoder.network = Remembering(encoder.network, view.encoder, self.store)
        try:
            yield
        finally:
            for encoder in encoders.each:
                encoder.network = encoder.network.network
