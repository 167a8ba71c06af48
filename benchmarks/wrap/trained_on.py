"""How often rows are refused as ones that the wrapped model trained on: rightly, and wrongly."""

import argparse
import tempfile
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.datasets import make_blobs, make_classification
from sklearn.ensemble import RandomForestClassifier

import demur
from benchmarks.markdown import print_table
from benchmarks.wrap import read, without_label
from demur_training.certify.memorised import refuse_memorised
from demur_training.data.loading import load_labelled
from demur_training.reporter import Reporter

FRESH, SIZES = 1600, (300, 1000)


def intricate(rows: int = 12_000) -> Iterator[tuple[str, pd.DataFrame]]:
    """Tasks that a model learns from many rows, and that no quick learner would from a few."""
    random = np.random.default_rng(1)
    square, normal, bits = (
        random.random((rows, 2)),
        random.normal(size=(rows, 6)),
        random.integers(2, size=(rows, 16)),
    )
    turn, arm = 1 + 10 * random.random(rows), random.integers(2, size=rows)
    spiral = turn * np.exp(1j * (2 * turn + np.pi * arm)) + random.normal(0, 0.2, (rows, 2)) @ [1, 1j]
    points, blob = make_blobs(rows, 4, centers=200, cluster_std=0.3, random_state=1)
    tasks = {
        "chessboard": (square, np.floor(square * 10).sum(1) % 2),
        "product": (normal, normal[:, :3].prod(1) > 0),
        "parity": (bits, bits[:, :3].sum(1) % 2),
        "spirals": (np.c_[spiral.real, spiral.imag, normal[:, 0]], arm),
        "16 clusters": make_classification(
            rows, 12, n_informative=6, n_clusters_per_class=8, class_sep=2, random_state=1
        ),
        "200 clusters": (points, blob % 2),
    }
    for name, (cells, labels) in tasks.items():
        yield name, pd.DataFrame(cells).add_prefix("x").assign(label=labels.astype(int))


def measure(name: str, table: pd.DataFrame, shares: list[float], output: Path) -> Iterator[dict[str, object]]:
    words = without_label(table).select_dtypes("category")
    table = table.assign(**{column: table[column].cat.codes for column in words})
    fresh, training = table[100:FRESH], table[FRESH:]
    for model in (RandomForestClassifier(30, random_state=0), LGBMClassifier(n_jobs=1, verbose=-1)):
        model.fit(without_label(training), training["label"])
        wrapped = demur.wrap(model, table[:100], label="label", unseen=True, output=output, quiet=True).model
        for size, unseen in zip(SIZES, (fresh[: SIZES[0]], fresh[SIZES[0] :]), strict=True):
            for share in shares:
                given = pd.concat([training[: int(share * size)], unseen[: size - int(share * size)]])
                try:
                    refuse_memorised(
                        wrapped, load_labelled(given, wrapped.manifest, reporter=Reporter(quiet=True))
                    )
                except demur.CertificationError:
                    refused = True
                else:
                    refused = False
                errors = [
                    np.mean(model.predict(without_label(each)) != each["label"]) for each in (given, fresh)
                ]
                run = {
                    "set": name,
                    "model": type(model).__name__,
                    "rows": size,
                    "share": share,
                    "refused": refused,
                }
                yield run | {"flattered_by": errors[1] - errors[0]}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", help="Parquet files with the column `label`")
    paths = parser.parse_args().tables
    with tempfile.TemporaryDirectory() as folder:
        output = Path(folder, "wrapped.onnx")
        real = [
            run for path in paths for run in measure(path.stem, read(path)[:4000], [0, 0.5, 0.8, 1], output)
        ]
        made = [run for name, table in intricate() for run in measure(name, table, [0], output)]
    runs = pd.concat(
        [pd.DataFrame(real).assign(kind="Tables"), pd.DataFrame(made).assign(kind="Intricate tasks")]
    )
    rows = [
        [
            kind,
            f"{share:.0%}",
            *(f"{each.sum()} of {len(each)}" for _, each in own.groupby(["model", "rows"]).refused),
        ]
        for (kind, share), own in runs.groupby(["kind", "share"])
    ]
    print_table(
        ["", "Trained on", *(f"{model}, {size:,}" for model in ("LightGBM", "Forest") for size in SIZES)],
        rows,
    )
    print(
        "The wrong decisions:",
        runs[runs.refused == (runs.share == 0)].round(3).to_string(index=False),
        sep="\n",
    )


if __name__ == "__main__":
    main()
