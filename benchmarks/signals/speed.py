"""One window's time in ONNX Runtime, by its length and beside MiniRocket's transform. One thread each.

Run it with an interpreter that has aeon as `--aeon`.
"""

import argparse
import subprocess
import tempfile
import timeit
from pathlib import Path
from statistics import median

import numpy as np

import demur
from benchmarks.markdown import print_table

LENGTHS, ROUNDS, RUNS = (256, 1024, 4096, 16_384), 7, 50
TRANSFORM = f"""
import sys, timeit, numpy as np
from aeon.transformations.collection.convolution_based import MiniRocket
for line in sys.stdin:
    windows = np.random.default_rng(0).normal(size=(10, 1, int(line))).astype(np.float32)
    rocket = MiniRocket(random_state=0).fit(windows)
    rocket.transform(windows[:1])
    print(timeit.timeit(lambda: rocket.transform(windows[:1]), number={RUNS}) / {RUNS}, flush=True)
"""


def timer(length: int, folder: Path) -> timeit.Timer:
    """A default model of three noisy tones."""
    random, labels = np.random.default_rng(0), np.arange(240) % 3
    phase = np.outer(0.3 + 0.1 * labels, np.arange(length)) + random.uniform(0, 7, (len(labels), 1))
    rows = {"x": random.normal(np.sin(phase)).astype(np.float32), "label": labels}
    path = demur.train(rows, label="label", signals={"x": "x"}, output=folder / "m.onnx", quiet=True).path
    session = demur.load(path, threads=1).session
    inputs = {"x": rows["x"][:1, None], "views_present": np.ones((1, 1), bool)}
    return timeit.Timer(lambda: session.run(None, inputs))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--aeon", type=Path, required=True)
    command, rows = [parser.parse_args().aeon, "-c", TRANSFORM], []
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with tempfile.TemporaryDirectory() as folder, subprocess.Popen(command, **pipes) as rocket:
        for length in LENGTHS:
            ours, rounds = timer(length, Path(folder)), []
            for _ in range(ROUNDS):
                print(length, file=rocket.stdin, flush=True)
                rounds.append((float(rocket.stdout.readline()), ours.timeit(RUNS) / RUNS))
            theirs, own = (1000 * median(each) for each in zip(*rounds, strict=True))
            rows.append([f"{length:,}", f"{own:.2f}", f"{theirs:.2f}", f"{own / theirs:.2f} ×"])
    print_table(["Readings", "The whole model, ms", "MiniRocket's transform, ms", "Ratio"], rows)


if __name__ == "__main__":
    main()
