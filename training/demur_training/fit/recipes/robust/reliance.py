"""Taking cells and views from held-out rows, to find what each answer rests on."""

import math

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from demur_model.nn.features import Features
from demur_model.nn.gaussians import class_means
from demur_model.nn.reliance import Costs
from demur_model.nn.robust import Robust
from demur_model.views.column import UNSEEN_CATEGORY
from demur_training.fit.job import Job
from demur_training.fit.loop import batch_count, minimise
from demur_training.fit.recipes.robust.held_out import Change, HeldOutReadings, joined
from demur_training.fit.recipes.robust.learners.learner import NARROW

# From this share of the training rows, a lack is one that the learners know.
_USUAL_SHARE = 0.01
_BLANKED_ROWS, _MOST_REPEATS, _MOST_BLANKED = 4000, 8, 0.7
# A Gaussian prior: with few rows, the columns fade alike and hardly shift.
_PENALTY, _SHIFT_UNIT = 0.1, 0.3

_TRIED_ROWS, _TRIED_COLUMNS, _LEAST_FADING = 800, 12, 0.03
# An answer needs what keeps this share of another class from getting it. What looks strange may be showing
# that very class, so it is spared less readily than what is merely absent.
_MISSES_IF_STRANGE, _MISSES_IF_ABSENT = 0.08, 0.2
# A class's count of rows is raised by this, so that one row of a small class decides nothing.
_DOUBTED_ROWS = 15
# Every answer needs what gives this share of the skill, if it looks strange: others may have drifted with it.
_MOST_LOST_SKILL, _LEAST_SKILL = 0.4, 0.05


def fit_tempering(classifier: Robust, job: Job, held_out: HeldOutReadings) -> None:
    """Calibrate `probability` on rows that lack cells or views. A whole row's stays as it is."""
    reliance, labels, blanks = classifier.reliance, held_out.labels, _blanks(job)
    unusual, is_category = _unusual_gaps(job), blanks == UNSEEN_CATEGORY
    change = _losing_at_random(blanks, unusual | is_category)
    repeats = min(_MOST_REPEATS, batch_count(_BLANKED_ROWS, len(labels)))
    readings, labels = joined([held_out.read(change) for _ in range(repeats)]), labels.repeat(repeats)
    support = classifier.weights.support(classifier.combine(readings)[1])
    columns, views = len(job.layout.columns()), len(job.layout.views)
    # Where columns are many, their shifts and their views' would be noise, which adds up.
    shifted = job.classes * (columns <= NARROW)
    sizes = [1, len(blanks), 1, views, len(blanks) * shifted, views * shifted]

    def spread(costs: Costs, by_column: Tensor, by_view: Tensor) -> None:
        costs.gaps, costs.unseen = by_column * unusual[:, None], by_column * is_category[:, None]
        costs.unheard = by_view * (views > 1)

    def assign(numbers: Tensor) -> None:
        all_columns, by_column, all_views, by_view, *shifts = numbers[:, None].split(sizes)
        fadings = (all_columns + by_column).exp() / max(1, columns), (all_views + by_view).exp() / views
        spread(reliance.fading, *fadings)
        if shifted:
            spread(reliance.shift, *(_SHIFT_UNIT * each.view(-1, job.classes) for each in shifts))

    def objective(numbers: Tensor) -> Tensor:
        assign(numbers)
        logits = reliance.temper(support, readings.lacks) + classifier.weights.log_prior
        loss = cross_entropy(logits, labels, reduction="sum") / repeats
        return (loss + _PENALTY * numbers.square().sum()) / math.sqrt(len(labels))

    # Costs of exactly 0 are skipped, and would get no gradient.
    assign(minimise(objective, support.new_full([sum(sizes)], 1e-3), [(-10, 10)] * sum(sizes)))


def fit_needs(classifier: Robust, job: Job, held_out: HeldOutReadings) -> None:
    """A lack may leave a calibrated answer that misses much of a rarer class. That answer isn't given."""
    needs, fading, classes = classifier.reliance.needs, classifier.reliance.fading, job.classes
    sample = held_out.of_each_class(max(10, _TRIED_ROWS // classes))
    labels, counts = sample.labels, sample.labels.bincount(minlength=classes)

    def fare(change: Change) -> tuple[Tensor, float]:
        """The share [K, K] of each class that gets each other answer, and the skill above chance."""
        shares = classifier.logits(sample.read(change)).softmax(1)
        kept = shares.amax(1, keepdim=True) ** (classifier.caution or 0)
        answers = one_hot(shares.argmax(1), classes) * (shares * kept >= 1 - kept)
        misses = class_means(answers.float(), labels, classes) * (counts / (counts + _DOUBTED_ROWS))[:, None]
        recall = class_means(shares, labels, classes).diagonal()[counts > 0]
        return misses.fill_diagonal_(0), float(recall.mean()) - 1 / classes

    def needed(change: Change) -> tuple[Tensor, Tensor]:
        """[K] each: the answers that need what goes, if it is strange, and if it is absent."""
        misses, skill = fare(change)
        added = (misses - usual_misses).amax(0)
        decides = usual_skill - skill > _MOST_LOST_SKILL * max(usual_skill, _LEAST_SKILL)
        return (added > _MISSES_IF_STRANGE) | decides, added > _MISSES_IF_ABSENT

    usual_misses, usual_skill = fare(lambda rows: rows)
    views, blanks = len(job.layout.views), _blanks(job)
    seldom_missing = (job.features.trust == 0).float().mean(0) < _USUAL_SHARE
    for view in range(views if views > 1 else 0):
        if_strange, if_absent = needed(_without_view(view))
        needs.ignored[view], needs.missing[view] = if_strange, if_absent & seldom_missing[view]
    by_column = torch.maximum(fading.gaps, fading.unseen)[:, 0]
    tried = min(_TRIED_COLUMNS, int((by_column > _LEAST_FADING).sum()))
    for column in by_column.topk(tried).indices:
        if_strange, if_absent = needed(_without_column(column, blanks))
        needs.unseen[column] = if_strange & (fading.unseen[column] > 0)
        needs.gaps[column] = if_absent & (fading.gaps[column] > 0)


def _unusual_gaps(job: Job) -> Tensor:
    """[D]: the table columns that seldom have a gap while their view is there."""
    present = (job.features.trust > 0)[:, job.layout.view_of()]
    seldom = (job.features.values.isnan() & present).sum(0) < _USUAL_SHARE * present.sum(0)
    return seldom & ~torch.tensor(job.layout.embeddings)[job.layout.view_of()].to(job.device)


def _blanks(job: Job) -> Tensor:
    """[D]: what stands for a value that isn't known."""
    return torch.where(torch.tensor(job.layout.categories, device=job.device) > 0, UNSEEN_CATEGORY, torch.nan)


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
