"""Labelled rows as evidence for a guarantee. Certifying and `evaluate` count them in the same way.

A row that repeats is either a copy, which is no new evidence, or a real recurrence, which carries its weight.
A file can't say which, so there is a `Sample` for each reading, and a bound must hold in both.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from demur_model.guarantees import Facts, Promise
from demur_model.runtime import Model
from demur_model.views import tables_of
from demur_training.certify.outcomes import Flags, Outcomes
from demur_training.data.copies import first_copies, one_of_each_group
from demur_training.data.dataset import Dataset, Indices, RowOrder
from demur_training.data.runs import in_sequence, run_length

# A score this alike from row to row shows runs whose errors may not have turned up.
_ALIKE_SCORES = 0.5
# A run's length is itself estimated, from few runs.
_MARGIN = 1.5


class Trials(NamedTuple):
    """Flags, or chances, a row. A row that a guarantee doesn't count has neither."""

    passed: NDArray[np.bool_ | np.float64]
    failed: NDArray[np.bool_ | np.float64]


@dataclass(frozen=True)
class Sample:
    outcomes: Outcomes
    classes: tuple[str, ...]
    rows: Indices
    """Their places among the labelled rows and, after those, the unlabelled ones."""
    unlabelled: Flags
    order: RowOrder | None = None
    """None where each row is of another group."""

    @classmethod
    def of(cls, outcomes: Outcomes, classes: tuple[str, ...]) -> Self:
        """Of labelled rows, taken to be independent."""
        return cls(outcomes, classes, np.arange(len(outcomes)), np.zeros(len(outcomes), np.bool_))

    def __len__(self) -> int:
        return len(self.rows)

    def where(self, wanted: Flags) -> Self:
        kept = np.flatnonzero(wanted)
        return replace(
            self, outcomes=self.outcomes.take(kept), rows=self.rows[kept], unlabelled=self.unlabelled[kept]
        )

    def says_class(self, promise: Promise) -> Flags:
        return np.equal(self.outcomes.label, self._index(promise))

    def trials(
        self,
        promise: Promise,
        answered: Flags | None = None,
        *,
        right: Flags | None = None,
        hopeful: bool = False,
    ) -> Trials:
        """A row without a label does whatever is worst for the promise or, if `hopeful`, best."""
        outcomes = self.outcomes
        answered = outcomes.answered if answered is None else answered
        right = outcomes.correct if right is None else right
        is_class = outcomes.truth == self._index(promise)
        known = _judged(promise, Facts(answered, right, outcomes.covered, self.says_class(promise), is_class))
        if not self.unlabelled.any():
            return known
        passes, failures = np.array(list(self.possible_trials(promise, answered))).swapaxes(0, 1)
        unknown = (passes.any(0), failures.all(0)) if hopeful else (passes.all(0), failures.any(0))
        return Trials(*np.where(self.unlabelled, unknown, known))

    def possible_trials(self, promise: Promise, answered: Flags) -> Iterator[Trials]:
        """If each row's truth were its label, the promise's class, or neither."""
        says, always = self.says_class(promise), np.ones(len(self), np.bool_)
        for right, is_class in ((always, says), (says, always), (~always, ~always)):
            yield _judged(promise, Facts(answered, right, right, says, is_class))

    def rows_a_trial(self, promise: Promise) -> float:
        """How many of the rows that it counts are worth one independent row: the design effect."""
        if self.order is None:
            return 1.0
        outcomes = self.outcomes.take(np.flatnonzero(~self.unlabelled))
        is_counted = np.logical_or(*self.trials(promise, np.ones(len(self), np.bool_)))[~self.unlabelled]
        ranks = np.searchsorted(np.sort(outcomes.belief), outcomes.belief)
        order, sorted_order = self.order, replace(self.order, by_column=True)
        of_scores = run_length(ranks, outcomes.truth, sorted_order, _ALIKE_SCORES)
        if of_scores < run_length(ranks, outcomes.truth, order, _ALIKE_SCORES):
            order = sorted_order  # a steady trend in the scores: the file is sorted by something like them
        of_errors = run_length(outcomes.correct[is_counted], outcomes.truth[is_counted], order)
        length = max(order.run_length, of_scores, of_errors)
        return 1 + _MARGIN * (length - 1)

    def _index(self, promise: Promise) -> int:
        return -2 if promise.class_name is None else self.classes.index(promise.class_name)


def _judged(promise: Promise, rows: Facts) -> Trials:
    counts, fails = promise.counts(rows), promise.fails(rows)
    return Trials(counts & ~fails, counts & fails)


def ways_to_count(dataset: Dataset) -> list[Indices]:
    """Each row once, however often it is there. Then, if that differs, every row."""
    every = one_of_each_group(dataset)
    once = np.sort(every[np.unique(first_copies(dataset)[every], return_index=True)[1]])
    return [once] if len(once) == len(every) else [once, every]


class CountedRows(NamedTuple):
    labelled: Dataset
    counts: Sequence[Indices]
    """The rows in each way of counting them."""
    unlabelled: Dataset | None
    """Those of an export's random sample, which always count."""
    novel: Sequence[int] = ()
    """Classes whose rows stand for those of a class that the model lacks, which no set can hold."""

    def samples(
        self, model: Model, classes: Sequence[int], of_labelled: Outcomes | None = None
    ) -> list[Sample]:
        """With the probabilities of these classes. `of_labelled` spares those rows a second run."""
        dataset, parts = self.labelled, [of_labelled or Outcomes.of(model, self.labelled, classes=classes)]
        if self.unlabelled:
            parts.append(Outcomes.of(model, self.unlabelled, classes=classes))
        outcomes, order = Outcomes.joined(parts), dataset.order if dataset.groups is None else None
        if self.novel:
            chance = np.where(np.isin(outcomes.truth, self.novel), -np.inf, outcomes.true_probability)
            outcomes = replace(outcomes, true_probability=chance)
        places = [np.r_[in_sequence(dataset, rows), len(dataset) : len(outcomes)] for rows in self.counts]
        return [Sample(outcomes.take(at), dataset.classes, at, at >= len(dataset), order) for at in places]

    def codes(self) -> dict[str, NDArray[np.intp]]:
        """As `category_codes`, for each place that `Sample.rows` may name."""
        parts = [category_codes(part) for part in (self.labelled, self.unlabelled) if part]
        return {column: np.concatenate([part[column] for part in parts]) for column in parts[0]}


def category_codes(dataset: Dataset) -> dict[str, NDArray[np.intp]]:
    """For each category column, each row's index among its categories, or −1."""
    found: dict[str, NDArray[np.intp]] = {}
    for view in tables_of(dataset.views):
        if any(column.kind == "category" for column in view.columns):
            cells = np.nan_to_num(dataset.inputs[view.name][np.arange(len(dataset))], nan=-1)
            present = dataset.present[:, dataset.views.index(view)]
            for place, column in enumerate(view.columns):
                if column.kind == "category":
                    found.setdefault(column.name, np.where(present, cells[:, place], -1).astype(np.intp))
    return found
