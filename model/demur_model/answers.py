"""From the graph's outputs to one prediction a row."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import chain, compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from demur_model import names
from demur_model.instances import Tensors
from demur_model.manifest import Manifest

Record: TypeAlias = dict[str, Any]
"""A `Prediction` as a plain dictionary, which is many times quicker to make and to write as JSON."""

REASONS = {name.removeprefix("abstain_"): name for name in names.OUTPUTS if name.startswith("abstain_")}
"""Each reason to abstain, and the output that flags it. An older file lacks the later ones."""


class Declined(dict[str, Any]):
    """A record that also knows the graph's `belief_factors`. Callers get those only in an explanation."""

    __slots__ = ("factors",)
    factors: list[float]


def with_factors(record: Record) -> Record:
    """As it is explained, or stored to be explained later."""
    if not isinstance(record, Declined):
        return record
    return record | {"belief_factors": dict(zip(names.FACTORS, record.factors, strict=True))}


class AnswerWriter:
    def __init__(self, manifest: Manifest) -> None:
        self._classes = manifest.classes
        self._labels = [*manifest.classes, None]  # index -1 is no label
        self._has_sets = manifest.has_sets
        self._sources = [source.name for source in manifest.sources]
        reads = [[view.name in source.views for view in manifest.views] for source in manifest.sources]
        self._sources_present = lru_cache(maxsize=256)(partial(_sources_present, reads))

    def write(self, outputs: Tensors, present: Sequence[bytes]) -> list[Record]:
        """`present` has one byte a view for each row."""
        labels, source_belief = self._labels, outputs["source_belief"].reshape(-1, len(self._classes))
        # Without any belief, argmax points at the first class, whose belief is then 0.
        sources = (
            {"present": on, "label": labels[top] if top or first else None, "vacuity": own, "trust": trust}
            for on, top, first, own, trust in zip(
                chain.from_iterable(map(self._sources_present, present)),
                source_belief.argmax(1).tolist(),
                source_belief[:, 0].tolist(),
                outputs["source_vacuity"].ravel().tolist(),
                outputs["source_trust"].ravel().tolist(),
                strict=True,
            )
        )
        in_set = outputs["prediction_set"].tolist() if self._has_sets else None
        columns = ("label_index", "abstain", "belief", "plausibility", "vacuity", "conflict", "probability")
        rows = enumerate(zip(*[outputs[name].tolist() for name in columns], strict=True))
        records = [
            {
                "label": labels[label],
                "abstain": abstain,
                "reasons": _reasons(outputs, row) if abstain else [],
                "belief": belief,
                "plausibility": plausibility,
                "interval": [belief[label], plausibility[label]] if label >= 0 else [0.0, 1.0],
                "vacuity": vacuity,
                "conflict": conflict,
                "probability": probability,
                "prediction_set": list(compress(self._classes, in_set[row])) if in_set else None,
                "sources": dict(zip(self._sources, sources)),  # noqa: B905 - each row takes its own
            }
            for row, (label, abstain, belief, plausibility, vacuity, conflict, probability) in rows
        ]
        if (factors := outputs.get("belief_factors")) is not None:
            for row, record in enumerate(records):
                if record["abstain"]:
                    records[row] = declined = Declined(record)
                    declined.factors = factors[row].tolist()
        return records


def to_records(manifest: Manifest, outputs: Tensors, present: NDArray[np.bool_]) -> list[Record]:
    return AnswerWriter(manifest).write(outputs, [row.tobytes() for row in present])


def _sources_present(reads: list[list[bool]], views_present: bytes) -> list[bool]:
    return [any(compress(views_present, views)) for views in reads]


def _reasons(outputs: Tensors, row: int) -> list[str]:
    return [reason for reason, name in REASONS.items() if name in outputs and outputs[name][row]]
