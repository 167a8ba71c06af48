"""Time and peak memory of `demur train`, on the four sets and on growing made-up tables."""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.accuracy.protocol import SETS
from benchmarks.markdown import print_table

ROWS = (10_000, 100_000)


def train(data: Path, *options: str) -> tuple[float, float]:
    """Seconds and megabytes, for the whole command."""
    with tempfile.TemporaryDirectory() as folder:
        command = [sys.executable, "-m", "demur", "train", data, "--label", "label", "-o", f"{folder}/m.onnx"]
        started = time.perf_counter()
        process = subprocess.Popen([*command, *options], stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"Training on {data} failed.")
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def train_made_up(rows: int) -> tuple[float, float]:
    """Three views of 40 columns, and ten classes."""
    random = np.random.default_rng(0)
    labels = random.integers(10, size=rows)
    views = {
        name: random.normal(random.normal(0, 0.3, (10, 40))[labels]).astype(np.float32) for name in "abc"
    }
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "data.npz"), label=labels, **views)
        return train(Path(folder, "data.npz"))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    folder = parser.parse_args().data
    costs = {title: train(folder / f"{name}.npz") for name, title in SETS.items()}
    costs["Handwritten, `etmc`"] = train(folder / "handwritten.npz", "--recipe", "etmc")
    costs |= {f"{rows:,} made-up rows": train_made_up(rows) for rows in ROWS}
    table = [[title, f"{seconds:.0f}", f"{megabytes:,.0f}"] for title, (seconds, megabytes) in costs.items()]
    small, large = np.array(list(costs.values())[-2:])
    table.append([f"{ROWS[1] // ROWS[0]} × the rows", *(f"{ratio:.1f} ×" for ratio in large / small)])
    print_table(["", "Seconds", "Peak MB"], table)


if __name__ == "__main__":
    main()
