"""Mending what the converters of trees lose.

A threshold is often a value that occurs, or halfway between two, where a third occurs. Rounding then decides.
"""

from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import helper, numpy_helper
from scipy.ndimage import maximum_filter1d

from demur_training.wrap.graphs import ML

_NEIGHBOURS = 15  # the values around a threshold that show how much is lost to rounding there


def restore_thresholds(model: onnx.ModelProto, splits: Iterable[tuple[int, float]]) -> None:
    """For trees that compare in float64. `splits` has each split's column and threshold."""
    exact = {(column, float(np.float32(threshold))): threshold for column, threshold in splits}
    node, given = _ensemble(model)
    pairs = zip(given["nodes_featureids"].ints, given["nodes_values"].floats, strict=True)
    thresholds = numpy_helper.from_array(np.array([exact.get(pair, pair[1]) for pair in pairs], np.float64))
    node.attribute.remove(given["nodes_values"])
    node.attribute.append(helper.make_attribute("nodes_values_as_tensor", thresholds))
    model.graph.input[0].type.tensor_type.elem_type = onnx.TensorProto.DOUBLE
    next(each for each in model.opset_import if each.domain == ML).version = 3


def raise_thresholds(model: onnx.ModelProto, exact: NDArray[Any], computed: NDArray[Any]) -> None:
    """After `restore_thresholds`. A value that equals its threshold stays below it, however it was rounded.

    `exact` and `computed` are some rows, as the original and the graph have them when they reach the trees.
    """
    _, given = _ensemble(model)
    stored = given["nodes_values_as_tensor"].t
    thresholds, columns = numpy_helper.to_array(stored).copy(), np.array(given["nodes_featureids"].ints)
    is_split = np.array(given["nodes_modes"].strings) == b"BRANCH_LEQ"
    for column in np.unique(columns[is_split]):
        values, first = np.unique(exact[:, column], return_index=True)
        errors = maximum_filter1d(np.nan_to_num(abs(values - computed[first, column])), _NEIGHBOURS)
        own = is_split & (columns == column)
        thresholds[own] += 2 * errors[np.searchsorted(values, thresholds[own]).clip(max=len(values) - 1)]
    stored.CopyFrom(numpy_helper.from_array(thresholds))


def lower_thresholds(model: onnx.ModelProto, exact: NDArray[Any], computed: NDArray[Any]) -> None:
    """The same for XGBoost, which splits in float32 at values that occur, and sends those upwards."""
    exact, computed = exact.astype(np.float32), computed.astype(np.float32)
    rounding = np.nan_to_num(abs(exact - computed) / (1 + abs(exact))).max(0)
    _, given = _ensemble(model)
    thresholds = np.array(given["nodes_values"].floats)
    margin = 4 * rounding[given["nodes_featureids"].ints] * (1 + abs(thresholds))
    given["nodes_values"].floats[:] = thresholds - margin * (
        np.array(given["nodes_modes"].strings) == b"BRANCH_LT"
    )


def restore_gap_directions(model: onnx.ModelProto, trees: Sequence[Any]) -> None:
    """For scikit-learn's own trees, each of whose splits has a side for gaps."""
    _, given = _ensemble(model)
    sides = [np.asarray(tree.missing_go_to_left) for tree in trees]
    places = zip(given["nodes_treeids"].ints, given["nodes_nodeids"].ints, strict=True)
    given["nodes_missing_value_tracks_true"].ints[:] = [int(sides[tree][node]) for tree, node in places]


def _ensemble(model: onnx.ModelProto) -> tuple[onnx.NodeProto, dict[str, onnx.AttributeProto]]:
    (node,) = (node for node in model.graph.node if node.op_type.startswith("TreeEnsemble"))
    return node, {each.name: each for each in node.attribute}
