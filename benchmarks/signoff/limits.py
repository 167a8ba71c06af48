"""The share of healthy rows that fall outside the limits which a number of other rows gave."""

import argparse
from pathlib import Path

import numpy as np

from benchmarks.markdown import print_table
from demur_model.views import tables_of
from demur_training.data.columns.limits import with_limits
from demur_training.data.loading import load_training
from demur_training.data.selection import Selection
from demur_training.reporter import Reporter

DRAWS = 5


def measure(path: Path) -> list[float]:
    dataset, shares = load_training(path, Selection("label"), reporter=Reporter(quiet=True)), []
    for count in (100, 400, int(0.7 * len(dataset))):
        for seed in range(DRAWS):
            fitting, new = np.split(np.random.default_rng(seed).permutation(len(dataset)), [count])
            outside = np.zeros(len(new), np.bool_)
            for view in tables_of(with_limits(dataset, fitting, {}).views):
                low, high = np.array([column.bounds for column in view.columns], np.float32).T
                cells = dataset.inputs[view.name][new]
                outside |= (((cells < low) | (cells > high)) & ~view.gaps(cells)).any(1)
            shares.append(outside.mean())
    return np.reshape(shares, (-1, DRAWS)).mean(1).tolist()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", type=Path, nargs="+", help="Tables or .npz files with `label`")
    files = parser.parse_args().files
    shares = np.array([measure(path) for path in files])
    rows = [
        [f"Mean of {len(files)} sets", *(f"{share:.2%}" for share in shares.mean(0))],
        ["Worst", *(f"{column.max():.2%} ({files[column.argmax()].stem})" for column in shares.T)],
    ]
    print_table(["Learned from", "100 rows", "400 rows", "70% of the rows"], rows)


if __name__ == "__main__":
    main()
