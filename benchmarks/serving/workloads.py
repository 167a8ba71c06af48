"""The two requests that the benchmarks send: whole arrays of numbers, and cells by name."""

import os
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import polars as pl

import demur
from benchmarks.serving.contenders import imports_from

COUNT = 64
DATA = {"handwritten": "handwritten.npz", "churn": "tables/churn.parquet"}


class Workload(NamedTuple):
    name: str
    model: object
    instances: list


def earlier_model(name, data, models, checkout):
    """An earlier Demur can't open today's files, so it trains its own, into `models/earlier`."""
    if not (model := (models / "earlier" / f"{name}.onnx").resolve()).exists():
        model.parent.mkdir(exist_ok=True)
        arguments = ["train", (data / DATA[name]).resolve(), "--label", "label", "-o", model]
        env = os.environ | imports_from(checkout)
        subprocess.run([sys.executable, "-m", "demur", *arguments], env=env, cwd=checkout, check=True)
    return model


def workload(name, data, models):
    """The model is `models/NAME.onnx`. It is trained with the defaults if it isn't there."""
    path, model = data / DATA[name], (models / f"{name}.onnx").resolve()
    if not model.exists():
        demur.train(path, label="label", output=model)
    if path.suffix == ".npz":
        with np.load(path) as file:
            views = {view: file[view] for view in file.files if view != "label"}
        rows = np.random.default_rng(0).choice(len(views["pix"]), COUNT, replace=False)
        instances = [{view: cells[row].tolist() for view, cells in views.items()} for row in rows]
    else:
        rows, views = pl.read_parquet(path).sample(COUNT, seed=0), demur.load(model).manifest.views
        instances = [
            {view.name: {column: row[column] for column in view.column_names} for view in views}
            for row in rows.iter_rows(named=True)
        ]
    return Workload(name, model, instances)
