"""The layers that a user's model becomes."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from demur_model import devices
from demur_model.nn.stand_in import StandIn
from demur_training.wrap.inputs import GivenRows, Levels

# Votes that tie exactly in the original differ by this much once they are added up in float32.
_TIE = 1e-5
_DENOMINATORS = [*(10.0**decimals for decimals in range(1, 13)), 60.0, 3600.0, 255.0]


class Cells(NamedTuple):
    values: Tensor  # [N, D]
    refusals: tuple[Tensor, ...] = ()  # each [N, any], bool: the original would raise an error on this row


class Scores(NamedTuple):
    values: Tensor  # [N, K], or [N, 1] for the second of two classes: probabilities, or logits
    label: Tensor  # [N, 1]
    refusals: tuple[Tensor, ...]


def accepted(result: Cells | Scores) -> NDArray[np.bool_]:
    none = torch.zeros(len(result.values), 1, dtype=torch.bool)
    return ~torch.cat([none, *result.refusals], 1).any(1).numpy()


def are_probabilities(scores: Tensor) -> bool:
    return bool(((scores >= -1e-4) & (scores <= 1 + 1e-4)).all())


def top_label(scores: Tensor, tie: float = _TIE) -> Tensor:
    """[N, 1]: the first class that has the top score."""
    return (scores >= scores.amax(1, keepdim=True) - tie).float().argmax(1, keepdim=True)


class Graph(StandIn):
    """A converter's output, run by ONNX Runtime."""

    def __init__(self, model: onnx.ModelProto) -> None:
        super().__init__()
        self.model = model
        self.dtype = (
            torch.float64
            if model.graph.input[0].type.tensor_type.elem_type == onnx.TensorProto.DOUBLE
            else torch.float32
        )
        self.session = devices.open_on_cpu(model.SerializeToString(), None)

    def forward(self, values: Tensor) -> list[Tensor]:
        outputs = self.session.run(None, {self.model.graph.input[0].name: values.contiguous().numpy()})
        return [torch.from_numpy(output) for output in outputs]

    def to_onnx(self) -> onnx.ModelProto:
        return self.model


class Transform(nn.Module):
    def __init__(self, graph: Graph) -> None:
        super().__init__()
        self.graph = graph

    def forward(self, cells: Cells) -> Cells:
        return Cells(self.graph(cells.values.to(self.graph.dtype))[0].double(), cells.refusals)


class Classify(nn.Module):
    """`graph` gives scores, and may give a label. Without one, the first class with the top score wins."""

    def __init__(self, graph: Graph, sample: Tensor, *, own_label: bool = True) -> None:
        super().__init__()
        self.graph = graph
        scores, *label = graph(sample.to(graph.dtype))
        self.own_label = own_label and bool(label)
        probabilities = are_probabilities(scores[scores.isfinite()])
        self.middle, self.tie = (0.5, _TIE) if probabilities else (0.0, 0.0)

    def forward(self, cells: Cells) -> Scores:
        scores, *given = self.graph(cells.values.to(self.graph.dtype))
        if self.own_label:
            label = given[0]
        elif scores.shape[1] == 1:
            label = (scores > self.middle).long()
        else:
            label = top_label(scores, self.tie)
        # A logarithm of 0 is a score like any other.
        return Scores(scores, label, (*cells.refusals, ~(scores < math.inf)))


class Pick(nn.Module):
    def __init__(self, places: Sequence[int]) -> None:
        super().__init__()
        self.places = list(places)

    def forward(self, cells: Cells) -> Cells:
        if self.places == list(range(cells.values.shape[1])):
            return cells
        return Cells(cells.values[:, self.places], cells.refusals)


class SideBySide(nn.ModuleList):
    def forward(self, cells: Cells) -> Cells:
        parts = [branch(Cells(cells.values)) for branch in self]
        refusals = (*cells.refusals, *(refusal for part in parts for refusal in part.refusals))
        return Cells(torch.cat([part.values for part in parts], 1), refusals)


class RefuseGaps(nn.Module):
    def forward(self, cells: Cells) -> Cells:
        gaps = cells.values.isnan()
        return Cells(torch.where(gaps, 0, cells.values), (*cells.refusals, gaps))


class Slots(nn.Module):
    """From the codes of Demur's categories to slots."""

    def __init__(self, levels: Sequence[Levels | None]) -> None:
        super().__init__()
        self.coded = nn.Buffer(torch.tensor([each is not None for each in levels]))
        self.count = nn.Buffer(torch.tensor([len(each.known) if each else 0.0 for each in levels]).float())

    def forward(self, cells: Cells) -> Cells:
        if not self.coded.any():
            return cells
        codes = cells.values
        other = torch.where(codes.isnan(), self.count, self.count + 1)
        return Cells(torch.where(~self.coded | ((codes >= 0) & (codes < self.count)), codes, other))


class Decimals(nn.Module):
    """Float64 again, as the model had it. Float32's 50.200001 is 50.2 in a column with one decimal."""

    def __init__(self, sample: GivenRows) -> None:
        super().__init__()
        pairs = zip(sample.raw_columns, sample.cells.numpy().T, strict=True)
        self.scales = nn.Buffer(torch.tensor([_decimal_scale(*pair) for pair in pairs], dtype=torch.float64))

    def forward(self, cells: Cells) -> Cells:
        values = cells.values.double()
        if self.scales.isfinite().any():
            rounded = (values * self.scales).round() / self.scales
            values = torch.where(rounded.float() == cells.values, rounded, values)
        return Cells(values, cells.refusals)


def _decimal_scale(exact: NDArray[Any], cells: NDArray[np.float32]) -> float:
    """The denominator that restores most of a column, or NaN if none does better than float32 itself."""
    if exact.dtype != np.float64:
        return math.nan
    wide, scales = cells.astype(np.float64), _DENOMINATORS
    restored = [(wide == exact).sum(), *(((wide * scale).round() / scale == exact).sum() for scale in scales)]
    return [math.nan, *scales][int(np.argmax(restored))]


class Lookup(nn.Module):
    """Puts a number in place of each slot, in the columns that have a table. Infinity there is a refusal."""

    def __init__(self, tables: Sequence[Sequence[float] | None]) -> None:
        super().__init__()
        sizes = [0 if table is None else len(table) for table in tables]
        numbers = torch.tensor(
            [0.0, *(x for table in tables if table is not None for x in table)], dtype=torch.float64
        )
        self.coded = nn.Buffer(torch.tensor(sizes) > 0)
        self.starts = nn.Buffer((torch.tensor(np.cumsum([1, *sizes[:-1]])) * self.coded).float())
        self.refused = nn.Buffer(numbers.isinf())
        self.numbers = nn.Buffer(torch.where(self.refused, 0, numbers))

    def forward(self, cells: Cells) -> Cells:
        if not self.coded.any():
            return cells
        numbers = self.numbers.to(cells.values.dtype)
        if self.coded.all():
            values = numbers[places := (cells.values + self.starts).long()]
        else:
            places = torch.where(self.coded, cells.values + self.starts, 0).long()
            values = torch.where(self.coded, numbers[places], cells.values)
        return Cells(
            values, (*cells.refusals, self.refused[places]) if self.refused.any() else cells.refusals
        )


def as_numbers(levels: Sequence[Levels | None]) -> Lookup:
    """For categories that are numbers, and are used as such. An unseen one has lost its value."""
    tables: list[Any] = [each and [*each.array()[:-1], math.inf] for each in levels]
    return Lookup(tables)
