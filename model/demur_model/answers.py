"""From the graph's outputs to one prediction a row."""

from collections.abc import Sequence
from functools import lru_cache, partial
from itertools import compress
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from demur_model.instances import Tensors
from demur_model.manifest import Manifest

Record: TypeAlias = dict[str, Any]
"""A plain dictionary in the shape of `Prediction`."""


class RecordWriter:
    def __init__(self, manifest: Manifest) -> None:
        self._classes = manifest.classes
        self._labels = [*manifest.classes, None]  # index -1 is no label
        self._has_sets = manifest.guarantee("set_coverage") is not None
        self._sources = [source.name for source in manifest.sources]
        reads = [[view.name in source.views for view in manifest.views] for source in manifest.sources]
        self._sources_present = lru_cache(maxsize=256)(partial(_sources_present, reads))

    def write(self, outputs: Tensors, present: Sequence[bytes]) -> list[Record]:
        """`present` has one byte a view for each row."""
        labels, source_belief = self._labels, outputs["source_belief"]
        # Without any belief, argmax points at the first class, whose belief is then 0.
        source_labels, first_beliefs = source_belief.argmax(-1).tolist(), source_belief[..., 0].tolist()
        source_vacuities, trusts = outputs["source_vacuity"].tolist(), outputs["source_trust"].tolist()
        beliefs, plausibilities = outputs["belief"].tolist(), outputs["plausibility"].tolist()
        vacuities, conflicts = outputs["vacuity"].tolist(), outputs["conflict"].tolist()
        probabilities, abstains = outputs["probability"].tolist(), outputs["abstain"].tolist()
        in_set = outputs["prediction_set"].tolist() if self._has_sets else None
        records = []
        for row, label in enumerate(outputs["label_index"].tolist()):
            belief, plausibility, abstain = beliefs[row], plausibilities[row], abstains[row]
            opinions = zip(
                self._sources,
                self._sources_present(present[row]),
                source_labels[row],
                first_beliefs[row],
                source_vacuities[row],
                trusts[row],
                strict=True,
            )
            records.append(
                {
                    "label": labels[label],
                    "abstain": abstain,
                    "reasons": _reasons(outputs, row) if abstain else [],
                    "belief": belief,
                    "plausibility": plausibility,
                    "interval": [belief[label], plausibility[label]] if label >= 0 else [0.0, 1.0],
                    "vacuity": vacuities[row],
                    "conflict": conflicts[row],
                    "probability": probabilities[row],
                    "prediction_set": list(compress(self._classes, in_set[row])) if in_set else None,
                    "sources": {
                        name: {
                            "present": is_present,
                            "label": labels[best] if best or first_belief > 0 else None,
                            "vacuity": vacuity,
                            "trust": trust,
                        }
                        for name, is_present, best, first_belief, vacuity, trust in opinions
                    },
                }
            )
        return records


def with_ids(records: Sequence[Record], ids: Sequence[Any]) -> list[Record]:
    pairs = zip(records, ids, strict=True)
    return [record if given is None else {"_id": given, **record} for record, given in pairs]


def to_records(
    manifest: Manifest, outputs: Tensors, present: NDArray[np.bool_], ids: Sequence[Any] | None = None
) -> list[Record]:
    records = RecordWriter(manifest).write(outputs, [row.tobytes() for row in present])
    return records if ids is None else with_ids(records, ids)


def _sources_present(reads: list[list[bool]], views_present: bytes) -> list[bool]:
    return [any(compress(views_present, views)) for views in reads]


def _reasons(outputs: Tensors, row: int) -> list[str]:
    return [reason for reason in ("vacuity", "risk") if outputs[f"abstain_{reason}"][row]]
