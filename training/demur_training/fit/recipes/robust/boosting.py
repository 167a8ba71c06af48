"""Growing boosted trees with LightGBM: for each fold until held-out rows stop gaining, then on all rows."""

from typing import Any

import lightgbm
import numpy as np
import torch
from torch import Tensor

from demur_model.nn.trees import BoostedTrees
from demur_training.fit.recipes.robust.cells import LOST_SHARE, LabelledCells
from demur_training.fit.recipes.robust.settings import RobustSettings
from demur_training.fit.recipes.robust.tree_graph import tree_graph

# A round grows a tree for each class, and each tree is walked for every answer.
_MOST_TREES = 2400
_USUAL_ROWS, _COLUMNS_A_TREE = 10_000, 100
_PATIENCE = 20


def train_trees(table: LabelledCells, settings: RobustSettings) -> list[BoostedTrees]:
    """One model for each fold, and last the one of all rows."""
    classes = len(table.log_prior)
    rounds = min(settings.boosting_rounds, _MOST_TREES // classes)
    rate = max(0.06, min(0.2, 15 / rounds)) * max(1, len(table.labels) / _USUAL_ROWS) ** 0.2
    options = _options(table, settings) | {"learning_rate": rate}
    rows, splits = _rows(table, options)
    stop = lightgbm.early_stopping(_PATIENCE, verbose=False)
    folds: Any = lightgbm.cv(options, rows, rounds, splits, callbacks=[stop], return_cvbooster=True)[
        "cvbooster"
    ]
    # All rows bear a few more rounds than a fold's do.
    final = lightgbm.train(options, rows, round(1.1 * folds.best_iteration))
    models = [*(fold.dump_model(folds.best_iteration) for fold in folds.boosters), final.dump_model()]
    return [BoostedTrees(tree_graph(model, table)) for model in models]


def probe_trees(table: LabelledCells, settings: RobustSettings) -> float:
    """The log loss of a few coarse trees on the first fold: roughly what trees can do, and quickly known."""
    options = _options(table, settings) | {"learning_rate": 0.25, "num_leaves": 8, "max_bin": 31}
    rows, splits = _rows(table, options)
    stop = lightgbm.early_stopping(5, verbose=False)
    history: Any = lightgbm.cv(options, rows, 60, splits[:1], callbacks=[stop])
    return float(min(next(iter(history.values()))))


def _options(table: LabelledCells, settings: RobustSettings) -> dict[str, Any]:
    classes = len(table.log_prior)
    return {
        **({"objective": "binary"} if classes == 2 else {"objective": "multiclass", "num_class": classes}),
        "num_leaves": round(32 * max(1, len(table.labels) / _USUAL_ROWS) ** 0.3),
        "min_data_in_leaf": 5,
        "min_sum_hessian_in_leaf": 0.1,
        "lambda_l2": 0.7,
        "bagging_fraction": 0.75,
        "bagging_freq": 1,
        "feature_fraction": min(1, max(0.1, _COLUMNS_A_TREE / len(table.layout.columns()))),
        "feature_fraction_bynode": 0.45,
        "feature_pre_filter": False,
        "max_cat_to_onehot": 16,
        "max_cat_threshold": 16,
        "min_data_per_group": 50,
        "cat_smooth": 30,
        "cat_l2": 30,
        "seed": settings.seed % 2**31,
        "deterministic": True,
        "force_col_wise": True,
        "num_threads": 1,
        "verbose": -1,
    }


def _rows(table: LabelledCells, options: dict[str, Any]) -> tuple[lightgbm.Dataset, list[tuple[Any, Any]]]:
    """With several views, some rows are there a second time, with views lost. No fold is tested on those."""
    count, columns = len(table.labels), table.layout.columns()
    again = torch.randperm(count)[: int(count * LOST_SHARE) * (len(table.layout.views) > 1)]
    cells = torch.cat([table.cells, table.with_lost_views(table.cells[again], share=1)])[:, columns]
    origin = torch.cat([torch.arange(count), again])
    categories = np.flatnonzero(np.array(table.layout.categories)[columns.numpy()]).tolist()

    def with_repeats(rows: Tensor) -> Any:
        return np.flatnonzero(np.isin(origin, rows.cpu()))

    labels = table.labels.cpu()[origin].numpy()
    rows = lightgbm.Dataset(cells.cpu().numpy(), labels, categorical_feature=categories, params=options)
    return rows, [(with_repeats(kept), held.cpu().numpy()) for kept, held in table.splits]
