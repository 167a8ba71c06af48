"""LightGBM's boosted trees: for each fold until held-out rows stop gaining, then on all rows.

They become one ONNX operator, which runs them in training too, so there is only one way to read a tree.
"""

from functools import lru_cache
from itertools import count
from typing import Any

import numpy as np
import onnx
import torch
from onnx import AttributeProto, TensorProto, helper
from torch import Tensor, nn

from demur_model import names
from demur_model.devices import Session, open_on_cpu
from demur_model.nn.stand_in import StandIn
from demur_model.views.column import FLOAT32_MAX
from demur_training.fit.boosting import import_lightgbm
from demur_training.fit.recipes.robust.learners.learner import LOST_SHARE, NARROW, LabelledCells, Learner
from demur_training.fit.recipes.robust.settings import RobustSettings

# A round grows a tree for each class, and each tree is walked for every answer.
_MOST_TREES, _MOST_CLASSES = 2400, 32
_SMALL_TABLE, _USUAL_ROWS, _COLUMNS_A_TREE = 2000, 10_000, 100
_PATIENCE = 20
# Several views this wide are sensors' readings. Trees split on single ones, and stay sure when those drift.
_MOST_COLUMNS_IN_VIEWS = 200
# The least gain keeps out data that the networks already get right, where a lucky fold would decide.
_TRIAL_MARGIN, _LEAST_GAIN = 1.15, 0.04

_DOMAIN, _OPSET = "ai.onnx.ml", 3
_NODE_FIELDS = (
    *("treeids", "nodeids", "modes", "featureids", "values"),
    *("truenodeids", "falsenodeids", "missing_value_tracks_true"),
)
_LEAF_FIELDS = ("treeids", "nodeids", "ids", "weights")


class Trees(Learner):
    def is_promising(self, loss_to_beat: float) -> bool:
        """A wide table gets a trial, which coarse trees pass if their loss is near the networks'."""
        layout, classes = self.table.layout, len(self.table.log_prior)
        columns = len(layout.columns())
        if not (self.settings.boosting_rounds and columns) or classes > _MOST_CLASSES:
            return False
        if columns <= NARROW:
            return True
        if columns > _MOST_COLUMNS_IN_VIEWS and len(layout.views) > 1:
            return False
        needed = _TRIAL_MARGIN * loss_to_beat - _LEAST_GAIN
        return needed > 0 and _trial_loss(self.table, self.settings) < needed

    def train(self) -> list[nn.Module]:
        table, lightgbm = self.table, import_lightgbm()
        rounds = min(self.settings.boosting_rounds, _MOST_TREES // len(table.log_prior))
        rate = max(0.06, min(0.2, 15 / rounds)) * max(1, len(table.labels) / _USUAL_ROWS) ** 0.2
        options = _options(table, self.settings) | {"learning_rate": rate}
        rows, splits = _rows(table, options)
        stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
        folds = lightgbm.cv(options, rows, rounds, splits, callbacks=[stop], return_cvbooster=True)[
            "cvbooster"
        ]
        # All rows bear a few more rounds than a fold's do.
        final = lightgbm.train(options, rows, round(1.1 * folds.best_iteration))
        models = [*(fold.dump_model(folds.best_iteration) for fold in folds.boosters), final.dump_model()]
        return [BoostedTrees(tree_graph(model, table)) for model in models]


class BoostedTrees(StandIn):
    """Features [N, D] to scores [N, K], by a graph of one input and one output."""

    def __init__(self, graph: onnx.ModelProto) -> None:
        super().__init__()
        self.content = graph.SerializeToString()

    def forward(self, values: Tensor) -> Tensor:
        session = _session(self.content)
        [scores] = session.run(None, {session.get_inputs()[0].name: values.cpu().numpy()})
        return torch.from_numpy(scores).to(values.device)

    def to_onnx(self) -> onnx.ModelProto:
        return onnx.load_from_string(self.content)


@lru_cache(maxsize=8)
def _session(content: bytes) -> Session:
    """Kept outside the module, since a session can't be copied."""
    return open_on_cpu(content, threads=1)


def _trial_loss(table: LabelledCells, settings: RobustSettings) -> float:
    """The log loss of a few coarse trees on the first fold: roughly what trees can do, and quickly known."""
    lightgbm = import_lightgbm()
    options = _options(table, settings) | {"learning_rate": 0.25, "num_leaves": 8, "max_bin": 31}
    rows, splits = _rows(table, options)
    stop = lightgbm.early_stopping(5, verbose=False)
    history = lightgbm.cv(options, rows, 60, splits[:1], callbacks=[stop])
    return float(min(next(iter(history.values()))))


def _options(table: LabelledCells, settings: RobustSettings) -> dict[str, Any]:
    classes = len(table.log_prior)
    return {
        **({"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}),
        "num_leaves": round(16 * max(1, len(table.labels) / _SMALL_TABLE) ** 0.35),
        "min_data_in_leaf": 5,
        "min_sum_hessian_in_leaf": 0.1,
        "lambda_l2": 0.7,
        "bagging_fraction": 0.75,
        "bagging_freq": 1,
        "feature_fraction": min(1, max(0.1, _COLUMNS_A_TREE / len(table.layout.columns()))),
        "feature_fraction_bynode": 0.45,
        "feature_pre_filter": False,
        "seed": settings.seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    }


def _rows(table: LabelledCells, options: dict[str, Any]) -> tuple[Any, list[tuple[Any, Any]]]:
    """With several views, some rows are there a second time, with views lost. No fold is tested on those."""
    count, columns = len(table.labels), table.layout.columns()
    again = torch.randperm(count)[: int(count * LOST_SHARE) * (len(table.layout.views) > 1)]
    cells = torch.cat([table.cells, table.with_lost_views(table.cells[again], share=1)])[:, columns]
    origin = torch.cat([torch.arange(count), again])
    categories = np.flatnonzero(np.array(table.layout.categories)[columns.numpy()]).tolist()

    def with_repeats(rows: Tensor) -> Any:
        return np.flatnonzero(np.isin(origin, rows.cpu()))

    labels = table.labels.cpu()[origin].numpy()
    rows = import_lightgbm().Dataset(
        cells.cpu().numpy(), labels, categorical_feature=categories, params=options
    )
    return rows, [(with_repeats(kept), held.cpu().numpy()) for kept, held in table.splits]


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
    """Made directly, since `make_attribute` would look at every single value."""
    attributes = []
    for field, values in zip(fields, zip(*rows, strict=True), strict=True):
        kind = {int: "ints", float: "floats", bytes: "strings"}[type(values[0])]
        attributes.append(AttributeProto(name=f"{prefix}_{field}", type=kind.upper()))
        getattr(attributes[-1], kind).extend(values)
    return attributes


def _rounded_down(limit: float) -> float:
    """The float32 that divides all float32s as `limit` does."""
    near = np.float32(min(max(limit, -FLOAT32_MAX), FLOAT32_MAX))
    return float(near if float(near) <= limit else np.nextafter(near, -np.float32(FLOAT32_MAX)))
