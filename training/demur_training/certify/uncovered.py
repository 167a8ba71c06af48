"""What the calibration rows don't cover: missing views, gaps in columns and distrusted views.

A certificate says nothing of such rows, so the model abstains on them where it matters. No label is read.
"""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from demur_model.decision_rule import StoredRule
from demur_model.instances import Tensors
from demur_model.names import VIEWS_PRESENT
from demur_model.runtime import Model
from demur_model.views import tables_of
from demur_training.certify.outcomes import Outcomes
from demur_training.data.dataset import Dataset

# A fault that is rarer than this among the calibration rows hardly shows in their error.
_COVERED_SHARE, _COVERED_ROWS = 0.03, 5
_DISTRUSTED = 0.5
_TOLERATED_LOSS = 0.02
_TRIAL_ROWS, _TRIAL_CELLS, _TRIALS_A_VIEW = 2000, 200_000, 64


def guard(rule: StoredRule, model: Model, sample: Dataset, bound: float) -> StoredRule:
    """`bound` is the tightest that will be certified."""
    rule = rule._replace(required_views=_seldom_missing(sample))
    if model.manifest.format_version == 1:
        return rule
    trial = _RemovalTrial(model, sample, min(_TOLERATED_LOSS, bound / 2))
    # With one view, distrust is vacuity.
    trust = Outcomes.of(model, sample).source_trust if len(sample.views) > 1 else None
    gap_weight, least_trust = rule.gap_weight.copy(), rule.least_trust.copy()
    sentinels: list[float | None] = []
    for index, view in enumerate(sample.views):
        rows = np.flatnonzero(sample.present[:, index])
        for table in tables_of([view]):
            gaps = table.gaps(sample.inputs[view.name][rows]).sum(0)
            places = np.flatnonzero(_is_rare(gaps, len(rows)))
            for block in np.array_split(places, min(len(places), _TRIALS_A_VIEW)) if len(places) else []:
                # Columns that stand in for each other matter together: half of a view always does.
                weight = max(trial.harm(index, block), 1 / (1 + len(table.columns) // 2) + 1e-4)
                gap_weight[len(sentinels) + block, index] = min(weight, 1)
            sentinels += [column.sentinel for column in table.columns]
        for place, source in enumerate(model.manifest.sources):
            if source.views == (view.name,) and trust is not None:
                distrusted = np.count_nonzero(trust[rows, place] < _DISTRUSTED)
                if _is_rare(distrusted, len(rows)) and trial.harm(index) >= 1:
                    least_trust[index, place] = _DISTRUSTED
    sentinel = np.array(sentinels, np.float32)
    return rule._replace(gap_weight=gap_weight, least_trust=least_trust, sentinel=sentinel)


def _is_rare(faults: ArrayLike, rows: int) -> NDArray[np.bool_]:
    return np.less(faults, max(_COVERED_SHARE * rows, min(_COVERED_ROWS, rows / 4)))


def _seldom_missing(sample: Dataset) -> NDArray[np.bool_]:
    return _is_rare((~sample.present).sum(0), len(sample))


def named(rule: StoredRule, sample: Dataset, *, for_bound: bool) -> dict[str, Any]:
    """The fields of a `Guarantee` that tell what is guarded. For sets that is only a missing view."""
    views = np.array([view.name for view in sample.views], object)
    if not for_bound:  # a row without its only view has no belief, and gets every class anyway
        return {"required_views": list(views[_seldom_missing(sample)]) if len(views) > 1 else []}
    columns = [name for view in tables_of(sample.views) for name in view.column_names]
    return {
        "required_views": list(views[rule.required_views]),
        "required_columns": list(dict.fromkeys(np.array(columns, object)[rule.gap_weight.max(1) >= 1])),
        "trusted_views": list(views[rule.least_trust.any(1)]),
    }


class _RemovalTrial:
    """Takes something away from the rows, and sees how far the model's opinion of them suffers."""

    def __init__(self, model: Model, sample: Dataset, tolerated: float) -> None:
        self._model, self._tolerated = model, tolerated
        self._inputs: Tensors | None = None
        if not any(view.costly for view in sample.views):
            count = min(
                _TRIAL_ROWS, max(200, _TRIAL_CELLS // sum(view.row_shape[-1] for view in sample.views))
            )
            self._inputs = sample.tensors(np.random.default_rng(0).permutation(len(sample))[:count])
            self._before = model.run(self._inputs)["probability"].astype(np.float64)

    def harm(self, view: int, columns: NDArray[np.intp] | None = None) -> float:
        """1 or more if it matters. With an encoder a trial takes too long, and everything does."""
        if self._inputs is None:
            return 1.0
        name = VIEWS_PRESENT if columns is None else self._model.manifest.views[view].name
        changed = self._inputs[name].copy()
        changed[:, view if columns is None else columns] = False if columns is None else np.nan
        before, after = self._before, self._model.run(self._inputs | {name: changed})["probability"]
        # With the first opinion for the truth: the share of its probability that each true class loses.
        loss = (before * (before - after)).sum(0) / ((before**2).sum(0) + 1)
        return float(loss.max()) / self._tolerated
