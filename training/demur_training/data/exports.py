"""Files that `export` or `label` wrote: their own columns, and which of their rows were picked."""

import numpy as np
from numpy.typing import NDArray

from demur_model.views.words import GAPS, truth_of
from demur_training.data.columns.spellings import distinct
from demur_training.data.table import Chunk, Table

RANDOM_SAMPLE = "_random_sample"
OWN_COLUMNS = (
    *("_prediction_id", "_id", "_time", "_model", "_version", "_answer"),
    *("_abstain", "_audit", "_labelled_by", "_fallback", "_input_label", RANDOM_SAMPLE),
)


def own_columns(table: Table) -> list[str]:
    """None of these is a feature. In a user's own file, a column such as `_time` is one like any other."""
    is_marked = table.has(RANDOM_SAMPLE) or table.has("_labelled_by")
    is_export = is_marked or (table.has("_prediction_id") and table.has("_abstain"))
    return [name for name in OWN_COLUMNS if is_export and table.has(name)]


def read_picked(keys: Chunk) -> NDArray[np.bool_] | None:
    """Which rows have a label because they were declined or wrong. A gap marks a row from another file."""
    if RANDOM_SAMPLE not in keys.frame.columns:
        return None
    texts, codes = distinct(keys[RANDOM_SAMPLE])
    picked = np.array([text.lower() not in GAPS and truth_of(text) != 1 for text in texts])[codes]
    return picked if picked.any() else None
