"""Any model at all, known by a column of scores for each class."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from demur_model.errors import DataError, SettingsError
from demur_model.names import SCORES
from demur_model.quoting import counted
from demur_model.views import Column, TableView
from demur_training.data.column_names import listed, quoted
from demur_training.data.dataset import Dataset
from demur_training.data.formats import Data
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter
from demur_training.wrap.layers import Cells, Scores
from demur_training.wrap.user_model import Converted, Prepared, UserModel, some_rows

_ROUNDING, _MOST_ROWS = 1e-3, 0.9


class ScoreColumns(UserModel):
    name = "The model"

    def __init__(self, columns: Sequence[str], classes: Sequence[Any] | None) -> None:
        self._columns, self.classes = columns, None if classes is None else tuple(classes)
        self._top: int | None = None

    def prepare(
        self, data: "Data | Sequence[Data]", selection: Selection, encoding: str, reporter: Reporter
    ) -> Prepared:
        if selection.views_by_prefix or selection.texts or selection.images or SCORES in selection.views:
            raise SettingsError(
                f"--scores makes the view {SCORES!r}. Give any others with --view, under other names."
            )
        selection = replace(selection, views={SCORES: self._columns, **selection.views})
        dataset = load_training(data, selection, encoding=encoding, reporter=reporter, for_wrapping=True)
        dataset = _in_order_given(dataset, self._columns)
        view, scores = dataset.views[0], dataset.inputs[SCORES][np.arange(len(dataset))]
        assert isinstance(view, TableView)
        _check(dataset, view, scores)
        if self.classes is None:
            self.classes = _classes_named_by(view.column_names, dataset.classes)
        self._top = _top(dataset, view, scores)
        tried = some_rows(dataset)
        sample = torch.from_numpy(scores[tried])
        model = Converted(ScoresAt(0, len(view.columns), self._top), sample)
        # A score of 0 or 1 is a number, and no value stands for a gap.
        numbers = TableView(name=SCORES, columns=tuple(Column(name=name) for name in view.column_names))
        dataset = replace(dataset, views=(numbers, *dataset.views[1:]))
        others = [each.name for each in dataset.views[1:]]
        return Prepared(dataset, model, tried, model(sample), unread=others, unwatched=[SCORES])

    def described(self) -> dict[str, Any]:
        return super().described() | {"model": SCORES}

    def settings(self) -> Mapping[str, Any]:
        return {"scores": {None: "logits", 1: "probabilities", 100: "percentages"}[self._top]}


class ScoresAt(nn.Module):
    """Probabilities run from 0 to `top`, and needn't add up to it. Without a top, the scores are logits."""

    def __init__(self, start: int, count: int, top: float | None = None) -> None:
        super().__init__()
        self.places, self.top = slice(start, start + count), top

    def forward(self, cells: Cells) -> Scores:
        scores = cells.values[:, self.places]
        label = scores.argmax(1, keepdim=True)
        if self.top is None:
            return Scores(scores, label, (~(scores.abs() < math.inf),))
        is_valid = (scores >= -_ROUNDING) & (scores <= self.top * (1 + _ROUNDING))
        total = (scores := scores.clamp(min=0)).sum(1, keepdim=True)
        return Scores(scores / total.clamp(min=1e-30), label, (~is_valid, total == 0))


def _top(dataset: Dataset, view: TableView, scores: NDArray[np.float32]) -> int | None:
    """1 for probabilities, 100 for percentages, and None for logits."""
    for top in (1, 100):
        outside = (scores < -_ROUNDING) | (scores > top * (1 + _ROUNDING))
        adds_up = np.isclose(scores.sum(1), top, atol=top * min(0.1, 0.01 * scores.shape[1]))
        is_usual = (adds_up & ~outside.any(1)).mean() > _MOST_ROWS
        if not outside.any() and (top == 1 or is_usual):
            return top
        if is_usual:
            row, place = np.argwhere(outside)[0]
            cause = f"the other rows' scores lie from 0 to {top}, unlike {scores[row, place]:.7g}"
            raise dataset.fault(row, view.column_names[place], f"{cause}. Score the row again.")
    return None


def _in_order_given(dataset: Dataset, given: Sequence[str]) -> Dataset:
    """The columns come in the order of their names and globs, which --classes follows."""
    view = dataset.views[0]
    if not isinstance(view, TableView) or view.name != SCORES:
        raise DataError("The columns of --scores hold no numbers.")
    assert dataset.origin is not None
    table, _ = dataset.origin
    named = dict.fromkeys(name for match in table.matches(given, "--scores") for name in match)
    order = [view.column_names.index(name) for name in named if name in view.column_names]
    return replace(
        dataset,
        views=(TableView(name=SCORES, columns=tuple(view.columns[at] for at in order)), *dataset.views[1:]),
        inputs={**dataset.inputs, SCORES: dataset.inputs[SCORES][np.arange(len(dataset))][:, order]},
    )


def _check(dataset: Dataset, view: TableView, scores: NDArray[np.float32]) -> None:
    if len(view.columns) < 2:
        raise DataError(
            f"--scores needs a column for each class, and names only {quoted(view.column_names[0])}. "
            "If that is the probability of one of two classes, add a column with 1 minus it."
        )
    if words := [column.name for column in view.columns if column.kind == "category"]:
        raise DataError(f"Scores must be numbers, and there are words in {listed(words)}.")
    if len(faults := np.argwhere(~np.isfinite(scores))):
        raise dataset.fault(
            faults[0, 0],
            view.column_names[faults[0, 1]],
            "a score must be a finite number, and this one is empty, NaN or infinite "
            f"({counted(len(faults), 'such score')} in all). For the logarithm of 0, write −100.",
        )


def _classes_named_by(columns: Sequence[str], labels: Sequence[str]) -> tuple[str, ...]:
    found = [_ending(name, labels) for name in columns]
    if unmatched := [name for name, own in zip(columns, found, strict=True) if own is None]:
        raise DataError(
            f"The name of a column of scores must end in its class, unlike {listed(unmatched)}; the labels "
            f"are {listed(labels)}. Leave such a column out, or give the columns' classes with --classes."
        )
    if twice := [name for name, own in zip(columns, found, strict=True) if found.count(own) > 1]:
        raise DataError(f"Several columns of scores end in the same class: {listed(twice)}.")
    return tuple(map(str, found))


def _ending(name: str, labels: Sequence[str]) -> str | None:
    """The longest label that the name ends in, whatever the case and signs.

    `p_11` doesn't end in 1, while `p_1.0`, `p_01` and `P(1)` do.
    """
    bare = re.sub(r"(?<![\d.])0+(?=\d+$)", "", name.rstrip(")]}'\""))
    for spelling in (name.removesuffix(".0"), name, bare.removesuffix(".0")):
        if ends := [end for end in labels if re.search(rf"(?!(?<=\d)\d){_plain(end)}$", _plain(spelling))]:
            return max(ends, key=lambda end: (len(_plain(end).strip("_")), spelling.endswith(end), len(end)))
    return None


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "_", text.casefold())
