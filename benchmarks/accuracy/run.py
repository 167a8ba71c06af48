"""Train and test each method on each split. Runs that are already stored are skipped."""

import argparse
import itertools
import sys
import time
from pathlib import Path

from benchmarks.accuracy import protocol
from benchmarks.accuracy.ablation import train_ablations
from benchmarks.accuracy.answers import Predictor
from benchmarks.accuracy.baselines import FAMILIES, train_baselines
from benchmarks.accuracy.exported import RECIPES, train_recipe
from benchmarks.accuracy.store import Run, Store

JOBS = (*RECIPES, *FAMILIES, "ablation")


def train_job(job: str, train: protocol.Rows, seed: int, *, unseen: bool) -> dict[str, Predictor]:
    if job in RECIPES:
        return {job: train_recipe(job, train, seed)}
    if job in FAMILIES:
        return train_baselines(job, train, seed)
    return train_ablations(train, seed, retrain=not unseen)


def run_job(job: str, rows: protocol.Rows, seed: int, *, unseen: bool) -> dict[str, Run]:
    train, test = protocol.split(rows, seed)
    if unseen:
        train, test, left_out = protocol.without_classes(train, test, seed)
        conditions = {"clean": test.views, "unseen": left_out}
    else:
        conditions = protocol.conditions(train, test, seed)
    return {
        method: Run(test.labels, {name: predict(views) for name, views in conditions.items()})
        for method, predict in train_job(job, train, seed, unseen=unseen).items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--results", type=Path, default=Path("build/accuracy"))
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS[:-1])
    parser.add_argument("--sets", nargs="+", choices=[*protocol.SETS, protocol.NARROW], default=protocol.SETS)
    parser.add_argument("--splits", type=int, default=protocol.SPLITS)
    parser.add_argument("--unseen", action="store_true", help="leave a fifth of the classes out of training")
    options = parser.parse_args()
    store = Store(options.results)
    for seed, name, job in itertools.product(range(options.splits), options.sets, options.jobs):
        key = f"{name}-unseen" if options.unseen else name
        if not store.has(key, job, seed):
            started = time.process_time()
            store.save(
                key, job, seed, run_job(job, protocol.load(options.data, name), seed, unseen=options.unseen)
            )
            print(f"{key}, split {seed}, {job}: {time.process_time() - started:.0f} s", file=sys.stderr)


if __name__ == "__main__":
    main()
