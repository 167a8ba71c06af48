"""The learners that may join the smooth networks, one file each, and how they are weighed."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy

from demur_model.nn.robust import Blend
from demur_training.fit.loop import minimise
from demur_training.fit.recipes.robust.held_out import HeldOutReadings
from demur_training.fit.recipes.robust.learners.binned import Binned
from demur_training.fit.recipes.robust.learners.learner import LabelledCells, Learner
from demur_training.fit.recipes.robust.learners.trees import Trees
from demur_training.fit.recipes.robust.settings import RobustSettings

LEARNERS: dict[str, type[Learner]] = {
    "binned": Binned,
    "trees": Trees,
}

# With fewer rows, held-out ones can't weigh learners.
_FEWEST_ROWS = 80
# A learner that counts for less than this isn't worth its time in every answer.
_LEAST_WEIGHT = 0.08
# A Gaussian prior that the learners count alike, worth about this many rows.
_PENALTY = 4.0


def promising(
    table: LabelledCells, logits: Tensor, labels: Tensor, settings: RobustSettings
) -> dict[str, Learner]:
    """The learners to train, from what the smooth networks alone make of held-out rows."""
    if len(table.labels) < _FEWEST_ROWS or (logits.argmax(1) == labels).all():
        return {}
    loss = float(cross_entropy(logits, labels))
    learners = {name: kind(table, settings) for name, kind in LEARNERS.items()}
    return {name: learner for name, learner in learners.items() if learner.is_promising(loss)}


def fit_blends(learners: dict[str, Learner], held_out: HeldOutReadings, log_prior: Tensor) -> list[Blend]:
    """One for each fold, and last the one of all rows. `held_out`'s classifiers have none yet."""
    trained = {name: learner.train() for name, learner in learners.items()}
    folds = held_out.read_folds()
    scores = {"smooth": torch.cat([fold.scores[:, -1] for fold in folds])}
    with torch.no_grad():
        for name, modules in trained.items():
            scores[name] = torch.cat([score(fold.cells) for score, fold in zip(modules, folds, strict=False)])
    weights = _weigh(scores, log_prior, held_out.labels)
    kept = [name for name in trained if weights[name] >= _LEAST_WEIGHT]
    weights = _weigh({name: scores[name] for name in ("smooth", *kept)}, log_prior, held_out.labels)
    return [Blend({name: trained[name][at] for name in kept}, weights) for at in range(len(folds) + 1)]


def _weigh(scores: dict[str, Tensor], log_prior: Tensor, labels: Tensor) -> dict[str, float]:
    stacked = torch.stack(list(scores.values()), 2)  # [N, K, learners]
    even = stacked.new_full((len(scores),), 1 / len(scores))

    def objective(weights: Tensor) -> Tensor:
        penalty = _PENALTY * (weights - even).square().sum() / len(labels)
        return cross_entropy(stacked @ weights + log_prior, labels) + penalty

    return dict(zip(scores, minimise(objective, even, [(0, 2)] * len(even)).tolist(), strict=True))
