"""The data sets, their splits, and what is done to the test rows."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer
from sklearn.model_selection import train_test_split

SETS = {"handwritten": "Handwritten", "pie": "PIE", "scene15": "Scene15", "cub": "CUB"}
# The four sets have few, wide views. The ablation adds one of twenty views, a column each.
NARROW = "breast-cancer"
SPLITS = 10

Views = dict[str, np.ndarray]


@dataclass(frozen=True)
class Rows:
    views: Views
    labels: np.ndarray

    def take(self, rows: np.ndarray) -> "Rows":
        return Rows({name: values[rows] for name, values in self.views.items()}, self.labels[rows])


def load(folder: Path, name: str) -> Rows:
    if name == NARROW:
        values, labels = load_breast_cancer(return_X_y=True)
        return Rows({f"c{column}": values[:, [column]].astype(np.float32) for column in range(20)}, labels)
    arrays = dict(np.load(folder / f"{name}.npz"))
    labels = np.unique(arrays.pop("label"), return_inverse=True)[1]
    return Rows({view: values.astype(np.float32) for view, values in arrays.items()}, labels)


def split(rows: Rows, seed: int) -> tuple[Rows, Rows]:
    indices = np.arange(len(rows.labels))
    train, test = train_test_split(indices, test_size=0.2, stratify=rows.labels, random_state=seed)
    return rows.take(train), rows.take(test)


def conditions(train: Rows, test: Rows, seed: int) -> dict[str, Views]:
    """The test rows under each condition. A missing view is all NaN."""
    random = np.random.default_rng(seed)
    names = list(test.views)
    last = names[len(names) - len(names) // 2 :]

    def noisy(sigma: float, chosen: list[str]) -> Views:
        noise = {
            name: random.normal(0, sigma * train.views[name].std(0), test.views[name].shape)
            for name in chosen
        }
        return test.views | {name: (test.views[name] + noise[name]).astype(np.float32) for name in chosen}

    return {
        "clean": test.views,
        "conflictive": _conflictive(train, test, random),
        "noise 1": noisy(1, names),
        "noise 10": noisy(10, names),
        "broken": noisy(10, last),
        "missing": test.views | {name: np.full_like(test.views[name], np.nan) for name in last},
    }


def without_classes(train: Rows, test: Rows, seed: int) -> tuple[Rows, Rows, Views]:
    """Leave out a fifth of the classes: the other training and test rows, and the test rows left out."""
    classes = train.labels.max() + 1
    renumber = np.random.default_rng(seed).permutation(classes)
    known = classes - classes // 5
    train, test = (Rows(rows.views, renumber[rows.labels]) for rows in (train, test))
    return (
        train.take(train.labels < known),
        test.take(test.labels < known),
        test.take(test.labels >= known).views,
    )


def _conflictive(train: Rows, test: Rows, random: np.random.Generator) -> Views:
    views, names, rows = (
        {name: values.copy() for name, values in test.views.items()},
        list(test.views),
        len(test.labels),
    )
    for row in random.choice(rows, rows // 10, replace=False):
        for name in random.choice(names, random.integers(len(names)), replace=False):
            views[name][row] += random.normal(0, 0.5 * np.ptp(train.views[name], axis=0))
    first_of = np.unique(test.labels, return_index=True)[1]
    for row in random.choice(rows, rows * 4 // 10, replace=False):
        name = random.choice(names)
        views[name][row] = test.views[name][first_of[(test.labels[row] + 1) % len(first_of)]]
    return views
