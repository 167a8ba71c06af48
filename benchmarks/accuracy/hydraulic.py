"""Slow drift on the hydraulic test rig's 17 sensors: `robust` against logistic regression."""

import argparse
from pathlib import Path

import numpy as np
from sklearn.model_selection import StratifiedGroupKFold

from benchmarks.accuracy.answers import Answers
from benchmarks.accuracy.baselines import train_baselines
from benchmarks.accuracy.exported import train_recipe
from benchmarks.accuracy.protocol import Rows, Views
from benchmarks.markdown import print_table
from demur_training.evaluate.metrics import error_at_coverage

TARGETS = {"y_pump_leak": "Pump leak", "y_valve": "Valve"}
# How far a sensor's offset gets, in standard deviations of its readings, and how many sensors drift.
DRIFTS = ((0, 0), (1, 4), (0.25, 17), (1, 17))
GAIN_AN_OFFSET = 0.2
FOLDS, DRAWS = 4, 10


def drifted(train: Rows, test: Rows, size: float, sensors: int, random: np.random.Generator) -> Views:
    """Each chosen sensor's offset and gain grow evenly from the first test cycle to the last."""
    views, progress = dict(test.views), np.linspace(0, size, len(test.labels))[:, None]
    for name in random.choice(list(views), sensors, replace=False):
        usual, (offset, gain) = train.views[name], random.normal(size=2)
        error = offset * usual.std(0).mean() + GAIN_AN_OFFSET * gain * (views[name] - usual.mean(0))
        views[name] = (views[name] + progress * error).astype(np.float32)
    return views


def figures(robust: Answers, logistic: Answers, labels: np.ndarray) -> list[float]:
    """Counts of rows, so that they add up over folds and draws."""
    answered, right = ~robust.abstain, logistic.label == labels
    at_equal_share = error_at_coverage(logistic.sureness, right, answered.mean()) if answered.any() else 0
    wrong = (robust.label != labels)[answered].sum()
    return [len(labels), answered.sum(), wrong, at_equal_share * answered.sum(), (~right).sum()]


def measure(rows: Rows, stretches: np.ndarray) -> np.ndarray:
    totals, random = np.zeros((len(DRIFTS), 5)), np.random.default_rng(0)
    for kept, held in StratifiedGroupKFold(FOLDS, shuffle=True, random_state=0).split(
        stretches, rows.labels, stretches
    ):
        train, test = rows.take(kept), rows.take(held)
        robust = train_recipe("robust", train, 0, stretches[kept])
        logistic = train_baselines("logistic", train, 0)["logistic regression"]
        for total, (size, sensors) in zip(totals, DRIFTS, strict=True):
            for _ in range(DRAWS):
                views = drifted(train, test, size, sensors, random)
                total += figures(robust(views), logistic(views), test.labels)
    return totals


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    arrays = dict(np.load(parser.parse_args().data / "hydraulic.npz"))
    sensors = {
        name: values.astype(np.float32) for name, values in arrays.items() if not name.startswith("y_")
    }
    stretches = np.cumsum(np.diff(arrays["y_pump_leak"], prepend=0) != 0)
    table = []
    for target, title in TARGETS.items():
        totals = measure(Rows(sensors, np.unique(arrays[target], return_inverse=True)[1]), stretches)
        for (size, count), (rows, answered, wrong, wrong_alike, wrong_all) in zip(
            DRIFTS, totals, strict=True
        ):
            shares = (answered / rows, wrong / answered, wrong_alike / answered, wrong_all / rows)
            drift = f"{size:g} σ on {count} sensors" if count else "no drift"
            table.append([f"{title}, {drift}", *(f"{100 * share:.1f}" for share in shares)])
    print_table(["", "`robust` answers", "Its error", "Logistic, same share", "Logistic, all rows"], table)


if __name__ == "__main__":
    main()
