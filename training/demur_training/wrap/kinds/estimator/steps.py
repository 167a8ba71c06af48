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
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.impute import SimpleImputer
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import _safe_indexing
from torch import Tensor, nn

from demur_model.devices import first_line
from demur_model.errors import ConversionError, DemurError
from demur_training.fit.export.builder import FREE, Value, element_type
from demur_training.wrap.graphs import find_outputs, finish_classifier, start_graph, tidied
from demur_training.wrap.inputs import Levels
from demur_training.wrap.kinds.estimator.boosters import XGBoost
from demur_training.wrap.kinds.estimator.encoders import Impute, dense, encode
from demur_training.wrap.kinds.estimator.ensembles import Average, Calibrate, Response, Vote, weights_of
from demur_training.wrap.kinds.estimator.library import refusal, with_skl2onnx
from demur_training.wrap.kinds.estimator.structure import (
    BRANCHING,
    ENCODERS,
    FUNCTIONS,
    THRESHOLDS,
    branches_of,
    library_of,
    members_of,
    steps_of,
)
from demur_training.wrap.kinds.estimator.trees import lower_thresholds, raise_thresholds
from demur_training.wrap.layers import (
    Cells,
    Classify,
    Graph,
    Lookup,
    Pick,
    RefuseGaps,
    Scores,
    SideBySide,
    Transform,
    accepted,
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
        kept = np.flatnonzero(accepted(result))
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


def convert_estimator(estimator: Any, flow: Flow, *, raw: bool = False) -> nn.Sequential:
    """A classifier or a pipeline. `raw` asks for its decision function in place of its probabilities."""
    *transformers, (title, final) = steps_of(estimator)
    preparation, flow = convert_transformers(transformers, flow)
    convert = _ensemble if members_of(final) else _classifier
    layers = nn.Sequential(preparation, _blaming(title, convert, title, final, flow, raw))
    last = estimator.steps[-1][1] if hasattr(estimator, "steps") else estimator
    return layers.append(_Threshold(last)) if isinstance(last, THRESHOLDS) else layers


def _ensemble(title: str, estimator: Any, flow: Flow, raw: bool) -> nn.Module:
    members, layers = members_of(estimator), list[nn.Module]()
    if isinstance(estimator, VotingClassifier):
        votes = [Vote(len(estimator.classes_))] * (estimator.voting == "hard")
        return Average(
            [convert_estimator(each, flow).extend(votes) for each in members], weights_of(estimator)
        )
    if isinstance(estimator, CalibratedClassifierCV):
        for fold, member in zip(estimator.calibrated_classifiers_, members, strict=True):
            method = "decision_function" if hasattr(member, "decision_function") else "predict_proba"
            layers.append(
                nn.Sequential(_response(member, method, flow), Calibrate(fold, raw=method != "predict_proba"))
            )
        return Average(layers, weights_of(estimator))
    if "predict" in estimator.stack_method_:
        raise refusal(title, "it has stack_method='predict'")
    stacked = SideBySide(
        _response(*pair, flow) for pair in zip(members, estimator.stack_method_, strict=True)
    )
    stacked.extend([as_numbers(flow.levels)] * estimator.passthrough)
    result = stacked(Cells(flow.cells))
    original = estimator.transform(_safe_indexing(flow.original, kept := np.flatnonzero(accepted(result))))
    flow = Flow(original, result.values[kept], [None] * result.values.shape[1])
    return nn.Sequential(stacked, convert_estimator(estimator.final_estimator_, flow, raw=raw))


def _response(member: Any, method: str, flow: Flow) -> nn.Module:
    layers = convert_estimator(member, flow, raw=method == "decision_function")
    return Response(
        layers, flow.cells, lambda rows: getattr(member, method)(_safe_indexing(flow.original, rows))
    )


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
    elif isinstance(step, FunctionTransformer):
        layers.extend([as_numbers(flow.levels), _Function(FUNCTIONS[step.func])])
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


def _classifier(title: str, estimator: Any, flow: Flow, raw: bool) -> nn.Module:
    library, width = library_of(estimator), len(flow.levels)
    layers = nn.Sequential(as_numbers(flow.levels) if not _categorical(flow) else _codes(flow))
    model = tidied(library.convert(estimator, title, width, raw=raw))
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
        return None if raw else given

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


class _Function(nn.Module):
    def __init__(self, function: Callable[[Tensor], Tensor]) -> None:
        super().__init__()
        self.function = function

    def forward(self, cells: Cells) -> Cells:
        """Few steps take infinity."""
        endless = (values := self.function(cells.values)).abs() == math.inf
        return Cells(torch.where(endless, 0, values), (*cells.refusals, endless))


class _Threshold(nn.Module):
    """The label of a classifier of two classes that has its own threshold."""

    def __init__(self, classifier: Any) -> None:
        super().__init__()
        positive = getattr(classifier, "pos_label", None)
        self.positive = 1 if positive is None else list(classifier.classes_).index(positive)
        threshold = getattr(classifier, "best_threshold_", getattr(classifier, "threshold", "auto"))
        self.threshold = None if threshold == "auto" else float(threshold)

    def forward(self, scores: Scores) -> Scores:
        if self.threshold is None:
            return scores
        # Where the original has exactly the threshold, float32 may have a little less.
        reached = scores.values[:, self.positive, None] >= self.threshold - 1e-6
        return scores._replace(label=torch.where(reached, self.positive, 1 - self.positive))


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
