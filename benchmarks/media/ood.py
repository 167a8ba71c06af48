"""How well each measure of doubt tells strange images from CIFAR-10's test images."""

from typing import NamedTuple

import numpy as np

from benchmarks.media.workbench import print_table
from demur_training.evaluate.metrics import auroc

PAPER = {
    "`mp-enn`, Yager": 0.860,
    "`mp-enn`, Dempster": 0.912,
    "Energy": 0.863,
    "MC dropout": 0.885,
    "Five-head ensemble": 0.954,
}


class Scored(NamedTuple):
    features: np.ndarray
    outputs: dict
    """By file."""
    doubts: dict
    """By method."""


def score(files, heads, images, variants=()):
    """The files share one encoder. `variants` are sessions of the first file with a part switched off."""
    first_name, first = next(iter(files.items()))
    rows = first.rows(photo=images)
    features = first.features(rows)
    outputs = {name: file.score_rows(rows, features) for name, file in files.items()}
    doubts = {}
    for name, file in files.items():
        doubts[name] = outputs[name]["vacuity"]
        doubts[f"{name}, no camera check"] = without_camera_check(file, features)
    for part, session in dict(variants).items():
        doubts[f"{first_name}, no camera check, {part}"] = without_camera_check(first, features, session)
    return Scored(features, outputs, doubts | heads.doubts(features))


def without_camera_check(file, features, session=None):
    """The check reads only the pixels. Shown a sound frame, it leaves the features to decide."""
    [view] = file.views
    sound = file.rows(photo=[view.example()]).tensors(np.arange(1))
    session = session or file.tail
    return np.array(
        [session.run(["vacuity"], sound | {file.features_name: row[None]})[0][0] for row in features]
    )


def print_aurocs(usual, strange):
    rows = []
    for method, own in usual.doubts.items():
        aurocs = [auroc(scored.doubts[method], own) for scored in strange.values()]
        rows.append([method, *aurocs, f"**{np.mean(aurocs):.3f}**", PAPER.get(method, "")])
    print_table(["AUROC", *strange, "Mean", "Paper's mean"], rows)
