"""The columns and words that drove an answer: their Shapley values, estimated by running the graph.

A walk starts from a usual row and no words, and puts the row's own parts in one by one. Each part is credited
with the change that it makes to the label's probability. Every order is also walked backwards.
"""

import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from demur_model.instances import Tensors
from demur_model.manifest import Manifest
from demur_model.names import VIEWS_PRESENT
from demur_model.views import TableView, TextView

MOST_DRIVERS = 10
_LEAST_EFFECT = 0.0005
_LETTERS = r"[^\s!-/:-@\[-`{-~«»–—‘’“”…、。，！？]+"
# A tokenizer gives "don't" back as "don ' t".
_WORD = re.compile(rf"{_LETTERS}(?: ?['’] ?(?:s|t|d|m|re|ve|ll)\b)?")

Flags = NDArray[np.bool_]
Places = NDArray[np.intp]


class Allowance(NamedTuple):
    runs: int
    """The most variants of one row that the graph is given."""
    orders: int


FOR_TABLES, FOR_ENCODERS = Allowance(runs=512, orders=15), Allowance(runs=96, orders=3)


class _CellParts:
    """A table view's parts. One that is left out takes a usual value."""

    def __init__(self, view: TableView, row: NDArray[np.float32]) -> None:
        self.view, self._row = view, row
        usual = view.typical_rows
        self._places = np.flatnonzero(~((usual == row) | (np.isnan(usual) & np.isnan(row))).all(0))

    def __len__(self) -> int:
        return len(self._places)

    def describe(self, part: int) -> dict[str, Any]:
        column = self.view.columns[place := self._places[part]]
        return {"column": column.name, "value": column.shown(self._row[place])}

    def variants(self, kept: Flags, order: Places) -> tuple[NDArray[Any], Flags]:
        """Over the orders, each column goes through its typical values, independently of the others."""
        usual = self.view.typical_rows
        picks = (_shuffled(order.max() + 1, len(self._row)).T + 0.5) * len(usual) / (order.max() + 1)
        cells = np.take_along_axis(usual, picks.astype(np.intp), 0)[order]
        cells[:, self._places] = np.where(kept, self._row[self._places], cells[:, self._places])
        return cells, np.asarray(~np.isnan(cells).all(1))


class _WordParts:
    """A text view's parts. One that is left out is deleted, wherever it occurs."""

    def __init__(self, view: TextView, row: NDArray[np.int64]) -> None:
        self.view, value = view, view.from_row(row)
        self._texts = [value] if isinstance(value, str) else list(value)
        self._words = list(dict.fromkeys(word for text in self._texts for word in _WORD.findall(text)))

    def __len__(self) -> int:
        return len(self._words)

    def describe(self, part: int) -> dict[str, Any]:
        return {"column": None, "value": self._words[part].replace(" ", "")}

    def variants(self, kept: Flags, order: Places) -> tuple[NDArray[Any], Flags]:
        tensor, present = self.view.blank(len(kept)), np.zeros(len(kept), np.bool_)
        for index, flags in enumerate(kept):
            if (row := self._with_only({self._words[part] for part in np.flatnonzero(flags)})) is not None:
                tensor[index], present[index] = row, True
        return tensor, present

    def _with_only(self, words: set[str]) -> NDArray[np.int64] | None:
        texts = (_WORD.sub(lambda found: found[0] * (found[0] in words), text) for text in self._texts)
        return self.view.to_row(self.view.from_columns([re.sub(" +", " ", text) for text in texts]))


def find_drivers(
    manifest: Manifest, probability: Callable[[Tensors], NDArray[np.float32]], row: Tensors
) -> list[dict[str, Any]]:
    """Largest first. `row` is a batch of one, and `probability` gives that of its label for any batch."""
    views: dict[int, _CellParts | _WordParts] = {}
    for index, view in enumerate(manifest.views):
        if row[VIEWS_PRESENT][0, index] and isinstance(view, TableView | TextView):
            cells = row[view.name][0]
            views[index] = _CellParts(view, cells) if isinstance(view, TableView) else _WordParts(view, cells)
    parts = [(each, part) for each in views.values() for part in range(len(each))]
    if not parts:
        return []

    def with_only(kept: Flags, order: Places) -> NDArray[np.float32]:
        inputs = {name: np.broadcast_to(one, (len(kept), *one.shape[1:])) for name, one in row.items()}
        inputs[VIEWS_PRESENT] = present = inputs[VIEWS_PRESENT].copy()
        shares = np.split(kept, np.cumsum([len(each) for each in views.values()]), 1)
        for (index, each), share in zip(views.items(), shares, strict=False):
            inputs[each.view.name], present[:, index] = each.variants(share, order)
        return probability(inputs)

    budget = FOR_ENCODERS if any(view.costly for view in manifest.views) else FOR_TABLES
    effects = _effects(with_only, len(parts), budget)
    return [
        {"view": each.view.name, **each.describe(part), "effect": round(float(effects[index]), 4)}
        for index in np.argsort(-abs(effects), kind="stable")[:MOST_DRIVERS]
        if abs(effects[index]) >= _LEAST_EFFECT
        for each, part in [parts[index]]
    ]


def _effects(
    with_only: Callable[[Flags, Places], NDArray[Any]], parts: int, budget: Allowance
) -> NDArray[Any]:
    """With too many parts for the budget, two rounds first find the runs of neighbours that matter."""
    chosen, runs = np.arange(parts), budget.runs - 1

    def effects_of(groups: Places, orders: int) -> NDArray[Any]:
        """The parts that aren't chosen form one more group."""
        group_of = np.full(parts, groups.max() + 1)
        group_of[chosen] = groups
        return np.asarray(_shapley(with_only, group_of, orders)[groups])

    if 2 * parts > runs:
        groups, finalists = budget.runs // 8 - 2, budget.runs // 4 - 2
        for count in (round((parts * finalists) ** 0.5), finalists):
            sizes = abs(effects_of(np.arange(len(chosen)) * groups // len(chosen), 1))
            chosen = np.sort(chosen[np.argsort(-sizes, kind="stable")[:count]])
        runs //= 2
    effects = np.zeros(parts)
    effects[chosen] = effects_of(np.arange(len(chosen)), min(budget.orders, runs // (2 * len(chosen))))
    return effects


def _shapley(
    with_only: Callable[[Flags, Places], NDArray[Any]], group_of: Places, orders: int
) -> NDArray[Any]:
    """Of each group of parts, from 2 × orders × groups + 1 variants."""
    groups = int(group_of.max()) + 1
    turns = _shuffled(groups, orders)
    turns = np.concatenate([turns, groups - 1 - turns])  # [walks, groups]: when each is put in
    kept = turns[:, None, group_of] < np.arange(groups)[:, None]  # [walks, steps, parts]
    kept = np.concatenate([kept.reshape(-1, len(group_of)), np.ones((1, len(group_of)), np.bool_)])
    found = with_only(kept, np.arange(len(kept)) // groups % orders)
    gains = np.diff(found[:-1].reshape(-1, groups), append=found[-1])
    return np.asarray(np.take_along_axis(gains, turns, 1).mean(0))


@lru_cache(maxsize=64)
def _shuffled(size: int, count: int) -> Places:
    """[count, size]: permutations, always the same, so that a row always gets the same drivers."""
    return np.random.default_rng([size, count]).permuted(np.tile(np.arange(size), (count, 1)), axis=1)
