"""LightGBM and XGBoost: their own categories, and their trees as one ONNX operator."""

import json
from collections.abc import Sequence
from itertools import count
from typing import Any

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import AttributeProto, TensorProto, helper, numpy_helper
from scipy.special import logit, softmax

from demur_model import names
from demur_training.wrap.graphs import ML
from demur_training.wrap.kinds.estimator.library import ENCODE_FIRST, Library, refusal

_NODE_FIELDS = "treeids nodeids modes featureids values truenodeids falsenodeids missing_value_tracks_true"
_LEAF_FIELDS = "treeids nodeids ids weights"
_TYPES = {int: AttributeProto.INTS, float: AttributeProto.FLOATS, str: AttributeProto.STRINGS}
_XGBOOST_OBJECTIVES = ("binary:logistic", "binary:hinge", "reg:logistic", "multi:softprob", "multi:softmax")
_XGBOOST_FIELDS = ("left_children", "right_children", "split_indices", "split_conditions", "default_left")
_STEP = 1e9  # scales a hinge's margin, whose probability is 0 or 1


class _BoosterTrees:
    """Each leaf adds to one class's score. With two classes, the first one's stays 0."""

    def __init__(self, per_round: int) -> None:
        self.classes, self._first = max(2, per_round), int(per_round == 1)
        self._nodes: list[tuple[Any, ...]] = []
        self._leaves: list[tuple[Any, ...]] = []

    def leaf(self, tree: int, node: int, target: int, value: float) -> None:
        self._nodes.append((tree, node, "LEAF", 0, 0.0, 0, 0, 0))
        self._leaves.append((tree, node, self._first + target, float(value)))

    def split(
        self, tree: int, node: int, test: str, column: int, limit: float, yes: int, no: int, gaps: bool
    ) -> None:
        self._nodes.append((tree, node, f"BRANCH_{test}", column, float(limit), yes, no, int(gaps)))

    def among(
        self, tree: int, chain: Sequence[int], column: int, codes: Sequence[Any], yes: int, gaps: bool
    ) -> None:
        """The operator has no test for a set, so each code gets a node. `chain` ends where all others go."""
        for code, node, following in zip(codes, chain, chain[1:], strict=False):
            self.split(tree, node, "EQ", column, code, yes, following, gaps)

    def graph(self, width: int, kind: int, base: Sequence[float], link: str) -> onnx.ModelProto:
        """`kind` is the type of number that the trees compare."""
        nodes, leaves = (
            dict(zip(fields.split(), zip(*rows, strict=True), strict=True))
            for fields, rows in ((_NODE_FIELDS, self._nodes), (_LEAF_FIELDS, self._leaves))
        )
        trees = helper.make_node(
            "TreeEnsembleRegressor", ["cells"], ["sums"], domain=ML, n_targets=self.classes
        )
        if kind == TensorProto.DOUBLE:
            limits = numpy_helper.from_array(np.array(nodes.pop("values")))
            trees.attribute.append(helper.make_attribute("nodes_values_as_tensor", limits))
        # With each type given, since `make_node` would work it out from every single value.
        trees.attribute.extend(
            helper.make_attribute(f"{prefix}_{name}", values, attr_type=_TYPES[type(values[0])])
            for prefix, fields in (("nodes", nodes), ("target", leaves))
            for name, values in fields.items()
        )
        start = np.broadcast_to(np.array([*[0] * self._first, *base], np.float32), self.classes)
        graph = helper.make_graph(
            [
                trees,
                helper.make_node("Add", ["sums", "base"], ["raw"]),
                helper.make_node(link, ["raw"], ["scores"]),
            ],
            "trees",
            [helper.make_tensor_value_info("cells", kind, ["batch", width])],
            [helper.make_tensor_value_info("scores", TensorProto.FLOAT, ["batch", self.classes])],
            [numpy_helper.from_array(start.copy(), "base")],
        )
        opsets = [helper.make_opsetid("", names.OPSET), helper.make_opsetid(ML, 3)]
        return helper.make_model(graph, ir_version=names.IR_VERSION, opset_imports=opsets)


class LightGBM(Library):
    needs_skl2onnx = False

    def names(self, estimator: Any) -> list[Any] | None:
        given = self._booster(estimator).feature_name()
        return None if given == [f"Column_{place}" for place in range(len(given))] else list(given)

    def width(self, estimator: Any) -> int:
        return int(self._booster(estimator).num_feature())

    def categories(self, estimator: Any, title: str, has_words: Sequence[bool]) -> dict[int, list[Any]]:
        booster = self._booster(estimator)
        if not (lists := booster.pandas_categorical):
            return {}
        declared = booster.params.get("categorical_column") or booster.params.get("categorical_feature") or []
        # It keeps the lists, but not which columns they are for, and an ordered one isn't declared.
        for places in (sorted(declared), sorted({*declared, *np.flatnonzero(has_words).tolist()})):
            if len(places) == len(lists):
                return dict(zip(places, lists, strict=True))
        raise refusal(title, f"it doesn't say which columns its categories are for. {ENCODE_FIRST}")

    def convert(self, estimator: Any, title: str, width: int, *, raw: bool) -> onnx.ModelProto:
        dump = self._booster(estimator).dump_model()
        objective, *options = (dump.get("objective") or "custom").split()
        if objective not in ("binary", "cross_entropy", "multiclass", "multiclassova"):
            raise refusal(title, f"its objective is {objective!r}")
        per_round = dump["num_tree_per_iteration"]
        scale = float(dict(each.split(":") for each in options).get("sigmoid", 1))
        scale /= len(dump["tree_info"]) / per_round if dump["average_output"] else 1
        trees = _BoosterTrees(per_round)
        for tree, each in enumerate(dump["tree_info"]):
            numbers, waiting = count(1), [(0, each["tree_structure"])]
            while waiting:
                number, node = waiting.pop()
                if node.get("leaf_coeff"):
                    raise refusal(title, "it has linear_tree=True")
                if "leaf_value" in node:
                    trees.leaf(tree, number, tree % per_round, node["leaf_value"] * (1 if raw else scale))
                    continue
                column, limit = node["split_feature"], node["threshold"]
                left, right = next(numbers), next(numbers)
                waiting += [(left, node["left_child"]), (right, node["right_child"])]
                if node["decision_type"] == "==":
                    codes = str(limit).split("||")
                    trees.among(
                        tree, [number, *(next(numbers) for _ in codes[1:]), right], column, codes, left, False
                    )
                    continue
                # It reads a gap as 0 where training had none.
                gaps = limit >= 0 if node["missing_type"] == "None" else node["default_left"]
                if node["missing_type"] == "Zero":
                    trees.among(
                        tree, [number, number := next(numbers)], column, [0], left if gaps else right, True
                    )
                trees.split(tree, number, "LEQ", column, limit, left, right, gaps)
        link = "Identity" if raw else "Sigmoid" if objective == "multiclassova" else "Softmax"
        return trees.graph(width, TensorProto.DOUBLE, [0], link)

    def probabilities(self, estimator: Any, rows: Any) -> NDArray[Any] | None:
        if hasattr(estimator, "booster_"):
            return super().probabilities(estimator, rows)
        return _both(estimator.predict(rows))

    def _booster(self, estimator: Any) -> Any:
        return getattr(estimator, "booster_", estimator)


class XGBoost(Library):
    needs_skl2onnx = False

    def names(self, estimator: Any) -> list[Any] | None:
        return list(self._booster(estimator).feature_names or []) or None

    def settings(self, estimator: Any) -> dict[str, Any]:
        if hasattr(estimator, "get_booster"):
            return super().settings(estimator)
        return dict(json.loads(estimator.save_config())["learner"])

    def width(self, estimator: Any) -> int:
        return int(self._booster(estimator).num_features())

    def categories(self, estimator: Any, title: str, has_words: Sequence[bool]) -> dict[int, list[Any]]:
        booster = self._booster(estimator)
        places = [place for place, kind in enumerate(booster.feature_types or []) if kind == "c"]
        # One that was trained on codes, or by a release before 3.1, has no lists, and is given codes.
        if (
            not places
            or not hasattr(booster, "get_categories")
            or (kept := booster.get_categories(True)).empty()
        ):
            return {}
        return {place: kept.to_arrow()[place][1].to_pylist() for place in places}

    def convert(self, estimator: Any, title: str, width: int, *, raw: bool) -> onnx.ModelProto:
        learner = json.loads(self._booster(estimator).save_raw("json"))["learner"]
        objective, booster = learner["objective"]["name"], learner["gradient_booster"]
        if objective not in _XGBOOST_OBJECTIVES:
            raise refusal(title, f"its objective is {objective!r}")
        if booster["name"] == "gblinear":
            raise refusal(title, "it has booster='gblinear'")
        model, scale = booster.get("gbtree", booster)["model"], _STEP if "hinge" in objective else 1
        # Only the estimator stops at its best round.
        best = getattr(estimator, "best_iteration", None) if hasattr(estimator, "get_booster") else None
        used = model["trees"][: None if best is None else model["iteration_indptr"][best + 1]]
        weights = booster.get("weight_drop") or model.get("weight_drop") or [1] * len(used)
        trees = _BoosterTrees(max(1, int(learner["learner_model_param"]["num_class"])))
        for tree, each in enumerate(used):
            if int(each["tree_param"]["size_leaf_vector"]) > 1:
                raise refusal(title, "it has multi_strategy='multi_output_tree'")
            _add_xgboost_tree(trees, tree, each, model["tree_info"][tree], weights[tree] * scale)
        base = np.ravel(json.loads(learner["learner_model_param"]["base_score"]))
        base = logit(base) if objective.endswith("logistic") else base * scale
        return trees.graph(width, TensorProto.FLOAT, base.tolist(), "Identity" if raw else "Softmax")

    def probabilities(self, estimator: Any, rows: Any) -> NDArray[Any] | None:
        if hasattr(estimator, "get_booster"):
            return super().probabilities(estimator, rows)
        margins = estimator.inplace_predict(rows, predict_type="margin")
        return softmax(margins, 1) if margins.ndim == 2 else _both(estimator.inplace_predict(rows))

    def _booster(self, estimator: Any) -> Any:
        return estimator.get_booster() if hasattr(estimator, "get_booster") else estimator


def _add_xgboost_tree(
    trees: _BoosterTrees, tree: int, given: dict[str, Any], target: int, weight: float
) -> None:
    """A leaf keeps its value where a split has its threshold. The categories that are listed go right."""
    spans = zip(
        given["categories_nodes"], given["categories_segments"], given["categories_sizes"], strict=True
    )
    listed = {node: given["categories"][start : start + size] for node, start, size in spans}
    spare, waiting = count(len(given["left_children"])), [0]
    while waiting:
        node = waiting.pop()
        left, right, column, value, gaps_left = (given[field][node] for field in _XGBOOST_FIELDS)
        if left < 0:
            trees.leaf(tree, node, target, value * weight)
            continue
        waiting += [left, right]
        if codes := listed.get(node):
            trees.among(
                tree, [node, *(next(spare) for _ in codes[1:]), left], column, codes, right, not gaps_left
            )
        else:
            trees.split(tree, node, "LT", column, value, left, right, gaps_left)


def _both(probabilities: NDArray[Any]) -> NDArray[Any]:
    return probabilities if probabilities.ndim == 2 else np.column_stack([1 - probabilities, probabilities])
