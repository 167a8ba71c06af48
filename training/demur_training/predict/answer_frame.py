"""From the graph's outputs to a frame of predictions, column by column."""

from collections.abc import Sequence
from itertools import compress
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from demur_model.instances import Tensors
from demur_model.manifest import Manifest
from demur_model.prediction import Prediction

_REASON = "abstain_"


def answer_frame(manifest: Manifest, outputs: Tensors, present: NDArray[np.bool_]) -> pl.DataFrame:
    """It has the fields of `Prediction`. Those that are no output of the graph are worked out here."""
    classes, label = manifest.classes, outputs["label_index"]
    reasons = {
        name.removeprefix(_REASON): flags for name, flags in outputs.items() if name.startswith(_REASON)
    }
    ends = [outputs[name][np.arange(len(label)), label] for name in ("belief", "plausibility")]
    fields: dict[str, Any] = outputs | {
        "label": _names(classes, label),
        "reasons": _names_where(list(reasons), np.column_stack(list(reasons.values()))),
        "interval": np.where(label[:, None] < 0, np.array([0, 1], np.float32), np.column_stack(ends)),
        "prediction_set": _names_where(classes, outputs["prediction_set"])
        if manifest.has_sets
        else pl.Series(dtype=pl.List(pl.String)).clear(len(label)),
        "sources": _sources(manifest, outputs, present),
    }
    return pl.DataFrame({name: _series(fields[name]) for name in Prediction.model_fields if name in fields})


def _sources(manifest: Manifest, outputs: Tensors, present: NDArray[np.bool_]) -> pl.Series:
    belief, opinions = outputs["source_belief"], {}
    labels = belief.argmax(2)
    labels[np.take_along_axis(belief, labels[:, :, None], 2)[:, :, 0] == 0] = -1
    for index, source in enumerate(manifest.sources):
        opinion = {
            "present": present[:, [view.name in source.views for view in manifest.views]].any(1),
            "label": _names(manifest.classes, labels[:, index]),
            "vacuity": outputs["source_vacuity"][:, index],
            "trust": outputs["source_trust"][:, index],
        }
        opinions[source.name] = pl.DataFrame(opinion).to_struct()
    return pl.DataFrame(opinions).to_struct()


def _series(values: pl.Series | NDArray[Any]) -> pl.Series:
    series = pl.Series(values)
    return series.cast(pl.List(series.dtype.inner)) if isinstance(series.dtype, pl.Array) else series


def _names(names: Sequence[str], indices: NDArray[Any]) -> pl.Series:
    """Null for the index -1."""
    return pl.Series([*names, None], dtype=pl.String).gather((indices % (len(names) + 1)).astype(np.intp))


def _names_where(names: Sequence[str], flags: NDArray[np.bool_]) -> pl.Series:
    # Rows have few different sets of flags, so each list is made once.
    packed = np.ascontiguousarray(np.packbits(flags, axis=1))
    _, first, which = np.unique(packed.view(f"S{packed.shape[1]}")[:, 0], True, True)
    lists = [list(compress(names, row)) for row in flags[first].tolist()]
    return pl.Series(lists, dtype=pl.List(pl.String))[which]
