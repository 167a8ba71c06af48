"""From the graph's outputs to one prediction a row."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_model.instances import Tensors
from demur_model.manifest import Manifest


def to_records(
    manifest: Manifest, outputs: Tensors, present: NDArray[np.bool_], ids: Sequence[Any] | None = None
) -> list[dict[str, Any]]:
    """Plain dictionaries in the shape of `Prediction`."""
    labels = [*manifest.classes, None]
    reads = np.array([[view.name in source.views for source in manifest.sources] for view in manifest.views])
    source_present = (present @ reads).tolist()
    source_belief = outputs["source_belief"]
    source_label = np.where(source_belief.max(-1) > 0, source_belief.argmax(-1), -1).tolist()
    has_sets = manifest.guarantee("set_coverage") is not None
    columns = {name: values.tolist() for name, values in outputs.items() if name != "source_belief"}
    records = []
    for row, label in enumerate(columns["label_index"]):
        belief, plausibility = columns["belief"][row], columns["plausibility"][row]
        in_set = zip(manifest.classes, columns["prediction_set"][row], strict=True)
        record = {} if ids is None or ids[row] is None else {"_id": ids[row]}
        record |= {
            "label": labels[label],
            "abstain": columns["abstain"][row],
            "reasons": [reason for reason in ("vacuity", "risk") if columns[f"abstain_{reason}"][row]],
            "belief": belief,
            "plausibility": plausibility,
            "interval": [belief[label], plausibility[label]] if label >= 0 else [0.0, 1.0],
            "vacuity": columns["vacuity"][row],
            "conflict": columns["conflict"][row],
            "probability": columns["probability"][row],
            "prediction_set": [name for name, inside in in_set if inside] if has_sets else None,
            "sources": {
                source.name: {
                    "present": source_present[row][index],
                    "label": labels[source_label[row][index]],
                    "vacuity": columns["source_vacuity"][row][index],
                    "trust": columns["source_trust"][row][index],
                }
                for index, source in enumerate(manifest.sources)
            },
        }
        records.append(record)
    return records
