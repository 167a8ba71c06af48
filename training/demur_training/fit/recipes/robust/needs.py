"""Finding, on held-out rows, the views and categories that each class's answers rest on."""

from collections.abc import Callable
from typing import NamedTuple

from torch import Tensor

from demur_model.nn.features import FeatureLayout, Features
from demur_model.nn.gaussians import class_means
from demur_model.nn.reliance import Reliance
from demur_model.nn.robust import Robust
from demur_model.views.column import UNSEEN_CATEGORY
from demur_training.fit.recipes.robust.held_out import HeldOutReadings

_SAMPLED_ROWS = 800
# About the probability from which a familiar row is answered.
_SURE = 0.73
# Needed is what keeps this share of another class from getting an answer, or gives this share of the skill.
_MOST_ADDED_MISSES, _MOST_LOST_SKILL = 0.08, 0.4
# A class's count of rows is raised by this, so that one row of a small class decides nothing.
_DOUBTED_ROWS = 15
_LEAST_SKILL = 0.05


class _Showing(NamedTuple):
    answers: Tensor  # [K, K]: the share of each true class that gets each sure answer
    skill: float  # how far the true class's probability is above chance, as a mean over the classes


def fit_reliance(classifier: Robust, layout: FeatureLayout, held_out: HeldOutReadings) -> Reliance:
    log_prior = classifier.weights.log_prior
    classes, views = len(log_prior), len(layout.views)
    sample = held_out.of_each_class(max(10, _SAMPLED_ROWS // classes))
    labels, counts = sample.labels, sample.labels.bincount(minlength=classes)

    def show(change: Callable[[Features], Features]) -> _Showing:
        shares = classifier.weights.logits(classifier.combine(sample.read(change)).fused).softmax(1)
        answers = (
            class_means((shares > _SURE).float(), labels, classes)
            * (counts / (counts + _DOUBTED_ROWS))[:, None]
        )
        recall = class_means(shares, labels, classes).diagonal()[counts > 0]
        return _Showing(answers.fill_diagonal_(0), float(recall.mean()) - 1 / classes)

    whole = show(lambda features: features)

    def needs(change: Callable[[Features], Features]) -> Tensor:
        without = show(change)
        decides = whole.skill - without.skill > _MOST_LOST_SKILL * max(whole.skill, _LEAST_SKILL)
        return ((without.answers - whole.answers).amax(0) > _MOST_ADDED_MISSES) | decides

    by_view, by_feature = (
        log_prior.new_zeros(views, classes),
        log_prior.new_zeros(len(layout.categories), classes),
    )
    for view in range(views if views > 1 else 0):
        by_view[view] = needs(_without_view(view))
    for feature, categories in enumerate(layout.categories):
        if categories:
            by_feature[feature] = needs(_with_unseen(feature))
    return Reliance(by_view, by_feature, log_prior)


def _without_view(view: int) -> Callable[[Features], Features]:
    return lambda rows: rows._replace(trust=rows.trust.index_fill(1, rows.trust.new_tensor([view]).long(), 0))


def _with_unseen(feature: int) -> Callable[[Features], Features]:
    return lambda rows: rows._replace(
        values=rows.values.index_fill(1, rows.values.new_tensor([feature]).long(), UNSEEN_CATEGORY)
    )
