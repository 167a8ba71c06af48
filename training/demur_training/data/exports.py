"""Files that `demur export` or `demur label` wrote: their own columns, and their random sample."""

import numpy as np
from numpy.typing import NDArray

from demur_model.views.words import GAPS, truth_of
from demur_training.data.columns.spellings import distinct
from demur_training.data.table import Chunk, Table

RANDOM_SAMPLE, LABELLED_BY = "_random_sample", "_labelled_by"
OWN_COLUMNS = (
    *("_prediction_id", "_id", "_time", "_model", "_version", "_answer"),
    *("_abstain", "_audit", LABELLED_BY, "_fallback", "_input_label", RANDOM_SAMPLE),
)


def own_columns(table: Table) -> list[str]:
    """None of these is a feature. In a user's own file, a column such as `_time` is one like any other."""
    is_marked = table.has(RANDOM_SAMPLE) or table.has(LABELLED_BY)
    is_export = is_marked or (table.has("_prediction_id") and table.has("_abstain"))
    return [name for name in OWN_COLUMNS if is_export and table.has(name)]


def outside_sample(keys: Chunk) -> NDArray[np.bool_] | None:
    """Which rows may have a label for being declined or wrong. A gap marks a row from another file."""
    if RANDOM_SAMPLE not in keys.frame.columns:
        return None
    texts, codes = distinct(keys[RANDOM_SAMPLE])
    outside = np.array([text.lower() not in GAPS and truth_of(text) != 1 for text in texts])[codes]
    return outside if outside.any() else None


def in_sample(keys: Chunk) -> NDArray[np.bool_]:
    texts, codes = distinct(keys[RANDOM_SAMPLE])
    return np.array([truth_of(text) == 1 for text in texts])[codes]
