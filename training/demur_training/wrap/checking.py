"""Checking a converted model against the original, on every row given."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from torch import nn

from demur_model.devices import first_line
from demur_model.errors import ConversionError, DemurError
from demur_training.reporter import Reporter
from demur_training.wording import counted
from demur_training.wrap import likeness
from demur_training.wrap.layers import Cells, Scores
from demur_training.wrap.rows import ModelRows
from demur_training.wrap.user_model import GivenRows, UserModel

_ROWS_AT_ONCE = 8192
_NUDGES = (0.0, -1.2e-7, 1.2e-7)  # relative: float32's last digit


class _Differences(NamedTuple):
    labels: NDArray[np.int64]
    """The converted model's, or −1."""
    scores_differ: NDArray[np.bool_]
    label_differs: NDArray[np.bool_]
    by_rounding: NDArray[np.bool_]


def check(model: UserModel, layers: nn.Module, rows: ModelRows, reporter: Reporter) -> NDArray[np.int64]:
    """The converted model's label for each row, or −1 where it has none."""
    count = len(rows.dataset)
    parts = np.array_split(np.arange(count), -(-count // _ROWS_AT_ONCE))
    found = [_compare(model, layers, rows, rows.sample.take(part)) for part in parts]
    labels, differs, relabelled, rounded = map(np.concatenate, zip(*found, strict=True))
    unanswerable = "a gap that it doesn't take, or a category that it doesn't know"
    if (refused := int((labels < 0).sum())) > count / 2:
        raise ConversionError(
            f"{model.name} has no answer for {refused:,} of the {count:,} rows: they have {unanswerable}."
        )
    change = (
        f"Once converted to ONNX, {model.name} gives other probabilities on {differs.sum():,} of the "
        f"{count:,} rows, and another label on {relabelled.sum():,}."
    )
    if (
        (differs & ~rounded).mean() > likeness.MOST_DIFFERING
        or (relabelled & ~rounded).mean() > likeness.MOST_RELABELLED
        or differs.mean() > likeness.MOST_ROUNDED
        or relabelled.mean() > likeness.MOST_RELABELLED_BY_ROUNDING
    ):
        raise ConversionError(f"{change} No file was written.{_too_precise(rows)}")
    if differs.any() or relabelled.any():
        reporter.warn(f"{change} So few are put down to ties and rounding: the file takes float32.")
    else:
        same = counted(count - refused, "row")
        reporter.note(f"Converted {model.name}, which answers as the original does on {same}.")
    if refused:
        reporter.warn(
            f"{model.name} has no answer for {counted(refused, 'row')}, with {unanswerable}. "
            "Such a row abstains, with no label."
        )
    return labels


def _compare(model: UserModel, layers: nn.Module, rows: ModelRows, sample: GivenRows) -> _Differences:
    scores: Scores = layers(Cells(sample.cells))
    values, accepted = scores.values.numpy(), scores.accepted()
    labels = np.where(accepted, scores.label[:, 0].numpy(), -1)
    differs, relabelled, rounded = np.zeros((3, len(labels)), np.bool_)
    if len(kept := np.flatnonzero(accepted)):
        differs[kept], relabelled[kept] = _unlike(
            model, sample.take(kept).originals, values[kept], labels[kept]
        )
    if len(odd := np.flatnonzero(differs | relabelled)):
        for nudge in _NUDGES:
            nudged = [
                column if feature.levels else _nudged(column, nudge)
                for feature, column in zip(rows.features, sample.take(odd).originals, strict=True)
            ]
            rounded[odd] |= ~np.any(_unlike(model, nudged, values[odd], labels[odd]), 0)
    return _Differences(labels, differs, relabelled, rounded)


def _nudged(column: NDArray[Any], nudge: float) -> NDArray[Any]:
    """Numbers that float32 holds exactly stay as they are."""
    narrow = column.astype(np.float32).astype(column.dtype)
    return np.where(narrow == column, column, narrow * (1 + nudge))


def _unlike(
    model: UserModel, originals: list[NDArray[Any]], scores: NDArray[Any], labels: NDArray[np.int64]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For each row, whether the original has other scores, and whether another label that is no tie."""
    try:
        expected = model.answer(originals)
    except DemurError:
        raise
    except Exception as error:  # a user's model may raise anything
        raise ConversionError(f"{model.name} fails on the rows given: {first_line(error)}") from error
    relabelled, rows = labels != expected.labels, np.arange(len(labels))
    if expected.scores is None:
        return np.zeros_like(relabelled), relabelled
    if expected.scores.shape[1] > 1:
        lead = abs(expected.scores[rows, expected.labels] - expected.scores[rows, labels])
        relabelled &= lead >= likeness.TOLERANCE / 10
    return likeness.differing(expected.scores, scores), relabelled


def _too_precise(rows: ModelRows) -> str:
    """Float32 keeps about seven digits, which isn't enough for a timestamp or a long id."""
    for feature, exact, cells in zip(rows.features, rows.sample.originals, rows.sample.cells.T, strict=True):
        if feature.levels is None and len(np.unique(cells.numpy())) < 0.99 * len(np.unique(exact)):
            return f" The column {feature.column!r} has more digits than the file's float32 keeps."
    return ""
