"""Wrap default LightGBM on each table, and score both on rows that neither saw."""

import argparse
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split

import demur
from benchmarks.markdown import print_table
from demur_training.data.loading import load_labelled
from demur_training.evaluate.metrics import area_under_risk_coverage
from demur_training.reporter import Reporter

BROKEN = 10.0


def measure(path: Path, seed: int) -> dict[str, object]:
    table = pd.read_parquet(path)
    words = table.drop(columns="label").select_dtypes(exclude=["number", "bool"])
    table = table.astype(dict.fromkeys(words, "category"))
    rest, test = train_test_split(table, test_size=0.3, stratify=table["label"], random_state=seed)
    train, given = train_test_split(rest, test_size=2 / 7, stratify=rest["label"], random_state=seed)
    bare = LGBMClassifier(random_state=seed, n_jobs=1, verbose=-1)
    bare.fit(train.drop(columns="label"), train["label"])
    own = bare.predict_proba(test.drop(columns="label"))
    truth = pd.Index(bare.classes_).get_indexer(test["label"])
    right, classes = own.argmax(1) == truth, np.arange(len(bare.classes_))

    with tempfile.TemporaryDirectory() as folder:
        started, output = time.process_time(), Path(folder, "wrapped.onnx")
        model = demur.wrap(bare, given, label="label", seed=seed, output=output, quiet=True).model
        seconds = time.process_time() - started
    rows = load_labelled(test, model.manifest, reporter=Reporter(quiet=True))
    inputs, (view,) = rows.tensors(np.arange(len(rows))), model.manifest.views
    clean = model.run(inputs)
    noise = view.with_noise(inputs[view.name], BROKEN, np.random.default_rng(seed))
    return {
        "set": path.stem,
        "relabelled": (clean["label_index"] != own.argmax(1)).sum(),
        "error": 1 - right.mean(),
        "bare aurc": area_under_risk_coverage(own.max(1), right),
        "aurc": area_under_risk_coverage(clean["belief"].max(1), clean["label_index"] == truth),
        "bare loss": log_loss(truth, own, labels=classes),
        "loss": log_loss(truth, clean["probability"], labels=classes),
        "answered": 1 - clean["abstain"].mean(),
        "wrong": 1 - right[~clean["abstain"]].mean(),
        "broken": model.run(inputs | {view.name: noise})["abstain"].mean(),
        "seconds": seconds,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", type=Path, nargs="+", help="Parquet files with the column `label`")
    parser.add_argument("--splits", type=int, default=5)
    parser.add_argument("--first-seed", type=int, default=0)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.splits)
    runs = pd.DataFrame(measure(path, seed) for path in options.tables for seed in seeds)
    titles = [
        "Error",
        "AURC: bare, wrapped",
        "Ratio",
        "Log loss: bare, wrapped",
        "Answers",
        "Wrong among those",
    ]
    rows = [
        [
            name,
            f"{mean.error:.1%}",
            f"{mean['bare aurc']:.2%}, {mean.aurc:.2%}",
            f"{mean.aurc / mean['bare aurc']:.2f}",
            f"{mean['bare loss']:.3f}, {mean.loss:.3f}",
            *(f"{mean[figure]:.1%}" for figure in ("answered", "wrong", "broken")),
        ]
        for name, mean in runs.groupby("set").mean().iterrows()
    ]
    print_table(["", *titles, "Abstains at σ = 10"], rows)
    print(f"{runs.relabelled.sum()} test rows changed their label.")
    print(f"Wrapping took {runs.seconds.min():.1f} to {runs.seconds.max():.1f} s of one core.")


if __name__ == "__main__":
    main()
