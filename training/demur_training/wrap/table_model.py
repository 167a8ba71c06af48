"""A model of tables: converting it into layers, and checking that they answer as it does."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray
from torch import nn

from demur_model.devices import first_line
from demur_model.errors import ConversionError, DemurError
from demur_model.quoting import counted
from demur_training.data.formats import Data
from demur_training.data.selection import Selection
from demur_training.fit.threads import torch_threads
from demur_training.reporter import Reporter
from demur_training.wrap.inputs import Feature, GivenRows, Offered
from demur_training.wrap.layers import Cells, Scores, accepted
from demur_training.wrap.rows import ModelRows, read_rows
from demur_training.wrap.user_model import Converted, Prepared, UserModel, some_rows

_ROWS_AT_ONCE = 8192
_HOSTILE_CELLS = (np.nan, 3e38, -3e38, -1.0, 0.5)
_TOLERANCE = 1e-3
_NUDGES = (0.0, -1.2e-7, 1.2e-7)  # relative: float32's last digit
# Shares of the rows. A tie, as between neighbours at one distance, may be broken another way on a rare one.
MOST_DIFFERING, _MOST_RELABELLED = 0.005, 0.001
# More may differ where the original itself changes its answer with a number's seventh digit.
_MOST_ROUNDED, _MOST_RELABELLED_BY_ROUNDING = 0.03, 0.005


class Reference(NamedTuple):
    """The model's own answers."""

    labels: NDArray[np.int64]
    scores: NDArray[Any] | None


class TableModel(UserModel):
    @abstractmethod
    def features(self, offered: Offered) -> list[Feature]: ...

    @abstractmethod
    def convert(self, features: Sequence[Feature], sample: GivenRows) -> nn.Module:
        """Layers from `Cells` to `Scores`, that can be exported."""

    @abstractmethod
    def answer(self, raw_columns: Sequence[NDArray[Any]]) -> Reference: ...

    def prepare(
        self, data: "Data | Sequence[Data]", selection: Selection, encoding: str, reporter: Reporter
    ) -> Prepared:
        with torch_threads(1), _advising_scores():
            rows = read_rows(data, self.features, selection, encoding, reporter)
            dataset, tried = rows.dataset, some_rows(rows.dataset)
            layers = self.convert(rows.features, rows.sample.take(tried))
            _check(self, layers, rows, reporter)
            whole = nn.Sequential(rows.entry, layers)
            cells = torch.from_numpy(np.column_stack([each[tried] for each in dataset.inputs.values()]))
            _try_hostile_cells(self.name, whole, cells.shape[1])
            model = Converted(whole, cells)
            return Prepared(dataset, model, tried, model(cells))


@contextmanager
def _advising_scores() -> Iterator[None]:
    try:
        yield
    except ConversionError as error:
        advice = "Any model can be wrapped by its scores instead: see --scores."
        raise ConversionError(f"{str(error).rstrip('.')}. {advice}") from error


def differing(expected: NDArray[Any], actual: NDArray[Any]) -> NDArray[np.bool_]:
    """For each row, whether by more than float32's rounding."""
    return np.asarray(~np.isclose(actual, expected, _TOLERANCE, _TOLERANCE, equal_nan=True).all(1))


def _try_hostile_cells(name: str, layers: nn.Module, width: int) -> None:
    """In the service, a row that makes the graph fail would take other callers' rows with it."""
    try:
        layers(Cells(torch.tensor(_HOSTILE_CELLS)[:, None].repeat(1, width)))
    except Exception as error:  # the runtime's errors share no base class
        raise ConversionError(
            f"{name} fails on gaps or extreme numbers, which a service has to survive: {first_line(error)}"
        ) from error


class _Differences(NamedTuple):
    labels: NDArray[np.int64]
    """The converted model's, or −1."""
    scores_differ: NDArray[np.bool_]
    label_differs: NDArray[np.bool_]
    by_rounding: NDArray[np.bool_]


def _check(model: TableModel, layers: nn.Module, rows: ModelRows, reporter: Reporter) -> None:
    """The converted model against the original, on every row given."""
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
        (differs & ~rounded).mean() > MOST_DIFFERING
        or (relabelled & ~rounded).mean() > _MOST_RELABELLED
        or differs.mean() > _MOST_ROUNDED
        or relabelled.mean() > _MOST_RELABELLED_BY_ROUNDING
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


def _compare(model: TableModel, layers: nn.Module, rows: ModelRows, sample: GivenRows) -> _Differences:
    scores: Scores = layers(Cells(sample.cells))
    values, answered = scores.values.numpy(), accepted(scores)
    labels = np.where(answered, scores.label[:, 0].numpy(), -1)
    differs, relabelled, rounded = np.zeros((3, len(labels)), np.bool_)
    if len(kept := np.flatnonzero(answered)):
        differs[kept], relabelled[kept] = _unlike(
            model, sample.take(kept).raw_columns, values[kept], labels[kept]
        )
    if len(odd := np.flatnonzero(differs | relabelled)):
        for nudge in _NUDGES:
            nudged = [
                column if feature.levels else _nudged(column, nudge)
                for feature, column in zip(rows.features, sample.take(odd).raw_columns, strict=True)
            ]
            rounded[odd] |= ~np.any(_unlike(model, nudged, values[odd], labels[odd]), 0)
    return _Differences(labels, differs, relabelled, rounded)


def _nudged(column: NDArray[Any], nudge: float) -> NDArray[Any]:
    """Numbers that float32 holds exactly stay as they are."""
    narrow = column.astype(np.float32).astype(column.dtype)
    return np.where(narrow == column, column, narrow * (1 + nudge))


def _unlike(
    model: TableModel, raw_columns: list[NDArray[Any]], scores: NDArray[Any], labels: NDArray[np.int64]
) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
    """For each row, whether the original has other scores, and whether another label that is no tie."""
    try:
        expected = model.answer(raw_columns)
    except DemurError:
        raise
    except Exception as error:  # a user's model may raise anything
        raise ConversionError(f"{model.name} fails on the rows given: {first_line(error)}") from error
    relabelled, rows = labels != expected.labels, np.arange(len(labels))
    if expected.scores is None:
        return np.zeros_like(relabelled), relabelled
    if expected.scores.shape[1] > 1:
        lead = abs(expected.scores[rows, expected.labels] - expected.scores[rows, labels])
        relabelled &= lead >= _TOLERANCE / 10
    return differing(expected.scores, scores), relabelled


def _too_precise(rows: ModelRows) -> str:
    """Float32 keeps about seven digits, which isn't enough for a timestamp or a long id."""
    for feature, exact, cells in zip(
        rows.features, rows.sample.raw_columns, rows.sample.cells.T, strict=True
    ):
        if feature.levels is None and len(np.unique(cells.numpy())) < 0.99 * len(np.unique(exact)):
            return f" The column {feature.column!r} has more digits than the file's float32 keeps."
    return ""
