"""Time and peak memory of `demur train`: on a small table, on real sets, and on growing made-up ones."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

import numpy as np

from benchmarks.markdown import print_table
from tests.support.pumps import pump_table

ROWS = (100_000, 1_000_000)
SETS = ("handwritten", "pie", "scene15", "cub")
ROUNDS = 3


def run(*arguments: object) -> tuple[float, float]:
    """Seconds and megabytes, for a whole Python process."""
    started = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, *arguments], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments} failed.")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def train(data: Path, *options: str, output: Path | None = None) -> tuple[float, float]:
    with tempfile.TemporaryDirectory() as folder:
        return run(
            "-m", "demur", "train", data, "--label=label", "-o", output or f"{folder}/m.onnx", *options
        )


def small(folder: Path, data: Path) -> None:
    path = folder / "pumps.csv"
    pump_table(500, noise=2.5).rename({"state": "label"}).write_csv(path)

    def beside_a_busy_process() -> float:
        with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
            try:
                return train(path)[0]
            finally:
                busy.kill()

    rounds = [(run("-c", "import torch")[0], train(path)[0], beside_a_busy_process()) for _ in range(ROUNDS)]
    importing, alone, beside = map(median, zip(*rounds, strict=True))
    print(f"500 rows take {alone:.1f} s, {alone / importing:.1f} times `import torch`.")
    print(f"Beside a busy process they take {beside / alone:.2f} times as long.")


def real(folder: Path, data: Path) -> None:
    paths = [*(data / f"{name}.npz" for name in SETS), *sorted(data.glob("tables/*.parquet"))]
    print_table(
        ["", "Seconds", "Peak MB"], [[path.stem, *(f"{n:,.0f}" for n in train(path))] for path in paths]
    )


def growing(folder: Path, data: Path) -> None:
    """Twenty columns, whose class depends on products of some."""
    random, costs = np.random.default_rng(0), []
    for rows in ROWS:
        cells = random.normal(size=(rows, 20)).astype(np.float32)
        labels = random.normal(cells[:, 0] * cells[:, 1] + np.sin(3 * cells[:, 2])) > 0
        np.savez(folder / "data.npz", label=labels, x=cells)
        costs.append(train(folder / "data.npz"))
    table = [[f"{rows:,} rows", *(f"{n:,.0f}" for n in cost)] for rows, cost in zip(ROWS, costs, strict=True)]
    table.append(["Ratio", *(f"{ratio:.1f} ×" for ratio in np.divide(*costs[::-1]))])
    print_table(["", "Seconds", "Peak MB"], table)


def main() -> None:
    studies = {study.__name__: study for study in (small, real, growing)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--studies", nargs="+", choices=studies, default=list(studies))
    options = parser.parse_args()
    for name in options.studies:
        with tempfile.TemporaryDirectory() as folder:
            studies[name](Path(folder), options.data)


if __name__ == "__main__":
    main()
