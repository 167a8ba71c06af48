"""Choosing and weighing the learners that join the smooth networks."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from demur_model.nn.blend import Blend
from demur_training.fit.optimisers import minimise
from demur_training.fit.recipes.robust.binned import train_binned
from demur_training.fit.recipes.robust.cells import LabelledCells
from demur_training.fit.recipes.robust.held_out_readings import HeldOutReadings
from demur_training.fit.recipes.robust.settings import RobustSettings

# With fewer rows, held-out ones can't weigh learners.
_FEWEST_ROWS = 80
# Past these, a learner takes far longer than the smooth networks do.
_MOST_BINNED_COLUMNS, _MOST_TREE_CLASSES = 200, 32
# A wider table gets a trial first, which coarse trees pass if their loss is near the networks'.
_NARROW = 60
# Several views this wide are sensors' readings. Trees split on single ones, and stay sure when those drift.
_MOST_COLUMNS_IN_VIEWS = 200
# The least gain keeps out data that the networks already get right, where a lucky fold would decide.
_TRIAL_MARGIN, _LEAST_GAIN = 1.15, 0.04
# A learner that counts for less than this isn't worth its time in every answer.
_LEAST_WEIGHT = 0.08
# A Gaussian prior that the learners count alike, worth about this many rows.
_PENALTY = 4.0


def may_gain(table: LabelledCells, logits: Tensor, labels: Tensor, settings: RobustSettings) -> bool:
    """Whether to train more learners, from what the smooth networks alone make of held-out rows."""
    binned, trees = _affordable(table, settings)
    if len(table.labels) < _FEWEST_ROWS or not (binned or trees) or (logits.argmax(1) == labels).all():
        return False
    if (columns := len(table.layout.columns())) <= _NARROW:
        return True
    if not trees or (columns > _MOST_COLUMNS_IN_VIEWS and len(table.layout.views) > 1):
        return False
    from demur_training.fit.recipes.robust.boosting import probe_trees  # LightGBM is slow to import

    to_beat = _TRIAL_MARGIN * float(cross_entropy(logits, labels)) - _LEAST_GAIN
    return to_beat > 0 and probe_trees(table, settings) < to_beat


def fit_blends(table: LabelledCells, held_out: HeldOutReadings, settings: RobustSettings) -> list[Blend]:
    """One for each fold, and last the one of all rows. `held_out`'s classifiers have none yet."""
    from demur_training.fit.recipes.robust.boosting import train_trees

    members, device = len(table.splits) + 1, table.cells.device
    binned, trees = _affordable(table, settings)
    networks = train_binned(table, settings) if binned else None
    models = train_trees(table, settings) if trees else [None] * members
    shares = [*torch.eye(members)[:-1], torch.full((members,), 1 / members)]
    blends = [Blend(networks, *own).to(device) for own in zip(shares, models, strict=True)]

    with torch.no_grad():
        folds = zip(blends, held_out.read_folds(), strict=False)
        each = [blend.each(readings.scores[:, -1], readings.cells) for blend, readings in folds]
    scores = {name: torch.cat([fold[name] for fold in each]) for name in each[0]}
    weights = _weigh(scores, table.log_prior, held_out.labels)
    worthwhile = {name: scores[name] for name in scores if name == "smooth" or weights[name] >= _LEAST_WEIGHT}
    weights = _weigh(worthwhile, table.log_prior, held_out.labels)
    for blend in blends:
        blend.weigh(weights)
    return blends


def _affordable(table: LabelledCells, settings: RobustSettings) -> tuple[bool, bool]:
    columns = len(table.layout.columns())
    return (
        settings.binned_hidden > 0 and 0 < columns <= _MOST_BINNED_COLUMNS,
        settings.boosting_rounds > 0 and columns > 0 and len(table.log_prior) <= _MOST_TREE_CLASSES,
    )


def _weigh(scores: dict[str, Tensor], log_prior: Tensor, labels: Tensor) -> dict[str, float]:
    stacked = torch.stack(list(scores.values()), 2)  # [N, K, learners]
    even = stacked.new_full((len(scores),), 1 / len(scores))

    def objective(weights: Tensor) -> Tensor:
        penalty = _PENALTY * (weights - even).square().sum() / len(labels)
        return cross_entropy(stacked @ weights + log_prior, labels) + penalty

    return dict(zip(scores, minimise(objective, even, [(0, 2)] * len(even)).tolist(), strict=True))
