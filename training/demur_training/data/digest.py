"""Recognising the training rows later, in any order and file format, without keeping any of them.

Model files hold these hashes, so how a row is hashed is part of the file format.
"""

import base64
import hashlib
import math
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import bdtrc

from demur_model.manifest import TrainingData
from demur_model.names import VIEWS_PRESENT
from demur_training.data.copies import first_copies
from demur_training.data.dataset import Dataset

SKETCH_ROWS = 4096
# One hash at a byte a row: one stranger in eight also hits, so no single row can be looked up.
BITS_A_ROW = 8
FALSE_ALARM_CHANCE = 1e-6
# Rounding to about three digits lets most rows survive a file that was saved with six.
DROPPED_MANTISSA_BITS = 13

Hashes = NDArray[np.uint64]


@dataclass(frozen=True)
class Fingerprint:
    digest: str
    """Equal for the same labelled rows in any order."""
    row_hashes: Hashes
    """[N]: of the rounded rows."""

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        labels = (dataset.classes[label].encode() for label in dataset.labels)
        exact, rounded = bytearray(), bytearray()
        for batch in dataset.batches():
            views = [_canonical(batch[view.name]) for view in dataset.views]
            coarse = [_rounded(view) for view in views]
            for row, present in enumerate(batch[VIEWS_PRESENT]):
                start = next(labels) + present.tobytes()
                exact += _hash_row(start, views, row, present)
                rounded += _hash_row(start, coarse, row, present)
        digest = hashlib.sha256(np.sort(np.frombuffer(exact, "<u8")).tobytes()).hexdigest()
        return cls(digest, np.frombuffer(rounded, "<u8"))

    def training_share(self, training: TrainingData) -> float:
        """About what share of these rows are training rows: 0 unless chance can't explain the matches."""
        if self.digest == training.digest:
            return 1.0
        bits = np.unpackbits(np.frombuffer(base64.b64decode(training.sketch), np.uint8))
        distinct = np.unique(self.row_hashes)
        sampled = _sample(distinct, training.sketch_share)
        if not bits.size or not sampled.size:
            return 0.0
        hits = int(bits[sampled % np.uint64(bits.size)].sum())
        repeats = min(1.0, training.repeat_chance * len(self.row_hashes) / len(distinct))
        filled = float(bits.mean())
        by_chance = filled + (1 - filled) * repeats
        if not hits or bdtrc(hits - 1, len(sampled), by_chance) > FALSE_ALARM_CHANCE:
            return 0.0
        return (hits / len(sampled) - filled) / (1 - filled)


def describe(dataset: Dataset, fingerprint: Fingerprint | None = None) -> TrainingData:
    fingerprint = fingerprint or Fingerprint.of(dataset)
    hashes, first = fingerprint.row_hashes, np.unique(first_copies(dataset), return_index=True)[1]
    # A few copies are the kind of thing that fresh data shares. A file that is mostly copies has been padded.
    distinct, counts = np.unique(
        hashes[first] if 2 * len(first) <= len(hashes) else hashes, return_counts=True
    )
    # A row that recurs within the training data will recur in fresh data too, and proves nothing.
    singles = distinct[counts == 1]
    share = min(1.0, SKETCH_ROWS / max(1, len(singles)))
    sampled = _sample(singles, share)
    bits = np.zeros(BITS_A_ROW * len(sampled), np.bool_)
    bits[sampled % np.uint64(bits.size)] = True
    # Good-Turing: the rows seen once hold a mass of 2·(rows seen twice)/N. Allow three deviations more.
    pairs = int((counts == 2).sum())
    return TrainingData(
        rows=len(dataset),
        digest=fingerprint.digest,
        sketch=base64.b64encode(np.packbits(bits).tobytes()).decode(),
        sketch_share=share,
        repeat_chance=min(1.0, 2 * (pairs + 3 * math.sqrt(pairs + 1)) / max(1, int(counts.sum()))),
    )


def _sample(hashes: Hashes, share: float) -> Hashes:
    """Chosen by value, so that two files choose the same rows."""
    return hashes[hashes / 2.0**64 <= share]


def _canonical(tensor: NDArray[Any]) -> NDArray[Any]:
    """One bit pattern for each value: there are many NaNs, and two zeros."""
    if tensor.dtype.kind != "f":
        return tensor
    return np.where(np.isnan(tensor), np.nan, tensor + 0.0).astype("<f4")


def _rounded(tensor: NDArray[Any]) -> NDArray[Any]:
    if tensor.dtype.kind != "f":
        return tensor
    return np.asarray((tensor.view("<u4") + (1 << (DROPPED_MANTISSA_BITS - 1))) >> DROPPED_MANTISSA_BITS)


def _hash_row(start: bytes, views: list[NDArray[Any]], row: int, present: NDArray[np.bool_]) -> bytes:
    cells = (view[row].tobytes() for view, there in zip(views, present, strict=True) if there)
    return hashlib.sha256(start + b"".join(cells)).digest()[:8]
