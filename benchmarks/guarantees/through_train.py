"""How often `train` itself gives a false certificate. Fresh rows stand in for the truth.

python -m benchmarks.guarantees.through_train [--trials 100]
"""

import argparse
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

import demur
from benchmarks.markdown import print_table

FRESH_ROWS = 50_000
# A certificate must hold for any model, so a quick one will do. With no caution, the bounds do the work.
QUICK = {"epochs": 1, "least_steps": 25, "folds": 2, "held_out_rows": 100, "hidden": 32, "caution": 0}
QUICK |= {"binned_hidden": 0, "boosting_rounds": 0}


@dataclass(frozen=True)
class World:
    """Three rows in ten are faults, which shift every column by `shift`."""

    targets: dict[str, Any]
    rows: int = 1200
    columns: int = 3
    shift: float = 0.8
    copies: int = 1
    jitter: float = 0.0
    """Added to each copy, so that it can't be recognised."""
    levels: int | None = None
    """Cuts each column to this many values, so that rows repeat by chance."""
    config: dict[str, Any] = field(default_factory=lambda: QUICK)

    def draw(self, rows: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        is_fault = random.random(rows) < 0.3
        cells = random.normal(size=(rows, self.columns)) + self.shift * is_fault[:, None]
        return (cells.round().clip(-1, self.levels - 2) if self.levels else cells), is_fault

    def table(self, random: np.random.Generator) -> dict[str, np.ndarray]:
        cells, is_fault = self.draw(self.rows, random)
        order = random.permutation(self.rows * self.copies) % self.rows
        noise = random.normal(0, self.jitter, (len(order), self.columns))
        return {"x": cells[order] + noise, "label": np.where(is_fault[order], "fault", "ok")}


class Rates(NamedTuple):
    certified: float
    false: float
    """The share of all trials in which any bound is false."""
    answered: float
    """This and the next are means over the trials that certify."""
    least_coverage: float
    """Of the class that the sets cover least."""


MEMORISING = QUICK | {"least_steps": 80, "hidden": 128, "noise": 0, "dropout": 0, "weight_decay": 0}
TOGETHER = World({"max_error": 0.2, "max_miss": {"fault": 0.2, "ok": 0.05}, "class_coverage": 0.9})
TRIPLED = World({"max_error": 0.2}, rows=400, columns=20, shift=0.25, copies=3, config=MEMORISING)
WORLDS = {
    "One bound on misses": World({"max_miss": {"fault": 0.2}}),
    "The error, both classes' misses and class coverage at once": TOGETHER,
    "The same, on columns of three values, where rows repeat by chance": World(TOGETHER.targets, levels=3),
    "The error, on 400 rows that are each there three times": TRIPLED,
    "The same, with noise on each copy and no `--group`": World(**vars(TRIPLED) | {"jitter": 0.001}),
}


def simulate(world: World, trials: int, seed: int = 0) -> Rates:
    random = np.random.default_rng(seed)
    cells, is_fault = world.draw(FRESH_ROWS, random)
    fresh = {"x": cells.astype(np.float32), "views_present": np.ones((FRESH_ROWS, 1), bool)}
    truth, false, answered, covered = np.where(is_fault, 0, 1), 0, [], []
    with tempfile.TemporaryDirectory() as folder:
        options = {"label": "label", "output": Path(folder, "m.onnx"), "config": world.config, "quiet": True}
        for trial in range(trials):
            try:
                model = demur.train(world.table(random), seed=trial, **options, **world.targets).model
            except demur.CertificationError:
                continue
            said = model.run(fresh)
            wrong = ~said["abstain"] & (said["label_index"] != truth)
            counted = {None: ~said["abstain"], "fault": is_fault, "ok": ~is_fault}
            false += any(
                wrong[counted[each.class_name]].sum() > each.bound * counted[each.class_name].sum()
                for each in model.manifest.guarantees
                if each.confidence
            )
            answered.append(1 - said["abstain"].mean())
            covered.append([said["prediction_set"][truth == index, index].mean() for index in range(2)])
    means = (np.mean(answered), np.mean(covered, 0).min()) if answered else (0, 0)
    return Rates(len(answered) / trials, false / trials, *map(float, means))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=100)
    trials = parser.parse_args().trials

    def row(name: str, world: World) -> list[str]:
        rates = simulate(world, trials)
        coverage = f"{rates.least_coverage:.1%}" if "class_coverage" in world.targets else "–"
        return [name, f"{rates.certified:.0%}", f"{rates.false:.0%}", f"{rates.answered:.0%}", coverage]

    header = ["Asked of `train`", "Certified", "Falsely", "Answered", "Least coverage of a class"]
    print_table(header, (row(*each) for each in WORLDS.items()))


if __name__ == "__main__":
    main()
