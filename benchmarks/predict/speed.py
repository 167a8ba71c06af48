"""`demur predict` on 500,000 rows, beside the bare runtime and the command's start-up.

python -m benchmarks.predict.speed [--model MODEL --data TABLE.parquet]
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import perf_counter

import numpy as np
import polars as pl

from benchmarks.predict.memory import MODEL
from demur_model.runtime import Model
from demur_training.data.loading import load_labelled
from demur_training.reporter import Reporter
from tests.support.pumps import pump_table

ROWS, ROUNDS = 500_000, 3
BATCH_SIZES = (256, 1024, 4096)


def seconds(work, *arguments):
    started = perf_counter()
    work(*arguments)
    return perf_counter() - started


def run_command(model, data, output):
    command = [sys.executable, "-m", "demur", "predict", model, data, "-o", output]
    subprocess.run(command, check=True, capture_output=True)


def run_bare(model, batches):
    for inputs in batches:
        model.session.run(None, inputs)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, default=MODEL)
    parser.add_argument("--data", type=Path, help="labelled rows for the model, which are drawn from")
    parser.add_argument("--to", nargs="+", default=["parquet", "csv", "jsonl"])
    options = parser.parse_args()
    model = Model.load(options.model)
    table = pl.read_parquet(options.data) if options.data else pump_table(ROWS)
    table = table[np.random.default_rng(0).integers(table.height, size=ROWS)] if options.data else table
    dataset = load_labelled(table, model.manifest, reporter=Reporter(quiet=True))
    fastest = min(BATCH_SIZES, key=lambda size: seconds(run_bare, model, list(dataset.batches(size))))
    batches = list(dataset.batches(fastest))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        table.write_parquet(folder / "all.parquet")
        table.head(1).write_parquet(folder / "one.parquet")
        jobs = {
            "bare": (run_bare, model, batches),
            "start": (run_command, options.model, folder / "one.parquet", folder / "out.parquet"),
            **{
                to: (run_command, options.model, folder / "all.parquet", folder / f"out.{to}")
                for to in options.to
            },
        }
        rounds = [{name: seconds(*job) for name, job in jobs.items()} for _ in range(ROUNDS)]
    took = {name: median(times[name] for times in rounds) for name in jobs}
    print(f"Bare runtime {took['bare']:.2f} s, in batches of {fastest}. Start-up {took['start']:.2f} s.")
    print("| To | Time | Less start-up, as a multiple of the bare runtime's |\n|---|---|---|")
    for to in options.to:
        print(f"| `.{to}` | {took[to]:.1f} s | {(took[to] - took['start']) / took['bare']:.2f} |")


if __name__ == "__main__":
    main()
