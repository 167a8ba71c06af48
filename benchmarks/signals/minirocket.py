"""Write each set's rows to the work folder, and score aeon's MiniRocket on them.

It runs in an environment of its own, with aeon, and imports nothing of Demur's.
"""

import argparse
import json
from pathlib import Path

import numpy as np
from aeon import datasets
from aeon.classification.convolution_based import MiniRocketClassifier
from sklearn.model_selection import StratifiedKFold

from benchmarks.signals import SENSORS

BUNDLED = {
    "ACSF1": datasets.load_acsf1,
    "ArrowHead": datasets.load_arrow_head,
    "BasicMotions": datasets.load_basic_motions,
    "GunPoint": datasets.load_gunpoint,
    "ItalyPowerDemand": datasets.load_italy_power_demand,
    "OSULeaf": datasets.load_osuleaf,
}


def splits(data: Path, validation: bool):
    """Each set's name, and its training and test rows. `validation` cuts both out of the training rows."""
    bearings = dict(np.load(data / "bearings.npz"))
    load, tested = bearings["load"], 2 if validation else 3
    yield "bearings", take(bearings, load < tested), take(bearings, load == tested)
    for name, read in BUNDLED.items():
        train, test = (
            dict(zip(("readings", "label"), read(split), strict=True)) for split in ("train", "test")
        )
        if not validation:
            yield name, train, test
            continue
        folds = StratifiedKFold(3, shuffle=True, random_state=0).split(train["label"], train["label"])
        for fold, (kept, held) in enumerate(folds):
            yield f"{name}.{fold}", take(train, kept), take(train, held)


def take(arrays, rows):
    return {name: values[rows] for name, values in arrays.items()}


def windows(arrays) -> np.ndarray:
    return arrays["readings"] if "readings" in arrays else np.stack([arrays[name] for name in SENSORS], 1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--work", type=Path, default=Path("build/signals"))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument(
        "--validation", action="store_true", help="for choosing defaults: no test row is used"
    )
    options = parser.parse_args()
    options.work.mkdir(parents=True, exist_ok=True)
    accuracies = {}
    for name, train, test in splits(options.data, options.validation):
        np.savez(options.work / f"{name}-train.npz", **train)
        np.savez(options.work / f"{name}-test.npz", **test)
        accuracies[name] = [
            MiniRocketClassifier(random_state=seed)
            .fit(windows(train), train["label"])
            .score(windows(test), test["label"])
            for seed in range(options.seeds)
        ]
        print(name, accuracies[name], flush=True)
    (options.work / "minirocket.json").write_text(json.dumps(accuracies))


if __name__ == "__main__":
    main()
