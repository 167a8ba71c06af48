"""How often a certificate is false: every kind of guarantee, on every kind of row, through the commands.

python -m benchmarks.guarantees.simulation [--command calibrate|wrap|train] [--trials 100]

The rows are made up, so each fresh row's chance of being a fault is known, and with it the true failures.
"""

import argparse
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl
from scipy.special import expit, ndtri
from scipy.stats import qmc

import demur
from benchmarks.markdown import print_table
from demur_model.guarantees import KINDS, Facts
from demur_training.data.loading import load_labelled
from demur_training.reporter import Reporter

CLASSES, SITES, COLUMNS, FRESH_ROWS = ("fault", "ok"), ("north", "south", "west"), 12, 2**14
VIEWS = {"drive": ["site", *(f"x{index}" for index in range(0, COLUMNS, 2))]}
VIEWS["heat"] = [f"x{index}" for index in range(1, COLUMNS, 2)]
# A certificate must hold for any model, so a quick one will do.
QUICK = {"epochs": 1, "least_steps": 60, "folds": 2, "hidden": 32, "joint_hidden": 128, "binned_hidden": 0}
QUICK |= {"boosting_rounds": 0, "weight_decay": 0.0}


class Rows(NamedTuple):
    cells: np.ndarray
    site: np.ndarray
    chance: np.ndarray
    """Of being a fault."""
    is_fault: np.ndarray

    def take(self, rows):
        return Rows(*(each[rows] for each in self))

    def table(self):
        columns = {f"x{index}": column for index, column in enumerate(self.cells.T)}
        labels = np.where(self.is_fault, *CLASSES)
        return pl.DataFrame(columns | {"site": np.array(SITES)[self.site], "label": labels}, nan_to_null=True)


def independent(count, random):
    uniform = random.random((count, COLUMNS + 1))
    if count == FRESH_ROWS:  # spread evenly: by chance alone, the "true" misses would be a point off
        uniform = qmc.Sobol(COLUMNS + 1, rng=random, bits=52).random(count)
    cells, site = ndtri(uniform[:, 1:]), (uniform[:, 0] * len(SITES)).astype(int)
    chance = expit(np.where(site == 2, 1.2, 2) * (cells[:, 0] + cells[:, 1] - 0.7))
    return Rows(cells, site, chance, random.random(count) < chance)


def recurring(count, random):
    """A fifth of the rows are five readings, which look healthy and are faults."""
    rows, five = independent(count, random), independent(5, np.random.default_rng(0))
    five.cells[:, :2] = np.linspace(-0.5, 0.1, 5)[:, None]
    chosen = np.flatnonzero(random.random(count) < 0.2)
    which = random.integers(5, size=len(chosen))
    rows.cells[chosen], rows.site[chosen] = five.cells[which], five.site[which]
    rows.chance[chosen] = rows.is_fault[chosen] = 1
    return rows


def tripled(count, random):
    rows = independent(count, random).take(random.permutation(3 * count) % count)
    return rows._replace(cells=rows.cells + random.normal(0, 0.02, rows.cells.shape))


def in_runs(count, random, length):
    """Readings of one machine share its label, and lie too far apart to pass for copies."""
    rows = independent(count, random).take(np.arange(count).repeat(length))
    return rows._replace(cells=rows.cells + random.normal(0, 0.6, rows.cells.shape))


def lacking_a_view(count, random, lacking):
    rows = independent(count, random)
    rows.cells[random.permutation(count)[:lacking], 1::2] = np.nan
    return rows


def with_cannot_tell(count, random):
    """An export whose reviewers gave no label to the faults that look healthiest."""
    rows = independent(count, random)
    is_hard = rows.is_fault & (rows.chance < 0.2)
    return rows.table().with_columns(label=pl.when(~pl.Series(is_hard)).then("label"), _random_sample=True)


class World(NamedTuple):
    table: Callable
    """The labelled file, from a number of independent rows and a generator."""
    fresh: Callable = independent


WORLDS = {
    "Independent": World(lambda *given: independent(*given).table()),
    "Five wrong readings recur": World(lambda *given: recurring(*given).table(), recurring),
    "Three near copies of each": World(lambda *given: tripled(*given).table()),
    "Runs of 4": World(lambda *given: in_runs(*given, 4).table(), lambda *given: in_runs(*given, 1)),
    "30 runs of 30": World(
        lambda _, random: in_runs(30, random, 30).table(), lambda *given: in_runs(*given, 1)
    ),
    "One row lacks a view, and half of those in use": World(
        lambda *given: lacking_a_view(*given, 1).table(),
        lambda count, random: lacking_a_view(count, random, count // 2),
    ),
    "“Can't tell” on the hard faults": World(with_cannot_tell),
}


def failure_rate(promise, rows, label, answered, in_set):
    """The true one, on fresh rows."""
    own = None if promise.class_name is None else CLASSES.index(promise.class_name)
    among = rows.site == SITES.index(promise.within.value) if promise.within else True
    counted = failed = 0
    for truth, chance in enumerate((rows.chance, 1 - rows.chance)):
        facts = Facts(
            answered, label == truth, in_set[:, truth], label == own, np.full(len(label), truth == own)
        )
        counts = promise.counts(facts) & among
        counted, failed = counted + chance @ counts, failed + chance @ (counts & promise.fails(facts))
    return failed / counted if counted else 0


def biting(kind):
    """A keyword that asks for somewhat less than the best model's failures when it answers every row."""
    rows = independent(FRESH_ROWS, np.random.default_rng(0))
    label, named = (rows.chance < 0.5).astype(int), None if kind.classes == "none" else CLASSES[0]
    rate = failure_rate(
        kind(0.5, None, named), rows, label, np.ones(FRESH_ROWS, bool), np.eye(2, dtype=bool)[label]
    )
    bound = round(kind(0.5).as_promised(0.75 * float(rate)), 2)
    return {kind.kind: {named: bound} if kind.classes == "named" else bound}


ALONE = {name: biting(kind) for name, kind in KINDS.items()}
REQUESTS = ALONE | {
    "all at once": {name: value for asked in ALONE.values() for name, value in asked.items()},
    "within": ALONE["max_error"] | {"within": "site"},
}


class Simulation:
    def __init__(self, folder, command="calibrate", rows=800):
        self.folder, self.command, self.rows = Path(folder), command, rows
        self._fresh = cache(self._fresh)

    def _fresh(self, world, views):
        rows = world.fresh(FRESH_ROWS, np.random.default_rng(1))
        manifest = self.manifest.model_copy(update={"views": views})
        read = load_labelled(self._scored(rows.table()), manifest, reporter=Reporter(quiet=True))
        return rows, read.tensors(np.arange(FRESH_ROWS))

    def _scored(self, table):
        """For `wrap`, a user's own model: a logit that knows nothing of the sites."""
        if self.command != "wrap":
            return table
        logit = 1.7 * (pl.col("x0") + pl.col("x1").fill_null(0) - 0.7)
        return table.with_columns(p_fault=logit / 2, p_ok=-logit / 2)

    def certified(self, table, asked, seed):
        output = self.folder / "certified.onnx"
        options = {"output": output, "quiet": True} | asked
        if self.command == "train":
            return demur.train(table, label="label", views=VIEWS, config=QUICK, seed=seed, **options).model
        if self.command == "wrap":
            return demur.wrap(
                None, self._scored(table), scores="p_*", label="label", views=VIEWS, seed=seed, **options
            ).model
        if not (model := self.folder / "model.onnx").exists():
            rows = independent(3000, np.random.default_rng(2)).table()
            demur.train(rows, label="label", views=VIEWS, config=QUICK, output=model, quiet=True)
        demur.calibrate(model, table, **options)
        return demur.load(output, threads=1)

    def trial(self, world, asked, seed):
        """None for a refusal. Else: whether a bound is false, the share answered, the sets' excess."""
        try:
            model = self.certified(world.table(self.rows, np.random.default_rng([1, 1, seed])), asked, seed)
        except demur.CertificationError:
            return None
        self.manifest = model.manifest
        rows, tensors = self._fresh(world, model.manifest.views)
        said = model.run(tensors)
        outputs = said["label_index"], ~said["abstain"], said["prediction_set"]
        promises = [guarantee.promise for guarantee in model.manifest.guarantees]
        room = {promise: promise.failure_rate - failure_rate(promise, rows, *outputs) for promise in promises}
        is_false = any(left < 0 for promise, left in room.items() if promise.is_bound)
        return is_false, outputs[1].mean(), [left for promise, left in room.items() if not promise.is_bound]

    def trials(self, world, asked, seeds):
        return [found for seed in seeds if (found := self.trial(world, asked, seed))]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--command", choices=["calibrate", "wrap", "train"], default="calibrate")
    parser.add_argument("--trials", type=int, default=100)
    options = parser.parse_args()

    def row(name, world):
        cells, false, asked_bounds = [], 0, 0
        for index, asked in enumerate(REQUESTS.values()):
            found = simulation.trials(
                world, asked, range(index * options.trials, (index + 1) * options.trials)
            )
            if any(KINDS[name](0.5).is_bound for name in asked if name in KINDS):
                cells.append(f"{len(found)} / {sum(trial[0] for trial in found)}")
                false, asked_bounds = false + sum(trial[0] for trial in found), asked_bounds + options.trials
            else:
                cells.append(
                    f"{len(found)} / {100 * np.mean([trial[2] for trial in found], 0).min():+.1f}"
                    if found
                    else "0"
                )
        return [name, *cells, f"{false / asked_bounds:.1%}"]

    with tempfile.TemporaryDirectory() as folder:
        simulation = Simulation(folder, options.command, rows=1600 if options.command == "train" else 800)
        print(f"Of {options.trials}: certified / falsely. For sets: certified / points of coverage to spare.")
        print_table(["Rows", *REQUESTS, "False in all"], (row(*each) for each in WORLDS.items()))


if __name__ == "__main__":
    main()
