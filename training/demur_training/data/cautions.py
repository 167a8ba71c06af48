"""Signs in training data that the held-out figures will flatter the model."""

import re
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from demur_model.views import Column, tables_of
from demur_training.data.column_names import listed, quoted
from demur_training.data.dataset import Dataset

_FEWEST_ROWS = 20
_SAMPLED_ROWS = 2000
_ID_WORDS = {"id", "uid", "idx", "index", "key", "serial", "no", "nr", "number", "row", "seq"}
_TIME_WORDS = {"time", "timestamp", "ts", "date", "day", "datetime", "epoch"}
_GROUP_WORDS = {"patient", "subject", "participant", "machine", "unit", "device", "batch", "lot", "session"}
_SECONDS_SINCE_1970 = (6e8, 2.6e9)
# A field that people fill in after the outcome is often forgotten.
_SLIPS, _SLIPS_IN_GAPS = 0.03, 0.2


def cautions(dataset: Dataset) -> Iterator[str]:
    counts = np.bincount(dataset.labels)
    if single := [name for name, count in zip(dataset.classes, counts, strict=True) if count == 1]:
        subject = "class has" if len(single) == 1 else "classes have"
        yield f"{len(single)} {subject} a single row, too few to learn or to test: {listed(single)}."
    yield from _sentinels(dataset)
    yield from _shared_columns(dataset)
    yield from _other_targets(dataset)
    if len(dataset) < _FEWEST_ROWS:
        return
    # In file order, and the same rows on every run.
    sample = np.sort(np.random.default_rng(0).permutation(len(dataset))[:_SAMPLED_ROWS])
    found: dict[str, list[str]] = {"id": [], "time": [], "leak": [], "gaps": [], "group": []}
    for view in tables_of(dataset.views):
        columns = np.ascontiguousarray(dataset.inputs[view.name][sample].T)
        for column, cells in zip(view.columns, columns, strict=True):
            if sign := _sign(column, cells, sample, dataset.labels[sample]):
                found[sign].append(column.name)
    if found["id"]:
        yield f"{_these(found['id'], 'look')} like an id. Unless it is a measurement, use --drop."
    if found["time"]:
        yield f"{_these(found['time'], 'look')} like a timestamp. Use it with --time, or use --drop."
    if found["leak"]:
        yield (
            f"{_these(found['leak'], 'give')} the label away. "
            "Use --drop, unless it is known before the label is."
        )
    if found["gaps"]:
        yield (
            f"{_these(found['gaps'], 'give')} the label away by being empty or filled. "
            "Use --drop, unless that is known before the label is."
        )
    if dataset.groups is None and found["group"]:
        yield (
            f"{_these(found['group'], 'seem')} to tie rows together. "
            "If new rows will have new values there, use it with --group."
        )
    if dataset.groups is None and dataset.times is None and (evidence := _order_evidence(dataset)):
        yield (
            f"The rows' order is not random: {evidence}. If they follow time or come in groups, "
            "give --time or --group, or the held-out figures will be too good."
        )


def _these(names: list[str], verb: str) -> str:
    names = list(dict.fromkeys(names))
    return f"The column {quoted(names[0])} {verb}s" if len(names) == 1 else f"Each of {listed(names)} {verb}s"


def _sentinels(dataset: Dataset) -> Iterator[str]:
    holding: dict[float, list[str]] = {}
    for column in (column for view in tables_of(dataset.views) for column in view.columns):
        if column.sentinel is not None:
            holding.setdefault(column.sentinel, []).append(column.name)
    for code, names in holding.items():
        yield f"{_these(names, 'hold')} {code:.10g}, far from all other values. It counts as a gap."


def _shared_columns(dataset: Dataset) -> Iterator[str]:
    seen: set[str] = set()
    for view in tables_of(dataset.views):
        if shared := [name for name in view.column_names if name in seen]:
            yield f"The view {quoted(view.name)} shares {listed(shared)} with another: it counts twice."
        seen.update(view.column_names)


def _other_targets(dataset: Dataset) -> Iterator[str]:
    prefix = dataset.label_column.partition("_")[0] + "_"
    if prefix.lower() in ("y_", "label_", "target_", "class_"):
        names = [name for view in tables_of(dataset.views) for name in view.column_names]
        if siblings := [name for name in names if name.startswith(prefix)]:
            yield f"{_these(siblings, 'look')} like another label. If so, use --drop '{prefix}*'."


def _sign(column: Column, cells: NDArray[Any], rows: NDArray[Any], labels: NDArray[Any]) -> str | None:
    filled = ~np.isnan(cells) & (cells != np.float32(column.sentinel or np.nan))
    if not filled.all() and _gives_away(column, filled.astype(np.intp), 2, labels, _SLIPS_IN_GAPS):
        return "gaps"
    if filled.sum() < max(_FEWEST_ROWS, len(cells) / 2):
        return None
    cells, rows, labels = cells[filled].astype(np.float64), rows[filled], labels[filled]
    values, codes = np.unique(cells, return_inverse=True)
    if len(values) < 2:
        return None
    words = set(re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", column.name))
    words = {word.lower() for word in words}
    if column.kind == "number":
        steps = np.diff(cells)
        in_order = bool((steps >= 0).all() or (steps <= 0).all())
        low, high = _SECONDS_SINCE_1970
        is_epoch = any(low * unit < values[0] and values[-1] < high * unit for unit in (1, 1e3, 1e6, 1e9))
        if (words & _TIME_WORDS and (in_order or is_epoch)) or (in_order and is_epoch):
            return "time"
        if len(values) > 0.95 * len(cells) and (values == values.round()).all():
            counts_up = values[-1] - values[0] <= 1.25 * (rows[-1] + 1)
            if in_order or counts_up or words & _ID_WORDS:
                return "id"
    if _gives_away(column, codes, len(values), labels, _SLIPS):
        return "leak"
    repeats = len(values) >= 5 and len(cells) >= 2 * len(values) and (values == values.round()).all()
    in_runs = (np.diff(codes) != 0).sum() == len(values) - 1
    return "group" if repeats and (in_runs or words & (_GROUP_WORDS | {"id"})) else None


def _gives_away(column: Column, codes: NDArray[Any], values: int, labels: NDArray[Any], slips: float) -> bool:
    """Whether a rule on this column alone gets nearly every row right that guessing would get wrong."""
    class_counts = np.bincount(labels)
    classes, by_guessing = int((class_counts > 0).sum()), len(labels) - class_counts.max()
    if by_guessing < 5:
        return False
    if values <= min(3 * classes, len(labels) / 3):
        together = np.zeros((values, len(class_counts)), np.int64)
        np.add.at(together, (codes, labels), 1)
        return bool(len(labels) - together.max(1).sum() <= slips * by_guessing)
    if column.kind != "number" or values < len(labels) / 2:
        return False
    # Ties are put in an order that has nothing to do with the file's, which may be by label.
    shuffled = np.random.default_rng(0).permutation(len(codes))
    ordered = labels[shuffled[np.argsort(codes[shuffled], kind="stable")]]
    return bool((np.diff(ordered) != 0).sum() <= classes - 1 + 0.01 * by_guessing)


def _order_evidence(dataset: Dataset) -> str | None:
    """Sorting by class is harmless, so only what goes beyond it counts."""
    labels = dataset.labels
    same = labels[1:] == labels[:-1]
    changes = int((~same).sum())
    by_chance = (len(labels) - 1) * (1 - ((np.bincount(labels) / len(labels)) ** 2).sum())
    if 2 * len(dataset.classes) <= changes < min(by_chance / 2, by_chance - 4 * by_chance**0.5):
        return f"the label changes {changes:,} times where chance would give {by_chance:,.0f}"
    random = np.random.default_rng(0)
    firsts = random.permutation(np.flatnonzero(same))[:_SAMPLED_ROWS]
    if len(firsts) < 2 * _FEWEST_ROWS:
        return None
    # Each row is compared with the next, and with a random row of its class.
    by_class = np.argsort(labels, kind="stable")
    sizes = np.bincount(labels)
    strangers = by_class[(sizes.cumsum() - sizes)[labels[firsts]] + random.integers(sizes[labels[firsts]])]
    for view in tables_of(dataset.views):
        rows = dataset.inputs[view.name]
        spreads = np.array([column.spread or np.inf for column in view.columns])
        near, far = (
            np.nansum(np.abs(rows[firsts] / spreads - rows[others] / spreads), 1)
            for others in (firsts + 1, strangers)
        )
        decided = int((near != far).sum())
        if (near < far).sum() > max(0.75 * decided, decided / 2 + 2 * decided**0.5):
            return f"in the view {quoted(view.name)}, neighbours are more alike than others of their class"
    return None
