"""A recipe, trained as a user would and read back from its model file."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

import demur
from benchmarks.accuracy.answers import Answers, Predictor
from benchmarks.accuracy.protocol import Rows, Views

RECIPES = ("robust", "tmc", "etmc", "edl", "mp-enn")


def train_recipe(recipe: str, train: Rows, seed: int, groups: np.ndarray | None = None) -> Predictor:
    data: dict[str, Any] = train.views | {"label": train.labels}
    grouping = {} if groups is None else {"group": "group"}
    if groups is not None:
        data["group"] = groups
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        demur.train(data, label="label", recipe=recipe, seed=seed, output=path, quiet=True, **grouping)
        model = demur.load(path, threads=1)

    def predict(views: Views) -> Answers:
        present = np.stack([~np.isnan(values).all(1) for values in views.values()], 1)
        return Answers.of_outputs(model.run(views | {"views_present": present}))

    return predict
