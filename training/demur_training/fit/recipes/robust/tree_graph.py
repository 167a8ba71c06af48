"""LightGBM's trees as one ONNX operator."""

from itertools import count
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper

from demur_model import names
from demur_model.views.column import FLOAT32_MAX
from demur_training.fit.recipes.robust.cells import LabelledCells

_DOMAIN, _OPSET = "ai.onnx.ml", 3
_NODE_FIELDS = (
    *("treeids", "nodeids", "modes", "featureids", "values"),
    *("truenodeids", "falsenodeids", "missing_value_tracks_true"),
)
_LEAF_FIELDS = ("treeids", "nodeids", "ids", "weights")


def tree_graph(model: dict[str, Any], table: LabelledCells) -> onnx.ModelProto:
    """From `Booster.dump_model`. It takes all features [N, D], and gives scores [N, K] without the prior."""
    classes, writer = len(table.log_prior), _Writer(table)
    for tree in model["tree_info"]:
        # With two classes, the trees give the second one's log odds.
        writer.add_tree(
            tree["tree_index"], tree["tree_structure"], 1 if classes == 2 else tree["tree_index"] % classes
        )
    operator = helper.make_node(
        "TreeEnsembleRegressor",
        ["cells"],
        ["scores"],
        domain=_DOMAIN,
        n_targets=classes,
        # The first stays 0: ONNX Runtime drops the base value of a class that has no trees.
        base_values=(table.log_prior[0] - table.log_prior).tolist(),
    )
    operator.attribute.extend(_attributes("nodes", _NODE_FIELDS, writer.nodes))
    operator.attribute.extend(_attributes("target", _LEAF_FIELDS, writer.leaves))
    cells = helper.make_tensor_value_info("cells", TensorProto.FLOAT, ["batch", table.cells.shape[1]])
    scores = helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", classes])
    return helper.make_model(
        helper.make_graph([operator], "trees", [cells], [scores]),
        ir_version=names.IR_VERSION,
        opset_imports=[helper.make_opsetid("", names.OPSET), helper.make_opsetid(_DOMAIN, _OPSET)],
    )


class _Writer:
    def __init__(self, table: LabelledCells) -> None:
        self.features = table.layout.columns().tolist()
        self.medians = table.cells.nanmedian(0).values.tolist()
        self.nodes: list[tuple[Any, ...]] = []
        self.leaves: list[tuple[Any, ...]] = []

    def add_tree(self, tree: int, root: dict[str, Any], target: int) -> None:
        numbers = count(1)
        waiting = [(0, root)]
        while waiting:
            number, node = waiting.pop()
            if "leaf_value" in node:
                self.nodes.append((tree, number, b"LEAF", 0, 0.0, 0, 0, 0))
                self.leaves.append((tree, number, target, float(node["leaf_value"])))
                continue
            feature, left, right = self.features[node["split_feature"]], next(numbers), next(numbers)
            if node["decision_type"] == "==":
                # The operator has no test for a set, so each category gets a node that leads to one child.
                codes = node["threshold"].split("||")
                chain = [number, *(next(numbers) for _ in codes[1:]), right]
                for code, here, otherwise in zip(codes, chain, chain[1:], strict=False):
                    self.nodes.append((tree, here, b"BRANCH_EQ", feature, float(code), left, otherwise, 0))
            else:
                limit = _rounded_down(node["threshold"])
                # LightGBM reads a gap as 0 where training had none, and 0 may be an extreme.
                gaps = (
                    node["default_left"] if node["missing_type"] == "NaN" else self.medians[feature] <= limit
                )
                self.nodes.append((tree, number, b"BRANCH_LEQ", feature, limit, left, right, int(gaps)))
            waiting += [(left, node["left_child"]), (right, node["right_child"])]


def _attributes(prefix: str, fields: tuple[str, ...], rows: list[tuple[Any, ...]]) -> list[AttributeProto]:
    """With each type given, since `make_node` would work it out from every single value."""
    types = {int: AttributeProto.INTS, float: AttributeProto.FLOATS, bytes: AttributeProto.STRINGS}
    return [
        helper.make_attribute(f"{prefix}_{field}", values, attr_type=types[type(values[0])])
        for field, values in zip(fields, zip(*rows, strict=True), strict=True)
    ]


def _rounded_down(limit: float) -> float:
    """The float32 that divides all float32s as `limit` does."""
    near = np.float32(min(max(limit, -FLOAT32_MAX), FLOAT32_MAX))
    return float(near if float(near) <= limit else np.nextafter(near, -np.float32(FLOAT32_MAX)))
