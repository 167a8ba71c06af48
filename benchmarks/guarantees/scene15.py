"""How much a certified model answers on Scene15, on test rows apart from the calibration rows.

python -m benchmarks.guarantees.scene15 --data DIR [--seeds 3] [--draws 20]
"""

import argparse
import tempfile
from itertools import chain
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

import demur
from benchmarks.markdown import print_table

CALIBRATION_ROWS = TEST_ROWS = 900
MAX_ERROR, SET_COVERAGE, WANTED_SHARE = 0.1, 0.9, 0.55


def measure(arrays: dict[str, np.ndarray], seed: int, draws: int, folder: Path) -> list[demur.Evaluation]:
    """One model, certified anew for each division of the rows that it never saw. Refusals are left out."""

    def part(rows: np.ndarray) -> dict[str, np.ndarray]:
        return {name: array[rows] for name, array in arrays.items()}

    labels, plain, certified = arrays["label"], folder / "plain.onnx", folder / "certified.onnx"
    training, unseen = train_test_split(
        np.arange(len(labels)), test_size=CALIBRATION_ROWS + TEST_ROWS, stratify=labels, random_state=seed
    )
    demur.train(part(training), label="label", seed=seed, output=plain, quiet=True)
    random, results = np.random.default_rng(seed), []
    for _ in range(draws):
        calibration, test = map(part, np.split(random.permutation(unseen), [CALIBRATION_ROWS]))
        try:
            demur.calibrate(
                plain,
                calibration,
                max_error=MAX_ERROR,
                set_coverage=SET_COVERAGE,
                output=certified,
                quiet=True,
            )
        except demur.CertificationError:
            continue
        results.append(demur.evaluate(certified, test, quiet=True))
    return results


def table_row(name: str, results: list[demur.Evaluation], draws: int) -> list[str]:
    if not results:
        return [name, f"0 of {draws}", *"––––"]
    answered = np.array([result.share_answered for result in results])
    error = np.array([result.error_among_answered for result in results])
    return [
        name,
        f"{(answered >= WANTED_SHARE).sum()} of {draws}",
        f"{answered.mean():.1%} ({answered.min():.1%})",
        f"{error.mean():.1%} ({error.max():.1%})",
        f"{np.mean([result.guarantees[1].observed for result in results]):.1%}",
        f"{np.mean([result.mean_set_size for result in results]):.2f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--draws", type=int, default=20)
    options = parser.parse_args()
    arrays = dict(np.load(options.data / "scene15.npz"))
    with tempfile.TemporaryDirectory() as folder:
        by_seed = [measure(arrays, seed, options.draws, Path(folder)) for seed in range(options.seeds)]
    rows = [table_row(str(seed), results, options.draws) for seed, results in enumerate(by_seed)]
    rows.append(table_row("All", list(chain(*by_seed)), options.seeds * options.draws))
    header = ["Seed", f"Certified with {WANTED_SHARE:.0%} answered", "Answered (lowest)"]
    print_table([*header, "Error among them (highest)", "Set coverage", "Set size"], rows)


if __name__ == "__main__":
    main()
