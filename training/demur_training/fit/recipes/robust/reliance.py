"""Taking cells and views from held-out rows, to find what each answer rests on."""

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from demur_model.nn.features import FeatureLayout, Features
from demur_model.nn.gaussians import class_means
from demur_model.nn.robust import Robust
from demur_model.views.column import UNSEEN_CATEGORY
from demur_training.fit.job import Job
from demur_training.fit.loop import minimise
from demur_training.fit.recipes.robust.held_out import Change, HeldOutReadings, joined

# From this share of the training rows, a lack is one that the learners know.
_USUAL_SHARE = 0.01
_BLANKED_ROWS, _MOST_REPEATS, _MOST_BLANKED = 4000, 8, 0.7
# A Gaussian prior on the logarithms: with few rows, the columns stay alike.
_PENALTY = 0.1

_TRIED_ROWS, _TRIED_COLUMNS = 800, 12
# An answer needs what keeps this share of another class from getting it. What looks strange may be showing
# that very class, so it is spared less readily than what is merely absent.
_MISSES_IF_STRANGE, _MISSES_IF_ABSENT = 0.08, 0.25
# A class's count of rows is raised by this, so that one row of a small class decides nothing.
_DOUBTED_ROWS = 15


def fit_variances(classifier: Robust, job: Job, held_out: HeldOutReadings) -> None:
    """Calibrate `probability` on rows that lack cells or views. A whole row's stays as it is."""
    layout, costs, labels = job.layout, classifier.reliance.variance, held_out.labels
    unusual, blanks = _unusual_gaps(job), _blanks(layout).to(job.device)
    repeats = min(_MOST_REPEATS, -(-_BLANKED_ROWS // len(labels)))
    change = _losing_at_random(blanks, unusual | (blanks == UNSEEN_CATEGORY))
    readings, labels = joined([held_out.read(change) for _ in range(repeats)]), labels.repeat(repeats)
    support = classifier.weights.support(classifier.combine(readings)[1])
    sizes = [1, len(unusual), 1, len(layout.views)]

    def assign(numbers: Tensor) -> Tensor:
        """Returns their penalty."""
        all_columns, columns, all_views, views = numbers[:, None].split(sizes)
        by_column = (all_columns + columns).exp() / max(1, len(layout.columns()))
        costs.gaps, costs.unseen = (
            by_column * unusual[:, None],
            by_column * (blanks == UNSEEN_CATEGORY)[:, None],
        )
        costs.missing = costs.ignored = (all_views + views).exp() * (len(views) > 1) / len(views)
        return _PENALTY * numbers.square().sum()

    def objective(numbers: Tensor) -> Tensor:
        penalty = assign(numbers)
        logits = classifier.reliance.temper(support, readings.lacks) + classifier.weights.log_prior
        return (penalty + cross_entropy(logits, labels, reduction="sum") / repeats) / len(labels) ** 0.5

    assign(minimise(objective, support.new_zeros(sum(sizes)), [(-8, 8)] * sum(sizes)))


def fit_needs(classifier: Robust, job: Job, held_out: HeldOutReadings) -> None:
    """A lack may leave a calibrated answer that misses much of a rarer class. That answer isn't given."""
    needs, variance, classes = classifier.reliance.needs, classifier.reliance.variance, job.classes
    sample = held_out.of_each_class(max(10, _TRIED_ROWS // classes))
    labels, counts = sample.labels, sample.labels.bincount(minlength=classes)

    def misses(change: Change) -> Tensor:
        """[K, K]: the share of each true class that a familiar row's rule gives to each other one."""
        shares = classifier.logits(sample.read(change)).softmax(1)
        kept = shares.amax(1, keepdim=True) ** (classifier.caution or 0)
        answers = one_hot(shares.argmax(1), classes) * (shares * kept >= 1 - kept)
        weights = (counts / (counts + _DOUBTED_ROWS))[:, None]
        return (class_means(answers.float(), labels, classes) * weights).fill_diagonal_(0)

    usual, views, blanks = (
        misses(lambda rows: rows),
        len(job.layout.views),
        _blanks(job.layout).to(job.device),
    )
    seldom_missing = (job.features.trust == 0).float().mean(0) < _USUAL_SHARE
    for view in range(views if views > 1 else 0):
        added = (misses(_without_view(view)) - usual).amax(0)
        needs.ignored[view] = added > _MISSES_IF_STRANGE
        needs.missing[view] = (added > _MISSES_IF_ABSENT) & seldom_missing[view]
    by_column = torch.maximum(variance.gaps, variance.unseen)[:, 0]
    for column in by_column.argsort(descending=True)[: min(_TRIED_COLUMNS, int(by_column.count_nonzero()))]:
        added = (misses(_without_column(column, blanks)) - usual).amax(0)
        needs.unseen[column] = (added > _MISSES_IF_STRANGE) & (variance.unseen[column] > 0)
        needs.gaps[column] = (added > _MISSES_IF_ABSENT) & (variance.gaps[column] > 0)


def _unusual_gaps(job: Job) -> Tensor:
    """[D]: the table columns that seldom have a gap while their view is there."""
    present = (job.features.trust > 0)[:, job.layout.view_of()]
    seldom = (job.features.values.isnan() & present).sum(0) < _USUAL_SHARE * present.sum(0)
    return seldom & ~torch.tensor(job.layout.embeddings)[job.layout.view_of()].to(job.device)


def _blanks(layout: FeatureLayout) -> Tensor:
    """[D]: what stands for a value that isn't known."""
    return torch.where(torch.tensor(layout.categories) > 0, UNSEEN_CATEGORY, torch.nan)


def _losing_at_random(blanks: Tensor, may_go: Tensor) -> Change:
    """Each row loses either cells or views, from one to most of them."""

    def some(rows: int, allowed: Tensor) -> Tensor:
        count = max(1, int(allowed.sum()))
        lost = (_MOST_BLANKED * count + 1) ** torch.rand(rows, 1, device=allowed.device) ** 2
        draws = torch.rand(rows, len(allowed), device=allowed.device) + ~allowed
        return (draws.argsort(1).argsort(1) < lost.floor()) & allowed

    def change(rows: Features) -> Features:
        count, views = rows.trust.shape
        by_view = torch.rand_like(rows.trust[:, :1]) < (views > 1) * (0.5 if may_go.any() else 1)
        return Features(
            torch.where(some(count, may_go) & ~by_view, blanks, rows.values),
            rows.trust * ~(some(count, may_go.new_ones(views)) & by_view),
        )

    return change


def _without_view(view: int) -> Change:
    return lambda rows: rows._replace(trust=rows.trust.index_fill(1, rows.trust.new_tensor([view]).long(), 0))


def _without_column(column: Tensor, blanks: Tensor) -> Change:
    return lambda rows: rows._replace(values=rows.values.index_fill(1, column, blanks[column]))
