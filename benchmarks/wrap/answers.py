"""The share of rows answered at a bound: `wrap`, and a fixed-sequence test on the bare model.

To save time, the two halves of `wrap` run apart: one fit, then `calibrate` on each of several draws.
"""

import argparse
import tempfile
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from scipy.stats import binom

import demur
from benchmarks.markdown import print_table
from benchmarks.wrap import read, without_label

BOUNDS = (0.5, 0.3)  # as shares of the bare model's error
LEVEL = 0.05
DRAWS_A_FIT = 10


def rival_threshold(sureness: np.ndarray, wrong: np.ndarray, bound: float) -> float:
    """50 thresholds at quantiles, from the strictest that could pass with two errors, until one fails."""
    passed = np.inf
    for threshold in np.quantile(sureness, np.linspace(0.98, 0, 50)):
        answered = sureness >= threshold
        if binom.cdf(2, answered.sum(), bound) > LEVEL:
            continue
        if binom.cdf(wrong[answered].sum(), answered.sum(), bound) > LEVEL:
            break
        passed = threshold
    return passed


def measure(path: Path, sizes: list[int], draws: int, output: Path) -> list[dict[str, object]]:
    table = read(path)
    training, pool = table[:1000], table[1000:6000].reset_index(drop=True)
    bare = LGBMClassifier(n_jobs=1, verbose=-1).fit(without_label(training), training["label"])
    sureness = bare.predict_proba(without_label(pool)).max(1)
    wrong = np.asarray(bare.predict(without_label(pool)) != pool["label"])
    runs, certified = [], output.with_suffix(".certified.onnx")
    for rows, draw in product(sizes, range(draws)):
        random, fitted = np.random.default_rng([rows, draw]), max(30, round(0.15 * rows))
        if draw % DRAWS_A_FIT == 0:
            fitting, others = np.split(random.permutation(len(pool)), [fitted])
            demur.wrap(bare, pool.iloc[fitting], label="label", unseen=True, output=output, quiet=True)
        held, test = np.split(random.permutation(others), [rows - fitted])
        given, bound, test = np.r_[fitting, held], BOUNDS[draw % len(BOUNDS)] * wrong.mean(), test[:500]
        rival = sureness[test] >= rival_threshold(sureness[given], wrong[given], bound)
        try:
            demur.calibrate(
                output, pool.iloc[held], max_error=bound, unseen=True, output=certified, quiet=True
            )
            found = demur.load(certified).predict(without_label(pool.iloc[test])).predictions
            answered = np.array([not each.abstain for each in found])
        except demur.CertificationError:
            answered = np.zeros(len(test), np.bool_)
        errors = {"allowed": bound * answered.sum(), "wrong": wrong[test][answered].sum()}
        runs.append(
            {"set": path.stem, "rows": rows, "wrap": answered.mean(), "rival": rival.mean(), **errors}
        )
    return runs


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", help="Parquet files with the column `label`")
    parser.add_argument("--rows", type=int, nargs="+", default=[200, 500, 2000])
    parser.add_argument("--draws", type=int, default=20)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "wrapped.onnx")
        runs = pd.DataFrame(
            run for path in options.tables for run in measure(path, options.rows, options.draws, output)
        )
    means = [
        (name, own.groupby("rows")[["wrap", "rival"]].mean())
        for name, own in [*runs.groupby("set"), ("Mean", runs)]
    ]
    rows = [[name, *(f"{own:.1%}, {rival:.1%}" for own, rival in each.to_numpy())] for name, each in means]
    ratios = [f"{own / rival:.2f}" if rival else "" for own, rival in means[-1][1].to_numpy()]
    print_table(["", *(f"{count:,} rows" for count in sorted(options.rows))], [*rows, ["Ratio", *ratios]])
    print(f"Over all, the ratio is {runs.wrap.mean() / runs.rival.mean():.2f}.")
    print(f"Wrap made {runs.wrong.sum() / runs.allowed.sum():.2f} of the errors that the bounds allow.")


if __name__ == "__main__":
    main()
