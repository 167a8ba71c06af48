"""Converting a pipeline one step at a time, each checked against the original on the rows that reach it."""

import math
from collections.abc import Callable, Sequence, Sized
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import torch
from numpy.typing import NDArray
from scipy import sparse
from sklearn.impute import SimpleImputer
from sklearn.utils import _safe_indexing
from torch import Tensor, nn

from demur_model.devices import first_line
from demur_model.errors import ConversionError, DemurError
from demur_training.fit.export.builder import FREE, Value, element_type
from demur_training.wrap.graphs import find_outputs, finish_classifier, start_graph, tidied
from demur_training.wrap.inputs import Levels
from demur_training.wrap.kinds.estimator.encoders import Impute, dense, encode
from demur_training.wrap.kinds.estimator.libraries import XGBoost, library_of, refusal, with_skl2onnx
from demur_training.wrap.kinds.estimator.structure import BRANCHING, ENCODERS, branches_of, steps_of
from demur_training.wrap.kinds.estimator.trees import lower_thresholds, raise_thresholds
from demur_training.wrap.layers import (
    Cells,
    Classify,
    Graph,
    Lookup,
    Pick,
    RefuseGaps,
    SideBySide,
    Transform,
    as_numbers,
)
from demur_training.wrap.table_model import MOST_DIFFERING, differing

_ROWS_WITH_GAPS = 400


class Flow(NamedTuple):
    """Some rows between two steps."""

    original: Any
    """As the step before gave them in Python."""
    cells: Tensor
    levels: Sequence[Levels | None]


def convert_transformers(steps: list[tuple[str, Any]], flow: Flow) -> tuple[nn.Module, Flow]:
    layers = nn.Sequential()
    for title, step in steps:
        layer, levels = _blaming(title, _transformer, title, step, flow)
        result = layer(Cells(flow.cells))
        kept = np.flatnonzero(result.accepted())
        if not len(kept):
            raise ConversionError(
                f"{title} takes none of the rows: each has a gap or a category that it refuses."
            )
        original = _blaming(title, step.transform, _safe_indexing(flow.original, kept))
        flow = Flow(original, result.values[kept], levels)
        numbers = [place for place, each in enumerate(levels) if each is None]
        expected = (
            dense(original)[:, numbers].astype(np.float64) if np.shape(original)[1] == len(levels) else None
        )
        if expected is None or differing(expected, flow.cells[:, numbers].numpy()).mean() > MOST_DIFFERING:
            raise ConversionError(f"{title} gives other values once it is converted to ONNX.")
        layers.append(layer)
    return layers, flow


def convert_classifier(title: str, estimator: Any, flow: Flow) -> nn.Module:
    layers: nn.Module = _blaming(title, _classifier, title, estimator, flow)
    return layers


def _blaming(title: str, action: Callable[..., Any], *args: Any) -> Any:
    try:
        return action(*args)
    except DemurError:
        raise
    except Exception as error:  # each converter has errors of its own
        raise refusal(title, f"{type(error).__name__}: {first_line(error)}") from error


def _transformer(title: str, step: Any, flow: Flow) -> tuple[nn.Module, Sequence[Levels | None]]:
    if isinstance(step, BRANCHING):
        branches, levels = SideBySide(), list[Levels | None]()
        for name, branch, places in branches_of(step, len(flow.levels)):
            part = Flow(
                _safe_indexing(flow.original, places, axis=1),
                flow.cells[:, places],
                [flow.levels[p] for p in places],
            )
            layers, part = convert_transformers(steps_of(branch, name), part)
            branches.append(nn.Sequential(Pick(places), layers))
            levels += part.levels
        return branches, levels
    if type(step) is SimpleImputer:
        return (layer := Impute(step, flow.levels)), layer.levels
    layers = nn.Sequential()
    if type(step) in ENCODERS and all(flow.levels):
        layers.append(encode(step, [each for each in flow.levels if each]))
    else:
        layers.append(as_numbers(flow.levels))
        cells = layers(Cells(flow.cells)).values
        transform = Transform(_transformer_graph(step, flow, cells))
        layers.extend(_minding_gaps(title, transform, lambda rows: dense(step.transform(rows)), flow, cells))
    return layers, [None] * layers(Cells(flow.cells[:1])).values.shape[1]


def _transformer_graph(step: Any, flow: Flow, cells: Tensor) -> Graph:
    """In the precision that the original computes in, if the converter and the runtime have it."""

    def graph_in(dtype: torch.dtype) -> Graph:
        model = tidied(with_skl2onnx(step, cells.shape[1], double=dtype == torch.float64))
        width = Graph(model)(cells[:1].nan_to_num().to(dtype))[0].numel()
        builder, given = start_graph(cells.shape[1], dtype)
        made = builder.node("Cast", builder.splice(model, [given.name])[0], to=element_type(dtype))
        made = builder.node("Reshape", made, builder.integers([-1, width]))
        return Graph(builder.finish({"made": Value(made, dtype, (FREE, width))}))

    if dense(_safe_indexing(flow.original, [0])).dtype != np.float32:
        with suppress(Exception):
            return graph_in(torch.float64)
    return graph_in(torch.float32)


def _classifier(title: str, estimator: Any, flow: Flow) -> nn.Module:
    library, width = library_of(estimator), len(flow.levels)
    layers = nn.Sequential(as_numbers(flow.levels) if not _categorical(flow) else _codes(flow))
    model = tidied(library.convert(estimator, width))
    if model.graph.input[0].type.tensor_type.elem_type == element_type(torch.float64):
        raise_thresholds(model, *_numbers(flow))
    if isinstance(library, XGBoost):
        lower_thresholds(model, *_numbers(flow))
        # It takes the cells that a sparse matrix leaves out as gaps.
        marker = 0.0 if sparse.issparse(flow.original) else getattr(estimator, "missing", math.nan)
        layers.extend([_AsGap(marker)] if marker == marker else [])
    cells, plain = layers(Cells(flow.cells)).values, Graph(model)
    *_, (scores,) = plain.session.run(
        None, {model.graph.input[0].name: cells[:1].nan_to_num().to(plain.dtype).numpy()}
    )
    builder, given = start_graph(width, plain.dtype)
    outputs = find_outputs(model.graph, title)
    graph = Graph(
        finish_classifier(
            builder, model, [given.name], outputs, len(scores) if isinstance(scores, Sized) else 1
        )
    )

    def probabilities(rows: Any) -> NDArray[Any] | None:
        given = library.probabilities(estimator, rows)
        if given is None:
            estimator.predict(rows)
        return given

    # The runtime breaks a tie of votes another way, and an SVM's label need not be its likeliest class.
    has_svm = any(node.op_type == "SVMClassifier" for node in model.graph.node)
    own_label = has_svm or (library.needs_skl2onnx and not hasattr(estimator, "predict_proba"))
    return layers.extend(
        _minding_gaps(title, Classify(graph, cells, own_label=own_label), probabilities, flow, cells)
    )


def _categorical(flow: Flow) -> list[int]:
    """The columns that reach LightGBM or XGBoost as pandas' `category`."""
    types = flow.original.dtypes if isinstance(flow.original, pd.DataFrame) else []
    return [place for place, kind in enumerate(types) if isinstance(kind, pd.CategoricalDtype)]


def _codes(flow: Flow) -> Lookup:
    return Lookup([[*range(len(each.known)), math.nan, math.nan] if each else None for each in flow.levels])


def _minding_gaps(
    title: str, layer: nn.Module, original: Callable[[Any], NDArray[Any] | None], flow: Flow, cells: Tensor
) -> list[nn.Module]:
    """A step that raises an error on a gap, or whose conversion treats one differently, refuses such rows."""
    random = np.random.default_rng(0)
    rows = random.integers(len(cells), size=_ROWS_WITH_GAPS)
    gaps = random.random((len(rows), cells.shape[1])) < 0.2
    probe = _safe_indexing(flow.original, rows)
    if isinstance(probe, pd.DataFrame):
        probe = probe.reset_index(drop=True).mask(gaps)
    elif sparse.issparse(probe):
        probe = type(probe)(np.where(gaps, np.nan, dense(probe)))
    else:
        probe = np.where(gaps, np.nan, probe)
    try:
        expected = original(probe)
    except ValueError:
        return [RefuseGaps(), layer]
    actual = layer(Cells(cells[rows].masked_fill(torch.from_numpy(gaps), math.nan))).values.numpy()
    if expected is None or differing(expected.astype(np.float64), actual).mean() <= MOST_DIFFERING:
        return [layer]
    if cells.isnan().any():
        raise ConversionError(f"{title} gives other values on rows with gaps once it is converted to ONNX.")
    return [RefuseGaps(), layer]


class _AsGap(nn.Module):
    def __init__(self, marker: float) -> None:
        super().__init__()
        self.marker = marker

    def forward(self, cells: Cells) -> Cells:
        return Cells(torch.where(cells.values == self.marker, math.nan, cells.values), cells.refusals)


def _numbers(flow: Flow) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """The rows as the original has them, and as the graph does. Categories are 0 in both."""
    numbers = [place for place, each in enumerate(flow.levels) if each is None]
    exact, computed = np.zeros((2, *flow.cells.shape))
    exact[:, numbers] = dense(_safe_indexing(flow.original, numbers, axis=1))
    computed[:, numbers] = flow.cells[:, numbers].numpy()
    return exact, computed
