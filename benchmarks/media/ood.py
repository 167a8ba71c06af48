"""How well each measure of doubt tells strange images from CIFAR-10's test images."""

import numpy as np
from sklearn.metrics import roc_auc_score

from benchmarks.media.workbench import print_table

PAPER = {
    "`mp-enn`, Yager": 0.860,
    "`mp-enn`, Dempster": 0.912,
    "Energy": 0.863,
    "MC dropout": 0.885,
    "Five-head ensemble": 0.954,
}


def doubts(files, heads, images):
    """Each method's doubt about each image, by the method's name."""
    found = {}
    for name, file in files.items():
        found[name] = file.score(photo=images)["vacuity"]
        features = file.features(file.rows(photo=images))
        # The camera check reads only the pixels. Shown a sound frame, it leaves the features to decide.
        sound = file.rows(photo=[file.views[0].example()] * len(images))
        unchecked = file.run_tail(sound, features)
        found[f"{name}, no camera check"] = unchecked["vacuity"]
    return found | heads.doubts(features)


def print_aurocs(usual, strange):
    rows = []
    for method, own in usual.items():
        aurocs = [
            roc_auc_score(np.arange(len(own) + len(other[method])) >= len(own), [*own, *other[method]])
            for other in strange.values()
        ]
        rows.append([method, *aurocs, f"**{np.mean(aurocs):.3f}**", PAPER.get(method, "")])
    print_table(["AUROC", *strange, "Mean", "Paper's mean"], rows)
