"""Labels that are probably wrong, judged by models that never saw them."""

from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from numpy.typing import NDArray
from scipy.special import betaincinv

from demur_model.runtime import Model
from demur_training.data.dataset import Dataset, Indices
from demur_training.fit.cross_fitted import Probabilities
from demur_training.predict.outputs import write_table
from demur_training.reporter import Reporter

_SUREST_SHARE, _FEWEST_SUREST = 0.2, 100
_LARGE_SHARE = 0.05
_MOST_UNASKED = 1000
# Many a wrong label is only doubtful, so the list goes on to this many times the rows that are disputed.
_LISTED = 3


def check_labels(
    dataset: Dataset,
    rows: Indices,
    known: Probabilities,
    content: bytes,
    path: Path | None,
    reporter: Reporter,
) -> None:
    """`known` judges these `rows`. The model in `content` judges the others, as far as that is needed."""
    probability = np.full((len(dataset), known.shape[1]), np.nan, np.float32)
    probability[rows] = known
    others = np.setdiff1d(np.arange(len(dataset)), rows)
    if len(others := others if path else others[: 0 if len(rows) else _MOST_UNASKED]):
        model = Model(content, "model")
        batches = dataset.take(others).batches(model.batch_rows)
        probability[others] = np.concatenate([model.run(batch)["probability"] for batch in batches])
    judged = ~np.isnan(probability[:, 0])
    fair = judged if dataset.outside_sample is None else judged & ~dataset.outside_sample
    share, at_least = wrong_share(probability[fair], dataset.labels[fair])
    if at_least > _LARGE_SHARE:
        reporter.warn(
            f"About {share:.0%} of the labels may be wrong: so many differ from the model's answer even "
            "where it is surest. If they are right, the classes overlap that much everywhere."
            + " --suspects FILE lists the likeliest to be wrong."
            * (path is None)
        )
    if path:
        suspects = _suspects(dataset, probability, judged)
        write_table(suspects, path)
        reporter.note(
            f"Wrote {len(suspects):,} suspects to {path}; about {share:.1%} of the labels may be wrong. Have "
            "them checked: to drop them, or to take `_suggested` unchecked, would flatter a guarantee."
        )


def wrong_share(probability: Probabilities, labels: NDArray[np.int64]) -> tuple[float, float]:
    """An estimate and its 95% lower bound. Where the model is surest, a difference is the label's fault."""
    count = min(len(labels), max(_FEWEST_SUREST, round(_SUREST_SHARE * len(labels))))
    surest = np.argsort(-probability.max(1), kind="stable")[:count]
    if not (wrong := int((probability[surest].argmax(1) != labels[surest]).sum())):
        return 0.0, 0.0
    return wrong / count, float(betaincinv(wrong, count - wrong + 1, 0.05)) * (count >= _FEWEST_SUREST)


def _suspects(dataset: Dataset, probability: Probabilities, judged: NDArray[np.bool_]) -> pl.DataFrame:
    """The rows whose labels are least probable, as the file has them."""
    assert dataset.origin is not None
    # A wrapped model may lack a class of the rows.
    is_label = dataset.labels[:, None] == np.arange(probability.shape[1])
    own, others = (probability * is_label).sum(1), np.where(is_label, -1, probability)
    chosen = others.max(1) > own
    chosen[np.argsort(own, kind="stable")[: min(_LISTED * chosen.sum(), judged.sum() // 2)]] = True
    (table, labelled), suggested, own = dataset.origin, others.argmax(1), own[chosen]
    mask = labelled.mask.copy()
    mask[labelled.mask] = chosen
    verdicts = pl.DataFrame(
        {
            "_row": np.flatnonzero(mask),
            "_suggested": pl.Series(dataset.classes).gather(suggested[chosen]),
            "_score": 1 - own,
        }
    )
    names = [name for name, count in Counter(table.columns).items() if count == 1 and name not in verdicts]
    if not chosen.any():
        return verdicts.hstack(pl.DataFrame(schema=dict.fromkeys(names, pl.String)))
    cells = replace(labelled, mask=mask).whole(table, names).frame
    return verdicts.hstack(cells)[np.argsort(own, kind="stable")]
