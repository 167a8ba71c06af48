"""How much a certified model answers on Scene15, on test rows apart from the calibration rows.

python -m benchmarks.guarantees.scene15 --data DIR [--seeds 3] [--draws 20]
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from sklearn.model_selection import train_test_split

import demur
from demur_model.errors import CertificationError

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
        except CertificationError:
            continue
        results.append(demur.evaluate(certified, test, quiet=True))
    return results


def table_row(name: object, results: list[demur.Evaluation], draws: int) -> str:
    if not results:
        return f"| {name} | 0 of {draws} | – | – | – | – |"
    answered = np.array([result.share_answered for result in results])
    error = np.array([result.error_among_answered for result in results])
    covered = np.mean([result.guarantees[1].observed for result in results])
    size = np.mean([result.mean_set_size for result in results])
    return (
        f"| {name} | {(answered >= WANTED_SHARE).sum()} of {draws} | {answered.mean():.1%} ({answered.min():.1%}) "
        f"| {error.mean():.1%} ({error.max():.1%}) | {covered:.1%} | {size:.2f} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--draws", type=int, default=20)
    options = parser.parse_args()
    arrays, everything = dict(np.load(options.data / "scene15.npz")), []
    print(
        "| Seed | Certified, and 55% answered | Answered (lowest) | Their error (highest) | Coverage | Set size |"
    )
    print("|---|--:|--:|--:|--:|--:|")
    with tempfile.TemporaryDirectory() as folder:
        for seed in range(options.seeds):
            results = measure(arrays, seed, options.draws, Path(folder))
            print(table_row(seed, results, options.draws), flush=True)
            everything += results
    print(table_row("All", everything, options.seeds * options.draws))


if __name__ == "__main__":
    main()
