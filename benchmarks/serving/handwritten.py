"""The instances that the benchmarks send."""

import numpy as np

REQUESTS = 64


def read_instances(path):
    with np.load(path) as file:
        views = {name: file[name] for name in file.files if name != "label"}
    rows = np.random.default_rng(0).choice(len(views["pix"]), REQUESTS, replace=False)
    return [{name: cells[row].tolist() for name, cells in views.items()} for row in rows]
